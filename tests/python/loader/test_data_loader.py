import dataclasses
import json
import os

import grain
import numpy as np
import pytest
from support.comparing import outcomes, plain

import einkorn as ek
from einkorn import ops
from einkorn.python import FilterOperation, MapOperation, RandomMapOperation
from einkorn.samplers import IndexSampler, SequentialSampler
from einkorn.sharding import ShardOptions
from einkorn.transforms import Batch


def make(operations=(), size=10, *, source=None, seed=3, shuffle=True, shard=None, **options):
    sampler = IndexSampler(size, shard or ek.sharding.NoSharding(), shuffle, 2, seed)
    source = list(range(size)) if source is None else source
    return ek.DataLoader(data_source=source, sampler=sampler, operations=operations, **options)


def state_after(loader, count):
    iterator = iter(loader)
    for _ in range(count):
        next(iterator)
    return iterator.get_state()


def changed(**fields):
    state = json.loads(state_after(make(), 2))
    return json.dumps(state | fields).encode()


def test_records_draw_the_known_numbers():
    draw = RandomMapOperation(lambda _, rng: int(rng.integers(2**31)))
    assert list(make([draw], seed=42))[:4] == [649151495, 719803197, 1652180661, 1850693671]


def test_workers_leave_batches_as_they_are_without():
    loader = ek.load(range(10), num_epochs=1, batch_size=3, worker_count=2)
    assert [batch.tolist() for batch in loader] == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]


def test_python_operations_run_in_the_workers():
    loader = make([MapOperation(lambda _: os.getpid())], worker_count=1)
    (process,) = set(loader)
    assert process != os.getpid()
    assert loader.multiprocessing_options.num_workers == 1


def test_no_worker_count_means_one_for_each_core():
    assert 1 <= make(worker_count=None).multiprocessing_options.num_workers <= os.cpu_count()


@pytest.mark.parametrize("drop_remainder", [False, True])
def test_load_equals_grain(drop_remainder):
    def batches(g):
        shard = g.sharding.ShardOptions(1, 3)
        options = {"batch_size": 4, "drop_remainder": drop_remainder, "shard_options": shard}
        return plain(list(g.load(range(23), num_epochs=2, shuffle=True, seed=5, **options)))

    assert batches(ek) == batches(grain)


@pytest.mark.parametrize("workers", [0, 2])
def test_native_and_python_operations_draw_from_one_generator_in_order(workers):
    images = [np.arange(i, i + 108, dtype=np.uint8).reshape(6, 6, 3) for i in range(9)]
    crop, flip = ops.RandomCrop((4, 4)), ops.RandomFlip()

    def add_noise(image, rng):
        return image + rng.integers(9, dtype=np.uint8)

    noise = RandomMapOperation(add_noise)
    sampler = grain.samplers.IndexSampler(9, shuffle=True, num_epochs=2, seed=3)
    expected = []
    for record in map(sampler.__getitem__, range(18)):
        image = add_noise(crop.random_map(images[record.record_key], record.rng), record.rng)
        expected.append(add_noise(flip.random_map(image, record.rng), record.rng))
    loader = make([crop, noise, flip, noise], 9, source=images, worker_count=workers)
    assert plain(list(loader)) == plain(expected)


def test_map_with_index_counts_elements_and_resumes():
    class Number(ek.transforms.MapWithIndex):
        def map_with_index(self, index, element):
            return index, element

    loader = make([Number()])
    expected = list(enumerate(make()))
    assert list(loader) == expected
    assert list(ek.DataLoaderIterator(loader, state_after(loader, 7))) == expected[7:]


def test_none_is_an_element_like_any_other():
    operations = [MapOperation(lambda x: x or None), MapOperation(lambda x: (x,))]
    assert list(make(operations, 2, shuffle=False)) == [(None,), (1,)] * 2
    assert list(make(size=2, source=[None, 1], shuffle=False)) == [None, 1] * 2


@pytest.mark.parametrize("size", [3, 10, 11])
@pytest.mark.parametrize("shard", [None, ShardOptions(0, 3), ShardOptions(2, 3, True)])
def test_the_length_is_the_number_of_elements(size, shard):
    for operations in ([], [MapOperation(abs), Batch(4)], [Batch(2, True), Batch(2)]):
        loader = make(operations, size, shard=shard)
        assert len(loader) == sum(1 for _ in loader)


def test_a_length_that_cannot_be_known_is_a_type_error():
    with pytest.raises(TypeError, match="never ends"):
        len(ek.load(range(3), shard_options=ShardOptions(1, 2)))
    with pytest.raises(TypeError, match="FilterOperation may change the count"):
        len(make([FilterOperation(bool)]))
    assert ek.load(range(3))


def test_a_source_is_entered_once_and_stays_open():
    events = []

    class Source(list):
        def __enter__(self):
            events.append("enter")

        def __exit__(self, *_):
            events.append("exit")

    loader = make(source=Source(range(10)), read_options=ek.ReadOptions(0))
    with iter(loader) as iterator:
        next(iterator)
        assert events == ["enter"]
    assert len(list(loader)) == 20 and events == ["enter"]


@pytest.mark.parametrize("own_operation", [False, True])
def test_a_failed_record_is_consumed_and_every_state_resumes(own_operation):
    def check(x):
        if x == 4:
            raise KeyError("four")
        return x

    def check_all(records):
        for record in records:
            yield ek.Record(record.metadata, check(record.data))

    operation = check_all if own_operation else MapOperation(check)
    loader = ek.load(range(8), num_epochs=1, transformations=[operation], batch_size=3)
    iterator, results, states = iter(loader), [], []
    for outcome in outcomes(iterator):
        results.append(outcome)
        states.append(iterator.get_state())
    first, second, third = (plain(np.array(x)) for x in ([0, 1, 2], [3, 5, 6], [7]))
    assert results == [first, ("KeyError", "'four'"), second, third]
    for position, state in enumerate(states, 1):
        assert list(outcomes(ek.DataLoaderIterator(loader, state))) == results[position:]


BAD_STATES = {
    "cut": (lambda: changed()[:-9], "cut or is not JSON"),
    "empty": (lambda: b"", "cut or is not JSON"),
    "binary": (lambda: b"\xff\xfe\xfd", "cut or is not JSON"),
    "deep": (lambda: b"[" * 100_000, "cut or is not JSON"),
    "none": (lambda: None, "cut or is not JSON"),
    "list": (lambda: b"[1]", "state"),
    "no keys": (lambda: b"{}", "next_index"),
    "no indices": (lambda: changed(last_seen_indices={}), "last_seen_indices"),
    "text index": (lambda: changed(last_seen_indices={"0": "1"}), "last_seen_indices"),
    "boolean index": (lambda: changed(last_seen_indices={"0": True}), "last_seen_indices"),
    "negative": (lambda: changed(last_seen_indices={"0": -2}), "next_index"),
    "past the end": (lambda: changed(last_seen_indices={"0": 20}), "next_index"),
    "huge": (lambda: changed(last_seen_indices={"0": 2**70}), "state"),
    "stamp": (lambda: changed(einkorn=7), "einkorn"),
    "seed": (lambda: state_after(make(seed=4), 2), "seed=4"),
    "shuffle": (lambda: state_after(make(shuffle=False), 2), "shuffle=false"),
    "size": (lambda: state_after(make(size=11), 2), "11"),
    "shard": (lambda: state_after(make(shard=ShardOptions(0, 2)), 2), "0/2"),
    "dataset": (lambda: json.dumps(iter(ek.MapDataset.range(10)).get_state()), "pipeline"),
}


@pytest.mark.parametrize("name", BAD_STATES)
def test_a_bad_state_is_refused_and_changes_nothing(name):
    make_state, reason = BAD_STATES[name]
    iterator = iter(make())
    first = [next(iterator) for _ in range(5)]
    before = iterator.get_state()
    with pytest.raises(ValueError, match=reason):
        iterator.set_state(make_state())
    assert iterator.get_state() == before
    assert first + list(iterator) == list(make())


def test_a_state_of_another_version_is_refused():
    with pytest.raises(ek.errors.UnsupportedError, match="version 1"):
        iter(make()).set_state(changed(version=1))


def test_the_check_can_be_turned_off():
    state, expected = state_after(make(seed=4), 2), list(make())[2:]
    iterator = iter(make())
    iterator.set_state(state, check=False)
    assert list(iterator) == expected
    assert list(ek.DataLoaderIterator(make(), state, validate_state=False)) == expected


def test_a_sources_repr_is_no_part_of_the_check():
    state = state_after(make(source=range(10)), 2)
    assert list(ek.DataLoaderIterator(make(source=np.arange(10)), state)) == list(make())[2:]


def test_a_state_that_grain_saved_with_workers_is_refused():
    state = iter(grain.load(range(10), num_epochs=1, worker_count=2)).get_state()
    with pytest.raises(ValueError, match="worker_count=2"):
        iter(ek.load(range(10), num_epochs=1, worker_count=2)).set_state(state)


def test_a_flat_maps_state_that_grain_saved_with_workers_is_refused():
    def iterator(g):
        twice = type("Twice", (g.experimental.FlatMapTransform,), {"flat_map": lambda _, x: [x, x]})
        twice.max_fan_out = 2
        return iter(g.load(range(9), num_epochs=1, transformations=[twice()], worker_count=2))

    with pytest.raises(ValueError, match="Grain saved with workers"):
        iterator(ek).set_state(iterator(grain).get_state())


def test_grain_loads_our_states():
    state = state_after(ek.load(range(10), num_epochs=1, shuffle=True, seed=1), 4)
    loader = grain.load(range(10), num_epochs=1, shuffle=True, seed=1)
    iterator = iter(loader)
    iterator.set_state(state)
    assert list(iterator) == list(loader)[4:]


def test_a_sampler_that_overrides_ours_is_obeyed():
    class Reversed(SequentialSampler):
        def __getitem__(self, index):
            return dataclasses.replace(super().__getitem__(index), record_key=3 - index)

    assert "".join(ek.DataLoader(data_source="abcd", sampler=Reversed(4))) == "dcba"


def test_keys_past_the_sources_end_wrap_around_as_in_grain():
    def run(g):
        return list(g.DataLoader(data_source=[4, 5, 6], sampler=g.samplers.SequentialSampler(7)))

    assert run(ek) == run(grain)


def test_wrong_arguments_are_refused():
    with pytest.raises(ValueError, match="-1"):
        make(worker_count=-1)
    with pytest.raises(TypeError, match="neither a transform nor a function"):
        make([3])
    with pytest.raises(TypeError, match="generator lacks"):
        make(source=(x for x in "ab"))
    with pytest.raises(ValueError, match="gets none of the 2 records"):
        list(make(size=2, shard=ShardOptions(2, 3)))
