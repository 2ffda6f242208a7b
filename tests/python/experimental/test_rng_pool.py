import itertools

import grain

import einkorn as ek


def test_generators_equal_grain():
    def draws(g, seed, index, op_seed):
        pool = g.experimental.RngPool(seed)
        pool.release_rng(pool.acquire_rng(1))
        return pool.acquire_rng(index, op_seed=op_seed).random(5).tolist()

    for case in itertools.product([0, 42, 2**70], [0, 3, 2**40], [0, 7]):
        assert draws(ek, *case) == draws(grain, *case)


def test_a_pool_gives_what_random_map_draws():
    pool = ek.experimental.RngPool(42)
    expected = [1986878661, 542264134, 973801252, 1733828872]
    assert [pool.acquire_rng(i).integers(2**31) for i in range(4)] == expected
    drawn = ek.MapDataset.range(4).random_map(lambda _, rng: rng.integers(2**31), seed=42)
    assert list(drawn) == expected
