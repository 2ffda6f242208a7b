"""Reads and writes arrays with Apache Beam, in blocks of whole chunks and with no lock.

An element is `(origin, block)`: a NumPy array, and where its corner lies, counted from 0.

    pipeline | ek.beam.ReadBlocks(source, aligned_with=target) | ek.beam.WriteBlocks(target)
"""

import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from einkorn._base.extras import import_extra
from einkorn.arrays import TensorStore, _blocks
from einkorn.arrays._own_target import check_not_read
from einkorn.errors import InvalidArgumentError

__all__ = ["ReadBlocks", "WriteBlocks"]

_beam = import_extra("apache_beam", "beam", "einkorn.beam")

# The graph holds at most this many numbers, however many blocks there are.
_MOST_SEEDS = 1024

# What each pipeline reads and writes. Its branches run in any order.
_Arrays = list[TensorStore]
_uses: "weakref.WeakKeyDictionary[Any, tuple[_Arrays, _Arrays]]" = weakref.WeakKeyDictionary()


def _arguments_above(collection: Any) -> Iterator[Any]:
    """Of the steps that lead to the collection, which may read arrays themselves."""
    left, seen = [collection.producer], set()
    while left:
        if (step := left.pop()) is not None and step not in seen:
            seen.add(step)
            yield [getattr(step.transform, name, None) for name in ("fn", "args", "kwargs")]
            inputs = [*step.inputs, *(side.pvalue for side in step.side_inputs)]
            left += [getattr(each, "producer", None) for each in inputs]


def _every(first: int, step: int, count: int) -> Iterator[int]:
    yield from range(first, count, step)


def _read_block(number: int, array: TensorStore, edges: _blocks.Edges) -> tuple[Any, Any]:
    cell = np.unravel_index(number, [len(along) - 1 for along in edges])
    region = tuple(slice(along[i], along[i + 1]) for along, i in zip(edges, cell, strict=True))
    return tuple(part.start for part in region), array[region].read().result()


def _write_block(element: tuple[Any, Any], array: TensorStore) -> Any:
    origin, block = element
    _blocks.write_block(array, origin, np.asarray(block))
    return origin


class ReadBlocks(_beam.PTransform):  # type: ignore[misc, name-defined]
    """Gives each block of `array` once. A block is some whole chunks, by default up to 64 MiB.

    With `aligned_with`, an array of the same shape, they are that one's chunks or shards, so that
    no two blocks are written to the same. `block_shape` is rounded up to whole ones.
    """

    def __init__(
        self,
        array: TensorStore,
        block_shape: Sequence[int] | None = None,
        *,
        aligned_with: TensorStore | None = None,
    ) -> None:
        super().__init__()
        self._array = grid = _blocks.from_zero(array, "ReadBlocks")
        if aligned_with is not None:
            grid = _blocks.from_zero(aligned_with, "ReadBlocks")
        if grid.shape != array.shape:
            raise InvalidArgumentError(
                f"ReadBlocks: the array has shape {array.shape}, and `aligned_with` {grid.shape}"
            )
        self._edges = _blocks.block_edges(
            grid, block_shape, to_write=aligned_with is not None, user="ReadBlocks"
        )

    def expand(self, begin: Any) -> Any:
        read, written = _uses.setdefault(begin.pipeline, ([], []))
        for target in written:
            check_not_read(target, self._array, "ReadBlocks")
        read.append(self._array)
        count = math.prod(len(along) - 1 for along in self._edges) if self._array.size else 0
        seeds = min(count, _MOST_SEEDS)
        return (
            begin
            | _beam.Create(range(seeds))
            | _beam.FlatMap(_every, seeds, count)
            | _beam.Reshuffle()
            | _beam.Map(_read_block, self._array, self._edges)
        )


class WriteBlocks(_beam.PTransform):  # type: ignore[misc, name-defined]
    """Stores each block in `array`, and gives its origin once it is durable.

    Blocks that share a chunk are merged safely, but more slowly. They come in no order, so where
    two overlap, either may land last. A pipeline that reads its own target is refused.
    """

    def __init__(self, array: TensorStore) -> None:
        super().__init__()
        self._array = _blocks.as_target(array, "WriteBlocks")

    def expand(self, blocks: Any) -> Any:
        read, written = _uses.setdefault(blocks.pipeline, ([], []))
        check_not_read(self._array, [read, list(_arguments_above(blocks))], "WriteBlocks")
        written.append(self._array)
        only_written = TensorStore(self._array._native.with_mode(False, True), self._array._recipe)
        return blocks | _beam.Map(_write_block, only_written)
