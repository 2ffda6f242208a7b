"""Decode every chunk or record, and list what is damaged.

Records are parsed if the file's first is a tf.train.Example, and the images, sounds and videos
in them are decoded. It exits with 1 if anything is damaged.
"""

import argparse
import collections
import contextlib
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._cli import boxes
from einkorn._cli.info import arrays_in
from einkorn._cli.terminal import add_json_option, progress, say, say_json
from einkorn.arrays._images.multiscale import scales_of

EXAMPLES = """\
examples:
  einkorn verify volume.zarr
  einkorn verify 'gs://bucket/train-*.array_record' --json
"""

_PART_BYTES = 64 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="URL", help="a path, URL, glob or name@N")
    add_json_option(parser)


class _Findings:
    def __init__(self) -> None:
        self.checked = 0
        self.damaged: list[dict[str, Any]] = []
        self._last_cause = ""

    def add(self, error: Exception | str, **place: Any) -> None:
        """The records of a damaged block, or the chunks of a damaged shard, make one entry."""
        cause = re.sub(r"\b(records?|row|index) \d+", "", str(error))
        if cause == self._last_cause:
            self.damaged[-1]["count"] += 1
        else:
            self.damaged.append({**place, "error": str(error), "count": 1})
        self._last_cause = cause

    def passed(self, count: int = 1) -> None:
        self.checked += count
        self._last_cause = ""


def run(arguments: argparse.Namespace) -> int:
    from einkorn._cli import finding, records

    found, findings = finding.find(arguments.inputs), _Findings()
    if isinstance(found, finding.SavedPipeline):
        raise errors.UnsupportedError(f"{found.url} is a saved pipeline; try `einkorn run`")
    if isinstance(found, ts.TensorStore | ts.Group):
        unit = "chunks"
        arrays = arrays_in(found) if isinstance(found, ts.Group) else [("", found)]
        if isinstance(found, ts.TensorStore) and finding.is_whole_volume(
            arguments.inputs[0], found
        ):
            arrays = [("", scale) for scale in scales_of(found)]
        _check_consolidated(found, findings)
        for name, array in arrays:
            if isinstance(array, Exception):
                findings.add(array, array=name)
            else:
                _check_array(array, findings, {"array": name} if name else {})
                _check_names(array, findings)
    elif not isinstance(found, records.Records):
        unit = "chunks"
        for step in found.steps or [None]:
            _check_checkpoint(found, step, findings)
    else:
        unit = "records"
        with progress(None, " records") as advance:
            for part in found.parts():
                _check_records(part, findings, advance)

    count = sum(entry["count"] for entry in findings.damaged)
    if arguments.json:
        say_json({"ok": not count, f"good_{unit}": findings.checked, "damaged": findings.damaged})
    else:
        for entry in findings.damaged:
            region = f"{entry['region']}: " if "region" in entry else ""
            more = f" (and the next {entry['count'] - 1:,})" if entry["count"] > 1 else ""
            say(f"{region}{entry['error']}{more}")
        say(f"{findings.checked:,} {unit} are good, and {count or 'none'} damaged.")
    return 1 if count else 0


def _check_array(array: Any, findings: _Findings, place: dict[str, str]) -> None:
    chunk, view = boxes.chunk_of(array, "read_chunk"), boxes.from_zero(array)
    size, plan = boxes.element_bytes(array), []
    for bounds in _core.stored_blocks(view._native, _PART_BYTES):
        plan.append(tuple(slice(*side) for side in bounds))
    with progress(sum(map(boxes.box_size, plan)) * size, "B") as advance:
        for box in plan:
            try:
                view[box].read().result()
                sides = zip(box, chunk, strict=True)
                findings.passed(math.prod(-(-(s.stop - s.start) // n) for s, n in sides))
            except errors.CorruptDataError:
                for piece in boxes.cut(box, chunk):
                    try:
                        view[piece].read().result()
                        findings.passed()
                    except errors.CorruptDataError as error:
                        findings.add(error, **place, region=boxes.box_text(piece, array.origin))
            advance(boxes.box_size(box) * size)


def _check_consolidated(node: Any, findings: _Findings) -> None:
    if node.kvstore is not None:
        is_group = hasattr(node, "consolidate")
        driver = node._native.driver() if is_group else node.spec().to_json()["driver"]
        if driver in ("zarr", "zarr3"):
            for message in _core.find_stale_copies(node.kvstore._native, driver):
                findings.add(message)


def _check_names(array: Any, findings: _Findings) -> None:
    """Readers differ in which they take of two files for one precomputed chunk."""
    if array.kvstore is None or not (scale := array.spec().to_json().get("scale_metadata")):
        return
    folder, names = array.kvstore / f"{scale['key']}/", collections.defaultdict(list)
    suffixes = _core.chunk_suffixes()
    with contextlib.suppress(errors.UnsupportedError, errors.PermissionDeniedError):
        for key in map(os.fsdecode, folder):
            stem, suffix = os.path.splitext(key)
            names[stem if suffix in suffixes else key].append(key)
    for twins in names.values():
        if len(twins) > 1:
            findings.add(f"one chunk of {folder.url} is stored as {' and '.join(twins)}")


def _check_checkpoint(checkpoints: Any, step: int | None, findings: _Findings) -> None:
    from einkorn._cli.checkpoints import chunks_of

    try:
        stored = checkpoints.open(step)
        chunks = list(chunks_of(stored))
        with progress(len(chunks), " chunks") as advance:
            for view, chunk in chunks:
                try:
                    view.reader.read_regions([chunk])
                    findings.passed()
                except (errors.CorruptDataError, errors.NotFoundError) as error:
                    findings.add(error)
                advance(1)
        stored.reader.read_states(list(range(stored.hosts)))
    except (errors.CorruptDataError, errors.NotFoundError) as error:
        findings.add(error)


def _byte_strings(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _byte_strings(child)


def _check_records(records: Any, findings: _Findings, advance: Callable[[int], Any]) -> None:
    from einkorn import ops
    from einkorn._cli.json_lines import JsonLines
    from einkorn._cli.media import MediaFiles, check_media, is_media
    from einkorn._cli.records import PARSE, StreamedRecords, is_image

    decode, are_examples = ops.DecodeImage(None, strict=True), None
    try:
        iterator = records.read_as_a_job()
    except errors.Error as error:
        findings.add(error)
        return
    for number in itertools.count():
        try:
            record = next(iterator)
        except StopIteration:
            return
        except errors.Error as error:
            findings.add(error)
            # A stream that a server has failed would ask for the same record for ever.
            is_damage = isinstance(error, errors.CorruptDataError | errors.LimitExceededError)
            if isinstance(records, StreamedRecords | JsonLines) and not is_damage:
                return
            continue
        finally:
            advance(1)
        if are_examples is None:
            are_examples = records.decoded(record) is not record
        try:
            for data in _byte_strings(PARSE.map(record) if are_examples else record):
                if is_image(data):
                    decode.map(data)
                elif is_media(data) or isinstance(records, MediaFiles):
                    check_media(data)
            findings.passed()
        except errors.Error as error:
            findings.add(f"{records.locate(number)}: {error}")
