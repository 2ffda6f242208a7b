"""The source of Parquet files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._base.fingerprints import joined
from einkorn.sources._arrow import ArrowRows, is_native
from einkorn.sources._classes import ParquetDataSourceBase
from einkorn.sources._nanoseconds import to_python
from einkorn.sources._parquet_paths import Found, find_parquet, open_found
from einkorn.sources._parquet_types import joined_type, plain_type

_KEPT_FOOTER_BYTES = 8 << 20
_FOOTERS_AT_ONCE = 16


class ParquetDataSource(ParquetDataSourceBase):
    def _open(self) -> None:
        self._found_files = find_files("ParquetDataSource", self._arguments)
        _ = self._native

    def _open_groups(self) -> RowGroups:
        return RowGroups("ParquetDataSource", self._found_files, self._arguments, False)

    def _make_source(self) -> _core.Source:
        return self._open_groups().lower(self._arguments["cache_bytes"])


def find_files(user: str, arguments: dict[str, Any]) -> list[Found]:
    """For the arguments of the source or of the stream."""
    import_extra("pyarrow.parquet", "parquet", user)
    if arguments["columns"] == []:
        raise errors.InvalidArgumentError(f"{user}: columns must not be empty")
    paths = list(map(os.fsdecode, arguments["paths"]))
    return find_parquet(user, paths, arguments["filesystem"], arguments["partition_columns"])


class RowGroups:
    """Checks that files agree, and decodes their row groups for the native source."""

    def __init__(
        self, user: str, found: list[Found], arguments: dict[str, Any], like_grain: bool
    ) -> None:
        files = open_found(user, found, arguments["filesystem"])
        columns, options = arguments["columns"], arguments["read_options"] or {}
        self._user, self._files, self._options, self._like_grain = user, files, options, like_grain
        self._wanted = None if columns is None else list(dict.fromkeys(columns))
        # Each column's type, and the first file that has it.
        self._types: dict[str, tuple[Any, str]] = {}
        self._all_names: dict[str, None] = {}
        self._footers: dict[int, Any] = {}
        self.sizes: list[list[int]] = []
        for number, (metadata, schema) in enumerate(self._read_footers()):
            groups = range(metadata.num_row_groups)
            self.sizes.append([metadata.row_group(group).num_rows for group in groups])
            if any(self.sizes[-1]):
                self._join_schema(files[number].name, schema)
                self._keep_footer(number, metadata)
        self._choose_columns()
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

    def _join_schema(self, path: str, schema: Any) -> None:
        """As in PyArrow, a file may lack a column or a field, which then reads as None."""
        import pyarrow as pa

        self._all_names |= dict.fromkeys(schema.names)
        names = [name for name in schema.names if self._wanted is None or name in self._wanted]
        if self._wanted is None and self._types and self._types.keys().isdisjoint(names):
            raise errors.InvalidArgumentError(
                f"{self._user}: the files' schemas differ: {path} has none of the columns of "
                f"{next(iter(self._types.values()))[1]}"
            )
        for name in names:
            if schema.names.count(name) > 1:
                raise errors.UnsupportedError(f"{self._user}: {path} has two columns {name!r}")
            known, other = self._types.get(name, (pa.null(), path))
            if (kind := schema.field(name).type) == known:
                self._types.setdefault(name, (kind, path))
                continue
            joined = kind if known == pa.null() else joined_type(*map(plain_type, (known, kind)))
            if joined is None:
                raise errors.InvalidArgumentError(
                    f"{self._user}: the files' schemas differ: the column {name!r} is {known} in "
                    f"{other} and {kind} in {path}"
                )
            self._types[name] = joined, path if known == pa.null() else other

    def _choose_columns(self) -> None:
        if self._wanted is None or not self._all_names:
            return
        if unknown := [name for name in self._wanted if name not in self._types]:
            raise errors.MissingKeyError(
                f"{self._user}: {self._files[0].name} has no column {unknown[0]!r}; its columns "
                f"are {', '.join(map(repr, self._all_names))}"
            )
        self._types = {name: self._types[name] for name in self._wanted}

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
        table = file.read_group(group, metadata, self.column_types(), self._options)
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

    # `take` would first join the pieces, which Arrow cannot do past 2 GiB.
    chosen = (
        column.take(rows)
        if column.num_chunks == 1 or not rows
        else pa.chunked_array([piece for row in rows for piece in column.slice(row, 1).chunks])
    )
    if isinstance(column.type, pa.FixedShapeTensorType):
        return [row.to_numpy().copy() if row.is_valid else None for row in chosen]
    if like_grain:
        # It refuses a time of day that has nanoseconds.
        with contextlib.suppress(pa.ArrowInvalid):
            return chosen.to_numpy(zero_copy_only=False)
    return to_python(chosen)
