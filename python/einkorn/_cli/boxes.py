"""Boxes of an array, and its chunks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

# Counted from the array's first element.
Box = tuple[slice, ...]


def box_text(box: Box, origin: Sequence[int]) -> str:
    return (
        "["
        + ", ".join(f"{s.start + o}:{s.stop + o}" for s, o in zip(box, origin, strict=True))
        + "]"
    )


def box_size(box: Box) -> int:
    return math.prod(side.stop - side.start for side in box)


def chunk_of(array: Any, grid: str) -> list[int]:
    """The "read_chunk" or "write_chunk". A view that has none is taken element by element."""
    shape = getattr(array.chunk_layout, grid).shape or [None] * array.rank
    return [size or 1 for size in shape]


def element_bytes(array: Any) -> int:
    """For strings, a guess."""
    dtype = array.dtype.numpy_dtype
    return 128 if dtype.hasobject else int(dtype.itemsize)


def cut(box: Box, cell: Sequence[int]) -> Iterator[Box]:
    """The box's part of each cell of a grid that begins at zero, in C order."""
    if not box:
        yield ()
        return
    side, size = box[0], cell[0]
    for start in range(side.start // size * size, side.stop, size):
        piece = slice(max(start, side.start), min(start + size, side.stop))
        yield from ((piece, *rest) for rest in cut(box[1:], cell[1:]))


def from_zero(array: Any) -> Any:
    return array.translate_to[[0] * array.rank] if array.rank else array
