"""A source's copies read what it found when it was made, or fail."""

import pickle

import pyarrow as pa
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
    pq.write_table(pa.table({"value": values}), path)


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
