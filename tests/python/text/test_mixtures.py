"""Mixtures that change at a checkpoint, and packed rows on any number of hosts."""

import collections
import itertools

import grain
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comparing import plain, through_json
from support.texts import numbered

import einkorn as ek
from einkorn import experimental as x
from einkorn.sharding import ShardOptions

FIRSTS = {"a": 0, "b": 1000, "c": 2000}


def corpus(name, size=7, seed=0):
    return ek.MapDataset.range(FIRSTS[name], FIRSTS[name] + size).shuffle(seed)


def phased(phases, **changed):
    names = {name for weights in phases.values() for name in weights}
    return ek.MapDataset.mix_in_phases({name: corpus(name) for name in names} | changed, phases)


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def state_after(dataset, count):
    take(iterator := iter(dataset), count)
    return through_json(iterator.get_state())


def resumed(dataset, state):
    (iterator := iter(dataset)).set_state(state)
    return iterator


WEIGHTS = st.dictionaries(st.sampled_from("cab"), st.integers(0, 5)).filter(
    lambda it: any(it.values())
)


@settings(max_examples=60)
@given(WEIGHTS, st.dictionaries(st.integers(1, 40), WEIGHTS, max_size=3))
def test_each_phase_is_grains_mix_of_what_is_left(first, later):
    phases, wanted, given_so_far = later | {0: first}, [], collections.Counter()
    for start, stop in itertools.pairwise([*sorted(phases), 60]):
        names = sorted(name for name, weight in phases[start].items() if weight)
        turns = [grain.MapDataset.source([name]).repeat() for name in names]
        schedule = grain.MapDataset.mix(turns, [phases[start][name] for name in names])
        for name in (schedule[i] for i in range(stop - start)):
            wanted.append(corpus(name)[given_so_far[name]])
            given_so_far[name] += 1
    assert list(phased(phases)[:60]) == wanted


def test_a_far_phase_is_computed_and_not_replayed():
    mix = phased({0: {"a": 3, "b": 1}, 4 * 10**15: {"b": 1}})
    assert mix[4 * 10**15 + 5] == corpus("b")[10**15 + 5]


@pytest.mark.parametrize(
    "batched", [lambda ds: ds, lambda ds: ds.batch(5), lambda ds: ds.to_iter_dataset().batch(5)]
)
def test_the_future_may_change_and_the_past_may_not(batched):
    early, late = {"a": 2, "b": 1}, {"c": 1, "a": 1}
    steps = 20 // np.size(next(iter(batched(phased({0: early})))))
    state = state_after(batched(phased({0: early, 50: {"a": 1}})), steps)
    for future in {20: late}, {}, {30: {"b": 1}}:
        dataset = batched(phased({0: early} | future))
        assert plain(take(resumed(dataset, state), 9)) == plain(
            take(iter(dataset), steps + 9)[steps:]
        )
    for past in (
        phased({0: early, 19: late}),
        phased({0: {"a": 1, "b": 1}}),
        phased({0: early}, b=corpus("b", seed=1)),
        phased({0: early}, b=corpus("b", size=8)),
    ):
        with pytest.raises(ValueError, match="another pipeline"):
            resumed(batched(past), state)


@pytest.mark.parametrize(
    ("phases", "cause"),
    [
        ({1: {"a": 1}}, "start at 0"),
        ({0: {"z": 1}}, '"z"'),
        ({0: {"a": 0}}, "no weight"),
        ({0: {"a": -1}}, "weight"),
        ({0: {"a": 1}, -1: {"a": 1}}, "-1"),
    ],
)
def test_wrong_phases_are_refused(phases, cause):
    with pytest.raises(ValueError, match=cause):
        ek.MapDataset.mix_in_phases({"a": corpus("a")}, phases)


def test_an_elastic_iterator_knows_the_past_of_its_phases():
    [old] = hosts(phased({0: {"a": 1}}), 1)
    take(old, 2)
    new = hosts(phased({0: {"a": 1}, 12: {"b": 1}}), 2)[1]
    new.set_state(old.get_state())
    assert next(new).tolist() == list(corpus("b")[1:6:2])
    with pytest.raises(ValueError, match="another pipeline"):
        hosts(phased({0: {"a": 1}, 11: {"b": 1}}), 2)[1].set_state(old.get_state())


def stream_mix(size=100, **weights):
    parts = {name: ek.MapDataset.range(FIRSTS[name], FIRSTS[name] + size) for name in weights}
    return ek.IterDataset.mix({name: it.to_iter_dataset() for name, it in parts.items()}, weights)


def test_a_named_stream_mix_takes_other_weights_and_names_but_not_other_data():
    state = state_after(stream_mix(a=1, b=1), 10)
    assert sorted(take(resumed(stream_mix(a=3, b=1), state), 8)) == [*range(5, 11), 1005, 1006]
    assert sorted(take(resumed(stream_mix(b=1, c=1), state), 4)) == [1005, 1006, 2000, 2001]
    with pytest.raises(ValueError, match="another pipeline"):
        resumed(stream_mix(size=10, a=1, b=1, c=1), state)


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("steps", [0, 3, 7, 8])
def test_a_run_is_extended_by_more_epochs(is_stream, steps):
    def epochs(count):
        return (corpus("a").to_iter_dataset() if is_stream else corpus("a")).repeat(count)

    state = state_after(epochs(1), steps)
    assert list(resumed(epochs(3), state)) == list(epochs(3))[min(steps, 7) :]


def test_a_repeat_under_a_shuffle_may_not_grow():
    with pytest.raises(ValueError, match="another pipeline"):
        resumed(corpus("a").repeat(3).shuffle(1), state_after(corpus("a").repeat(2).shuffle(1), 3))


LENGTHS = [1 + i * 7 % 23 for i in range(120)]


def packed(documents, packer=x.ConcatThenSplitIterDataset, **options):
    return packer(documents.to_iter_dataset(), length_struct={"tokens": 24}, **options)


def hosts(dataset, count, batch=6):
    return [x.ElasticIterator(dataset, batch, ShardOptions(host, count)) for host in range(count)]


def rows_from(iterators, steps=None):
    batches = (batch for it in iterators for batch in itertools.islice(it, steps))
    return [tuple(row) for batch in batches for row in batch["tokens"].tolist()]


@pytest.mark.parametrize(("before", "after"), [(1, 3), (2, 6), (3, 1)])
@pytest.mark.parametrize(
    "options", [{}, {"packer": x.FirstFitPackIterDataset, "num_packing_bins": 5}]
)
def test_a_packed_stream_has_one_state_for_any_hosts(before, after, options):
    stream = packed(numbered(LENGTHS).shuffle(0), **options)
    wanted = [tuple(row["tokens"].tolist()) for row in stream]
    for steps in 0, 1, 4:
        old, new = hosts(stream, before), hosts(stream, after)
        assert sorted(rows_from(old, steps)) == sorted(wanted[: 6 * steps])
        assert all(host.get_state() == old[0].get_state() for host in old)
        for host in new:
            host.set_state(through_json(old[-1].get_state()))
        assert sorted(rows_from(new)) == sorted(wanted[6 * steps : len(wanted) // after * after])


def test_a_checkpoint_moves_a_packed_stream_to_other_hosts(tmp_path):
    stream = packed(numbered(LENGTHS))
    [old], new = hosts(stream, 1), hosts(stream, 2)
    next(old)
    ek.checkpoint.save(tmp_path / "a", {"data": old}).result()
    for host in new:
        ek.checkpoint.restore(tmp_path / "a", like={"data": host}, hosts=host.shard_options)
    assert sorted(rows_from(new, 1)) == sorted(rows_from([old], 1))


def test_the_state_of_a_host_that_packed_its_own_share_goes_on_that_way():
    share = packed(numbered(LENGTHS)[1::2]).batch(3)
    host = hosts(packed(numbered(LENGTHS)), 2)[1]
    host.set_state(state_after(share, 2))
    assert plain(list(host)) == plain(list(share)[2:])


def mix_of_interleaves(**weights):
    def lanes(name):
        documents = numbered(LENGTHS * 3, first=1 + 100 * FIRSTS[name])
        parts = [packed(documents[lane::6]) for lane in range(6)]
        return x.InterleaveIterDataset(parts, cycle_length=2).random_map(draw, seed=1)

    def draw(row, rng):
        return {"tokens": np.append(row["tokens"], rng.integers(10**6))}

    return ek.IterDataset.mix({name: lanes(name) for name in weights}, weights)


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2)])
@pytest.mark.parametrize("later", [{"b": 2, "c": 1}, {"a": 1, "b": 1, "c": 1}])
def test_a_mix_of_interleaves_goes_on_with_other_hosts_and_corpora(before, after, later):
    old, new = (
        hosts(mix_of_interleaves(b=2, c=1), before),
        hosts(mix_of_interleaves(**later), after),
    )
    seen = rows_from(old, 5)
    states = through_json({k: it for host in old for k, it in host.get_shard_states().items()})
    assert len(states) == 12
    for host in new:
        host.set_shard_states(states)
    seen += rows_from(new, 10)
    assert len(set(seen)) == 90
    for name in later:
        # With its draws, each lane's rows are the first of those that it has on one host.
        rows = sorted(rows_from(hosts(mix_of_interleaves(**{name: 1}), 1)))
        own = {row for row in seen if row[0] // 10**5 == FIRSTS[name] // 1000}
        assert own and own <= set(rows)
        starts = np.cumsum([1 + 100 * FIRSTS[name], *LENGTHS * 3])
        for lane in range(6):
            came = [
                row in own for row in rows if (starts.searchsorted(row[0], "right") - 1) % 6 == lane
            ]
            assert came == sorted(came, reverse=True)
    del states["0"]
    with pytest.raises(ValueError, match=r"no state for the inputs \[0\] of 'b'"):
        new[0].set_shard_states(states)
