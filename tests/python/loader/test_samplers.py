import itertools
import pickle

import grain
import pytest

import einkorn as ek

SHARDS = [(0, 1, False), (0, 3, False), (2, 3, False), (1, 3, True)]


def described(sampler):
    records = [sampler[i] for i in range(min(len(sampler), 25))]
    samples = [(r.index, r.record_key, r.rng and r.rng.integers(2**31)) for r in records]
    return repr(sampler), len(sampler), samples


@pytest.mark.parametrize("shard", SHARDS)
def test_index_samplers_equal_grain(shard):
    orders = [(False, None), (False, 0), (True, 0), (True, 2**32 - 1)]
    for size, epochs, (shuffle, seed) in itertools.product([10], [1, 3, None], orders):
        ours, theirs = (
            g.samplers.IndexSampler(size, g.sharding.ShardOptions(*shard), shuffle, epochs, seed)
            for g in (ek, grain)
        )
        assert described(ours) == described(theirs)
        assert described(pickle.loads(pickle.dumps(ours))) == described(ours)


@pytest.mark.parametrize("shard", SHARDS)
@pytest.mark.parametrize("seed", [None, 0, 7, 2**40])
def test_sequential_samplers_equal_grain(shard, seed):
    ours, theirs = (
        g.samplers.SequentialSampler(10, g.sharding.ShardOptions(*shard), seed) for g in (ek, grain)
    )
    assert described(ours) == described(theirs)


@pytest.mark.parametrize(
    ("host", "expected"),
    [(0, [4, 1, 2, 3, 0, 2, 0, 3, 1, 4]), (1, [9, 6, 7, 8, 5, 7, 5, 8, 6, 9])],
)
def test_two_hosts_read_the_known_records(host, expected):
    shard = ek.sharding.ShardOptions(host, 2)
    loader = ek.load(range(10), num_epochs=2, shuffle=True, seed=42, shard_options=shard)
    assert list(loader) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda g: g.samplers.IndexSampler(0),
        lambda g: g.samplers.IndexSampler(5, num_epochs=0),
        lambda g: g.samplers.IndexSampler(5, shuffle=True),
        lambda g: g.samplers.IndexSampler(5, seed=-1),
        lambda g: g.samplers.IndexSampler(5, seed=2**32),
        lambda g: g.samplers.IndexSampler(5, num_epochs=1)[5],
        lambda g: g.samplers.IndexSampler(5)[-1],
        lambda g: g.samplers.SequentialSampler(0),
        lambda g: g.samplers.SequentialSampler(5)[5],
        lambda g: g.sharding.ShardOptions(0, 0),
        lambda g: g.sharding.ShardOptions(2, 2),
        lambda g: g.sharding.ShardOptions(-1, 2),
    ],
)
def test_wrong_arguments_raise_what_they_do_in_grain(call):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        call(grain)
    with pytest.raises(expected.type):
        call(ek)


def test_a_seed_that_is_no_integer_is_a_type_error():
    with pytest.raises(TypeError, match="float"):
        ek.samplers.IndexSampler(5, seed=1.5)


def test_sharding_by_jax_process_asks_jax(monkeypatch):
    monkeypatch.setattr("jax.process_index", lambda: 2)
    monkeypatch.setattr("jax.process_count", lambda: 4)
    ours, theirs = (g.sharding.ShardByJaxProcess(drop_remainder=True) for g in (ek, grain))
    assert repr(ours) == repr(theirs)
    assert (ours.shard_index, ours.shard_count) == (2, 4)
    assert pickle.loads(pickle.dumps(ours)) == ours
