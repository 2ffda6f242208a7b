"""JSON Lines. Python parses the unusual ones, since it shows what an array would hide."""

import codecs
import collections
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import einkorn as ek
from einkorn import _core, errors
from einkorn._cli.records import RecordFiles, skip


class JsonLines(RecordFiles):
    """They are read in order, which needs no index and takes compressed files of any size."""

    def _scan(self, read: Callable[[_core.LineScanner], Any]) -> Iterator[tuple[str, Any]]:
        """Each file's name with what `read` gives, until that is nothing."""
        for path in self.paths:
            name = os.fsdecode(self._file(path).name())
            scanner = _core.LineScanner(os.fsencode(path))
            try:
                while found := read(scanner):
                    yield name, found
            except errors.Error as error:
                raise type(error)(f"{name}: {error}") from None

    def _lines(self) -> Iterator[tuple[str, int, bytes]]:
        for name, line in self._scan(_core.LineScanner.next):
            yield from _split(name, *line)

    def _rows(self) -> Iterator[Any]:
        for name, rows in self._scan(_core.parse_next_lines):
            for row in rows:
                if type(row) is tuple:
                    yield from map(_parse_line, _split(name, *row))
                else:
                    yield row

    def count(self) -> int:
        return sum(1 for _ in self._lines())

    def read(self, start: int = 0) -> Iterator[Any]:
        return map(_parse_line, skip(self._lines(), start))

    def read_as_a_job(self) -> Iterator[Any]:
        return iter(ek.experimental.JsonLinesIterDataset(self.paths))

    def read_doubtful(self) -> Iterable[Any]:
        return self._rows()

    def read_to_convert(self, start: int) -> Iterator[Any]:
        return skip(self._rows(), start)

    def read_column(self, name: str) -> tuple[ek.IterDataset[Any], int | None]:
        is_plain = all(path.lower().endswith((".jsonl", ".ndjson")) for path in self.paths)
        count = len(self.source) if is_plain and sys.stderr.isatty() else None
        return ek.experimental.JsonLinesIterDataset(self.paths, [name]), count


def _split(name: str, number: int, line: bytes) -> Iterator[tuple[str, int, bytes]]:
    return ((name, number, part) for part in line.split(b"\r") if part.strip())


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
