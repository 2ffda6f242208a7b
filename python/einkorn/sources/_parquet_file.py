"""One Parquet file as PyArrow decodes it, from einkorn's stores or from a PyArrow filesystem."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from einkorn import _core, errors
from einkorn._base.paths import shown
from einkorn.sources._parquet_types import plain_type

_WIDEST_GAP = 1 << 20
_VALUES_AT_ONCE = 1 << 18
# As many as PyArrow reads in search of a footer.
_TAIL_BYTES = 64 << 10

# The values of the columns that a file's folders stand for.
Partition = dict[str, int | str | None]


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

    def __init__(
        self, user: str, place: _core.StoredFile | str, partition: Partition, filesystem: Any
    ) -> None:
        self.name = shown(place) if isinstance(place, str) else os.fsdecode(place.name())
        self._user, self._place, self._filesystem = user, place, filesystem
        self._partition = partition
        self._version: tuple[int, int | None] | None = None
        # Of a few of its bytes, once its footer has been read.
        self.fingerprint = ""
        if isinstance(place, str):
            self.is_remote = filesystem.type_name in ("s3", "gcs", "abfs", "hdfs")
        else:
            self.is_remote = place.is_remote()

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa

        place = self._place
        try:
            if not isinstance(place, str):
                with contextlib.closing(_StoredReader(place)) as reader:
                    yield reader
                return
            with contextlib.closing(self._filesystem.open_input_file(place)) as reader:
                self._check_version(place)
                try:
                    yield reader
                finally:
                    self._check_version(place)
        except errors.Error as error:
            raise type(error)(f"{self._user}: {error}") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = str(error).replace(place, self.name) if isinstance(place, str) else error
            raise _kind_of(error)(f"{self._user}: cannot read {self.name}: {cause}") from None

    def _check_version(self, path: str) -> None:
        about = self._filesystem.get_file_info(path)
        if self._version not in (None, (about.size, about.mtime_ns)):
            raise errors.ConflictError(f"{self.name} has changed since it was first opened")
        self._version = about.size, about.mtime_ns

    def give_up(self) -> None:
        """Ends other threads' waits for a server. The file is of no further use."""
        if not isinstance(self._place, str):
            self._place.give_up()

    def read_footer(self, options: dict[str, Any]) -> tuple[Any, Any]:
        """Returns the metadata and the Arrow schema."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._open() as reader:
            if reader.size() == 0:
                raise errors.CorruptDataError(
                    f"cannot read {self.name}: it has no bytes, as after a write or a download "
                    "that failed; even a table of no rows has a footer"
                )
            self.fingerprint = _core.content_digest(_sample(reader))
            try:
                file = pq.ParquetFile(reader, **options)
            except pa.ArrowInvalid as error:
                reader.seek(0)
                start = reader.read(16)
                cause = f"it is not a Parquet file: {_core.guess_format(start)}"
                if start.startswith(b"PAR1"):
                    cause = f"it is cut short or damaged: {error}"
                raise errors.CorruptDataError(f"cannot read {self.name}: {cause}") from None
            schema = file.schema_arrow
            for name, value in self._partition.items():
                if name not in schema.names:
                    schema = schema.append(pa.field(name, _repeated(value, 0).type))
            return file.metadata, schema

    def read_group(
        self, group: int, metadata: Any, types: dict[str, Any], options: dict[str, Any]
    ) -> Any:
        """`types` has the columns, and the type that each has in the whole data set."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        columns = list(types)
        with self._open() as reader:
            is_stored = isinstance(reader, _StoredReader)
            if is_stored and self.is_remote:
                reader.fetch(_column_ranges(metadata.row_group(group), columns))
            # Arrow's own threads must not call into Python: they would outlive the interpreter.
            defaults = {"page_checksum_verification": True, "pre_buffer": not is_stored}
            file = pq.ParquetFile(reader, **{**defaults, **options, "metadata": metadata})
            stored = set(file.schema_arrow.names)
            table = _decode_group(file, group, [name for name in columns if name in stored])
            if table.num_rows != metadata.row_group(group).num_rows:
                raise errors.CorruptDataError(
                    f"cannot read {self.name}: row group {group} has {table.num_rows} rows, and "
                    f"its footer says {metadata.row_group(group).num_rows}"
                )
            values = []
            for name, kind in types.items():
                column = (
                    table[name]
                    if name in stored
                    else _repeated(self._partition.get(name), table.num_rows)
                )
                is_alike = column.type == kind or plain_type(column.type) == plain_type(kind)
                values.append(column if is_alike or column.type == pa.null() else column.cast(kind))
            return pa.table(values, columns)


def _sample(reader: Any) -> bytes:
    size = reader.size()
    tail = max(size - _TAIL_BYTES, 0)
    if isinstance(reader, _StoredReader):
        reader.fetch([(tail, size)])
    reader.seek(0)
    head = reader.read(128)
    reader.seek(tail)
    return b"%d%b%b" % (size, head, reader.read(size - tail))


def _repeated(value: int | str | None, count: int) -> Any:
    import pyarrow as pa

    return pa.repeat(pa.scalar(value, pa.int32() if isinstance(value, int) else None), count)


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
    rows = about.num_rows
    if values > max(_VALUES_AT_ONCE, 2 * rows):
        rows = max(1, rows * _VALUES_AT_ONCE // values)
    while True:
        try:
            if rows == about.num_rows:
                return file.read_row_group(group, columns, use_threads=False)
            pieces = list(file.iter_batches(rows, [group], columns, use_threads=False))
            return pa.Table.from_batches(pieces) if pieces else pa.table({})
        except (pa.ArrowNotImplementedError, pa.ArrowCapacityError):
            # Arrow holds at most 2 GiB of a nested column's strings in one piece.
            if rows <= 1:
                raise
            rows = max(1, rows // 8)
