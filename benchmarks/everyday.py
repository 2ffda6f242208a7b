"""What the `pipelines:` workloads share. None of them may be slower than on its peer."""

import gzip
import importlib
import json
import pathlib
import subprocess
import sys

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import contenders_for
from benchmarks.workload import Target, Workload


class Comparisons(list[Workload]):
    def compare(self, name, unit, note="", **contenders):
        """Each contender whose name begins with "einkorn" is judged against the fastest other."""
        contenders = {who.replace("_", "-"): start for who, start in contenders.items()}
        peers = [who for who in contenders if not who.startswith("einkorn")]
        targets = [Target(who, 1, peers) for who in contenders if who not in peers]
        self.append(Workload(f"pipelines:{name}", unit, contenders, targets, note))

    def unchanged(self, unit):
        """Registers a Grain program, which runs with only the import changed."""
        return lambda program: self.compare(
            program.__name__, unit, **contenders_for(program, "einkorn", "grain-tuned")
        )


def einkorn():
    return importlib.import_module("einkorn")


def drain(batches):
    return lambda: sum(map(len, batches))


def count(elements):
    return lambda: sum(1 for _ in elements)


def increment(x):
    return x + 1


def in_tuned_grain(source, function):
    """`function(element, rng)` over a shuffled source."""
    import grain

    examples = grain.MapDataset.source(source).seed(0).shuffle().random_map(function)
    return examples.to_iter_dataset(grain.ReadOptions(0, 0))


def command(items, *words):
    words = [sys.executable, "-m", "einkorn", *words]
    return lambda: subprocess.run(words, check=True, capture_output=True) and items


def write_all(writer, records):
    written = len([writer.write(record) for record in records])
    writer.close()
    return written


def lines_of(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def cached_file(name, contents):
    return inputs.cached(name, lambda path: pathlib.Path(path).write_bytes(contents()))


def json_rows(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def padded(rows):
    batch = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for place, row in zip(batch, rows, strict=True):
        place[: len(row)] = row
    return batch
