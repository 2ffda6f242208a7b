import copy
import datetime
import json

import datasets
import grain
import numpy as np
import pytest
from datasets.distributed import split_dataset_by_node
from support.comparing import as_builtins, assert_resumes, plain, trace, without_stamp
from support.source_checks import assert_is_a_full_source, assert_is_a_full_stream, values

import einkorn as ek
from einkorn.experimental import HFIterDataset
from einkorn.sources import HuggingFaceDataSource


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    features = datasets.Features(
        {
            "n": datasets.Value("int32"),
            "label": datasets.ClassLabel(names=["a", "b"]),
            "text": datasets.Value("string"),
            "ids": datasets.List(datasets.Value("int64")),
            "grid": datasets.Array2D((2, 3), "float32"),
            "meta": {"score": datasets.Value("float64"), "tags": [datasets.Value("string")]},
        }
    )
    rows = [
        {
            "n": i,
            "label": i % 2,
            "text": None if i % 7 == 0 else f"t{i}",
            "ids": list(range(i % 4)),
            "grid": np.full((2, 3), i),
            "meta": {"score": i / 3, "tags": ["x"] * (i % 3)},
        }
        for i in range(45)
    ]
    folder = tmp_path_factory.mktemp("table")
    datasets.Dataset.from_list(rows, features).save_to_disk(folder, num_shards=3)
    return datasets.load_from_disk(folder)


@pytest.mark.parametrize(
    "view",
    [
        lambda d: d,
        lambda d: d.select(range(7, 31)),
        lambda d: d.select([40, 2, 2]),
        lambda d: d.select([]),
        lambda d: d.shuffle(seed=1).filter(lambda row: row["n"] % 3).shard(2, 1),
        lambda d: datasets.concatenate_datasets([d.select([3, 1]), d]).sort("label"),
        lambda d: d.rename_column("n", "m").remove_columns("text").flatten(),
        lambda d: d.with_format(None, ["ids", "n"]),
        lambda d: d.with_format("numpy", ["ids"], output_all_columns=True).select([1]),
        lambda d: d.shuffle(seed=0).with_transform(
            lambda rows: {"twice": [2 * n for n in rows["n"]]}
        ),
    ],
)
def test_a_view_has_the_rows_that_datasets_gives(table, view):
    dataset = view(table)
    rows = list(ek.MapDataset.source(HuggingFaceDataSource(dataset)))
    assert as_builtins(rows) == as_builtins([dataset[i] for i in range(len(dataset))])


def test_it_is_a_full_source_that_needs_no_python(table):
    source = HuggingFaceDataSource(table.shuffle(seed=0))
    assert_is_a_full_source(source)
    batches = iter(ek.MapDataset.source(source).map(ek.ops.Select("n", "grid")).batch(5))
    batch = next(batches)
    assert (batch["n"].dtype, batch["grid"].shape) == (np.int32, (5, 2, 3))
    assert "Python" not in {stage.kind for stage in batches.stats().stages}


def test_images_and_times_are_left_to_datasets_and_fail_alone():
    pixels = [np.full((2, 2, 3), i, np.uint8) for i in range(3)]
    images = [datasets.Image().encode_example(image) for image in pixels]
    columns = {
        "image": [*images, {"bytes": b"no image"}],
        "day": [datetime.date.max] * 4,
        "n": range(4),
    }
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    rows = ek.MapDataset.source(HuggingFaceDataSource(dataset.select([2, 3, 0])))
    good = list(rows.ignore_errors())
    assert [list(row) for row in good] == [["image", "day", "n"]] * 2
    assert [(row["n"], row["day"]) for row in good] == [(n, datetime.date.max) for n in (2, 0)]
    assert plain(np.asarray(good[0]["image"])) == plain(pixels[2])


def test_the_wrong_kind_of_data_set_says_what_to_do(table):
    with pytest.raises(TypeError, match="splits: 'train'"):
        HuggingFaceDataSource(datasets.DatasetDict(train=table))
    with pytest.raises(TypeError, match="HFIterDataset"):
        HuggingFaceDataSource(table.to_iterable_dataset())
    with pytest.raises(TypeError, match="HuggingFaceDataSource"):
        HFIterDataset(table)


@pytest.fixture
def stream():
    return datasets.Dataset.from_dict({"n": range(18)}).to_iterable_dataset(3)


def test_a_stream_has_grains_rows_and_states(stream):
    rows, states = trace(HFIterDataset(stream))
    theirs, their_states = trace(grain.experimental.HFIterDataset(copy.deepcopy(stream)))
    assert rows == theirs
    assert_resumes(HFIterDataset(stream), rows, states)
    for position, (ours, state) in enumerate(zip(states, their_states, strict=True)):
        (iterator := iter(HFIterDataset(stream))).set_state(state)
        assert iterator.get_state() == ours and list(iterator) == rows[position:]
        # This part is text, so that the keys stay the same.
        inner = state["hf_state_dict"]["examples_iterable"]
        inner["previous_state"] = inner["previous_state"] and json.dumps(inner["previous_state"])
        assert without_stamp(ours) == state


def test_a_stream_is_a_full_one_that_shards_by_file(stream):
    assert_is_a_full_stream(HFIterDataset(stream))
    assert list(HFIterDataset(stream).shard(ek.sharding.ShardOptions(1, 3))) == list(
        stream.shard(3, 1)
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.shuffle(seed=0, buffer_size=5).map(lambda row: {"m": row["n"]}),
        lambda s: s.map(lambda rows: {"n": rows["n"][::2]}, batched=True, batch_size=4),
        lambda s: s.filter(lambda row: row["n"] % 3).skip(2).take(8),
        lambda s: datasets.interleave_datasets([s, s.shuffle(seed=1, buffer_size=3)]),
    ],
)
def test_a_changed_stream_resumes_exactly(stream, change):
    dataset = ek.IterDataset.source(change(stream))
    rows, states = trace(dataset)
    assert rows == values(change(stream))
    assert_resumes(dataset, rows, states, every=2)


CHANGES = {
    "skip": lambda s: s.skip(5),
    "take": lambda s: s.take(7),
    "batch": lambda s: s.batch(4),
    "index": lambda s: s.map(lambda row, i: {"at": i}, with_indices=True),
    "nth": lambda s: s.filter(lambda row, i: i % 4, with_indices=True),
    "group": lambda s: s.map(
        lambda rows: {k: v[:1] for k, v in rows.items()}, batched=True, batch_size=4
    ),
    "interleave": lambda s: datasets.interleave_datasets([s, s.filter(lambda row: row["n"] < 9)]),
    "node": lambda s: split_dataset_by_node(s, 1, 2),
    "map": lambda s: s.map(lambda row: {"m": -1}),
    "shuffle": lambda s: s.shuffle(seed=0, buffer_size=4),
    "concatenate": lambda s: datasets.concatenate_datasets([s, s]),
    "repeat": lambda s: s.repeat(2),
    "format": lambda s: s.select_columns("n").with_format("numpy"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_shards_of_a_changed_stream_make_it_up(stream, name):
    for changed in (CHANGES[name](stream), CHANGES[name](CHANGES["map"](stream).shuffle(seed=1))):
        for count in (2, 3, 4):
            options = [ek.sharding.ShardOptions(i, count) for i in range(count)]
            rows = [row for own in options for row in HFIterDataset(changed).shard(own)]
            assert sorted(map(repr, rows)) == sorted(map(repr, changed))


def test_two_iterators_of_a_stream_have_positions_of_their_own(stream):
    first, second = iter(dataset := HFIterDataset(stream)), iter(dataset)
    assert [next(first), next(second), next(first)] == [{"n": 0}, {"n": 0}, {"n": 1}]
    first.set_state(second.get_state())
    assert next(first) == next(second) == {"n": 1}
