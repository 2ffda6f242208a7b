"""One dimension of a domain."""

import operator
from collections.abc import Iterator
from types import EllipsisType
from typing import Any, Self

from einkorn import _core, errors
from einkorn.arrays._json import without_none

inf: int = _core.infinite_index

DimParts = tuple[int, int, bool, bool, str]


class Dim:
    """One dimension: an interval, whether each of its bounds is implicit, and a label.

    >>> import einkorn.arrays as ts
    >>> print(ts.Dim(5, "x"), ts.Dim(inclusive_min=1, exclusive_max=4))
    "x": [0, 5) [1, 4)
    """

    label: str = ""
    implicit_lower: bool = True
    implicit_upper: bool = True

    def __init__(
        self,
        *arguments: Any,
        size: int | EllipsisType | None = ...,
        label: str | None = None,
        inclusive_min: int | None = None,
        exclusive_max: int | None = None,
        inclusive_max: int | None = None,
        implicit_lower: bool | None = None,
        implicit_upper: bool | None = None,
    ) -> None:
        if arguments and isinstance(arguments[-1], str):
            arguments, label = arguments[:-1], arguments[-1]
        if len(arguments) == 1 and exclusive_max is None and inclusive_max is None:
            size = ... if arguments[0] is None else arguments[0]
        elif len(arguments) == 1:
            inclusive_min = arguments[0]
        elif arguments:
            inclusive_min, exclusive_max = arguments
        if size is not ...:
            inclusive_min = inclusive_min or 0
            if size is not None:
                exclusive_max = inf + 1 if size == inf else inclusive_min + size
        if exclusive_max is not None:
            inclusive_max = exclusive_max - 1
        self._min = -inf if inclusive_min is None else operator.index(inclusive_min)
        self._max = inf if inclusive_max is None else operator.index(inclusive_max)
        self.implicit_lower = inclusive_min is None if implicit_lower is None else implicit_lower
        self.implicit_upper = inclusive_max is None if implicit_upper is None else implicit_upper
        self.label = label or ""
        _core.dim_text(self._parts())

    @classmethod
    def _of(cls, parts: DimParts) -> Self:
        dim = cls.__new__(cls)
        dim._min, dim._max, dim.implicit_lower, dim.implicit_upper, dim.label = parts
        return dim

    def _parts(self) -> DimParts:
        return (
            self._min,
            self._max,
            bool(self.implicit_lower),
            bool(self.implicit_upper),
            self.label,
        )

    @property
    def inclusive_min(self) -> int:
        return self._min

    @property
    def inclusive_max(self) -> int:
        return self._max

    @property
    def exclusive_min(self) -> int:
        return self._min - 1

    @property
    def exclusive_max(self) -> int:
        return self._max + 1

    @property
    def size(self) -> int:
        return self._max - self._min + 1

    @property
    def empty(self) -> bool:
        return self.size == 0

    @property
    def finite(self) -> bool:
        return self._min != -inf and self._max != inf

    def intersect(self, other: "Dim") -> "Dim":
        return Dim._of(_core.intersect_dims(self._parts(), other._parts()))

    def hull(self, other: "Dim") -> "Dim":
        return Dim._of(_core.hull_of_dims(self._parts(), other._parts()))

    def __len__(self) -> int:
        return self.size

    def __contains__(self, other: "int | Dim") -> bool:
        if isinstance(other, Dim):
            return other.empty or (self._min <= other._min and other._max <= self._max)
        return self._min <= other <= self._max and abs(other) < inf

    def __iter__(self) -> Iterator[int]:
        if not self.finite:
            raise errors.InvalidArgumentError("cannot iterate over an infinite interval")
        return iter(range(self._min, self._max + 1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._parts() == other._parts()

    def __str__(self) -> str:
        return _core.dim_text(self._parts())

    def __repr__(self) -> str:
        has_min, has_max = self._min != -inf, self._max != inf
        members = without_none(
            inclusive_min=self._min if has_min else None,
            implicit_lower=self.implicit_lower if self.implicit_lower == has_min else None,
            exclusive_max=self._max + 1 if has_max else None,
            implicit_upper=self.implicit_upper if self.implicit_upper == has_max else None,
            label=str(self).rpartition(": ")[0] or None,
        )
        return f"Dim({', '.join(f'{name}={value}' for name, value in members.items())})"
