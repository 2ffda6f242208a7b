"""Base classes for transforms, which `map`, `apply` and `DataLoader` take.

A transform may be called from many threads or processes at once, so its result must depend on its
arguments alone.

    >>> import einkorn as ek
    >>> class Double(ek.transforms.Map):
    ...     def map(self, element):
    ...         return 2 * element
    >>> list(ek.MapDataset.range(3).apply(Double()))
    [0, 2, 4]
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

__all__ = [
    "Batch",
    "DatasetSelectionMap",
    "Filter",
    "FlatMap",
    "Map",
    "MapWithIndex",
    "RandomMap",
    "TfRandomMap",
    "Transformation",
    "Transformations",
]


class Map(abc.ABC):
    """Turns each element into another."""

    @abc.abstractmethod
    def map(self, element: Any) -> Any:
        """Returns the new element."""


class RandomMap(abc.ABC):
    """Turns each element into another, with a generator that is seeded for that element."""

    @abc.abstractmethod
    def random_map(self, element: Any, rng: np.random.Generator) -> Any:
        """Returns the new element."""


class TfRandomMap(abc.ABC):
    """A random map that also has a TensorFlow form. Only its NumPy form is used."""

    @abc.abstractmethod
    def np_random_map(self, element: Any, rng: np.random.Generator) -> Any:
        """Returns the new element."""


class MapWithIndex(abc.ABC):
    """Turns each element into another, knowing its index."""

    @abc.abstractmethod
    def map_with_index(self, index: int, element: Any) -> Any:
        """Returns the new element."""


class Filter(abc.ABC):
    """Drops elements."""

    @abc.abstractmethod
    def filter(self, element: Any) -> bool:
        """Returns whether to keep the element."""


class FlatMap(abc.ABC):
    """Turns each element into any number of elements.

    On a `MapDataset`, set `max_fan_out` to the most that one element can give.
    """

    max_fan_out: int

    @abc.abstractmethod
    def flat_map(self, element: Any) -> Sequence[Any]:
        """Returns the new elements."""


@dataclasses.dataclass(frozen=True)
class Batch:
    """Stacks consecutive elements. See `IterDataset.batch`."""

    batch_size: int
    drop_remainder: bool = False
    batch_fn: Callable[[Sequence[Any]], Any] | None = None


class DatasetSelectionMap(abc.ABC):
    """Says where each element of `MapDataset.select_from_datasets` comes from."""

    @abc.abstractmethod
    def __len__(self) -> int:
        """Returns the length of the combined dataset."""

    @abc.abstractmethod
    def __getitem__(self, index: int) -> tuple[int, int]:
        """Returns the number of a dataset and an index in it."""


Transformation = Batch | Map | RandomMap | TfRandomMap | MapWithIndex | Filter | FlatMap
Transformations = Sequence[Transformation]
