"""A source and its copies read what it found when it was made, or fail."""

import os
import pickle
import shutil
import time

import datasets
import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import einkorn as ek
from einkorn import errors, records, sources
from einkorn import experimental as x


def write_records(writer_type):
    def write(path, values):
        with writer_type(str(path)) as writer:
            for value in values:
                writer.write(value)

    return write


def write_rows(path, values):
    pq.write_table(pa.table({"value": values}), path, 100, compression="none")


SOURCES = {
    "array_record": (write_records(records.ArrayRecordWriter), sources.ArrayRecordDataSource),
    "tfrecord": (write_records(records.TFRecordWriter), sources.TFRecordDataSource),
    "parquet": (write_rows, sources.ParquetDataSource),
}
STREAMS = {
    "tfrecord stream": (write_records(records.TFRecordWriter), x.TFRecordIterDataset),
    "parquet stream": (write_rows, x.ParquetIterDataset),
}


def values_of(elements):
    return sorted(e["value"] if isinstance(e, dict) else e for e in elements)


@pytest.mark.parametrize("kind", SOURCES | STREAMS)
def test_a_copy_reads_the_files_that_a_relative_glob_matched(kind, tmp_path, monkeypatch):
    write, make = (SOURCES | STREAMS)[kind]
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "part-b%41", [b"b"])
    write(tmp_path / "part-[c]", [b"c"])
    made = make("part-*")
    write(tmp_path / "part-a", [b"a"])
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(made))
    elements = copy if kind in STREAMS else ek.MapDataset.source(copy)
    assert values_of(elements) == [b"b", b"c"]


@pytest.mark.parametrize("kind", SOURCES)
def test_a_copy_refuses_files_that_now_have_another_length(kind, tmp_path):
    write, make = SOURCES[kind]
    write(tmp_path / "part", [b"a", b"b"])
    pickled = pickle.dumps(make(tmp_path / "part"))
    write(tmp_path / "part", [b"a", b"b", b"c"])
    with pytest.raises(errors.ConflictError, match="from 2 records to 3"):
        len(pickle.loads(pickled))


class Listed:
    def __init__(self, folder):
        self.folder = folder

    def __len__(self):
        return len(list(self.folder.iterdir()))

    def __getitem__(self, index):
        return index


def test_workers_shuffle_the_length_that_the_dataset_saw(tmp_path):
    for name in range(20):
        (tmp_path / str(name)).touch()
    shuffled = ek.MapDataset.source(Listed(tmp_path)).shuffle(seed=1)
    expected = list(shuffled)
    (tmp_path / "late").touch()
    with iter(shuffled.to_iter_dataset().mp_prefetch(ek.MultiprocessingOptions(2))) as iterator:
        assert list(iterator) == expected


def words(word, count=3000):
    return [b"%b%06d" % (word, i) + bytes(100) for i in range(count)]


def copy_with_its_time(new, old):
    before = old.stat()
    shutil.copyfile(new, old)
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))


def cut_as_a_copy_begins(new, old):
    os.truncate(old, 0)


@pytest.mark.parametrize("kind", SOURCES | STREAMS)
@pytest.mark.parametrize(
    ("copy", "other"),
    [
        (shutil.copyfile, words(b"new")),
        (shutil.copyfile, words(b"new", 10)),
        (shutil.copyfile, words(b"new", 4000)),
        (shutil.copyfile, words(b"old")[:2500] + words(b"new")[2500:2600] + words(b"old")[2600:]),
        (copy_with_its_time, words(b"new")),
        (cut_as_a_copy_begins, []),
    ],
    ids=["alike", "shorter", "longer", "middle", "same time", "cut"],
)
def test_a_file_that_is_written_over_is_a_conflict(kind, copy, other, tmp_path, monkeypatch):
    write, make = (SOURCES | STREAMS)[kind]
    write(tmp_path / "old", words(b"old"))
    write(tmp_path / "new", other)
    monkeypatch.setattr("einkorn._dataset.file_streams._READ_AHEAD_BYTES", 0)
    made = make(tmp_path / "old", **{"cache_bytes": 0} if kind == "parquet" else {})
    iterator = iter(made) if kind in STREAMS else map(made.__getitem__, range(3000))
    seen = [next(iterator)]
    time.sleep(0.02)
    copy(tmp_path / "new", tmp_path / "old")
    with pytest.raises(errors.ConflictError, match=f"{tmp_path}/old"):
        seen.extend(iterator)
    assert values_of(seen) == words(b"old")[: len(seen)]


@pytest.mark.parametrize("kind", SOURCES)
def test_an_open_file_may_be_linked_moved_and_replaced(kind, tmp_path):
    write, make = SOURCES[kind]
    write(tmp_path / "a", words(b"old"))
    source = make(tmp_path / "a")
    time.sleep(0.02)
    os.link(tmp_path / "a", tmp_path / "b")
    os.chmod(tmp_path / "b", 0o444)
    os.rename(tmp_path / "a", tmp_path / "c")
    write(tmp_path / "a", words(b"new"))
    assert values_of(source) == words(b"old")


@pytest.mark.parametrize("filesystem", [pyarrow.fs.LocalFileSystem(), fsspec.filesystem("file")])
def test_a_parquet_file_that_changes_on_a_filesystem_is_a_conflict(tmp_path, filesystem):
    write_rows(tmp_path / "a", words(b"old"))
    source = sources.ParquetDataSource(tmp_path / "a", filesystem=filesystem)
    time.sleep(0.02)
    write_rows(tmp_path / "a", words(b"new"))
    with pytest.raises(errors.ConflictError, match="has changed"):
        source[0]


def mapped_array(folder, values):
    np.save(folder / "data.npy", values)
    return lambda: sources.ArrayDataSource({"value": np.load(folder / "data.npy", mmap_mode="r")})


def mapped_table(folder, values):
    with pa.ipc.new_stream(
        str(folder / "data.arrow"), (table := pa.table({"value": values})).schema
    ) as file:
        file.write_table(table)
    return lambda: sources.HuggingFaceDataSource(datasets.Dataset.from_file(f"{folder}/data.arrow"))


@pytest.mark.parametrize("write", [mapped_array, mapped_table])
@pytest.mark.parametrize("count", [1, 9000])
def test_a_mapped_file_that_is_written_over_is_a_conflict(tmp_path, write, count):
    source = write(tmp_path, np.arange(9000))()
    time.sleep(0.02)
    write(tmp_path, -np.arange(count))
    rows = ek.MapDataset.source(source)
    for read in (lambda: source[8999], lambda: list(rows.batch(100).to_iter_dataset())):
        with pytest.raises(errors.ConflictError, match=r"data\.\w+ has been written over"):
            read()
