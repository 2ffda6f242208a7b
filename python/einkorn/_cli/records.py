"""The kinds of record that the commands read, behind one interface."""

from __future__ import annotations

import abc
import contextlib
import functools
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar

import einkorn as ek
from einkorn import _core, errors, ops
from einkorn._paths import without_range
from einkorn.sources._parquet_file import find_paths

__all__ = [
    "FORMATS",
    "ImageFolder",
    "RecordFiles",
    "Records",
    "find_paths",
    "is_image",
    "read_bytes",
]

_LONGEST_LINE = 256 << 20


def read_bytes(file: _core.StoredFile, offset: int, count: int) -> bytes:
    return bytes(file.read([(offset, count)])[0]) if count else b""


def is_image(value: Any) -> bool:
    signatures = rb"\xff\xd8\xff|\x89PNG\r\n|RIFF....WEBP"
    return isinstance(value, bytes) and re.match(signatures, value, re.DOTALL) is not None


class Records(abc.ABC):
    """A record is bytes, or a dict."""

    format: ClassVar[str]
    # Whether a record is bytes, which may be a tf.train.Example.
    is_serialized: ClassVar[bool] = False
    # Whether the files are those of all the splits of a TFDS data set.
    has_splits = False

    @abc.abstractmethod
    def facts(self) -> dict[str, Any]:
        """What is known without reading the records."""

    @abc.abstractmethod
    def count(self) -> int: ...

    @abc.abstractmethod
    def read(self, start: int = 0) -> Iterator[Any]:
        """After a record has failed, the iterator goes on with the next."""

    def parts(self) -> list[Records]:
        """Pieces that can be damaged separately."""
        return [self]

    @abc.abstractmethod
    def locate(self, number: int) -> str: ...

    def decoded(self, record: Any) -> Any:
        """A tf.train.Example as a dict, and any other record as it is."""
        if self.is_serialized:
            with contextlib.suppress(errors.CorruptDataError):
                return PARSE.map(record) or record
        return record


PARSE = ops.ParseExample()


def _skip(iterator: Iterator[Any], count: int) -> Iterator[Any]:
    for _ in range(count):
        next(iterator)
    return iterator


class RecordFiles(Records):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    @functools.cached_property
    def source(self) -> Any:
        return getattr(ek.sources, f"{self.format}DataSource")(self.paths)

    def _file(self, path: str) -> _core.StoredFile:
        return _core.find_stored_files(os.fsencode(without_range(path)))[0]

    def facts(self) -> dict[str, Any]:
        sizes = ek.MapDataset.source(self.paths).map(lambda path: self._file(path).size())
        return {"format": self.format, "files": len(self.paths), "bytes": sum(sizes)}

    def count(self) -> int:
        return len(self.source)

    def read(self, start: int = 0) -> Iterator[Any]:
        rest: ek.MapDataset[Any] = ek.MapDataset.source(self.source)[start:]
        return iter(rest.to_iter_dataset())

    def parts(self) -> list[Records]:
        return [type(self)([path]) for path in self.paths]

    def locate(self, number: int) -> str:
        more = f" and the {len(self.paths) - 1} files after it" if self.paths[1:] else ""
        return f"record {number} of {os.fsdecode(self._file(self.paths[0]).name())}{more}"


class ArrayRecords(RecordFiles):
    format = "ArrayRecord"
    is_serialized = True


class ParquetRows(RecordFiles):
    format = "Parquet"


class TFRecords(RecordFiles):
    """They are read in order, which needs no index and takes compressed files too."""

    format = "TFRecord"
    is_serialized = True

    def count(self) -> int:
        with contextlib.suppress(errors.Error):
            return len(self.source)  # Its index is made without reading the payloads.
        return sum(1 for _ in self.read())

    def read(self, start: int = 0) -> Iterator[Any]:
        return _skip(iter(ek.experimental.TFRecordIterDataset(self.paths)), start)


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
    format = "JSON Lines"

    def _lines(self) -> Iterator[tuple[str, int, bytes | errors.Error]]:
        for path in self.paths:
            file = self._file(path)
            name, number = os.fsdecode(file.name()), 0
            reader: Any = io.BufferedReader(_StoredBytes(file), 4 << 20)
            if reader.peek(2).startswith(b"\x1f\x8b"):
                reader = gzip.GzipFile(fileobj=reader)
            try:
                while line := reader.readline(_LONGEST_LINE + 1):
                    number += 1
                    if len(line) > _LONGEST_LINE:
                        yield name, number, errors.LimitExceededError("it is over 256 MiB long")
                        break
                    if (line := line.removeprefix(b"\xef\xbb\xbf")).strip():
                        yield name, number, line
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                yield name, number + 1, errors.CorruptDataError(str(error))

    def count(self) -> int:
        return sum(1 for _ in self._lines())

    def read(self, start: int = 0) -> Iterator[Any]:
        return map(_parse_line, _skip(self._lines(), start))


def _parse_line(numbered: tuple[str, int, bytes | errors.Error]) -> dict[str, Any]:
    name, number, line = numbered
    if isinstance(line, errors.Error):
        raise type(line)(f"line {number} of {name}: {line}")
    try:
        record = json.loads(line.decode())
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


class ImageFolder(Records):
    """A folder for each class. Labels count the classes in the order of their names."""

    format = "image folder"

    def __init__(self, folder: Any, keys: list[str], left_out: int) -> None:
        self._folder, self._keys, self._left_out = folder, keys, left_out
        classes = sorted({key.partition("/")[0] for key in keys})
        self._labels = {name: label for label, name in enumerate(classes)}

    @classmethod
    def among(cls, folder: Any, keys: list[str]) -> ImageFolder | None:
        images = [key for key in keys if re.search(r"/.*\.(jpe?g|png|webp)$", key, re.I | re.S)]
        return cls(folder, images, len(keys) - len(images)) if images else None

    def facts(self) -> dict[str, Any]:
        return {"format": self.format, "classes": list(self._labels), "other_files": self._left_out}

    def count(self) -> int:
        return len(self._keys)

    def read(self, start: int = 0) -> Iterator[Any]:
        numbers = ek.MapDataset.range(start, len(self._keys))
        return iter(numbers.map(self._read_one).to_iter_dataset())

    def _read_one(self, number: int) -> dict[str, Any]:
        key = self._keys[number]
        name, image = key.partition("/")[0], self._folder[os.fsencode(key)]
        if not is_image(image):
            guess = _core.guess_format(image[:64])
            raise errors.CorruptDataError(
                f"{self.locate(number)} is not a JPEG, PNG or WebP: {guess}"
            )
        return {
            "image": image,
            "label": self._labels[name],
            "class": os.fsencode(name),
            "path": os.fsencode(key),
        }

    def locate(self, number: int) -> str:
        return f"{self._folder.path}{self._keys[number]}"


FORMATS: dict[str, type[RecordFiles]] = {
    kind.format: kind for kind in (ArrayRecords, JsonLines, ParquetRows, TFRecords)
}
