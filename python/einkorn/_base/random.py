"""Seeds, permutations and generators, as Grain derives them."""

from __future__ import annotations

import operator

import numpy as np

from einkorn import _core
from einkorn.errors import InvalidArgumentError


def seed_words(seed: int) -> list[int]:
    """A seed as NumPy's SeedSequence reads it: 32-bit words, lowest first."""
    seed = operator.index(seed)
    if seed < 0:
        raise InvalidArgumentError(f"a seed must be a non-negative integer, but is {seed}")
    return [seed >> shift & 0xFFFFFFFF for shift in range(0, max(seed.bit_length(), 1), 32)]


def narrow_seed(seed: int) -> int:
    seed = operator.index(seed)
    if not 0 <= seed < 2**32:
        raise InvalidArgumentError(f"Seed must be an integer between 0 and 2**32-1 (got {seed=}).")
    return seed


def make_known_generator() -> np.random.Generator:
    """A Philox generator in a state by which the native code can check how NumPy lays it out."""
    bits = np.random.Philox(0)
    bits.state = {
        "bit_generator": "Philox",
        "state": {"counter": np.array([1, 2, 3, 4], np.uint64), "key": np.array([5, 6], np.uint64)},
        "buffer": np.array([7, 8, 9, 10], np.uint64),
        "buffer_pos": 3,
        "has_uint32": 1,
        "uinteger": 11,
    }
    return np.random.Generator(bits)


def index_shuffle(index: int, max_index: int, seed: int, rounds: int) -> int:
    """The place of `index` in a seeded permutation of 0..max_index, which needs no table.

    >>> import einkorn as ek
    >>> [ek.experimental.index_shuffle(i, 4, seed=1, rounds=4) for i in range(5)]
    [1, 2, 3, 0, 4]
    """
    if not 0 <= index <= max_index < 2**64:
        raise InvalidArgumentError(
            f"index must be in [0, max_index], but got index = {index} and max_index = {max_index}"
        )
    if not 0 <= rounds < 2**31:
        raise InvalidArgumentError(f"rounds must be an even integer from 4 to 1024, not {rounds}")
    return _core.permute(int(index), int(max_index), narrow_seed(seed), int(rounds))


class RngPool:
    """Gives the generator that `random_map` with this seed has at an index.

    >>> import einkorn as ek
    >>> int(ek.experimental.RngPool(42).acquire_rng(0).integers(2**31))
    1986878661
    """

    def __init__(self, seed: int) -> None:
        self._key = np.array(_core.generate_state(seed_words(seed), 2), np.uint64)

    def acquire_rng(self, index: int, *, op_seed: int = 0) -> np.random.Generator:
        """Returns the generator of one element. Each `op_seed` gives another stream."""
        counter = np.array([0, 0, op_seed, index], np.uint64)
        return np.random.Generator(np.random.Philox(key=self._key, counter=counter))

    def release_rng(self, rng: np.random.Generator) -> None:
        """Accepts a generator back. Each `acquire_rng` makes a new one, so this is optional."""
