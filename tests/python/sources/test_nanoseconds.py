"""Times, timestamps and durations keep their nanoseconds, wherever they lie in a row."""

import copy
import datetime
import pickle

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.scripts import run_script

import einkorn as ek
from einkorn._cli import main

NANOSECONDS = 3_723_000_004_005
KINDS = {
    "01:02:03.000004005": pa.time64("ns"),
    "1970-01-01 01:02:03.000004005": pa.timestamp("ns"),
    "1970-01-01 02:02:03.000004005+01:00": pa.timestamp("ns", "Europe/Paris"),
    "0 days 01:02:03.000004005": pa.duration("ns"),
}


def write_table(path, kind):
    """The second row has nothing but nulls."""
    n = NANOSECONDS
    columns = {
        "plain": (n, kind),
        "list": ([None, n], pa.large_list(kind)),
        "struct": ({"inner": [n], "other": 1}, pa.struct({"inner": pa.list_(kind), "other": "i1"})),
        "map": ([(n, n)], pa.map_(kind, kind)),
    }
    arrays = {name: pa.array([value, None], inner) for name, (value, inner) in columns.items()}
    pq.write_table(pa.table(arrays), path)
    return path


def leaves_of(row):
    return [row["plain"], row["list"][1], row["struct"]["inner"][0], *row["map"][0]]


@pytest.mark.parametrize("text", KINDS)
def test_a_parquet_source_keeps_them(tmp_path, text):
    full, empty = ek.sources.ParquetDataSource(write_table(tmp_path / "a", KINDS[text]))
    assert list(map(str, leaves_of(full))) == [text] * 5
    assert (full["list"][0], full["struct"]["other"], set(empty.values())) == (None, 1, {None})


@pytest.mark.parametrize("text", KINDS)
def test_convert_keeps_them(tmp_path, text):
    source, target = write_table(tmp_path / "a.parquet", KINDS[text]), tmp_path / "a.array_record"
    assert main(["convert", str(source), str(target)]) == 0
    record = ek.sources.ArrayRecordDataSource(target)[0]
    assert record.count(text.encode()) == 5


def test_the_parquet_stream_keeps_those_of_a_time(tmp_path):
    row, _ = ek.experimental.ParquetIterDataset(write_table(tmp_path / "a", pa.time64("ns")))
    assert list(map(str, leaves_of(row))) == ["01:02:03.000004005"] * 5


def test_a_hugging_face_source_keeps_those_of_a_time():
    times = pa.array([0, NANOSECONDS], pa.time64("ns"))
    table = pa.table({"time": times, "day": [datetime.date.min, datetime.date.max], "n": [0, 1]})
    row = ek.sources.HuggingFaceDataSource(datasets.Dataset(table).select([1, 0]))[0]
    assert (str(row["time"]), row["day"], row["n"]) == ("01:02:03.000004005", datetime.date.max, 1)


def test_they_are_kept_without_pandas(tmp_path):
    kinds = {"timestamp": pa.timestamp("ns", "Europe/Paris"), "duration": pa.duration("ns")}
    kinds["time"] = pa.time64("ns")
    paths = [str(write_table(tmp_path / name, kind)) for name, kind in kinds.items()]
    printed = run_script(f"""
        import sys
        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ImportError(name)
        sys.meta_path.insert(0, NoPandas())
        for path in {paths}:
            row = ek.sources.ParquetDataSource(path)[0]
            print(row["plain"], row["struct"]["inner"][0], row["map"][0][0], sep="\\n")
    """)
    expected = ["1970-01-01T01:02:03.000004005"] * 3 + [f"{NANOSECONDS} nanoseconds"] * 3
    assert printed.splitlines() == expected + ["01:02:03.000004005"] * 3


def test_a_time_with_nanoseconds_is_still_a_time(tmp_path):
    times = pa.array([1000, 1001, 1002, 2000], pa.time64("ns"))
    pq.write_table(pa.table({"time": times}), tmp_path / "a")
    a, b, c, d = (row["time"] for row in ek.sources.ParquetDataSource(tmp_path / "a"))
    assert type(a) is datetime.time and isinstance(b, datetime.time)
    assert (b.microsecond, b.nanosecond) == (1, 1)
    assert a < b < c < d and a != b != c and len({a, b, c, d}) == 4
    assert pickle.loads(pickle.dumps(b)) == copy.deepcopy(b) == b
