import itertools

import grain
import orbax.checkpoint as ocp
import pytest
from orbax.checkpoint import v1
from support.comparing import through_json, trace, without_stamp

import einkorn as ek
from einkorn.checkpoint import CheckpointHandler, CheckpointRestore, CheckpointSave


def indexed(g, seed=1):
    records = g.MapDataset.range(36).shuffle(seed).repeat(2)
    return records.random_map(lambda x, rng: 100 * x + rng.integers(100), seed=2)


def interleaved(g, seed=1):
    files = [g.MapDataset.range(10 * k, 10 * k + 2 + k % 3).shuffle(seed) for k in range(7)]
    inputs = [file.to_iter_dataset(g.ReadOptions(0, 0)) for file in files]
    return g.experimental.InterleaveIterDataset(inputs, cycle_length=2)


def hosts(g, dataset, count, batch_size=6, **options):
    return [
        g.experimental.ElasticIterator(
            dataset, batch_size, g.sharding.ShardOptions(index, count), **options
        )
        for index in range(count)
    ]


def read(iterators, steps=None):
    batches = itertools.chain(*(itertools.islice(iterator, steps) for iterator in iterators))
    return [int(x) for batch in batches for x in batch]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_map_datasets_batches_and_states_equal_grain(count):
    pairs = zip(*(hosts(g, indexed(g)[:70], count) for g in (ek, grain)), strict=True)
    for ours, theirs in pairs:
        (results, states), (expected, grain_states) = trace(ours), trace(theirs)
        assert results == expected
        assert list(map(without_stamp, states)) == grain_states
        ours.set_state(grain_states[3])
        assert trace(ours)[0] == expected[3:]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_an_interleaves_batches_equal_grain_and_its_shard_states_load(count):
    pairs = zip(*(hosts(g, interleaved(g), count) for g in (ek, grain)), strict=True)
    for ours, theirs in pairs:
        assert read([ours], 1) == read([theirs], 1)
        saved = through_json(theirs.get_shard_states())
        rest = read([theirs])
        assert read([ours]) == rest
        ours.set_shard_states(saved)
        assert sorted(read([ours])) == sorted(rest)


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (2, 6), (2, 2)])
def test_a_map_dataset_goes_on_with_other_hosts_at_every_step(before, after):
    expected = list(indexed(ek))
    for steps in range(13):
        old, new = hosts(ek, indexed(ek), before), hosts(ek, indexed(ek), after)
        assert sorted(read(old, steps)) == sorted(expected[: 6 * steps])
        assert all(host.get_state() == old[0].get_state() for host in old)
        for host in new:
            host.set_state(through_json(old[0].get_state()))
        for start in range(6 * steps, 72, 6):
            assert sorted(read(new, 1)) == sorted(expected[start : start + 6])
        assert read(new) == []


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (2, 6), (6, 1), (2, 2)])
def test_an_interleave_goes_on_with_other_hosts_with_no_gap_or_repeat(before, after):
    for steps in range(6):
        old, new = hosts(ek, interleaved(ek), before), hosts(ek, interleaved(ek), after)
        seen = read(old, steps)
        states = {k: state for host in old for k, state in host.get_shard_states().items()}
        for host in new:
            host.set_shard_states(through_json(states))
        seen += read(new, 1)
        # A second preemption, before every input has had its turn.
        states = {k: state for host in new for k, state in host.get_shard_states().items()}
        for host in old:
            host.set_shard_states(through_json(states))
        assert sorted(seen + read(old)) == sorted(interleaved(ek)), steps


def drawn(g):
    def draw(x, rng):
        return x + 100 * int(rng.integers(10**6))

    kept = interleaved(g).filter(lambda x: x % 5 != 1).random_map(draw, seed=3)
    return kept.map_with_index(lambda _, x: x).random_map(draw, seed=4)


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (2, 6), (2, 2)])
def test_an_element_has_the_same_draws_on_any_hosts(before, after):
    expected = sorted(read(hosts(ek, drawn(ek), 1)))
    assert len({x // 100 for x in expected}) == len(expected)
    for steps in range(4):
        old, new = hosts(ek, drawn(ek), before), hosts(ek, drawn(ek), after)
        seen = read(old, steps)
        states = {k: state for host in old for k, state in host.get_shard_states().items()}
        for host in new:
            host.set_shard_states(through_json(states))
        seen += read(new, 1)
        again = hosts(ek, drawn(ek), after)
        for host, earlier in zip(again, new, strict=True):
            host.set_state(through_json(earlier.get_state()))
        assert sorted(seen + read(again)) == expected, steps


def test_grains_draws_come_on_request_and_go_on_from_its_states():
    theirs, ours = hosts(grain, drawn(grain), 2), hosts(ek, drawn(ek), 2)
    counting = hosts(ek, drawn(ek), 2, draws_by_place=False)
    assert read(counting, 1) == read(theirs, 1)
    with pytest.raises(ValueError, match="by place"):
        counting[0].set_state(ours[0].get_state())
    for host, other in zip(ours, theirs, strict=True):
        host.set_state(other.get_state())
    assert read(ours) == read(theirs) == read(counting)


def test_counts_after_the_interleave_go_on_from_the_highest():
    numbered = interleaved(ek).map_with_index(lambda index, _: index)
    old, new = hosts(ek, numbered, 2), hosts(ek, numbered, 1)
    assert read(old[:1], 2) + read(old[1:], 1) == [0, 1, 2, 3, 4, 5, 0, 1, 2]
    new[0].set_shard_states(old[0].get_shard_states() | old[1].get_shard_states())
    assert read(new, 1) == [6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize("dataset", [indexed, interleaved, drawn])
def test_workers_change_nothing(dataset):
    options = ek.MultiprocessingOptions(1)
    (plain,) = hosts(ek, dataset(ek), 1)
    (parallel,) = hosts(ek, dataset(ek), 1, multiprocessing_options=options)
    with parallel:
        assert read([parallel], 2) == read([plain], 2)
        state, rest = parallel.get_state(), read([plain])
        assert read([parallel]) == rest
    plain.set_state(state)
    assert read([plain]) == rest


@pytest.mark.parametrize("dataset", [indexed, interleaved, drawn])
@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 1), (2, 2)])
def test_each_host_restores_from_the_files_of_all(tmp_path, monkeypatch, dataset, before, after):
    def on_each(iterators, method):
        monkeypatch.setattr("jax.process_count", lambda: len(iterators))
        for index, iterator in enumerate(iterators):
            monkeypatch.setattr("jax.process_index", lambda index=index: index)
            method(tmp_path, iterator)

    old, new = hosts(ek, dataset(ek), before), hosts(ek, dataset(ek), after)
    seen = read(old, 1)
    on_each(old, CheckpointHandler().save)
    on_each(new, CheckpointHandler().restore)
    rest = read(new)
    assert sorted(seen + rest) == sorted(read(hosts(ek, dataset(ek), 1)))
    if before == after:
        assert rest == read(old)


@pytest.mark.parametrize("dataset", [indexed, interleaved])
def test_orbax_restores_onto_more_shards(tmp_path, dataset):
    (old,) = hosts(ek, dataset(ek), 1)
    seen = read([old], 2)
    v1.save_checkpointables(tmp_path / "new", {"data": old})
    with ocp.CheckpointManager(tmp_path / "old") as manager:
        manager.save(1, args=CheckpointSave(old))
        manager.wait_until_finished()
        first, second = hosts(ek, dataset(ek), 2)
        manager.restore(1, args=CheckpointRestore(first))
    v1.load_checkpointables(tmp_path / "new", {"data": second})
    assert sorted(seen + read([first, second])) == sorted(dataset(ek))


@pytest.mark.parametrize("dataset", [indexed, interleaved])
def test_files_that_grain_saved_restore_onto_more_shards(tmp_path, dataset):
    (old,) = hosts(grain, dataset(grain), 1)
    seen = read([old], 2)
    with ocp.CheckpointManager(tmp_path) as manager:
        manager.save(1, args=grain.checkpoint.CheckpointSave(old))
    new = hosts(ek, dataset(ek), 2)
    for host in new:
        CheckpointHandler().restore(tmp_path / "1" / "default", host)
    assert sorted(seen + read(new)) == sorted(dataset(ek))


@pytest.mark.parametrize("dataset", [indexed, interleaved])
def test_files_of_another_pipeline_are_refused_and_change_nothing(tmp_path, dataset):
    CheckpointHandler().save(tmp_path, hosts(ek, dataset(ek, seed=2), 1)[0])
    iterators = hosts(ek, dataset(ek), 1)
    seen = read(iterators, 1)
    with pytest.raises(ValueError, match="seed"):
        CheckpointHandler().restore(tmp_path, iterators[0])
    assert seen + read(iterators) == list(dataset(ek))


def test_shard_files_are_refused_if_a_stage_after_the_interleave_has_changed(tmp_path):
    def noisy(seed):
        return interleaved(ek).random_map(lambda x, rng: x + rng.integers(9), seed=seed)

    CheckpointHandler().save(tmp_path, hosts(ek, noisy(1), 1)[0])
    for count in (1, 2):
        with pytest.raises(ValueError, match=r"random_map\(seed=1\)"):
            CheckpointHandler().restore(tmp_path, hosts(ek, noisy(2), count)[0])


def test_inputs_that_are_made_as_needed_are_checked_too():
    def lazy(seed):
        files = ek.MapDataset.range(5).map(
            lambda k: ek.MapDataset.range(10 * k, 10 * k + 4).shuffle(seed)
        )
        return ek.experimental.InterleaveIterDataset(files, cycle_length=2)

    (old,), new = hosts(ek, lazy(1), 1), hosts(ek, lazy(1), 2)
    seen, states = read([old], 2), through_json(old.get_shard_states())
    for host in new:
        host.set_shard_states(states)
    assert sorted(seen + read(new)) == sorted(lazy(1))
    (other,) = hosts(ek, lazy(2), 1)
    with pytest.raises(ValueError, match=r"input 0.*seed=1"):
        other.set_shard_states(states)
    other.set_shard_states(states, check=False)
    assert len(read([other])) == 20 - len(seen)


@pytest.mark.parametrize("state", [None, {}, {"global_next_index": -1}, {"global_next_index": "3"}])
def test_a_malformed_state_is_refused(state):
    iterators = hosts(ek, indexed(ek), 1)
    seen = read(iterators, 1)
    with pytest.raises(ValueError, match="global_next_index"):
        iterators[0].set_state(state)
    assert seen + read(iterators) == list(indexed(ek))


@pytest.mark.parametrize(
    "last", [None, {"exhausted": 0}, {"exhausted": 0, "state": {"next_index": 99}}]
)
def test_a_malformed_shard_state_is_refused_before_its_turn(last):
    (iterator,) = hosts(ek, interleaved(ek), 1)
    states = iterator.get_shard_states()
    seen = read([iterator], 1)
    with pytest.raises(ValueError, match="input 6"):
        iterator.set_shard_states(states | {6: last})
    del states[6]
    with pytest.raises(ValueError, match=r"inputs \[6\]"):
        iterator.set_shard_states(states)
    assert seen + read([iterator]) == list(interleaved(ek))


def test_what_cannot_be_elastic_is_refused():
    with pytest.raises(ValueError, match="not divisible"):
        hosts(ek, indexed(ek), 4)
    with pytest.raises(ValueError, match="filter"):
        hosts(ek, indexed(ek).filter(bool).map(int), 1)
    with pytest.raises(NotImplementedError, match="InterleaveIterDataset"):
        hosts(ek, indexed(ek), 1)[0].get_shard_states()
    with pytest.raises(NotImplementedError, match="holds elements"):
        hosts(ek, interleaved(ek).shuffle(4, seed=1), 1)[0].get_shard_states()
