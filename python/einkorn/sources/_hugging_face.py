"""The source of a Hugging Face data set."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base.extras import import_extra
from einkorn._base.fingerprints import fingerprint_of
from einkorn._engine.native_source import NativeSource
from einkorn.errors import WrongTypeError
from einkorn.sources._arrow import ArrowRows, is_native
from einkorn.sources._nanoseconds import exact_value, has_nanosecond_times

_NAME = "HuggingFaceDataSource"


class HuggingFaceDataSource(NativeSource):
    """The rows of a `datasets.Dataset`, read from its Arrow table where that lies, as dicts.

    It follows `select`, `shuffle`, `filter` and the format's choice of columns. Numbers keep their
    stored dtypes, a list of numbers is an array, and a null is None. What `datasets` has to decode
    or transform itself, such as an `Image` column, is still left to it.

        >>> import datasets, einkorn as ek
        >>> words = datasets.Dataset.from_dict({"word": ["a", "b"], "ids": [[1], [2, 3]]})
        >>> ek.sources.HuggingFaceDataSource(words.select([1]))[0]
        {'word': 'b', 'ids': array([2, 3])}
    """

    def __init__(self, dataset: Any) -> None:
        datasets = import_extra("datasets", "huggingface", _NAME)
        if not isinstance(dataset, datasets.Dataset):
            hint = ""
            if isinstance(dataset, Mapping):
                hint = f"; choose one of its splits: {', '.join(map(repr, dataset))}"
            elif isinstance(dataset, datasets.IterableDataset):
                hint = "; read a streaming one with experimental.HFIterDataset"
            raise WrongTypeError(
                f"{_NAME}: expected a datasets.Dataset, not {type(dataset).__name__}{hint}"
            )
        # A copy, which a later `set_format` does not reach. It shares the table.
        form = dataset.format
        self._dataset = dataset.with_format(
            form["type"], form["columns"], form["output_all_columns"], **form["format_kwargs"]
        )
        if self._dataset.cache_files:
            # They are watched from here on.
            len(self)

    def _make_source(self) -> _core.Source:
        from datasets.features.features import require_decoding

        dataset, form = self._dataset, self._dataset.format
        table = dataset.data.table
        if form["type"] == "custom" or form["format_kwargs"]:
            rows = ArrowRows(
                table.select([0]),
                table.column_names,
                lambda records, _, __: dataset.__getitems__(records),
            )
            return self._lower(rows)

        if not form["output_all_columns"]:
            table = table.select([name for name in table.column_names if name in form["columns"]])
        foreign = [
            field.name
            for field in table.schema
            if not is_native(field.type) or require_decoding(dataset.features[field.name])
        ]
        # `datasets` would drop their nanoseconds.
        times = [
            name
            for name in foreign
            if has_nanosecond_times(table[name].type)
            and not require_decoding(dataset.features[name])
        ]
        others = [name for name in foreign if name not in times]
        decoded = dataset.with_format(form["type"] and "numpy", others) if others else None

        def complete(records: list[int], rows: list[int], values: list[Any]) -> list[Any]:
            if decoded is not None:
                values = [a | b for a, b in zip(values, decoded.__getitems__(records), strict=True)]
            for name in times:
                for value, row in zip(values, rows, strict=True):
                    value[name] = exact_value(table[name][row])
            return values

        return self._lower(ArrowRows(table, foreign, complete))

    def _lower(self, rows: ArrowRows) -> _core.Source:
        files = [os.fsencode(file["filename"]) for file in self._dataset.cache_files]
        fingerprint = fingerprint_of(self._dataset)
        return _core.table_source(_NAME, rows, _row_numbers(self._dataset), files, fingerprint)

    def __repr__(self) -> str:
        return f"{_NAME}(columns={self._dataset.column_names}, rows={len(self._dataset)})"


def _row_numbers(dataset: Any) -> np.ndarray | None:
    """Which rows of its table a data set has, unless it is all of them in order."""
    if dataset._indices is None:
        return None
    return np.asarray(dataset._indices.column(0).to_numpy(), np.int64)
