"""Reads JSON Lines, for which the library has no source."""

import collections
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from einkorn import _core, errors
from einkorn._cli.records import RecordFiles, read_bytes, skip

_LONGEST_LINE = 256 << 20


class _StoredBytes(io.RawIOBase):
    def __init__(self, file: _core.StoredFile) -> None:
        self._file, self._size, self._position = file, file.size(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = read_bytes(self._file, self._position, min(len(buffer), self._size - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class JsonLines(RecordFiles):
    def _lines(self) -> Iterator[tuple[str, int, bytes | errors.Error]]:
        for path in self.paths:
            file = self._file(path)
            name, number = os.fsdecode(file.name()), 0
            reader: Any = io.BufferedReader(_StoredBytes(file), 4 << 20)
            if reader.peek(2).startswith(b"\x1f\x8b"):
                reader = gzip.GzipFile(fileobj=reader)
            try:
                while piece := reader.readline(_LONGEST_LINE + 1):
                    if len(piece) > _LONGEST_LINE:
                        yield name, number + 1, errors.LimitExceededError("it is over 256 MiB long")
                        break
                    for line in piece.removeprefix(b"\xef\xbb\xbf").splitlines():
                        number += 1
                        if line.strip():
                            yield name, number, line
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                yield name, number + 1, errors.CorruptDataError(str(error))

    def count(self) -> int:
        return sum(1 for _ in self._lines())

    def read(self, start: int = 0) -> Iterator[Any]:
        return map(_parse_line, skip(self._lines(), start))

    def read_doubtful(self) -> Iterable[Any]:
        return self.read()


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(name, _)] = collections.Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"it has {name!r} twice")
    return members


_JSON = json.JSONDecoder(object_pairs_hook=_object_of)


def _parse_line(numbered: tuple[str, int, bytes | errors.Error]) -> dict[str, Any]:
    name, number, line = numbered
    if isinstance(line, errors.Error):
        raise type(line)(f"line {number} of {name}: {line}")
    if line.lstrip().startswith(b"["):
        raise errors.CorruptDataError(
            f"line {number} of {name} is not a JSON object: it begins an array"
        )
    try:
        record = _JSON.decode(line.decode())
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
