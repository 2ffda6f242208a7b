"""One Parquet file as PyArrow decodes it, from einkorn's stores or from a PyArrow filesystem."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from einkorn import _core, errors
from einkorn._paths import is_web_url, pin_paths

_WIDEST_GAP = 1 << 20
_VALUES_AT_ONCE = 1 << 18


class _StoredReader:
    """What PyArrow needs of a file object. For one thread."""

    closed = False

    def __init__(self, file: _core.StoredFile) -> None:
        self._file = file
        self._size = file.size()
        self._position = 0
        self._fetched: list[tuple[int, memoryview]] = []

    def fetch(self, ranges: list[tuple[int, int]]) -> None:
        """Reads these ranges now, together and in as few requests as their gaps allow."""
        merged: list[list[int]] = []
        for begin, end in sorted(ranges):
            if merged and begin <= merged[-1][1] + _WIDEST_GAP:
                merged[-1][1] = max(merged[-1][1], end)
            elif 0 <= begin < end:
                merged.append([begin, end])
        spans = [(at, min(end, self._size) - at) for at, end in merged if at < self._size]
        parts = zip(spans, self._file.read(spans), strict=True)
        self._fetched = [(at, memoryview(data)) for (at, _), data in parts]

    def _read_at(self, offset: int, count: int) -> memoryview:
        for begin, data in self._fetched:
            if begin <= offset and offset + count <= begin + len(data):
                return data[offset - begin : offset - begin + count]
        count = min(count, self._size - offset)
        return memoryview(self._file.read([(offset, count)])[0] if count > 0 else b"")

    def read_buffer(self, count: int) -> memoryview:
        data = self._read_at(self._position, count)
        self._position += len(data)
        return data

    def read(self, count: int) -> bytes:
        return bytes(self.read_buffer(count))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def size(self) -> int:
        return self._size

    def close(self) -> None:
        self._fetched = []


class ParquetFile:
    """Any thread may use one. `user` begins its messages."""

    def __init__(self, user: str, place: _core.StoredFile | str, filesystem: Any) -> None:
        self.name = place if isinstance(place, str) else os.fsdecode(place.name())
        self._user, self._place, self._filesystem = user, place, filesystem
        self._size: int | None = None
        if isinstance(place, str):
            self.is_remote = filesystem.type_name in ("s3", "gcs", "abfs", "hdfs")
        else:
            self.is_remote = place.is_remote()

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa

        place = self._place
        try:
            is_stored = not isinstance(place, str)
            reader = _StoredReader(place) if is_stored else self._filesystem.open_input_file(place)  # type: ignore[arg-type]
            with contextlib.closing(reader):
                if self._size not in (None, reader.size()):
                    raise errors.ConflictError(f"{self.name} has changed since it was first opened")
                self._size = reader.size()
                yield reader
        except errors.Error as error:
            raise type(error)(f"{self._user}: {error}") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise _kind_of(error)(f"{self._user}: cannot read {self.name}: {error}") from error

    def give_up(self) -> None:
        """Ends other threads' waits for a server. The file is of no further use."""
        if not isinstance(self._place, str):
            self._place.give_up()

    def read_footer(self, options: dict[str, Any]) -> tuple[Any, Any] | None:
        """Returns the metadata and the Arrow schema, or None for a file of no bytes."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._open() as reader:
            if reader.size() == 0:
                return None
            try:
                file = pq.ParquetFile(reader, **options)
            except pa.ArrowInvalid as error:
                reader.seek(0)
                start = reader.read(16)
                cause = f"it is not a Parquet file: {_core.guess_format(start)}"
                if start.startswith(b"PAR1"):
                    cause = f"it is cut short or damaged: {error}"
                raise errors.CorruptDataError(f"cannot read {self.name}: {cause}") from None
            return file.metadata, file.schema_arrow

    def read_group(
        self, group: int, metadata: Any, columns: Sequence[str], options: dict[str, Any]
    ) -> Any:
        import pyarrow.parquet as pq

        with self._open() as reader:
            is_stored = isinstance(reader, _StoredReader)
            if is_stored and self.is_remote:
                reader.fetch(_column_ranges(metadata.row_group(group), columns))
            # Arrow's own threads must not call into Python: they would outlive the interpreter.
            defaults = {"page_checksum_verification": True, "pre_buffer": not is_stored}
            file = pq.ParquetFile(reader, **{**defaults, **options, "metadata": metadata})
            table = _decode_group(file, group, list(columns))
            if table.num_rows != metadata.row_group(group).num_rows:
                raise errors.CorruptDataError(
                    f"cannot read {self.name}: row group {group} has {table.num_rows} rows, and "
                    f"its footer says {metadata.row_group(group).num_rows}"
                )
            return table.select(columns)


def _kind_of(error: Exception) -> type[errors.Error]:
    if isinstance(error, FileNotFoundError):
        return errors.NotFoundError
    if isinstance(error, PermissionError):
        return errors.PermissionDeniedError
    if isinstance(error, NotImplementedError):
        return errors.UnsupportedError
    if isinstance(error, MemoryError):
        return errors.LimitExceededError
    return errors.IoError if getattr(error, "errno", None) else errors.CorruptDataError


def _column_chunks(group: Any, columns: Sequence[str]) -> list[Any]:
    prefixes = tuple(f"{name}." for name in columns)
    chunks = map(group.column, range(group.num_columns))
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]


def _column_ranges(group: Any, columns: Sequence[str]) -> list[tuple[int, int]]:
    ranges = []
    for chunk in _column_chunks(group, columns):
        begin = min(chunk.data_page_offset, chunk.dictionary_page_offset or 2**63)
        ranges.append((begin, begin + chunk.total_compressed_size))
    return ranges


def _decode_group(file: Any, group: int, columns: list[str]) -> Any:
    """Long lists are decoded in pieces, for PyArrow passes over their values several times."""
    import pyarrow as pa

    about = file.metadata.row_group(group)
    values = max((chunk.num_values for chunk in _column_chunks(about, columns)), default=0)
    if values > max(_VALUES_AT_ONCE, 2 * about.num_rows):
        rows = max(1, about.num_rows * _VALUES_AT_ONCE // values)
        if pieces := list(file.iter_batches(rows, [group], columns, use_threads=False)):
            return pa.Table.from_batches(pieces)
    return file.read_row_group(group, columns, use_threads=False)


def find_paths(user: str, paths: Sequence[str], filesystem: Any) -> list[str]:
    """As `pin_paths`. A folder stands for each *.parquet under it."""
    if filesystem is None:
        return pin_paths(paths, user, _find_stored)
    try:
        return [name for path in paths for name in _find_on(_as_arrow(filesystem), path)]
    except errors.Error as error:
        raise type(error)(f"{user}: {error}") from None


def find_each_path(user: str, paths: Sequence[str], filesystem: Any) -> list[str]:
    """As `find_paths`, with one path for each file also of a web server's "name@N"."""
    found = []
    for path in find_paths(user, paths, filesystem):
        shards = open_found(user, [path], None) if filesystem is None and is_web_url(path) else []
        found += [shard.name for shard in shards] if len(shards) > 1 else [path]
    return found


def open_found(user: str, found: Sequence[str], filesystem: Any) -> list[ParquetFile]:
    """The files of `find_paths`, with no request to a server."""
    if filesystem is not None:
        return [ParquetFile(user, path, _as_arrow(filesystem)) for path in found]
    stored = (file for path in found for file in _core.find_stored_files(os.fsencode(path)))
    return [ParquetFile(user, file, None) for file in stored]


def _as_arrow(filesystem: Any) -> Any:
    import pyarrow.fs

    if isinstance(filesystem, pyarrow.fs.FileSystem):
        return filesystem
    return pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))


def _find_stored(path: bytes) -> list[_core.StoredFile]:
    inside = path.rstrip(b"/") + b"/**/*.parquet"
    if path.endswith(b"/") or os.path.isdir(path):
        return _core.find_stored_files(inside)
    files = _core.find_stored_files(path)
    if len(files) == 1 and b"://" in path and not _has_bytes(files[0]):
        with contextlib.suppress(errors.NotFoundError, errors.UnsupportedError):
            return _core.find_stored_files(inside)
    return files


def _has_bytes(file: _core.StoredFile) -> bool:
    """In a bucket, an empty object may stand for a folder."""
    try:
        return file.size() > 0
    except (errors.NotFoundError, errors.InvalidArgumentError):
        return False


def _find_on(filesystem: Any, path: str) -> list[str]:
    from pyarrow.fs import FileSelector, FileType

    kind = filesystem.get_file_info(path).type
    special = re.search(r"[*?[]", path)
    if kind == FileType.Directory:
        folder, pattern = path, "*.parquet"
    elif special and kind == FileType.NotFound:
        folder, pattern = path[: special.start()].rpartition("/")[0], path
    else:
        return [path]
    is_deep = kind == FileType.Directory or "**" in path
    found = filesystem.get_file_info(FileSelector(folder, allow_not_found=True, recursive=True))
    names = sorted(
        entry.path
        for entry in found
        if entry.is_file
        and not entry.base_name.startswith(".")
        and fnmatch.fnmatchcase(entry.path, pattern.replace("**/", "*"))
        and (is_deep or entry.path.count("/") == path.count("/"))
    )
    if not names:
        raise errors.NotFoundError(f"no file matches {path}")
    return names
