"""States, pickles and workers know their data, wherever it lies."""

import json
import pickle
import shutil

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from support.comparing import outcomes, through_json

import einkorn as ek
from einkorn import errors, records, sources
from einkorn import experimental as x
from einkorn.sharding import NoSharding


def write_data(folder, first):
    """The same 12 numbers in every format. Files of other numbers are equally large."""
    folder.mkdir()
    numbers = np.arange(first, first + 12)
    for part, values in enumerate(np.split(numbers, 3)):
        for name, writer in ("ar", records.ArrayRecordWriter), ("tf", records.TFRecordWriter):
            with writer(folder / f"{name}-0000{part}-of-00003") as file:
                for value in values:
                    file.write(records.encode_example({"n": value}))
        pq.write_table(pa.table({"n": values}), folder / f"{part}.parquet")
    split = {"name": "tf", "shardLengths": [4] * 3, "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}"}
    (folder / "dataset_info.json").write_text(json.dumps({"name": "n", "splits": [split]}))
    features = {"featuresDict": {"features": {"n": {"classLabel": {}}}}}
    (folder / "features.json").write_text(json.dumps(features))
    np.save(folder / "n.npy", numbers)
    zarr.create_array(folder / "n.zarr", data=numbers, chunks=(4,))
    rows = {"n": [{"tokens": [[n, 0]], "text": "rye", "time": None} for n in numbers.tolist()]}
    datasets.Dataset.from_dict(rows).save_to_disk(folder / "hf")
    return folder


class Lengths(sources.ArrayRecordDataSource):
    def __getitem__(self, index):
        return len(super().__getitem__(index))


def mapped(folder):
    return np.load(folder / "n.npy", mmap_mode="r")


FILES = {
    "array_record": lambda f: sources.ArrayRecordDataSource(f / "ar@3"),
    "range": lambda f: sources.ArrayRecordDataSource(f"{f}/ar-00001-of-00003[1:4]"),
    "subclass": lambda f: Lengths(f / "ar@3"),
    "tfrecord": lambda f: sources.TFRecordDataSource(f / "tf@3"),
    "tfds": lambda f: sources.TFDSDataSource(f, "tf"),
    "parquet": lambda f: sources.ParquetDataSource(f / "*.parquet"),
    "hugging face": lambda f: sources.HuggingFaceDataSource(datasets.load_from_disk(f / "hf")),
}
MAPPED = {
    "plain hugging face": lambda f: datasets.load_from_disk(f / "hf"),
    "mapped rows": lambda f: sources.ArrayDataSource({"n": mapped(f), "one": np.ones(12)}),
    "plain map": mapped,
}
SOURCES = FILES | MAPPED | {"zarr": lambda f: sources.ArrayDataSource(zarr.open(f / "n.zarr"))}
STREAMS = {
    "tfrecord stream": lambda f: x.TFRecordIterDataset(f / "tf@3"),
    "parquet stream": lambda f: x.ParquetIterDataset(f / "0.parquet"),
    "parquet streams": lambda f: x.ParquetIterDataset(f / "*.parquet"),
    "interleave": lambda f: x.InterleaveIterDataset(
        [x.TFRecordIterDataset(path) for path in sorted(f.glob("tf-*"))], cycle_length=2
    ),
    "interleave of paths": lambda f: x.InterleaveIterDataset(
        ek.MapDataset.source(sorted(f.glob("tf-*"))).map(x.TFRecordIterDataset), cycle_length=2
    ),
    "patches": lambda f: ek.patches(
        {"n": zarr.open(f / "n.zarr")}, shape=[2], count=9, seed=0, cache_bytes=999
    ),
}
USES = {
    "dataset": lambda source: iter(ek.MapDataset.source(source).shuffle(1).map(str)),
    "loader": lambda source: iter(ek.load(source, num_epochs=1, shuffle=True, seed=1)),
    "elastic": lambda source: x.ElasticIterator(
        ek.MapDataset.source(source).map(str), 1, NoSharding()
    ),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    top = tmp_path_factory.mktemp("data")
    first = write_data(top / "first", 20)
    return first, shutil.copytree(first, top / "moved"), write_data(top / "other", 40)


def assert_states_know_their_data(open_at, folders):
    iterator, moved, other = map(open_at, folders)
    next(iterator)
    state = through_json(iterator.get_state())
    moved.set_state(state)
    rest = list(outcomes(iterator))
    assert list(outcomes(moved)) == rest
    with pytest.raises(ValueError, match="from other data"):
        other.set_state(state)
    other.set_state(state, check=False)
    assert len(list(other)) == len(rest) > 0


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", SOURCES)
def test_a_state_loads_on_moved_data_and_not_on_other_data(kind, use, folders):
    assert_states_know_their_data(lambda folder: USES[use](SOURCES[kind](folder)), folders)


@pytest.mark.parametrize("kind", STREAMS)
def test_a_streams_state_does_too(kind, folders):
    assert_states_know_their_data(lambda folder: iter(STREAMS[kind](folder)), folders)


def test_shard_states_do_too(folders):
    iterator, moved, other = (
        x.ElasticIterator(STREAMS["interleave"](folder), 2, NoSharding()) for folder in folders
    )
    next(iterator)
    moved.set_shard_states(states := iterator.get_shard_states())
    assert len(list(moved)) == 5
    with pytest.raises(ValueError, match="from other data"):
        other.set_shard_states(states)


def test_another_part_of_the_same_files_is_other_data(folders):
    first, second = (
        USES["dataset"](sources.TFDSDataSource(folders[0], split))
        for split in ("tf[:2]", "tf[2:4]")
    )
    with pytest.raises(ValueError, match="from other data"):
        second.set_state(first.get_state())


def replace_folder(folder, by):
    folder.rename(folder.with_name("gone"))
    shutil.copytree(by, folder)


@pytest.mark.parametrize("kind", FILES)
def test_a_pickle_takes_a_copy_of_its_data_and_refuses_other_data(kind, folders, tmp_path):
    source = FILES[kind](folder := shutil.copytree(folders[0], tmp_path / "data"))
    pickled, first = pickle.dumps(source), str(source[0])
    replace_folder(folder, folders[1])
    assert str(pickle.loads(pickled)[0]) == first
    shutil.rmtree(tmp_path / "gone")
    replace_folder(folder, folders[2])
    with pytest.raises(errors.ConflictError, match="has changed"):
        pickle.loads(pickled)[0]


@pytest.mark.parametrize("kind", ["array_record", *MAPPED])
def test_a_worker_refuses_a_file_that_has_replaced_the_parents(kind, folders, tmp_path):
    source = SOURCES[kind](folder := shutil.copytree(folders[0], tmp_path / "data"))
    stream = ek.MapDataset.source(source).map(str).to_iter_dataset()
    replace_folder(folder, folders[2])
    workers = stream.mp_prefetch(ek.MultiprocessingOptions(1))
    with pytest.raises(errors.ConflictError, match="has changed"), iter(workers) as iterator:
        next(iterator)


def test_a_stream_that_is_moved_back_stays_in_the_file_that_it_has_open(folders, tmp_path):
    folder = shutil.copytree(folders[0], tmp_path / "data")
    iterator = iter(x.TFRecordIterDataset(folder / "tf-00000-of-00003"))
    next(iterator)
    state, rest = iterator.get_state(), list(iterator)
    replace_folder(folder, folders[2])
    iterator.set_state(state)
    assert list(iterator) == rest


def test_a_closed_source_opens_only_its_own_data_again(folders, tmp_path):
    with FILES["array_record"](folder := shutil.copytree(folders[0], tmp_path / "data")) as source:
        replace_folder(folder, folders[2])
    with pytest.raises(errors.ConflictError, match="has changed"):
        source[0]


@pytest.mark.parametrize("kind", ["tfrecord stream", "parquet streams"])
def test_a_state_is_saved_though_a_file_cannot_be_sampled(kind, folders, tmp_path):
    iterator = iter(STREAMS[kind](folder := shutil.copytree(folders[0], tmp_path / "data")))
    (folder / "tf-00002-of-00003").unlink()
    (folder / "2.parquet").unlink()
    next(iterator)
    assert iterator.get_state()["einkorn"]["data"] == []


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        ("tfrecord", "#e98132aa4ca2d851"),
        ("tfds", "#a88d26c304b50f1d"),
        ("hugging face", "#834ff7ab4dfddda0"),
        ("plain map", "#c0e26883352bea46"),
        ("zarr", "#467dab995e22ec9f"),
    ],
)
def test_a_fingerprint_stays_as_saved_states_have_it(kind, stored, folders):
    assert USES["dataset"](SOURCES[kind](folders[0])).get_state()["einkorn"]["data"] == [stored]
