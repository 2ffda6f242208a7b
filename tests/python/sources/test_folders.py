"""Which files a folder or a glob stands for. PyArrow is the oracle for Parquet's folders."""

import itertools
import pickle
import random

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from support.comparing import as_builtins

import einkorn as ek
from einkorn import errors
from einkorn.experimental import ParquetIterDataset, TFRecordIterDataset
from einkorn.sources import ParquetDataSource, TFRecordDataSource

FILESYSTEMS = [None, pyarrow.fs.LocalFileSystem(), fsspec.filesystem("file")]


def write_tables(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"name": [name]}), folder / name)


def names_in(path, **options):
    return [row["name"] for row in ParquetDataSource(path, **options)]


def write_records(folder, names):
    for name in names:
        with ek.records.TFRecordWriter(f"{folder}/{name}") as writer:
            writer.write(name)


@pytest.mark.parametrize("seed", range(5))
def test_a_folder_has_the_rows_that_pyarrow_finds(tmp_path, seed):
    chance = random.Random(seed)
    folders = ["a", "b[1]", "b1", "_temporary", "_delta_log", ".cache", "c_", "é *"]
    paths = {"/".join(chance.choices(folders, k=chance.randrange(3))) for _ in range(20)}
    root = tmp_path / "_set[0]"
    write_tables(root, [f"{path}/0.parquet".lstrip("/") for path in paths] + [".0.parquet"])
    write_tables(tmp_path, ["elsewhere/1.PARQUET", "_set0/other.parquet"])
    (root / "linked").symlink_to("../elsewhere")
    (root / "_SUCCESS").touch()
    expected = sorted(pq.read_table(root)["name"].to_pylist())
    assert len(expected) > 3
    for path in (root, f"file://{root}", root / "**"):
        assert sorted(names_in(path)) == expected
    assert sorted(names_in(root, filesystem=FILESYSTEMS[1])) == expected
    (root / "linked/loop").symlink_to(root)
    assert sorted(names_in(root)) == expected


def test_a_name_that_exists_is_no_pattern(tmp_path):
    names = ["d-00000-of-00001", "_work/x", "_key=1/x"]
    write_records(tmp_path, [f"{fold}/{name}" for fold in ("f[1]", "f1") for name in names])
    for pattern, name in [("d*", 0), ("d@1", 0), ("_work/*", 1), ("*/x", 2), ("**/x", 2)]:
        expected = [f"f[1]/{names[name]}".encode()]
        assert list(TFRecordDataSource(tmp_path / "f[1]" / pattern)) == expected
    assert list(TFRecordDataSource(tmp_path / "f[12]/d*")) == [b"f1/d-00000-of-00001"]


def test_a_link_that_leads_nowhere_is_a_missing_file(tmp_path):
    write_tables(tmp_path, ["0.parquet"])
    (tmp_path / "1.parquet").symlink_to("gone")
    for path in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(errors.NotFoundError, match=r"1\.parquet"):
            ParquetDataSource(path)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "form", ["d-{:05}-of-00004", "d{}-of-4.rec", "w{0}/d-{0:02}-of-04-{0}f.rec"]
)
def test_a_glob_notices_any_missing_shard(form, first):
    names = [form.format(first + i) for i in range(4)]
    for number, kept in enumerate(itertools.product([True, False], repeat=4)):
        folder = f"memory://shards/{first}-{len(form)}/{number}"
        write_records(folder, list(itertools.compress(names, kept)))
        for kind in (TFRecordDataSource, TFRecordIterDataset):
            if all(kept):
                assert len(list(kind(f"{folder}/**/d*"))) == 4
            else:
                with pytest.raises(errors.NotFoundError, match="missing" if any(kept) else "match"):
                    kind(f"{folder}/**/d*")


def test_a_subset_that_a_glob_or_a_list_chooses_is_whole(tmp_path):
    write_records(tmp_path, [f"{lang}/d-0000{i}-of-00004" for lang in "xy" for i in range(4)])
    (tmp_path / "y/d-00002-of-00004").unlink()
    for pattern, count in [("y/d-0000[013]-*", 3), ("y/*3-of-*", 1), ("x/d-0000[1-3]*", 3)]:
        assert len(TFRecordDataSource(tmp_path / pattern)) == count
    assert len(TFRecordDataSource(sorted(tmp_path.glob("y/*")))) == 3
    for pattern in ("*/d*", "y/d-0000[1-2]*"):
        with pytest.raises(errors.NotFoundError, match="y/d-00002-of-00004 is missing"):
            TFRecordDataSource(tmp_path / pattern)


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_subset_lacks_shard_0_unless_its_set_counts_from_1(tmp_path, in_memory):
    folder = "memory://subsets" if in_memory else tmp_path
    write_records(folder, [f"d-{i}-of-4" for i in (1, 2, 3)])
    with pytest.raises(errors.NotFoundError, match="d-0-of-4 is missing"):
        TFRecordDataSource(f"{folder}/d-[0-2]-*")
    write_records(folder, ["d-4-of-4"])
    assert len(TFRecordDataSource(f"{folder}/d-[0-2]-*")) == 2


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
def test_a_parquet_shard_that_is_missing_or_has_no_bytes_is_refused(tmp_path, filesystem):
    write_tables(tmp_path, [f"d-0000{i}-of-00003.parquet" for i in (0, 2)])
    for error in (errors.NotFoundError, errors.CorruptDataError):
        for path in (tmp_path, tmp_path / "d-*"):
            for kind in (ParquetDataSource, ParquetIterDataset):
                with pytest.raises(error, match="d-00001-of-00003"):
                    list(kind(path, filesystem=filesystem))
        (tmp_path / "d-00001-of-00003.parquet").touch()


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
def test_the_columns_of_partitions_are_pyarrows(tmp_path, filesystem):
    table = {"x": [1, 2, 3], "label": ["a b/c%", "007", None], "year": [2020, -1, None]}
    table["id"] = [2**40, 1, 2]
    root = tmp_path / "lr=1/set"
    pq.write_to_dataset(pa.table(table), root, partition_cols=["label", "year", "id"])
    expected = pq.read_table(root).to_pylist()
    for path in (root, root / "**/*.parquet", sorted(root.iterdir()), sorted(root.glob("*/*/*/*"))):
        source = pickle.loads(pickle.dumps(ParquetDataSource(path, filesystem=filesystem)))
        assert as_builtins(list(source)) == expected
    stream = ParquetIterDataset(root, filesystem=filesystem)
    shards = [stream.shard(ek.sharding.ShardOptions(i, 3)) for i in range(3)]
    assert as_builtins([row for shard in shards for row in shard]) == expected
    assert as_builtins(list(ParquetDataSource(root, ["id"]))) == [{"id": r["id"]} for r in expected]
    assert list(ParquetDataSource(root, partition_columns=False)[0]) == ["x"]
    assert list(next(iter(ParquetIterDataset(sorted(root.glob("*/*/*/*")))))) == ["x"]


@pytest.mark.parametrize("permutation", [None, [2, 0, 1]])
def test_a_tensor_column_keeps_its_shape(tmp_path, permutation):
    kind = pa.fixed_shape_tensor(pa.uint8(), [2, 4, 3], permutation=permutation)
    flat = pa.FixedSizeListArray.from_arrays(np.arange(120, dtype="u1"), 24)
    column = pa.ExtensionArray.from_storage(kind, flat)
    pq.write_table(pa.table({"t": column}), tmp_path / "a", row_group_size=2)
    expected = np.stack([row.to_numpy() for row in column])
    rows = ek.MapDataset.source(ParquetDataSource(tmp_path / "a"))
    for dataset in (rows, rows.to_iter_dataset(), ParquetIterDataset(tmp_path / "a")):
        np.testing.assert_array_equal([row["t"] for row in dataset], expected, strict=True)
        np.testing.assert_array_equal(next(iter(dataset.batch(5)))["t"], expected, strict=True)


def test_tensors_inside_other_columns_keep_their_shape(tmp_path):
    data = np.arange(24.0).reshape(4, 2, 3)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(data)
    columns = {"l": pa.ListArray.from_arrays([0, 3, 4], tensors)}
    columns["s"] = pa.StructArray.from_arrays([tensors[:2]], ["t"])
    pq.write_table(pa.table(columns), tmp_path / "a")
    row = as_builtins(ParquetDataSource(tmp_path / "a")[0])
    assert row == {"l": data[:3].tolist(), "s": {"t": data[0].tolist()}}
