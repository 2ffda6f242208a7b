"""Tokenizes a column of text into Megatron's token files, in order and in equal shares.

The documents first go into hidden parts beside the target, each with the reader's state at its
end, so that a run can go on after a kill. Then they are copied into the target's files.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable
from typing import Any

import einkorn as ek
import einkorn.arrays as ts
from einkorn import _core, errors, ops
from einkorn._base.paths import absolute, is_web_url
from einkorn._base.unfinished import MARKER, Marker
from einkorn._cli.convert.record_target import (
    LASTING_ERRORS,
    keys_like,
    place_of,
    refuse_to_replace_source,
)
from einkorn._cli.records import Records
from einkorn._cli.terminal import UsageError, progress

# A part takes a tenth of the time so far, within these seconds. A kill loses at most that.
_SHORTEST_PART, _LONGEST_PART = 0.5, 60


class _Target:
    def __init__(self, arguments: argparse.Namespace) -> None:
        target, shards = arguments.target, arguments.shards
        if is_web_url(target):
            raise errors.UnsupportedError(f"cannot write {target}: HTTP is read only")
        if not target.endswith(".bin") or len(shards or [1]) != 1:
            raise UsageError(
                "--tokenizer needs a target named NAME.bin, and at most one number of --shards"
            )
        self._head, _, name = absolute(target).removesuffix(".bin").rpartition("/")
        self.folder = ts.KvStore.open(self._head + "/").result()
        self._name = name
        self._key = ts.KvStore.open(f"{self._head}/{name}").result().path.rpartition("/")[2]
        endings = [f"-{i:05}-of-{shards[0]:05}" for i in range(shards[0])] if shards else [""]
        self.paths = [f"{self._head}/{name}{ending}.bin" for ending in endings]
        self.pattern = (
            target.removesuffix(".bin") + f"-*-of-{shards[0]:05}.bin" if shards else target
        )
        self.marker_key = f".{self._key}.{MARKER}"

    def old_files(self) -> list[str]:
        """Those of its name with any number of shards. Each .idx comes before all .bin files."""
        found = keys_like(self.folder, self._key, r"(-\d{5,}-of-\d{5,})?\.(bin|idx)")
        return sorted(found, key=lambda key: key.endswith(".bin"))

    def part(self, number: int) -> str:
        return f"{self._head}/.{self._name}.einkorn_part{number}.bin"

    def state_key(self, number: int) -> str:
        return f".{self._key}.einkorn_part{number}.json"

    def remove_parts(self) -> None:
        for key in keys_like(self.folder, f".{self._key}.einkorn_part", r"\d+\.(bin|idx|json)"):
            del self.folder[key]


def convert(records: Records, arguments: argparse.Namespace) -> dict[str, Any]:
    target, column = _Target(arguments), arguments.column or "text"
    refuse_to_replace_source(records, (target.folder + key for key in target.old_files()))
    options = {
        "bos": arguments.bos,
        "eos": arguments.eos,
        "engine": arguments.engine or "tokenizers",
    }
    tokenize = ops.Tokenize(arguments.tokenizer, column, **options)
    dtype = "uint16" if tokenize._largest_id < 2**16 else "int32"
    texts, count = records.read_column(column)
    job = options | {
        "inputs": list(map(place_of, arguments.inputs)),
        "source": records.version(),
        "column": column,
        "tokenizer": _core.content_digest(tokenize._contents or b""),
    }
    marker = Marker(target.folder, target.marker_key, job)
    if marker.done is None:
        if not arguments.overwrite:
            marker.refuse_other_job(target.pattern)
            if old := target.old_files():
                raise errors.AlreadyExistsError(f"{old[-1]} exists; pass --overwrite to replace it")
        marker.record(0)
        target.remove_parts()
    try:
        with iter(texts.map(tokenize)) as documents:
            parts = _Parts(target, marker, documents)
            with progress(count, " documents", parts.count) as advance:
                parts.write_rest(column, dtype, advance, records.locate)
    except LASTING_ERRORS:
        marker.remove()
        target.remove_parts()
        raise
    tokens = _join(target, parts.done, dtype)
    marker.remove()
    target.remove_parts()
    return {
        "target": target.pattern,
        "files": len(target.paths),
        "count": parts.count,
        "tokens": tokens,
        "dtype": dtype,
        "resumed": marker.done is not None,
    }


class _Parts:
    def __init__(self, target: _Target, marker: Marker, documents: Any) -> None:
        self._target, self._marker, self._documents = target, marker, documents
        self.done, self.count, self._has_ended = marker.done or 0, 0, False
        if self.done:
            saved = json.loads(target.folder[target.state_key(self.done - 1)])
            self.count, self._has_ended = saved["count"], saved["has_ended"]
            documents.set_state(saved["state"])

    def write_rest(
        self, column: str, dtype: str, advance: Callable[[int], Any], locate: Callable[[int], str]
    ) -> None:
        begun = time.monotonic()
        while not self._has_ended:
            now = time.monotonic()
            end = now + min(max(_SHORTEST_PART, (now - begun) / 10), _LONGEST_PART)
            with ek.records.TokenFileWriter(self._target.part(self.done), dtype) as writer:
                try:
                    for document in self._documents:
                        writer.write(document[column])
                        self.count += 1
                        advance(1)
                        if time.monotonic() > end:
                            break
                    else:
                        self._has_ended = True
                except errors.WrongTypeError as error:
                    raise errors.WrongTypeError(f"{locate(self.count)}: {error}") from None
            saved = {
                "count": self.count,
                "has_ended": self._has_ended,
                "state": self._documents.get_state(),
            }
            self._target.folder[self._target.state_key(self.done)] = json.dumps(saved)
            self.done += 1
            self._marker.record(self.done)


def _join(target: _Target, parts: int, dtype: str) -> int:
    """Returns the number of tokens. Old and new files are never there together."""
    source = ek.sources.TokenFileDataSource(list(map(target.part, range(parts))))
    documents = ek.MapDataset.source(source)
    for key in target.old_files():
        del target.folder[key]
    starts = [len(source) * shard // len(target.paths) for shard in range(len(target.paths) + 1)]
    with progress(len(source), " documents") as advance:
        for path, (start, stop) in zip(target.paths, itertools.pairwise(starts), strict=True):
            with ek.records.TokenFileWriter(path, dtype) as writer:
                for document in documents[start:stop]:
                    writer.write(document["tokens"])
                    advance(1)
    return int(documents.measure_lengths().sum())
