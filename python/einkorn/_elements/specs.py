"""The shapes and dtypes of a dataset's elements, found without reading any."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

from einkorn._elements.trees import map_leaves


@runtime_checkable
class ShapeDtypeStructProtocol(Protocol):
    """Anything with a shape and a dtype, such as `jax.ShapeDtypeStruct`."""

    @property
    def shape(self) -> Sequence[int | None]:
        """The sizes. None is one that varies."""

    @property
    def dtype(self) -> Any:
        """The type of the values."""


@dataclasses.dataclass(frozen=True, slots=True)
class ShapeDtypeStruct(ShapeDtypeStructProtocol):
    """The shape and dtype of one leaf of an element."""

    # Without `field`, the protocol's properties would be taken as defaults.
    shape: Sequence[int | None] = dataclasses.field()
    dtype: Any = dataclasses.field()


def get_element_spec(ds: Any) -> Any:
    """Returns a tree of `ShapeDtypeStruct`. Each map needs an `output_spec(input_spec)` method.

    >>> import einkorn as ek
    >>> ek.experimental.get_element_spec(ek.MapDataset.range(6).batch(2, drop_remainder=True)).shape
    (2,)
    """
    return ds._element_spec


def change_shapes(
    spec: Any, change: Callable[[tuple[int | None, ...]], tuple[int | None, ...]]
) -> Any:
    return map_leaves(lambda leaf: ShapeDtypeStruct(change(tuple(leaf.shape)), leaf.dtype), spec)
