"""A folder whose files differ in their types gives what PyArrow gives for their common schema."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.comparing import as_builtins

import einkorn as ek

WORDS = pa.array(["a", "b"])
STRICT = pa.schema([pa.field("x", pa.int64(), nullable=False)])


def write(folder, *columns):
    tables = [it if isinstance(it, pa.Table) else pa.table({"x": it}) for it in columns]
    for i, table in enumerate(tables):
        pq.write_table(table, folder / f"{i}.parquet")
    return tables


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "columns",
    [
        (WORDS, WORDS.cast(pa.large_string())),
        (WORDS.dictionary_encode(), WORDS.cast(pa.dictionary(pa.int8(), pa.string()))),
        (pa.table({"x": [1]}, STRICT), [2, None]),
        ([[4, 7]], pa.array([[1]], pa.large_list(pa.int64()))),
        ([[4, 7]], [[], []]),
        ([1], pa.table({"x": [2], "y": [3]})),
        ([{"a": 1, "b": "x"}], [{"a": 2, "b": None}]),
        ([{"a": 1, "b": "x"}], [{"a": 2}]),
        ([[{"a": 1, "b": "x"}]], [[{"a": 2}]]),
    ],
)
def test_shards_that_differ_only_in_arrow_are_one_table(tmp_path, columns, order):
    tables = write(tmp_path, *columns[::order])
    expected = pa.concat_tables(tables, promote_options="permissive").to_pylist()
    assert [as_builtins(row) for row in ek.sources.ParquetDataSource(tmp_path)] == expected


def test_shards_whose_values_differ_in_kind_are_refused(tmp_path):
    write(tmp_path, WORDS, [1])
    with pytest.raises(ValueError, match=r"1\.parquet"):
        ek.sources.ParquetDataSource(tmp_path)
