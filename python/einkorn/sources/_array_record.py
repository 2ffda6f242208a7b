"""The source of ArrayRecord files."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol, Self

from einkorn import _core, errors
from einkorn._base.paths import absolute, pin_paths, shown, without_range
from einkorn.sources._native import NativeSource


class _FileInstruction(Protocol):
    """The records [skip, skip + take) of a file, as TensorFlow Datasets describes them."""

    filename: str
    skip: int
    take: int
    examples_in_shard: int


_Path = str | os.PathLike[str] | _FileInstruction
_Range = tuple[int, int] | None
_ITERATION_RUN = 64


class ArrayRecordDataSource(NativeSource):
    """The records of ArrayRecord files, joined in the order given, as bytes.

    `paths` is one item or many. An item is a path or URL, a glob, "name@N" for the shards
    "name-00000-of-0000N" and on, "path[start:end]" for some of a file's records, or an object with
    `filename`, `skip`, `take` and `examples_in_shard`. `reader_options` are checked, and have no
    effect.

        >>> import einkorn as ek
        >>> with ek.records.ArrayRecordWriter("memory://grains.array_record") as writer:
        ...     for name in [b"einkorn", b"emmer", b"spelt"]:
        ...         writer.write(name)
        >>> list(ek.sources.ArrayRecordDataSource("memory://grains.array_record[1:3]"))
        [b'emmer', b'spelt']
    """

    def __init__(
        self, paths: _Path | Iterable[_Path], reader_options: Mapping[str, str] | None = None
    ) -> None:
        items = list(paths) if isinstance(paths, Iterable) and not _is_path(paths) else [paths]
        self._files = [_describe_files(item) for item in items]
        self._found_files = [found for item in self._files for found in _pin_files(*item)]
        self._reader_options = ",".join(f"{k}:{v}" for k, v in (reader_options or {}).items())
        # A missing or broken file is reported here, and not at the first read.
        len(self)

    @property
    def paths(self) -> list[str]:
        """The paths and patterns that were given."""
        return [without_range(path) for path, _ in self._files]

    def _make_source(self) -> _core.Source:
        files = [(os.fsencode(path), records) for path, records in self._found_files]
        return _core.array_record_source(files, self._reader_options)

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, len(self), _ITERATION_RUN):
            run = range(start, min(start + _ITERATION_RUN, len(self)))
            records: Iterable[bytes]
            try:
                records = self.__getitems__(run)
            except errors.Error:
                # The records before the broken one are still wanted.
                records = map(self.__getitem__, run)
            yield from records

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Closes the files, unless an iterator is reading them. They open again on the next use.
        self._fingerprint()
        self.__dict__.pop("_native", None)

    def __repr__(self) -> str:
        # Saved states hold this text, so it has to equal Grain's.
        digest = hashlib.sha1(os.fsencode("".join(map(shown, self.paths))), usedforsecurity=False)
        return f"ArrayRecordDataSource(hash_of_paths={digest.hexdigest()})"


def _is_path(item: object) -> bool:
    return isinstance(item, str | bytes | os.PathLike) or hasattr(item, "filename")


def _pin_files(path: str, records: _Range) -> list[tuple[str, _Range]]:
    if records is not None or without_range(path) != path:
        return [(absolute(path), records)]
    return [(found, None) for found in pin_paths([path], "ArrayRecordDataSource")]


def _describe_files(item: object) -> tuple[str, _Range]:
    if isinstance(item, str | bytes | os.PathLike):
        return os.fsdecode(item), None
    if hasattr(item, "filename") and hasattr(item, "skip") and hasattr(item, "take"):
        end = getattr(item, "examples_in_shard", -1) if item.take == -1 else item.skip + item.take
        return os.fsdecode(item.filename), (int(item.skip), int(end))
    raise errors.WrongTypeError(
        "ArrayRecordDataSource: a path must be a string, an os.PathLike or a file instruction, "
        f"not {type(item).__name__}"
    )
