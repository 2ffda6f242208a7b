"""What release 0.1 stored still opens, and means what it meant."""

import json
import pathlib
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import released_cases, saved_cases
from support.released_cases import digest, outcomes_of

import einkorn as ek

RELEASED = pathlib.Path(__file__).parents[1] / "released"
SAMPLES = json.loads((RELEASED / "pipelines.json").read_text())
SAVED = [name for name, sample in SAMPLES.items() if "text" in sample]

OLD_PICTURES = {"orient": False, "strict": False, "dtype": "uint8"}
# The arguments that bring each changed case back.
OLD_ARGUMENTS = {
    "pictures": OLD_PICTURES,
    "pictures as they are": OLD_PICTURES,
    "resized masks": {"nearest": False},
    "cropped masks": {"nearest": False},
    "odd features": {"raw_features": True},
    "repeated slice": {"reseed_each_epoch": True},
    "repeated shuffled stream": {"reseed_each_epoch": False},
    "repeated random stream": {"reseed_each_epoch": False},
    "split of a shuffle": {"reseed_each_epoch": False},
    "many patches": {"sweeps": 1},
}
REORDERED = [
    "repeated shuffled stream",
    "repeated random stream",
    "split of a shuffle",
    "many patches",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    shutil.unpack_archive(RELEASED / "files.zip", folder := tmp_path_factory.mktemp("released"))
    return folder


@pytest.fixture(scope="module")
def programs(folder, plugin):
    """What opens an iterator of each case, as a program of today writes it."""
    datasets = saved_cases.make_cases(folder, plugin) | released_cases.loaders(folder)
    for name, make in released_cases.changed_cases(folder).items():
        datasets[name] = make(**OLD_ARGUMENTS[name])
    opened = {name: dataset.__iter__ for name, dataset in datasets.items()}
    return opened | released_cases.unsaved_iterators(folder, draws_by_place=False)


def assert_means_the_same(name, open_iterator):
    assert digest(outcomes_of(open_iterator())) == SAMPLES[name]["all"]
    iterator, state = open_iterator(), SAMPLES[name]["state"]
    iterator.set_state(state.encode() if isinstance(state, str) else state)
    assert digest(outcomes_of(iterator)) == SAMPLES[name]["rest"]


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.usefixtures("plugin")
def test_a_saved_pipeline_gives_its_data_and_takes_its_state(name, folder):
    text = SAMPLES[name]["text"]
    loaded = ek.loads(text.replace(released_cases.FOLDER, str(folder)))
    assert_means_the_same(name, loaded.__iter__)
    assert_means_the_same(name, ek.loads(ek.dumps(loaded)).__iter__)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_program_gives_its_data_and_takes_its_state(name, programs):
    assert_means_the_same(name, programs[name])


@pytest.mark.parametrize("name", REORDERED)
def test_a_state_of_an_order_that_changed_is_refused_with_the_way_back(name, folder):
    [(argument, value)] = OLD_ARGUMENTS[name].items()
    iterator = iter(released_cases.changed_cases(folder)[name]())
    with pytest.raises(ValueError, match=f"{argument}={value}"):
        iterator.set_state(SAMPLES[name]["state"])


def test_an_elastic_stream_goes_on_with_the_draws_that_it_had(folder):
    iterator = released_cases.unsaved_iterators(folder)[name := "elastic random stream"]()
    iterator.set_state(SAMPLES[name]["state"])
    assert digest(outcomes_of(iterator)) == SAMPLES[name]["rest"]


@pytest.mark.parametrize(
    "make",
    [
        lambda path: ek.MapDataset.source(ek.sources.ParquetDataSource(path)),
        ek.experimental.ParquetIterDataset,
    ],
)
def test_saved_parquet_has_no_columns_from_its_folders(make, tmp_path):
    pq.write_to_dataset(pa.table({"n": [1], "label": ["a"]}), tmp_path, partition_cols=["label"])
    text = ek.dumps(make(tmp_path))
    assert list(ek.loads(text)) == [{"n": 1, "label": "a"}]
    saved = json.loads(text)
    stage = saved["dataset"][0]
    del stage.get("source", stage)["partition_columns"]
    assert list(ek.loads(json.dumps(saved | {"einkorn": 1}))) == [{"n": 1}]
