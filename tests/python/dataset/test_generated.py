"""Random pipelines, against Grain and against themselves under other settings."""

import pickle

import cloudpickle
import grain
import pytest
from support.comparing import assert_resumes, outcomes, plain, through_json, trace, without_stamp
from support.random_pipelines import Builder

import einkorn as ek

READ_OPTIONS = [ek.ReadOptions(0, 0), ek.ReadOptions(1, 1), ek.ReadOptions(3, 7), ek.ReadOptions()]


def ours(seed, options=None, failing=False):
    return Builder(ek, seed, options or READ_OPTIONS[seed % 4], failing)


def theirs(seed):
    return Builder(grain, seed, grain.ReadOptions(0, 0))


@pytest.mark.parametrize("seed", range(150))
def test_map_datasets_equal_grains_at_every_index_of_three_epochs(seed):
    ds, oracle = ours(seed).map_dataset(), theirs(seed).map_dataset()
    assert len(ds) == len(oracle)
    for index in range(3 * len(ds)):
        assert plain(ds[index]) == plain(oracle[index]), index
    assert list(ds) == list(oracle.to_iter_dataset(grain.ReadOptions(0, 0)))


@pytest.mark.parametrize("seed", range(200))
def test_streams_equal_grains_and_resume_from_its_states_and_their_own(seed):
    expected, grain_states = trace(theirs(seed).iter_dataset())
    ds = ours(seed).iter_dataset()
    results, states = trace(ds)
    assert results == expected
    assert set(states[0]) == {*grain_states[0], "einkorn"}
    assert_resumes(ours(seed, READ_OPTIONS[(seed + 1) % 4]).iter_dataset(), results, states)
    iterator = iter(ds)
    for position in range(0, len(grain_states), 3):
        iterator.set_state(through_json(grain_states[position]))
        assert list(outcomes(iterator)) == expected[position:], position


@pytest.mark.parametrize("seed", range(120))
def test_errors_and_states_are_the_same_at_any_thread_count(seed):
    results, states = trace(ours(seed, READ_OPTIONS[0], failing=True).iter_dataset())
    ds = ours(seed, READ_OPTIONS[1 + seed % 3], failing=True).iter_dataset()
    threaded_results, threaded_states = trace(ds)
    assert threaded_results == results
    assert list(map(without_stamp, threaded_states)) == list(map(without_stamp, states))
    assert_resumes(ds, results, states)


@pytest.mark.parametrize("seed", range(20))
def test_datasets_and_iterators_pickle(seed):
    ds = ours(seed).iter_dataset()
    results, _ = trace(ds)
    assert trace(pickle.loads(cloudpickle.dumps(ds)))[0] == results
    iterator = iter(ds)
    head = list(outcomes(iterator, 2))
    assert head + list(outcomes(pickle.loads(cloudpickle.dumps(iterator)))) == results


@pytest.mark.parametrize("seed", range(24))
def test_workers_change_neither_the_data_nor_the_states(seed):
    def build(workers):
        ds = ours(seed + 1000, failing=seed % 2 == 1).iter_dataset()
        return ds.mp_prefetch(ek.MultiprocessingOptions(workers))

    results, states = trace(build(0))
    if seed % 2 == 0:
        assert results == trace(theirs(seed + 1000).iter_dataset())[0]
    ds = build(1 + seed % 3)
    worker_results, worker_states = trace(ds)
    assert worker_results == results
    assert list(map(through_json, worker_states)) == list(map(through_json, states))
    assert_resumes(ds, results, states)
