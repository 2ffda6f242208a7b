import datetime
import decimal

import grain
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from support.comparing import as_builtins, assert_resumes, plain, trace, without_stamp
from support.scripts import run_script
from support.source_checks import assert_is_a_full_source, assert_is_a_full_stream, values

import einkorn as ek
from einkorn.experimental import ParquetIterDataset
from einkorn.sources import ParquetDataSource


def every_type(count=23):
    def column(make, kind=None):
        return pa.array([None if i % 5 == 3 else make(i) for i in range(count)], kind)

    pair = pa.list_(pa.float32(), 2)
    return pa.table(
        {
            "int8": column(lambda i: -i, pa.int8()),
            "uint64": column(lambda i: 2**64 - 1 - i, pa.uint64()),
            "half": column(lambda i: np.float16(i / 4), pa.float16()),
            "flag": column(lambda i: i % 3 == 0),
            "text": column(lambda i: "é" * i),
            "large": column(lambda i: b"\0" * i, pa.large_binary()),
            "view": column(lambda i: "v" * i, pa.string_view()),
            "fixed": column(lambda i: bytes([i, 0]), pa.binary(2)),
            "category": column(lambda i: "abc"[i % 3]).dictionary_encode(),
            "tokens": column(lambda i: list(range(i % 4)), pa.large_list(pa.int32())),
            "flags": column(lambda i: [k % 2 == 0 for k in range(i)]),
            "gaps": column(lambda i: [i, None if i % 2 else 0]),
            "points": pa.array(
                [[[i, k] for k in range(i % 3)] for i in range(count)], pa.list_(pair)
            ),
            "nested": column(lambda i: [[i], [], [1, 2]]),
            "words": column(lambda i: ["a", str(i)]),
            "struct": column(lambda i: {"a": i, "b": {"c": [0.5] * (i % 2), "d": None}}),
            "map": column(lambda i: [("k", i)], pa.map_(pa.string(), pa.int16())),
            "nothing": pa.nulls(count),
            "time": column(lambda i: datetime.datetime(2020, 1, 1 + i, tzinfo=datetime.UTC)),
            "money": column(lambda i: [decimal.Decimal(i) / 4]),
        }
    )


def numbered(start, stop):
    rows = np.arange(start, stop)
    return pa.table({"n": rows, "x": rows.astype(np.float32), "ids": [[n, n] for n in rows]})


@pytest.fixture
def shards(tmp_path):
    for name, bounds in {"a": (0, 11), "b": (0, 0), "c": (11, 30), "d": (30, 34)}.items():
        pq.write_table(numbered(*bounds), tmp_path / f"{name}.parquet", row_group_size=4)
    (tmp_path / "_SUCCESS").touch()
    return f"{tmp_path}/*.parquet"


def test_every_type_reads_as_in_pyarrow(tmp_path):
    pq.write_table(every_type(), path := tmp_path / "a", row_group_size=9)
    source = ParquetDataSource(path)
    assert as_builtins(list(source)) == pq.read_table(path).to_pylist()
    assert source[2]["int8"].dtype == np.int8 and source[2]["tokens"].dtype == np.int32
    assert plain(source[2]["points"]) == ("float32", (2, 2), [[2, 0], [2, 1]])
    assert_is_a_full_source(source, workers=False)


def test_the_public_files_read_as_in_pyarrow(public_data):
    paths = sorted((public_data / "parquet-testing").glob("*.parquet"))
    assert len(paths) == 24
    for path in paths:
        rows = as_builtins(list(ek.MapDataset.source(ParquetDataSource(path))))
        # By their text, so that NaNs are equal.
        assert repr(rows) == repr(pq.ParquetFile(path).read().to_pylist()), path.name


def test_files_and_folders_are_a_source(shards, tmp_path):
    assert [row["n"] for row in ParquetDataSource(shards)] == list(range(34))
    assert values(ParquetDataSource(tmp_path)) == values(ParquetDataSource(shards))
    assert_is_a_full_source(ParquetDataSource(shards, cache_bytes=0))
    batch = ek.MapDataset.source(ParquetDataSource(shards, ["x", "ids"])).batch(2)[5]
    assert plain(batch) == {
        "x": ("float32", (2,), [10, 11]),
        "ids": ("int64", (2, 2), [[10, 10], [11, 11]]),
    }


def test_any_filesystem_will_do(shards, tmp_path):
    import fsspec

    expected = values(ParquetDataSource(shards))
    inside = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    assert values(ParquetDataSource("*.parquet", filesystem=inside)) == expected
    assert values(ParquetDataSource(tmp_path, filesystem=fsspec.filesystem("file"))) == expected
    assert values(ParquetIterDataset("a.parquet", filesystem=inside)) == expected[:11]
    with pytest.raises(ek.errors.NotFoundError, match="missing"):
        ParquetDataSource("missing", filesystem=inside)


@pytest.mark.parametrize("files", [1, 3, 18])
def test_the_stream_has_grains_rows_and_states(tmp_path, files):
    paths = [str(tmp_path / f"{i}") for i in range(files)]
    for i, path in enumerate(paths):
        count = 1 + (i + 4) % 5
        table = numbered(i, i + count).append_column(
            "s", pa.array([{"a": 1}] * count, pa.struct({"a": pa.int8()}))
        )
        table = table.append_column("day", pa.array([datetime.date(2020, 1, 1 + i)] * count))
        pq.write_table(table.append_column("t", [["w"] * count]), path, row_group_size=2)
    ours, theirs = (m.experimental.ParquetIterDataset(paths, memory_map=True) for m in (ek, grain))
    (rows, states), (their_rows, their_states) = trace(ours), trace(theirs)
    assert rows == their_rows
    if files < 16:
        assert [without_stamp(state) for state in states] == their_states
    assert_resumes(ours, rows, states, every=7)
    assert values(ours.batch(4)) == values(theirs.batch(4))


def test_files_are_a_stream(shards, tmp_path):
    assert_is_a_full_stream(ParquetIterDataset(shards))
    assert_is_a_full_stream(ParquetIterDataset(tmp_path / "c.parquet", columns=["n"]))


def test_a_null_never_becomes_a_number(tmp_path):
    pq.write_table(pa.table({"n": [1, None], "x": [None, 0.5]}), path := tmp_path / "a")
    for dataset in (ek.MapDataset.source(ParquetDataSource(path)), ParquetIterDataset(path)):
        assert list(dataset) == [{"n": 1, "x": None}, {"n": None, "x": 0.5}]
        with pytest.raises(ValueError, match=r'\["n"\] is None'):
            list(dataset.batch(2))


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ({"n": [0.5], "m": [1]}, "'n' is int64 in .*/a and double in .*/b"),
    ],
)
def test_schemas_that_differ_name_both_files_and_the_column(tmp_path, other, difference):
    pq.write_table(pa.table({"n": [1], "m": [2]}), tmp_path / "a")
    pq.write_table(pa.table(other), tmp_path / "b")
    with pytest.raises(ek.errors.InvalidArgumentError, match=difference):
        ParquetDataSource(tmp_path / "*")
    assert list(ParquetDataSource(tmp_path / "*", ["m"])) == [{"m": 2}, {"m": 1}]


def test_bad_files_and_columns_are_named(shards, tmp_path):
    with pytest.raises(KeyError, match="no column 'y'; its columns are 'n', 'x', 'ids'"):
        ParquetDataSource(shards, ["n", "y"])
    with ek.records.TFRecordWriter(tmp_path / "records") as writer:
        writer.write(b"record")
    with pytest.raises(ek.errors.CorruptDataError, match=r"records: .*looks like a TFRecord"):
        ParquetDataSource(tmp_path / "records")
    (tmp_path / "cut").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(ek.errors.CorruptDataError, match="cut: it is cut short"):
        ParquetDataSource(tmp_path / "cut")
    with pytest.raises(ek.errors.NotFoundError, match="missing"):
        ParquetDataSource(tmp_path / "missing")


def test_a_damaged_row_group_fails_only_its_rows(tmp_path):
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(numbered(0, 30), path := tmp_path / "a", row_group_size=10, **options)
    path.write_bytes(path.read_bytes().replace(np.int64([14, 15]).tobytes(), bytes(16)))
    with pytest.raises(ek.errors.CorruptDataError, match=str(path)):
        ParquetDataSource(path)[12]
    rows = ek.MapDataset.source(ParquetDataSource(path)).ignore_errors()
    assert [row["n"] for row in rows] == [*range(10), *range(20, 30)]


def test_memory_is_bounded_by_the_cache_even_if_rows_are_kept(tmp_path):
    script = f"""
        import pyarrow as pa, pyarrow.parquet as pq
        path = {str(tmp_path / "a")!r}
        pq.write_table(pa.table({{"n": np.arange(2_000_000)}}), path, row_group_size=20_000)
        source = ek.sources.ParquetDataSource(path, cache_bytes=1 << 20)
        kept = [source[i] for i in range(0, len(source), 20_000)]
        print(len(kept), pa.total_allocated_bytes() < 2 << 20)
    """
    assert run_script(script) == "100 True\n"


def test_a_program_ends_cleanly_in_the_middle_of_reading(tmp_path):
    pq.write_table(numbered(0, 30_000), path := tmp_path / "a", row_group_size=500)
    script = f"""
        rows = iter(ek.experimental.ParquetIterDataset({str(path)!r}).batch(100))
        print(sum(len(next(rows)["n"]) for _ in range(20)))
    """
    assert run_script(script) == "2000\n"


@pytest.mark.parametrize("size", [1, 4, 7, 64])
@pytest.mark.parametrize("spoiled", [None, "null", "ragged"])
def test_batches_of_whole_columns_are_those_of_the_rows(tmp_path, size, spoiled):
    rows = [
        {"n": i, "flag": i % 3 == 0, "pair": [i / 2, i], "none": [], "inner": {"x": i, "y": [[i]]}}
        for i in range(50)
    ]
    rows[9] |= {None: {}, "null": {"n": None}, "ragged": {"pair": [1.0]}}[spoiled]
    inner = pa.struct({"x": pa.int8(), "y": pa.list_(pa.list_(pa.uint16(), 1))})
    kinds = {"n": pa.int32(), "flag": pa.bool_(), "pair": pa.list_(pa.float32())}
    schema = pa.schema(kinds | {"none": pa.list_(pa.int64()), "inner": inner})
    pq.write_table(pa.Table.from_pylist(rows, schema), tmp_path / "t.parquet", row_group_size=20)
    source = ek.MapDataset.source(ek.sources.ParquetDataSource(tmp_path / "t.parquet"))
    stream = ek.experimental.ParquetIterDataset(tmp_path / "t.parquet")

    def batches(dataset):
        iterator, seen = iter(dataset.batch(size)), []
        for _ in range(len(rows) + 1):
            try:
                seen.append(repr(next(iterator, None)))
            except (ValueError, TypeError) as error:
                seen.append(type(error))
            seen.append({**iterator.get_state(), "einkorn": None})
        return seen

    moved = [source[3:31], source[11:29].repeat(2), source.repeat(2, reseed_each_epoch=False)]
    moved += [source.slice(slice(25, 39), wrap_around=True).repeat(3), source[::2], source[:0]]
    for dataset in [source, source.to_iter_dataset(), stream, *moved, moved[1].to_iter_dataset()]:
        # A step between the source and the batch makes it go row by row.
        assert batches(dataset) == batches(dataset.map(ek.ops.Rename({})))


@pytest.mark.parametrize("size", [7, 300])
def test_long_lists_are_whole_across_pieces_and_row_groups(tmp_path, size):
    tokens = np.arange(700 * 2000, dtype=np.int32).reshape(700, 2000)
    table = pa.table({"n": np.arange(700), "tokens": list(tokens)})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=400)
    rows = ek.MapDataset.source(ParquetDataSource(tmp_path / "t.parquet"))
    batches = list(rows.to_iter_dataset().batch(size))
    assert {len(batch["tokens"]) for batch in batches[:-1]} == {size}
    np.testing.assert_array_equal(np.vstack([batch["tokens"] for batch in batches]), tokens)
    np.testing.assert_array_equal(rows[555]["tokens"], tokens[555], strict=True)


def test_row_groups_whose_lists_differ_in_length_do_not_join(tmp_path):
    table = pa.table({"ids": [[1, 2], [3, 4], [5], [6]]})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=2)
    with pytest.raises(ValueError, match="shape"):
        next(iter(ek.experimental.ParquetIterDataset(tmp_path / "t.parquet").batch(4)))
