"""The source of Parquet files."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any

from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._base.fingerprints import joined
from einkorn._base.paths import Path, list_paths
from einkorn.sources._arrow import ArrowRows, is_native
from einkorn.sources._nanoseconds import to_python
from einkorn.sources._native import NativeSource
from einkorn.sources._parquet_file import ParquetFile
from einkorn.sources._parquet_paths import Found, find_parquet, open_found

_KEPT_FOOTER_BYTES = 8 << 20
_FOOTERS_AT_ONCE = 16


class ParquetDataSource(NativeSource):
    """The rows of Parquet files, joined in the order given, as dicts.

    `paths` is one item or many: a path or URL, a glob, "name@N" or a folder. With a PyArrow or
    fsspec `filesystem`, they are paths on that. Numbers keep their dtypes, a list of numbers is an
    array, and a null is None. Reading a row decodes its row group, and up to `cache_bytes` of those
    are kept, so shuffle larger data with `block_shuffle`. Folders named key=value are columns,
    unless `partition_columns` is false.

        >>> import einkorn as ek, pyarrow as pa, pyarrow.parquet as pq
        >>> pq.write_table(pa.table({"word": ["a", "b"], "ids": [[1], [2, 3]]}), "words.parquet")
        >>> ek.sources.ParquetDataSource("words.parquet")[1]
        {'word': 'b', 'ids': array([2, 3])}
    """

    _name = "ParquetDataSource"
    _like_grain = False

    def __init__(
        self,
        paths: Path | Iterable[Path],
        columns: Sequence[str] | None = None,
        filesystem: Any = None,
        *,
        cache_bytes: int = 1 << 30,
        read_options: dict[str, Any] | None = None,
        partition_columns: bool = True,
    ) -> None:
        import_extra("pyarrow.parquet", "parquet", self._name)
        self._paths = list_paths(paths, self._name)
        self._columns = [columns] if isinstance(columns, str) else columns and list(columns)
        self._filesystem = filesystem
        self._cache_bytes = operator.index(cache_bytes)
        self._read_options = dict(read_options or {})
        self._partition_columns = bool(partition_columns)
        if self._cache_bytes < 0 or (columns is not None and not self._columns):
            raise errors.InvalidArgumentError(
                f"{self._name}: cache_bytes must not be negative, and columns not empty"
            )
        self._found_paths = self._find_files()
        # A missing or broken file is reported here, and not at the first read.
        len(self)

    def _find_files(self) -> list[Found]:
        return find_parquet(self._name, self._paths, self._filesystem, self._partition_columns)

    def _open_groups(self) -> _RowGroups:
        files = open_found(self._name, self._found_paths, self._filesystem)
        return _RowGroups(self._name, files, self._columns, self._read_options, self._like_grain)

    def _make_source(self) -> _core.Source:
        return self._open_groups().lower(self._cache_bytes)


class _RowGroups:
    """Checks that files agree, and decodes their row groups for the native source."""

    def __init__(
        self,
        user: str,
        files: list[ParquetFile],
        columns: Sequence[str] | None,
        options: dict[str, Any],
        like_grain: bool,
    ) -> None:
        self._user, self._files, self._options, self._like_grain = user, files, options, like_grain
        self._wanted = None if columns is None else list(dict.fromkeys(columns))
        # Each column's type, and the first file that has it.
        self._types: dict[str, tuple[Any, str]] = {}
        self._footers: dict[int, Any] = {}
        self.sizes: list[list[int]] = []
        for number, (metadata, schema) in enumerate(self._read_footers()):
            groups = range(metadata.num_row_groups)
            self.sizes.append([metadata.row_group(group).num_rows for group in groups])
            if any(self.sizes[-1]):
                self._check_schema(files[number].name, schema)
                self._keep_footer(number, metadata)
        self._foreign = [name for name, (kind, _) in self._types.items() if not is_native(kind)]

    def _read_footers(self) -> Iterable[Any]:
        if len(self._files) == 1:
            yield self._files[0].read_footer(self._options)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            # In rounds, so that only so many are in memory.
            for start in range(0, len(self._files), 4 * _FOOTERS_AT_ONCE):
                files = self._files[start : start + 4 * _FOOTERS_AT_ONCE]
                try:
                    footers = list(pool.map(lambda file: file.read_footer(self._options), files))
                except BaseException:
                    # Leaving the pool waits for its threads.
                    for file in files:
                        file.give_up()
                    raise
                yield from footers

    def _check_schema(self, path: str, schema: Any) -> None:
        import pyarrow as pa

        names = schema.names if self._wanted is None else self._wanted
        if not self._types:
            if unknown := [name for name in names if name not in schema.names]:
                raise errors.MissingKeyError(
                    f"{self._user}: {path} has no column {unknown[0]!r}; its columns are "
                    f"{', '.join(map(repr, schema.names))}"
                )
            self._types = dict.fromkeys(names, (pa.null(), path))
        first = next(iter(self._types.values()))[1]
        for name in dict.fromkeys([*self._types, *names]):
            if schema.names.count(name) > 1:
                raise errors.UnsupportedError(f"{self._user}: {path} has two columns {name!r}")
            known, other = self._types.get(name, (None, first))
            kind = schema.field(name).type if name in schema.names else None
            # A column of nothing but nulls has no type to differ in.
            if kind is not None and known == pa.null():
                self._types[name] = kind, path
            elif kind is None or known is None or kind not in (known, pa.null()):
                raise errors.InvalidArgumentError(
                    f"{self._user}: the files' schemas differ: the column {name!r} is "
                    f"{known or 'missing'} in {other} and {kind or 'missing'} in {path}"
                )

    def column_types(self) -> dict[str, Any]:
        return {name: kind for name, (kind, _) in self._types.items()}

    def _keep_footer(self, number: int, metadata: Any) -> None:
        # Replaced whole, so that threads need no lock, which a fork could leave held.
        footers, size = {number: metadata}, metadata.serialized_size
        for other, kept in list(self._footers.items())[:255]:
            if (size := size + kept.serialized_size) <= _KEPT_FOOTER_BYTES:
                footers[other] = kept
        self._footers = footers

    def _load(self, number: int, group: int) -> ArrowRows:
        file = self._files[number]
        if (metadata := self._footers.get(number)) is None:
            metadata = file.read_footer(self._options)[0]
            self._keep_footer(number, metadata)
        table = file.read_group(group, metadata, list(self._types), self._options)
        foreign, like_grain = table.select(self._foreign), self._like_grain

        def complete(_: list[int], rows: list[int], values: list[dict[str, Any]]) -> list[Any]:
            for name, column in zip(foreign.column_names, foreign.columns, strict=True):
                for value, item in zip(values, _take(column, rows, like_grain), strict=True):
                    value[name] = item
            return values

        return ArrowRows(table, self._foreign, complete, like_grain=like_grain)

    def lower(self, cache_bytes: int) -> _core.Source:
        names = [os.fsencode(file.name) for file in self._files]
        files = list(zip(names, self.sizes, strict=True))
        is_remote = any(file.is_remote for file in self._files)
        sizes = zip(self._files, self.sizes, strict=True)
        fingerprint = joined(file.fingerprint for file, groups in sizes if any(groups))
        return _core.row_groups_source(
            self._user, files, self._load, cache_bytes, bool(self._foreign), is_remote, fingerprint
        )


def _take(column: Any, rows: list[int], like_grain: bool) -> Any:
    import pyarrow as pa

    chosen = column.take(rows)
    if isinstance(column.type, pa.FixedShapeTensorType):
        return [row.to_numpy().copy() if row.is_valid else None for row in chosen]
    if like_grain:
        # It refuses a time of day that has nanoseconds.
        with contextlib.suppress(pa.ArrowInvalid):
            return chosen.to_numpy(zero_copy_only=False)
    return to_python(chosen)
