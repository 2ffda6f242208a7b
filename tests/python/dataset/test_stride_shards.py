"""Which shards of a stream hear of an error, when each takes every nth element."""

import pytest
from support.comparing import assert_resumes, trace

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x

FAILED = ("ZeroDivisionError", "four")


def fail_at_four(i):
    if i == 4:
        raise ZeroDivisionError("four")
    return i


class PassOn(ek.IterDataset):
    def __iter__(self):
        return PassOnIterator(iter(self._parent))


class PassOnIterator(ek.DatasetIterator):
    def __next__(self):
        return next(self._parent)

    def get_state(self):
        return self._parent.get_state()

    def set_state(self, state):
        self._parent.set_state(state)


def generated():
    return ek.IterDataset.source(lambda: (fail_at_four(i) for i in range(9)))


def mapped():
    return MapDataset.range(6).map(fail_at_four).to_iter_dataset()


def shards_of(stream):
    shards = [stream.shard(ek.sharding.ShardOptions(index, 3)) for index in range(3)]
    traces = [trace(shard) for shard in shards]
    for shard, (results, states) in zip(shards, traces, strict=True):
        assert_resumes(shard, results, states)
    return [results for results, _ in traces]


@pytest.mark.parametrize("wrap", [lambda stream: stream, PassOn])
def test_an_elements_error_reaches_only_its_shard(wrap):
    assert shards_of(wrap(mapped())) == [[0, 3], [1, FAILED], [2, 5]]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda stream: stream,
        lambda stream: stream.map(abs),
        PassOn,
        x.CacheIterDataset,
        lambda stream: x.ZipIterDataset([MapDataset.range(5), stream]).map(max),
    ],
)
def test_the_error_that_ends_a_generator_reaches_every_shard(wrap):
    assert shards_of(wrap(generated())) == [[0, FAILED, 3], [1, FAILED], [2, FAILED]]


def test_an_input_that_fails_reaches_every_shard():
    inputs = MapDataset.range(6).map(lambda i: MapDataset.source([fail_at_four(i)]))
    for stream in (
        x.InterleaveIterDataset(inputs, cycle_length=1),
        mapped().flat_map(lambda i: [i]),
    ):
        assert shards_of(stream) == [[0, FAILED, 3], [1, FAILED, 5], [2, FAILED]]


def test_a_worker_passes_on_how_much_an_error_loses():
    stream = x.InterleaveIterDataset(
        [
            ek.IterDataset.source(lambda: (1 // (4 - i) for i in range(9))),
            MapDataset.range(-2, 3).map(lambda i: 2 // i),
        ],
        cycle_length=1,
    ).shard(ek.sharding.ShardOptions(2, 3))
    results, states = trace(stream)
    assert [result for result in results if not isinstance(result, tuple)] == [0, -2, 1]
    assert len(results) == 4
    assert trace(stream.mp_prefetch(ek.MultiprocessingOptions(1))) == (results, states)
