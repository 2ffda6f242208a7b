import grain
import pytest
from support.comparing import plain

import einkorn as ek


def numbers(g):
    return g.MapDataset.range(10).to_iter_dataset()


PIPELINES = {
    "map dataset": lambda g: g.MapDataset.range(10).map(str),
    "map": lambda g: numbers(g).seed(1).map(str),
    "batch": lambda g: numbers(g).batch(3),
    "two batches": lambda g: numbers(g).batch(2).map_with_index(lambda i, x: i * x).batch(2),
    "random_map": lambda g: numbers(g).random_map(lambda x, rng: rng.integers(99), seed=1),
    "map_with_index": lambda g: numbers(g).map_with_index(lambda i, x: (i, x)).batch(4),
    "limit": lambda g: g.experimental.LimitIterDataset(numbers(g), 5),
    "thread": lambda g: g.experimental.ThreadPrefetchIterDataset(
        numbers(g), prefetch_buffer_size=2
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_an_iterator_moves_to_every_index(name):
    expected = list(PIPELINES[name](grain))
    iterator = iter(PIPELINES[name](ek))
    for index in reversed(range(len(expected) + 1)):
        ek.experimental.set_next_index(iterator, index)
        assert ek.experimental.get_next_index(iterator) == index
        assert plain(list(iterator)) == plain(expected[index:])
        assert ek.experimental.get_next_index(iterator) == len(expected)


def test_an_index_counts_what_a_map_dataset_filtered_out_as_in_grain():
    def run(g):
        iterator = iter(g.MapDataset.range(10).filter(lambda x: x % 2))
        next(iterator)
        index = g.experimental.get_next_index(iterator)
        g.experimental.set_next_index(iterator, 6)
        return index, list(iterator)

    assert run(ek) == run(grain)


@pytest.mark.parametrize("index", [-1, 11])
def test_an_index_out_of_range_is_refused(index):
    iterator = iter(numbers(ek))
    with pytest.raises((ValueError, IndexError), match=str(index)):
        ek.experimental.set_next_index(iterator, index)
    assert next(iterator) == 0


def test_a_stream_with_no_fixed_ratio_has_no_index():
    iterator = iter(numbers(ek).filter(bool).map_with_index(max))
    with pytest.raises(NotImplementedError, match="FilterIterDataset"):
        ek.experimental.get_next_index(iterator)
    with pytest.raises(NotImplementedError, match="FilterIterDataset"):
        ek.experimental.set_next_index(iterator, 1)
