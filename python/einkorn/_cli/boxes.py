"""Cuts an array into boxes that fit in memory, and leaves out where nothing is stored."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from einkorn import _core, errors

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


class Plan:
    """Boxes of whole `unit`s, each of up to `budget` bytes unless one unit has more.

    With `spans_gaps`, a box may take in the gaps between what is stored.
    """

    def __init__(
        self,
        array: Any,
        unit: Sequence[int],
        budget: float,
        skips_gaps: bool = True,
        spans_gaps: bool = True,
    ) -> None:
        self._whole = tuple(slice(0, size) for size in array.shape)
        self._unit, self._spans_gaps = unit, spans_gaps
        chunk = chunk_of(array, "read_chunk")
        self.part = _core.choose_copy_part(unit, chunk, array.shape, element_bytes(array), budget)
        self._boxes = [] if 0 in array.shape else self._find_stored(array) if skips_gaps else None
        self.elements = (
            box_size(self._whole) if self._boxes is None else sum(map(box_size, self._boxes))
        )

    def __iter__(self) -> Iterator[Box]:
        return cut(self._whole, self.part) if self._boxes is None else iter(self._boxes)

    def _find_stored(self, array: Any) -> list[Box] | None:
        try:
            bounds = _core.stored_boxes(array._native) if array.rank else None
        except (errors.UnsupportedError, errors.PermissionDeniedError):
            return None  # The store cannot be listed.
        if bounds is None:
            return None
        hulls: dict[tuple[int, ...], Box] = {}
        units: dict[tuple[int, ...], dict[tuple[int, ...], Box]] = {}
        for sides in bounds.tolist():
            stored = tuple(
                slice(
                    max(first - origin, 0) // unit * unit,
                    min(-(-(last + 1 - origin) // unit) * unit, size),
                )
                for (first, last), origin, unit, size in zip(
                    sides, array.origin, self._unit, array.shape, strict=True
                )
            )
            if stored == self._whole:
                return None
            if any(side.start >= side.stop for side in stored):
                continue
            for piece in cut(stored, self.part):
                cell = tuple(
                    side.start // size for side, size in zip(piece, self.part, strict=True)
                )
                hulls[cell] = tuple(
                    slice(min(a.start, b.start), max(a.stop, b.stop))
                    for a, b in zip(piece, hulls.get(cell, piece), strict=True)
                )
                for unit in () if self._spans_gaps else cut(piece, self._unit):
                    units.setdefault(cell, {})[tuple(side.start for side in unit)] = unit
        found = []
        for cell, hull in sorted(hulls.items()):
            pieces = [unit for _, unit in sorted(units.get(cell, {}).items())]
            found += pieces if pieces and sum(map(box_size, pieces)) < box_size(hull) else [hull]
        return found

    def after(self, count: int) -> tuple[int, Iterator[Box]]:
        """The elements in the first `count` boxes, and the other boxes."""
        boxes = iter(self)
        return sum(map(box_size, itertools.islice(boxes, count))), boxes


def from_zero(array: Any) -> Any:
    return array.translate_to[[0] * array.rank] if array.rank else array
