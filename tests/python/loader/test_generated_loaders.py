"""Random DataLoaders give Grain's zero-worker stream and states, with any number of workers."""

import functools
import json
import random

import grain
import grain.python
import numpy as np
import pytest
from support import random_pipelines as functions
from support.comparing import outcomes, trace, without_stamp

import einkorn
from einkorn._loader.replay import without_replays

MOST = 24


def transform(base, method, function, **attributes):
    """An instance of a new subclass of `base`, whose `method` is `function`."""
    return type(base.__name__, (base,), {method: staticmethod(function), **attributes})()


def fan_out(element):
    return [functions.number(element) + i for i in range(functions.number(element) % 4)]


def as_tokens(element):
    n = functions.number(element)
    return {"a": np.arange(n, n + 1 + n % 5), "b": np.arange(1 + n % 3)}


def half_draw(element, rng):
    """Leaves half of a word in the generator, which the next operation must find there."""
    return (functions.number(element) + int(rng.integers(1000, dtype=np.uint32))) % 1009


def add_metadata(records, record_type):
    for record in records:
        metadata = record.metadata
        draw = 0 if metadata.rng is None else int(metadata.rng.integers(100))
        yield record_type(metadata, functions.number(record.data) + metadata.index + draw)


def drop_some(records):
    return (record for record in records if functions.number(record.data) % 4)


class Backwards:
    """A sampler with no length, and generators of another kind than Philox."""

    def __init__(self, metadata_type, records, positions):
        self.metadata_type, self.records, self.positions = metadata_type, records, positions

    def __getitem__(self, index):
        if not 0 <= index < self.positions:
            raise IndexError(index)
        return self.metadata_type(index, -3 * index % self.records, np.random.default_rng(index))

    def __repr__(self):
        return f"Backwards({self.records}, {self.positions})"


class SizedBackwards(Backwards):
    def __len__(self):
        return self.positions


def make_sampler(g, r, size, shard):
    kind = r.choice(["index"] * 4 + ["sequential", "sized", "unsized"])
    if kind == "index":
        epochs = r.choice([1, 2, 3, None])
        return g.samplers.IndexSampler(size, shard, r.random() < 0.7, epochs, r.randrange(2**32))
    if kind == "sequential":
        return g.samplers.SequentialSampler(size, shard, r.randrange(99))
    sampler = SizedBackwards if kind == "sized" else Backwards
    return sampler(g.RecordMetadata, size, r.randint(1, 40))


def make_operations(g, r, is_endless):
    """Also returns whether there is a packer, whose states differ from Grain's."""
    t, old = g.transforms, g.python

    def batch(kind):
        return [old.MapOperation(functions.as_tree), kind(r.randint(1, 4), r.random() < 0.4)]

    plain = {
        "map": lambda: [transform(t.Map, "map", functions.scramble)],
        "old map": lambda: [old.MapOperation(functions.scramble)],
        "batch": lambda: batch(t.Batch),
        "old batch": lambda: batch(old.BatchOperation),
        "batch_fn": lambda: [t.Batch(r.randint(1, 3), batch_fn=functions.digest_all)],
        "own": lambda: [functools.partial(add_metadata, record_type=g.Record)],
        "pack": lambda: [
            old.MapOperation(as_tokens),
            g.experimental.PackAndBatchOperation({"a": 7, "b": 5}, r.randint(1, 3)),
        ],
    }
    dropping = {
        "filter": lambda: [transform(t.Filter, "filter", functions.is_kept)],
        "old filter": lambda: [old.FilterOperation(functions.is_kept)],
        "own filter": lambda: [drop_some],
        "flat": lambda: [
            transform(g.experimental.FlatMapTransform, "flat_map", fan_out, max_fan_out=3)
        ],
    }
    drawing = {
        "random": lambda: [transform(t.RandomMap, "random_map", functions.with_draws)],
        "half": lambda: [transform(t.RandomMap, "random_map", half_draw)],
        "tf": lambda: [transform(t.TfRandomMap, "np_random_map", half_draw)],
        "old random": lambda: [old.RandomMapOperation(functions.with_draws)],
    }
    operations, chosen = [], []
    for _ in range(r.randint(0, 5)):
        # An endless loader could drop everything, and a flat-map's outputs have no generator.
        choices = plain | ({} if is_endless else dropping) | ({} if "flat" in chosen else drawing)
        chosen.append(r.choice(list(choices)))
        operations += choices[chosen[-1]]()
    return operations, "pack" in chosen


def make_loader(g, seed, worker_count=0, read_options=None):
    r = random.Random(seed)
    size, count = r.randint(4, 24), r.choice([1, 1, 2, 3])
    shard = g.sharding.ShardOptions(r.randrange(count), count, r.random() < 0.4)
    source = r.choice(
        [
            [i * i for i in range(size)],
            np.arange(2 * size).reshape(size, 2),
            g.sources.RangeDataSource(5, 5 + 3 * size, 3),
        ]
    )
    sampler = make_sampler(g, r, size, r.choice([shard, shard, g.sharding.NoSharding()]))
    is_endless = hasattr(sampler, "__len__") and len(sampler) > 1000
    operations, packs = make_operations(g, r, is_endless)
    loader = g.DataLoader(
        data_source=source,
        sampler=sampler,
        operations=operations,
        worker_count=worker_count,
        shard_options=shard if isinstance(sampler, Backwards) else r.choice([shard, None]),
        read_options=read_options,
    )
    return loader, packs


def grain_trace(seed):
    return trace(make_loader(grain, seed, read_options=grain.ReadOptions(0, 0))[0], MOST)


def assert_resumes_everywhere(loader, results, states):
    with iter(loader) as iterator:
        for position in reversed(range(len(states))):
            iterator.set_state(states[position])
            count = min(8, MOST - position)
            assert list(outcomes(iterator, count)) == results[position:][:count], position


@pytest.mark.parametrize("seed", range(100))
def test_a_loader_equals_grain_and_resumes_from_its_states_and_our_own(seed):
    expected, grain_states = grain_trace(seed)
    options = random.Random(seed).choice([None, einkorn.ReadOptions(0), einkorn.ReadOptions(2, 3)])
    loader, packs = make_loader(einkorn, seed, read_options=options)
    results, states = trace(loader, MOST)
    assert results == expected
    assert_resumes_everywhere(loader, results, states)
    if not packs:
        # A flat-map that a last, short batch has drained can name its end in several ways.
        same = slice(-1 if b"next_index_in_buffer" in states[-1] else None)
        ours = [without_replays(without_stamp(state)) for state in states[same]]
        assert ours == [*map(without_stamp, grain_states[same])]
        assert_resumes_everywhere(loader, results, grain_states)


@pytest.mark.parametrize("seed", range(200, 212))
def test_workers_change_neither_the_data_nor_the_states(seed):
    expected, _ = grain_trace(seed)
    workers = 1 + seed % 3
    _, plain_states = trace(make_loader(einkorn, seed)[0], MOST)
    results, states = trace(make_loader(einkorn, seed, workers)[0], MOST)
    assert results == expected
    assert list(map(json.loads, states)) == list(map(json.loads, plain_states))
    assert_resumes_everywhere(make_loader(einkorn, seed, (workers + 1) % 4)[0], results, states)
