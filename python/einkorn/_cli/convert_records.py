"""Writes records to ArrayRecord files, in order and in equal shares."""

import argparse
import contextlib
import itertools
import os
import re
from typing import Any

import numpy as np

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli import records as kinds
from einkorn._cli.features import flatten
from einkorn._cli.terminal import UsageError, progress
from einkorn._cli.unfinished import MARKER, Marker
from einkorn._paths import without_range


class _Encoder:
    """Counts the records. JSON's are all read first, since 1 may stand for 1.0 there."""

    def __init__(self, records: kinds.Records) -> None:
        self._records, self._floats = records, set[str]()
        if not isinstance(records, kinds.JsonLines):
            self.count = records.count()
            return
        self.count = 0
        for record in records.read():
            for name, value in self._features(record, self.count).items():
                types = set(map(type, value)) if isinstance(value, list) else {type(value)}
                if float in types:
                    self._floats.add(name)
                if not (types <= {int, float, bool} or types == {str}):
                    self.encode(record, self.count)  # It says what is wrong.
            self.count += 1

    def _features(self, record: Any, number: int) -> dict[str, Any]:
        try:
            return flatten(record)
        except (errors.Error, RecursionError) as error:
            raise errors.InvalidArgumentError(f"{self._records.locate(number)}: {error}") from None

    def encode(self, record: Any, number: int) -> bytes:
        if isinstance(record, bytes):
            return record
        features = self._features(record, number)
        for name in self._floats.intersection(features):
            with contextlib.suppress(ValueError, OverflowError):
                if (numbers := np.asarray(features[name])).dtype.kind in "biuf":
                    features[name] = numbers.astype(np.float32)
        try:
            return ek.records.encode_example(features)
        except ValueError as error:
            cause = str(error).removeprefix("encode_example: ")
            raise errors.InvalidArgumentError(f"{self._records.locate(number)}: {cause}") from None


def _target_pattern(arguments: argparse.Namespace) -> tuple[str, list[str]]:
    """Returns what a source takes for the files, and each of them."""
    target: str = arguments.target
    is_sharded = re.search(r"@\d+(\.[^/]*)?$", target) is not None
    if target.endswith("/") or os.path.isdir(target):
        raise UsageError(f"{target} is a folder; add a name such as train.array_record@8")
    if arguments.shards is not None:
        if len(arguments.shards) != 1 or is_sharded:
            raise UsageError("give one number of shards, in --shards or after @")
        target, is_sharded = f"{target}@{arguments.shards[0]}", True
    return target, kinds.find_paths("", [target], None) if is_sharded else [target]


def _writer_options(codec: str | None) -> str:
    options = "group_size:1," + ("uncompressed" if codec in ("none", "raw") else codec or "zstd")
    # A wrong one is refused before anything is removed.
    ek.records.ArrayRecordWriter("memory://einkorn-convert", options)._discard()
    return options


def _real(path: str) -> str:
    store = ts.KvStore.open(path).result()
    return os.path.realpath(store.path) if store.url.startswith("file://") else store.url


def convert(records: kinds.Records, arguments: argparse.Namespace) -> dict[str, Any]:
    if records.has_splits:
        raise errors.InvalidArgumentError(
            f"{arguments.inputs[0]} is a TFDS data set; give one split's files, as in '*-train.*'"
        )
    (pattern, paths), options = _target_pattern(arguments), _writer_options(arguments.codec)
    sources = [without_range(path) for path in getattr(records, "paths", ())]
    if set(map(_real, paths)) & set(map(_real, sources)):
        raise errors.InvalidArgumentError("the target must lie apart from the source")
    files = [ts.KvStore.open(path).result() for path in paths]
    job = {"inputs": list(map(_real, arguments.inputs)), **records.facts(), "options": options}
    if isinstance(records, kinds.ImageFolder):
        # Its facts have no size, and with one image more the shards would begin elsewhere.
        job["count"] = records.count()
    marker = Marker(files[0], f".{MARKER}", job)
    existing = [path for path, file in zip(paths, files, strict=True) if "" in file]
    if marker.done is None and not arguments.overwrite:
        marker.refuse_other_job(pattern)
        if existing:
            raise errors.AlreadyExistsError(f"{existing[0]} exists; pass --overwrite to replace it")

    encoder = _Encoder(records)
    # One file is replaced in one step. Of several, old and new ones must never be mixed.
    if marker.done is None and len(paths) > 1:
        marker.record(None)
        for file in files if existing else ():
            del file[""]
        marker.record(0)
    starts = [encoder.count * shard // len(paths) for shard in range(len(paths) + 1)]
    first = min(marker.done or 0, len(paths))
    numbered = enumerate(records.read(starts[first]), starts[first])
    with progress(encoder.count, " records", starts[first]) as advance:
        for shard in range(first, len(paths)):
            with ek.records.ArrayRecordWriter(paths[shard], options) as writer:
                missing = starts[shard + 1] - starts[shard]
                for number, record in itertools.islice(numbered, missing):
                    writer.write(encoder.encode(record, number))
                    missing -= 1
                    advance(1)
                if missing or (shard + 1 == len(paths) and next(numbered, None)):
                    raise errors.ConflictError("the source changed while it was being converted")
            if len(paths) > 1:
                marker.record(shard + 1)
    marker.remove()
    left_out = {"other_files": job["other_files"]} if "other_files" in job else {}
    return {
        "target": pattern,
        "files": len(paths),
        "count": encoder.count,
        **left_out,
        "resumed": marker.done is not None,
    }
