"""Describe an array, a group, record files, a checkpoint or a saved pipeline.

For an array, only its metadata is read. Features are those of the first 100 records.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli.terminal import add_json_option, say, say_json, say_table
from einkorn.arrays._facts import array_facts, fact_rows

EXAMPLES = """\
examples:
  einkorn info s3://bucket/volume.zarr
  einkorn info 'train-*.parquet' --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="URL", help="a path, URL, glob or name@N")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from einkorn._cli import finding, records

    found = finding.find(arguments.inputs)
    if isinstance(found, ts.TensorStore):
        facts = {"kind": "array"} | array_facts(found) | attributes_of(found)
    elif isinstance(found, ts.Group):
        facts = _group_facts(found)
    elif isinstance(found, finding.SavedPipeline):
        facts = _pipeline_facts(found.text)
    elif isinstance(found, records.Records):
        facts = _record_facts(found)
    else:
        facts = found.facts()
    say_json(facts) if arguments.json else _say_facts(facts)
    return 0


def attributes_of(node: Any) -> dict[str, Any]:
    try:
        attributes = dict(node.attrs.items())
    except errors.UnsupportedError:
        return {}
    return {"attributes": attributes} if attributes else {}


def arrays_in(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each array below the group by its path, or the error that opening it raised."""
    for name in group:
        try:
            member = group[name]
        except errors.Error as error:
            yield prefix + name, error
            continue
        if isinstance(member, type(group)):
            yield from arrays_in(member, f"{prefix}{name}/")
        else:
            yield prefix + name, member


def _group_facts(group: Any) -> dict[str, Any]:
    arrays: dict[str, dict[str, Any]] = {
        name: {"error": str(array)} if isinstance(array, Exception) else array_facts(array)
        for name, array in arrays_in(group)
    }
    size = sum(facts.get("bytes", 0) for facts in arrays.values())
    facts = {"kind": "group", "format": group._native.driver(), "bytes": size}
    return facts | attributes_of(group) | {"arrays": arrays}


def _pipeline_facts(text: bytes) -> dict[str, Any]:
    # It may name plug-ins that are not loaded here.
    tree = json.loads(text)
    if "dataset" in tree:
        return {"kind": "saved pipeline", "stages": [stage["stage"] for stage in tree["dataset"]]}
    key = "data_loader" if "data_loader" in tree else "transform"
    return {"kind": "saved pipeline", key: tree[key]}


def _record_facts(records: Any) -> dict[str, Any]:
    seen: dict[str, dict[str, set[tuple[int, ...]]]] = {}
    for record in map(records.decoded, itertools.islice(records.read(), 100)):
        for name, value in record.items() if isinstance(record, dict) else ():
            if value is not None:
                kind, shape = _type_and_shape(value)
                seen.setdefault(name, {}).setdefault(kind, set()).add(shape)
    features = {}
    for name, kinds in seen.items():
        shapes = set().union(*kinds.values())
        sides = [
            side[0] if len(set(side)) == 1 else None for side in itertools.zip_longest(*shapes)
        ]
        features[name] = {"type": " or ".join(sorted(kinds)), "shape": sides}
    return {"kind": "records", **records.facts(), "count": records.count(), "features": features}


def _type_and_shape(value: Any) -> tuple[str, tuple[int, ...]]:
    from einkorn._cli.records import is_image

    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.shape
    if isinstance(value, list):
        kind, shape = _type_and_shape(value[0]) if value else ("empty", ())
        return kind, (len(value), *shape)
    return "image" if is_image(value) else type(value).__name__, ()


def _say_facts(facts: dict[str, Any]) -> None:
    arrays, features = facts.pop("arrays", {}), facts.pop("features", {})
    tree = facts.pop("tree", {})
    for name in ("attributes", "data_loader", "transform"):
        if name in facts:
            facts[name] = json.dumps(facts[name], ensure_ascii=False)
    say_table(
        [
            (name, text if len(text) <= 400 else text[:400] + "...")
            for name, text in fact_rows(facts)
        ]
    )
    if arrays:
        say("arrays")
        columns = "dtype", "shape", "chunks", "codecs", "size", "error"
        rows = {name: dict(fact_rows(own)) for name, own in arrays.items()}
        say_table([(name, *(row.get(c, "") for c in columns)) for name, row in rows.items()], "  ")
    if tree:
        from einkorn._cli.checkpoints import leaf_text

        say_table([(name, leaf_text(leaf)) for name, leaf in tree.items()], "  ")
    if features:
        say("features")
        shapes = {
            name: ", ".join("?" if n is None else str(n) for n in f["shape"])
            for name, f in features.items()
        }
        say_table(
            [
                (name, f["type"], shapes[name] and f"[{shapes[name]}]")
                for name, f in features.items()
            ],
            "  ",
        )
