"""Cuts an array into blocks of whole chunks, for engines that run a task for each block.

Blocks are placed as in NumPy: from 0, wherever the array's domain begins.
"""

import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from einkorn.arrays._array import TensorStore
from einkorn.errors import InvalidArgumentError, WrongTypeError

BLOCK_BYTES = 64 << 20

# For each dimension, where its blocks begin, and then where the last one ends.
Edges = list[list[int]]


def from_zero(array: TensorStore, user: str) -> TensorStore:
    if not isinstance(array, TensorStore):
        raise WrongTypeError(f"{user} needs an open array, not a {type(array).__name__}")
    if array.transaction is not None:
        raise InvalidArgumentError(f"{user}: tasks cannot share the array's transaction")
    if not all(dim.finite for dim in array.domain):
        raise InvalidArgumentError(f"{user}: the domain {array.domain} is not finite")
    return array.translate_to[0] if array.rank else array


def as_target(array: TensorStore, user: str) -> TensorStore:
    array = from_zero(array, user)
    if not array.writable:
        raise InvalidArgumentError(f"{user}: the array was not opened for writing")
    if array.kvstore is None or array.kvstore.spec()._json["driver"] == "memory":
        raise InvalidArgumentError(
            f"{user}: the array must be in files or in a bucket, or each task would write to a "
            "copy of its own"
        )
    return array


def chunk_grid(array: TensorStore, *, to_write: bool) -> tuple[list[int], list[int]]:
    """The grid's origin and its cells' shape. A shard is written whole, and read in chunks."""
    layout, unknown = array.chunk_layout, [None] * array.rank
    shape = (layout.write_chunk if to_write else layout.read_chunk).shape or unknown
    return [at or 0 for at in layout.grid_origin or unknown], [size or 1 for size in shape]


def block_edges(
    array: TensorStore, block_shape: Sequence[int] | None, *, to_write: bool, user: str
) -> Edges:
    """A given shape is rounded up to whole chunks. Without one, a block has up to 64 MiB."""
    origin, cell = chunk_grid(array, to_write=to_write)
    if block_shape is None:
        sides = _grown(cell, array.shape, array.dtype.numpy_dtype.itemsize)
    elif len(block_shape) != array.rank or any(operator.index(side) < 1 for side in block_shape):
        raise InvalidArgumentError(
            f"{user}: a block's shape must be {array.rank} positive sizes, and is {block_shape}"
        )
    else:
        sides = [-(-side // step) * step for side, step in zip(block_shape, cell, strict=True)]
    # The first block begins with the chunk that the array begins in.
    return [
        [0, *range(side - (-at % step), size, side), size]
        for at, step, side, size in zip(origin, cell, sides, array.shape, strict=True)
    ]


def _grown(cell: list[int], shape: Sequence[int], item_bytes: int) -> list[int]:
    sides = list(cell)
    while 2 * math.prod(map(min, sides, shape)) * item_bytes <= BLOCK_BYTES:
        short = [i for i in reversed(range(len(sides))) if sides[i] < shape[i]]
        if not short:
            break
        sides[min(short, key=sides.__getitem__)] *= 2
    return sides


def sizes_between(edges: Sequence[int]) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in itertools.pairwise(edges))


def write_block(array: TensorStore, origin: Sequence[int], block: np.ndarray) -> None:
    """Returns once it is durable. Each chunk is replaced in one step, so a task may run twice."""
    fits = len(origin) == block.ndim == array.rank and all(
        0 <= at <= size - side
        for at, side, size in zip(origin, block.shape, array.shape, strict=True)
    )
    if not fits:
        raise InvalidArgumentError(
            f"a block of shape {block.shape} at {tuple(origin)} does not lie within an array of "
            f"shape {array.shape}"
        )
    region = tuple(slice(at, at + side) for at, side in zip(origin, block.shape, strict=True))
    array[region] = block
