"""The kinds of record that the commands read, behind one interface."""

from __future__ import annotations

import abc
import argparse
import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import einkorn as ek
from einkorn import _core, errors, ops
from einkorn._base.paths import without_range
from einkorn.sources._parquet_paths import read_partitions


def is_image(value: Any) -> bool:
    """Of a format that is decoded, and with a start that no text is likely to have."""
    start = rb"\xff\xd8\xff|\x89PNG\r\n|RIFF....WEBP|GIF8[79]a|II[*+]\0|MM\0[*+]"
    start += rb"|P[1-6]\s+(#[^\n]*\n)*\d+\s+\d+\s"
    return isinstance(value, bytes) and (
        re.match(start, value, re.DOTALL) is not None
        or _core.image_format(value) in ("AVIF", "BMP")
    )


class Records(abc.ABC):
    """A record is a dict, or bytes, which may be a tf.train.Example."""

    @abc.abstractmethod
    def facts(self) -> dict[str, Any]:
        """What is known without reading the records."""

    @abc.abstractmethod
    def count(self) -> int: ...

    @abc.abstractmethod
    def read(self, start: int = 0) -> Iterator[Any]:
        """After a record has failed, the iterator goes on with the next."""

    @abc.abstractmethod
    def version(self) -> str:
        """It changes whenever a file does."""

    @abc.abstractmethod
    def check_convertible(self, arguments: argparse.Namespace) -> None:
        """Raises if the files' names or places mean something that the records would lack."""

    def read_as_a_job(self) -> Iterator[Any]:
        """As a pipeline would read them, where `read` has a way of its own."""
        return self.read()

    def read_to_convert(self, start: int) -> Iterator[Any]:
        """As `read`, or in another form that `_core.RowEncoder` takes."""
        return self.read(start)

    def read_column(self, name: str) -> tuple[ek.IterDataset[Any], int | None]:
        """Dicts that have only that field, and their number if that is quickly found."""
        raise errors.UnsupportedError("--tokenizer takes JSON Lines or Parquet")

    def read_doubtful(self) -> Iterable[Any]:
        """Nothing, or every record with the fields that a tf.train.Example may not hold."""
        return ()

    def parts(self) -> list[Records]:
        """Pieces that can be damaged separately."""
        return [self]

    @abc.abstractmethod
    def locate(self, number: int) -> str: ...

    def decoded(self, record: Any) -> Any:
        """A tf.train.Example as a dict, and any other record as it is."""
        if isinstance(record, bytes):
            with contextlib.suppress(errors.CorruptDataError):
                return PARSE.map(record) or record
        return record


PARSE = ops.ParseExample()


def version_of(paths: Iterable[str]) -> str:
    """Of files that are given by their pinned paths."""

    def describe(path: str) -> Any:
        for file in _core.find_stored_files(os.fsencode(without_range(path))):
            # A device's number, which is in a file's generation, may change at a restart.
            if (name := file.name()).startswith(b"/"):
                yield file.fingerprint(), os.stat(name).st_mtime_ns
            else:
                yield file.size(), file.generation()

    facts = ek.MapDataset.source(list(paths)).map(lambda path: repr(list(describe(path))))
    return _core.content_digest("".join(facts.to_iter_dataset()).encode())


def skip(iterator: Iterator[Any], count: int) -> Iterator[Any]:
    for _ in range(count):
        next(iterator)
    return iterator


class RecordFiles(Records):
    """Files that are read through their format's source.

    `given` has the folders and globs that stand for the `paths`.
    """

    # Whether the files are those of all the splits of a TFDS data set.
    has_splits = False

    def __init__(self, format: _core.RecordFormat, paths: list[str], given: list[str]) -> None:
        self.format, self.paths, self.given = format, paths, given

    def version(self) -> str:
        return version_of(self.paths)

    def check_convertible(self, arguments: argparse.Namespace) -> None:
        if self.has_splits:
            raise errors.InvalidArgumentError(
                f"{self.given[0]} is a TFDS data set; give one split's files, as in '*-train.*'"
            )
        if not isinstance(self, ParquetRows) and (
            keys := read_partitions(self.paths, self.paths)[0]
        ):
            raise errors.InvalidArgumentError(
                f"the files' folders hold the column {next(iter(keys))!r}, which the records would "
                "lack; convert each of those folders by itself"
            )

    @functools.cached_property
    def source(self) -> Any:
        return getattr(ek.sources, self.format.source)(self.paths)

    def _file(self, path: str) -> _core.StoredFile:
        return _core.find_stored_files(os.fsencode(without_range(path)))[0]

    def facts(self) -> dict[str, Any]:
        sizes = ek.MapDataset.source(self.paths).map(lambda path: self._file(path).size())
        return {"format": self.format.name, "files": len(self.paths), "bytes": sum(sizes)}

    def count(self) -> int:
        return len(self.source)

    def read(self, start: int = 0) -> Iterator[Any]:
        rest: ek.MapDataset[Any] = ek.MapDataset.source(self.source)[start:]
        return iter(rest.to_iter_dataset())

    def parts(self) -> list[Records]:
        return [type(self)(self.format, [path], [path]) for path in self.paths]

    def locate(self, number: int) -> str:
        path = self.paths[0]
        for part, following in zip(self.parts(), self.paths[1:], strict=False):
            if number < (count := part.count()):
                break
            path, number = following, number - count
        return f"record {number} of {os.fsdecode(self._file(path).name())}"


class ParquetRows(RecordFiles):
    """The source is given the folders, since their names may be columns."""

    @functools.cached_property
    def source(self) -> Any:
        return ek.sources.ParquetDataSource(self.given)

    def read_doubtful(self) -> Iterable[Any]:
        types = self.source._open_groups().column_types()
        columns = [name for name, kind in types.items() if re.search("double|uint64", str(kind))]
        if not columns:
            return ()
        source = ek.sources.ParquetDataSource(self.given, columns)
        return ek.MapDataset.source(source).to_iter_dataset()

    def read_column(self, name: str) -> tuple[ek.IterDataset[Any], int | None]:
        source = ek.sources.ParquetDataSource(self.given, [name])
        return ek.MapDataset.source(source).to_iter_dataset(), len(source)


class TokenFiles(RecordFiles):
    """Megatron's pair is known by its .idx, and sized by its .bin."""

    def __init__(self, format: _core.RecordFormat, paths: list[str], given: list[str]) -> None:
        names = (re.sub(r"\.idx$", ".bin", path) for path in paths)
        super().__init__(format, list(dict.fromkeys(names)), given)


class StreamedRecords(RecordFiles):
    """They are read in order, which needs no index and takes compressed files too."""

    @abc.abstractmethod
    def stream(self) -> Iterable[Any]: ...

    def count(self) -> int:
        with contextlib.suppress(errors.Error):
            return len(self.source)  # Its index is made without reading the payloads.
        return sum(1 for _ in self.read())

    def read(self, start: int = 0) -> Iterator[Any]:
        return skip(iter(self.stream()), start)


class TFRecords(StreamedRecords):
    def stream(self) -> Iterable[Any]:
        return ek.experimental.TFRecordIterDataset(self.paths)


class TarSamples(StreamedRecords):
    def stream(self) -> Iterable[Any]:
        return ek.experimental.WebDatasetIterDataset(self.paths)

    def read_to_convert(self, start: int) -> Iterator[Any]:
        """A key is a file's name, which need not be Unicode."""
        for sample in self.read(start):
            yield sample | {"__key__": sample["__key__"].encode(errors="surrogateescape")}
