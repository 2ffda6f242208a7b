"""Permutations, seeds, mixing and splitting."""

import collections

import grain
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x


def test_the_published_vectors():
    assert list(MapDataset.range(10).shuffle(42).repeat(2)) == [
        8,
        6,
        7,
        9,
        0,
        5,
        1,
        2,
        4,
        3,
        2,
        0,
        9,
        1,
        5,
        7,
        6,
        8,
        4,
        3,
    ]
    assert [x.index_shuffle(i, 2**40 - 2, 7, 4) for i in range(2)] == [605708682160, 878623081001]
    assert list(MapDataset.range(10).seed(42).shuffle()) == [1, 7, 6, 9, 0, 8, 4, 5, 3, 2]
    draws = MapDataset.range(4).random_map(lambda _, rng: int(rng.integers(2**31)), seed=42)
    assert list(draws) == [1986878661, 542264134, 973801252, 1733828872]
    mixed = MapDataset.mix([MapDataset.source([k]).repeat() for k in range(3)], [1, 2, 3])
    assert list(mixed[:12]) == [0, 1, 2, 1, 2, 2] * 2


@given(st.data(), st.integers(1, 63), st.integers(0, 2**32 - 1), st.sampled_from([4, 6, 64]))
def test_index_shuffle_equals_grains(data, bits, seed, rounds):
    # Just above a power of two, Grain's block is too narrow.
    most = data.draw(st.integers(2 ** (bits - 1) + 2 ** (bits - 1) // 64 + 1, 2**bits))
    most -= most == 2**bits and bits > 1
    index = data.draw(st.integers(0, most))
    assert x.index_shuffle(index, most, seed, rounds) == grain.experimental.index_shuffle(
        index, most, seed, rounds
    )


@pytest.mark.parametrize("size", [1, 2, 255, 65536, 65537, 2**18 + 1])
def test_a_shuffle_is_a_permutation_at_every_length(size):
    order = np.concatenate(list(MapDataset.range(size).shuffle(3).batch(4096)))
    np.testing.assert_array_equal(np.sort(order), np.arange(size))


def test_a_huge_shuffle_needs_no_table_and_restores_anywhere():
    ds = MapDataset.range(10**12).shuffle(1).repeat()
    oracle = grain.MapDataset.range(10**12).shuffle(1).repeat()
    iterator = iter(ds)
    for position in (0, 10**12 - 1, 7 * 10**17):
        iterator.set_state({"next_index": position})
        assert [next(iterator), next(iterator)] == [oracle[position], oracle[position + 1]]


@pytest.mark.filterwarnings("ignore:a slice of a shuffle")
def test_indices_past_64_bits_and_below_zero_follow_grain():
    def build(g):
        endless = g.MapDataset.range(10).shuffle(1).repeat()
        mixed = g.MapDataset.mix([endless, g.MapDataset.range(7).repeat()], [0.3, 0.7])
        return [
            endless[:4].repeat(5),
            mixed[5:9].repeat(5),
            endless.shuffle(2)[:9],
            endless.batch(3)[:4],
        ]

    for ds, oracle in zip(build(ek), build(grain), strict=True):
        for index in range(-3, len(oracle)):
            np.testing.assert_array_equal(ds[index], oracle[index])
    assert len(MapDataset.range(5).repeat().batch(3)) == len(
        grain.MapDataset.range(5).repeat().batch(3)
    )
    with pytest.raises(ek.errors.LimitExceededError):
        MapDataset.range(3).repeat()[:2].repeat()[:2].repeat()[:2][2**62]


@given(st.integers(1, 40), st.integers(1, 9))
def test_a_window_shuffle_loses_nothing_and_stays_in_its_windows(size, window):
    order = list(
        x.WindowShuffleMapDataset(MapDataset.range(size), window_size=window, seed=1).repeat(2)
    )
    for epoch in (order[:size], order[size:]):
        assert sorted(epoch) == list(range(size))
        assert [value // window for value in epoch] == [place // window for place in range(size)]


@pytest.mark.parametrize("shuffled", [False, True])
def test_split_gives_disjoint_parts_that_are_the_same_in_every_epoch(shuffled):
    ds = MapDataset.range(103).shuffle(5) if shuffled else MapDataset.range(103)
    parts = ds.split([0.7, 0.2, 0.1], seed=3)
    assert [len(part) for part in parts] == [72, 21, 10]
    assert sorted(value for part in parts for value in part) == list(range(103))
    for part in parts:
        assert collections.Counter(part.shuffle(1).repeat(3)) == dict.fromkeys(part, 3)
    assert list(parts[2]) != list(ds.split([0.7, 0.2, 0.1], seed=4)[2])


def test_a_random_map_before_a_split_still_differs_in_each_epoch():
    (part,) = MapDataset.range(4).random_map(lambda _, rng: rng.random(), seed=0).split([1])
    assert len(set(part.repeat(2))) == 8


@pytest.mark.parametrize("fractions", [[], [0.8, 0.3], [-0.1, 0.5], [float("nan")]])
def test_split_refuses_wrong_fractions(fractions):
    with pytest.raises(ValueError, match="fractions"):
        MapDataset.range(9).split(fractions)


def test_a_generator_that_a_function_keeps_is_never_used_again():
    kept = list(MapDataset.range(50).random_map(lambda _, rng: rng, seed=7))
    pool = grain.experimental.RngPool(7)
    assert [rng.normal() for rng in kept] == [pool.acquire_rng(i).normal() for i in range(50)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda ds: ds.shuffle(), "requires a seed"),
        (lambda ds: ds.shuffle(2**32), "between 0 and"),
        (lambda ds: ds.random_map(max), "requires a seed"),
        (lambda ds: ds.repeat(0), "must be positive"),
        (lambda ds: ds.repeat().repeat(), "infinite"),
        (lambda ds: ds.batch(0), "must be positive"),
        (lambda ds: ds.filter(bool).shuffle(0).batch(2), "can not follow"),
        (lambda ds: ds.flat_map(list), "max_fan_out"),
        (lambda ds: ds.map(3), "not callable"),
        (lambda ds: MapDataset.mix([ds, ds], [1, 0]), "must be positive"),
        (lambda ds: MapDataset.mix([ds, ds], [1]), "1 weights"),
        (lambda ds: MapDataset.mix([ds, ds], [1, 1e30]), "10\\^16"),
        (lambda ds: MapDataset.mix([ds, ds[:0]]), "dataset 1 is empty"),
        (lambda ds: MapDataset.concatenate([ds, ds.repeat()]), "infinite"),
        (lambda ds: x.ZipMapDataset([ds, ds[1:]]), "same length"),
        (lambda ds: ds[:0][0], "empty"),
    ],
)
def test_wrong_arguments_are_refused_with_the_reason(build, message):
    with pytest.raises(ValueError, match=message):
        build(MapDataset.range(5))
