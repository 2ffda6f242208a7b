"""Writes records to ArrayRecord files, in order and in equal shares."""

import argparse
import itertools
import os
import re
from typing import Any

import einkorn as ek
from einkorn import errors
from einkorn._base.paths import absolute, is_web_url, pin_paths
from einkorn._cli import records as kinds
from einkorn._cli.convert.examples import Encoder
from einkorn._cli.convert.record_target import (
    LASTING_ERRORS,
    RecordTarget,
    place_of,
    refuse_to_replace_source,
)
from einkorn._cli.image_folder import ImageFolder
from einkorn._cli.terminal import UsageError, progress


def _target_pattern(arguments: argparse.Namespace) -> tuple[str, list[str]]:
    """Returns what a source takes for the files, and each of them."""
    target: str = arguments.target
    is_sharded = re.search(r"@\d+(\.[^/]*)?$", target) is not None
    if is_web_url(target):
        raise errors.UnsupportedError(f"cannot write {target}: HTTP is read only")
    if target.endswith("/") or os.path.isdir(target):
        raise UsageError(f"{target} is a folder; add a name such as train.array_record@8")
    if arguments.shards is not None:
        if len(arguments.shards) != 1 or is_sharded:
            raise UsageError("give one number of shards, in --shards or after @")
        target, is_sharded = f"{target}@{arguments.shards[0]}", True
    return target, pin_paths([target], "") if is_sharded else [absolute(target)]


def _writer_options(codec: str | None) -> str:
    options = "group_size:1," + ("uncompressed" if codec in ("none", "raw") else codec or "zstd")
    # A wrong one is refused before anything is removed.
    ek.records.ArrayRecordWriter("memory://einkorn-convert", options)._discard()
    return options


def convert(records: kinds.Records, arguments: argparse.Namespace) -> dict[str, Any]:
    records.check_convertible(arguments)
    (pattern, paths), options = _target_pattern(arguments), _writer_options(arguments.codec)
    job = {"inputs": list(map(place_of, arguments.inputs)), **records.facts(), "options": options}
    if isinstance(records, ImageFolder):
        # Its facts have no size, and with one image more the shards would begin elsewhere.
        job["count"] = records.count()
    target = RecordTarget(paths, options, job, records.version() if "@" in pattern else "")
    refuse_to_replace_source(records, target.old_places())
    first = target.begin(pattern, arguments.overwrite)

    encoder = Encoder(records, arguments.round_floats)
    starts = [encoder.count * shard // len(paths) for shard in range(len(paths) + 1)]
    numbered = enumerate(records.read_to_convert(starts[first]), starts[first])
    try:
        with progress(encoder.count, " records", starts[first]) as advance:
            for shard in range(first, len(paths)):
                with target.writing(shard) as writer:
                    missing = starts[shard + 1] - starts[shard]
                    for number, record in itertools.islice(numbered, missing):
                        writer.write(encoder.encode(record, number))
                        missing -= 1
                        advance(1)
                    if missing or (shard + 1 == len(paths) and next(numbered, None)):
                        raise errors.ConflictError(
                            "the source changed while it was being converted"
                        )
    except LASTING_ERRORS:
        target.give_up()
        raise
    target.finish()
    left_out = {"other_files": job["other_files"]} if "other_files" in job else {}
    return {
        "target": pattern,
        "files": len(paths),
        "count": encoder.count,
        **left_out,
        "resumed": target.is_resumed,
    }
