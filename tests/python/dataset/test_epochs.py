"""Each epoch has its own order and draws, and held-out elements stay out."""

import pytest
from support.comparing import assert_resumes, trace

import einkorn as ek
from einkorn import experimental as x
from einkorn.sharding import ShardOptions

NUMBERS = ek.MapDataset.range(20)


def draw(n, rng):
    return n + rng.random()


STREAMS = {
    "window": lambda: NUMBERS.to_iter_dataset().shuffle(20, seed=1),
    "draws": lambda: NUMBERS.to_iter_dataset().random_map(draw, seed=1),
    "shuffle": lambda: NUMBERS.shuffle(1).to_iter_dataset(),
    "blocks": lambda: NUMBERS.block_shuffle(1, window=2, block_size=3).to_iter_dataset(),
    "windows": lambda: x.WindowShuffleMapDataset(NUMBERS, window_size=9, seed=1).to_iter_dataset(),
    "early draws": lambda: NUMBERS.random_map(draw, seed=1).to_iter_dataset(),
    "interleave": lambda: x.InterleaveIterDataset(
        [NUMBERS[:10].shuffle(1), NUMBERS[10:].shuffle(2)], cycle_length=2
    ),
    "prefetch": lambda: x.ThreadPrefetchIterDataset(
        NUMBERS.shuffle(1).to_iter_dataset(), prefetch_buffer_size=3
    ),
    "split": lambda: ek.MapDataset.range(40).shuffle(1).split([0.5, 0.5])[0].to_iter_dataset(),
}


def in_epochs(elements, size=20):
    return [elements[first : first + size] for first in range(0, len(elements), size)]


@pytest.mark.parametrize("name", STREAMS)
def test_each_epoch_of_a_stream_is_another_of_the_same_elements(name):
    stream = STREAMS[name]()
    results, states = trace(stream.repeat(3))
    epochs = in_epochs(results)
    assert epochs[0] == list(stream)
    assert len(set(map(tuple, epochs))) == 3
    assert all(sorted(map(int, epoch)) == sorted(map(int, stream)) for epoch in epochs)
    assert_resumes(stream.repeat(3), results, states, every=7)


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_can_repeat_one_order(name):
    stream = STREAMS[name]()
    assert list(stream.repeat(2, reseed_each_epoch=False)) == 2 * list(stream)
    assert list(x.RepeatIterDataset(stream, 2)) == 2 * list(stream)


@pytest.mark.parametrize("name", ["early draws", "draws", "interleave"])
def test_workers_give_the_same_later_epochs(name):
    stream, workers = STREAMS[name]().map(float), ek.MultiprocessingOptions(2)
    expected = list(stream.repeat(3))
    assert list(stream.repeat(3).mp_prefetch(workers)) == expected
    assert list(stream.mp_prefetch(workers).repeat(3)) == expected


def test_nested_repeats_have_no_two_epochs_alike():
    epochs = in_epochs(list(STREAMS["window"]().repeat(3).repeat(3)))
    assert len(set(map(tuple, epochs))) == 9


def test_the_parts_of_a_split_stay_apart_with_an_order_and_draws_for_each_epoch():
    drawn = ek.MapDataset.range(40).shuffle(1).random_map(draw, seed=1)
    train, held_out = drawn.split([0.5, 0.5])
    epochs = in_epochs(list(train.repeat(4)))
    assert len({tuple(map(int, epoch)) for epoch in epochs}) == 4
    assert len({value for epoch in epochs for value in epoch}) == 80
    assert {frozenset(map(int, epoch)) for epoch in epochs} == {
        frozenset(range(40)) - set(map(int, held_out))
    }
    frozen = drawn.split([0.5, 0.5], reseed_each_epoch=False)[0]
    assert list(frozen.repeat(2)) == 2 * epochs[0]


@pytest.mark.parametrize(
    "then",
    [
        lambda part: part,
        lambda part: part.map(abs).batch(2),
        lambda part: part.shard(ShardOptions(0, 2)),
        lambda part: part.shuffle(2),
        lambda part: ek.MapDataset.mix([NUMBERS, part]),
        lambda part: ek.MapDataset.concatenate([NUMBERS, part]),
        lambda part: part.to_iter_dataset(),
    ],
)
def test_a_repeated_slice_of_a_shuffle_is_refused_unless_it_is_meant(then):
    part = then(NUMBERS.shuffle(0)[:16])
    with pytest.raises(ValueError, match="`split`"):
        part.repeat()
    assert len(list(part.repeat(2, reseed_each_epoch=True))) == 2 * len(list(part))


def test_strided_shards_and_whole_slices_of_a_shuffle_repeat():
    shuffled = NUMBERS.shuffle(0)
    shards = [list(shuffled[host::2].repeat(3)) for host in range(2)]
    assert sorted(shards[0] + shards[1]) == sorted(3 * list(range(20)))
    assert len(shuffled[:].repeat(2)) == len(shuffled[::-1].repeat(2)) == 40
    assert len(NUMBERS[:16].shuffle(0).repeat(2)) == 32


def test_the_shards_of_a_repeated_stream_make_it_up_in_each_epoch():
    stream = STREAMS["shuffle"]()
    hosts = [in_epochs(list(stream.shard(ShardOptions(i, 2)).repeat(3)), 10) for i in range(2)]
    assert all(sorted(a + b) == list(range(20)) for a, b in zip(*hosts, strict=True))
