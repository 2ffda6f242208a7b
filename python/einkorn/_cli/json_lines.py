"""JSON Lines. To convert them, Python parses them, as it shows what an array would hide."""

import codecs
import collections
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import einkorn as ek
from einkorn import _core, errors
from einkorn._cli.records import RecordFiles, skip


class JsonLines(RecordFiles):
    """They are read in order, which needs no index and takes compressed files of any size."""

    def _lines(self) -> Iterator[tuple[str, int, bytes]]:
        for path in self.paths:
            name, scanner = (
                os.fsdecode(self._file(path).name()),
                _core.LineScanner(os.fsencode(path)),
            )
            try:
                for number, line in iter(scanner.next, None):
                    yield from ((name, number, it) for it in line.split(b"\r") if it.strip())
            except errors.Error as error:
                raise type(error)(f"{name}: {error}") from None

    def count(self) -> int:
        return sum(1 for _ in self._lines())

    def read(self, start: int = 0) -> Iterator[Any]:
        return map(_parse_line, skip(self._lines(), start))

    def read_as_a_job(self) -> Iterator[Any]:
        return iter(ek.experimental.JsonLinesIterDataset(self.paths))

    def read_doubtful(self) -> Iterable[Any]:
        return self.read()

    def read_column(self, name: str) -> tuple[ek.IterDataset[Any], int | None]:
        is_plain = all(path.lower().endswith((".jsonl", ".ndjson")) for path in self.paths)
        count = len(self.source) if is_plain and sys.stderr.isatty() else None
        return ek.experimental.JsonLinesIterDataset(self.paths, [name]), count


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(name, _)] = collections.Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"it has {name!r} twice")
    return members


_JSON = json.JSONDecoder(object_pairs_hook=_object_of)


def _parse_line(numbered: tuple[str, int, bytes]) -> dict[str, Any]:
    name, number, line = numbered
    if line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
        raise errors.CorruptDataError(
            f"line {number} of {name} is not a JSON object: it begins an array"
        )
    try:
        record = _JSON.decode(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} at column {error.pos + 1}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        raise errors.CorruptDataError(f"line {number} of {name} is not JSON: {cause}") from None
    if not isinstance(record, dict):
        raise errors.CorruptDataError(f"line {number} of {name} is not a JSON object")
    return record
