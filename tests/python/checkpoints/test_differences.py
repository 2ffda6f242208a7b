"""Values that differ between hosts. The hosts are played by saves in one process."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import einkorn as ek
from einkorn import errors
from einkorn._cli import main
from einkorn.checkpoint import restore, save
from einkorn.sharding import ShardOptions

LEAVES = [
    lambda n: n,
    lambda n: [None, 1, True, 1.0][n],
    lambda n: bytes([n]),
    lambda n: np.float32(n),
    lambda n: np.array([0.0, -0.0, np.nan, 1][n]),
    lambda n: np.arange(6).reshape(2, 3).T + n,
    lambda n: torch.full((2,), n, dtype=torch.bfloat16),
    lambda n: jnp.full(3, n),
    jax.random.key,
]


def save_on_hosts(place, trees):
    saves = [save(place, tree, hosts=ShardOptions(i, len(trees))) for i, tree in enumerate(trees)]
    return [each.exception() for each in saves]


@pytest.mark.parametrize("seed", range(6))
def test_each_host_gets_back_what_it_saved(tmp_path, seed):
    chance, count = random.Random(seed), 2 + seed % 3
    draws = [[chance.choice([0, 0, host]) for _ in LEAVES] for host in range(count)]
    trees = [{f"k{i}": LEAVES[i](n) for i, n in enumerate(row)} for row in draws]
    assert save_on_hosts(tmp_path, trees) == [None] * count
    for host, tree in enumerate(trees):
        assert repr(restore(tmp_path, hosts=ShardOptions(host, count))) == repr(tree)
        assert repr(restore(tmp_path, trees[0], from_host=host)) == repr(tree)
    for i, column in enumerate(zip(*draws, strict=True)):
        if any(column):
            with pytest.raises(errors.InvalidArgumentError, match=rf"\['k{i}'\].*from_host"):
                restore(tmp_path, {f"k{i}": ...}, hosts=ShardOptions(1, count + 1))
        else:
            assert repr(restore(tmp_path, {f"k{i}": ...})) == repr({f"k{i}": LEAVES[i](0)})
    stored = sum(n > 0 for row in draws for n in row[3:]) + len(LEAVES[3:])
    assert len(list(tmp_path.glob("**/zarr.json"))) == stored
    with pytest.raises(errors.InvalidArgumentError, match="from_host"):
        restore(tmp_path, from_host=count)


def test_one_element_in_a_late_chunk_is_a_difference(tmp_path):
    first, second = np.zeros((2, 2_200_000), np.float32)
    second[-1] = 1
    assert save_on_hosts(tmp_path, [first, second]) == [None] * 2
    assert [restore(tmp_path, from_host=host)[-1] for host in range(2)] == [0, 1]
    assert main(["verify", str(tmp_path)]) == 0
    max(tmp_path.glob("*/own-1/**/c.*")).unlink()
    assert main(["verify", str(tmp_path)]) == 1


def test_hosts_whose_trees_have_other_keys_are_refused(tmp_path):
    first, second = iter(ek.MapDataset.range(1)), iter(ek.MapDataset.range(2))
    trees = [{"a": 1}, {"b": 1}, {"a": 1, "b": None}, {"a": 1, "b": {}}, {"a": [1]}]
    trees += [{"a": np.ones(1)}, {"a": first, "b": second}, {"b": second, "a": first}]
    for number, pair in enumerate(itertools.permutations(trees, 2)):
        for error in save_on_hosts(tmp_path / str(number), pair):
            assert isinstance(error, errors.InvalidArgumentError), pair
            assert "hosts 0 and 1 have trees that differ" in str(error)
    assert "only host 1 has a value at tree['b']" in str(save_on_hosts(tmp_path, trees[0:3:2])[0])


def test_plain_values_may_come_in_any_order(tmp_path):
    assert save_on_hosts(tmp_path, [{"a": 1, "b": 2}, {"b": 3, "a": 1}]) == [None] * 2
    assert restore(tmp_path, from_host=1) == {"a": 1, "b": 3}


def test_from_host_picks_an_iterators_state_on_another_number_of_hosts(tmp_path):
    iterators = [iter(ek.MapDataset.range(9)) for _ in range(2)]
    next(iterators[1])
    save_on_hosts(tmp_path, iterators)
    assert restore(tmp_path, from_host=1)["next_index"] == 1
    assert next(restore(tmp_path, iterators[0], from_host=1)) == 1
