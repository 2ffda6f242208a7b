"""The source of ArrayRecord files."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, Self

from einkorn import errors
from einkorn._base.paths import shown, without_range
from einkorn.sources._classes import ArrayRecordDataSourceBase


class _FileInstruction(Protocol):
    """The records [skip, skip + take) of a file, as TensorFlow Datasets describes them."""

    filename: str
    skip: int
    take: int
    examples_in_shard: int


_Path = str | os.PathLike[str] | _FileInstruction
_ITERATION_RUN = 64


class ArrayRecordDataSource(ArrayRecordDataSourceBase):
    def __init__(
        self, paths: _Path | Iterable[_Path], reader_options: Mapping[str, str] | None = None
    ) -> None:
        is_one = isinstance(paths, str | bytes | os.PathLike) or hasattr(paths, "filename")
        items = paths if isinstance(paths, Iterable) and not is_one else [paths]
        options = reader_options and {name: str(value) for name, value in reader_options.items()}
        super().__init__(list(map(_as_path, items)), options)

    @property
    def paths(self) -> list[str]:
        """The paths and patterns that were given."""
        return [without_range(os.fsdecode(path)) for path in self._arguments["paths"]]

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


def _as_path(item: Any) -> Any:
    if not all(hasattr(item, name) for name in ("filename", "skip", "take")):
        return item
    end = getattr(item, "examples_in_shard", -1) if item.take == -1 else item.skip + item.take
    return f"{os.fsdecode(item.filename)}[{int(item.skip)}:{int(end)}]"
