"""Ops that change the values or the length of arrays."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._native_transform import NativeMap
from einkorn.errors import InvalidArgumentError
from einkorn.ops._arguments import Key, Op, key_list


class Normalize(Op, NativeMap):
    """Computes `(x - mean) / std`, from the values as they are: pixels are not scaled first.

    `mean` and `std` are numbers, or have one for each channel, which is the last axis. `layout` is
    the result's: "HWC" keeps the shape, and "CHW" puts the channels before the height.

        >>> import numpy as np
        >>> from einkorn import ops
        >>> normalize = ops.Normalize(mean=[124, 116, 104], std=58, layout="CHW")
        >>> normalize.map(np.zeros((8, 8, 3), np.uint8)).shape
        (3, 8, 8)
    """

    def __init__(
        self,
        mean: float | Sequence[float] | np.ndarray,
        std: float | Sequence[float] | np.ndarray,
        dtype: Any = "float32",
        layout: str = "HWC",
        key: Key = None,
    ) -> None:
        if layout not in ("HWC", "CHW"):
            raise InvalidArgumentError(f"Normalize: layout must be HWC or CHW, not {layout!r}")
        self._mean = self._read_floats("mean", mean)
        self._std = self._read_floats("std", std)
        self._dtype = self._read_dtype(dtype)
        self._layout = layout
        self._key = self._read_key(key)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.normalize_op(
            self._mean, self._std, self._dtype, self._layout == "CHW", key_list(self._key)
        )


class Cast(Op, NativeMap):
    """Converts to another dtype, as `astype` does.

    >>> from einkorn import ops
    >>> ops.Cast("int32").map([1.5, -2.5])
    array([ 1, -2], dtype=int32)
    """

    def __init__(self, dtype: Any, key: Key = None) -> None:
        self._dtype = self._read_dtype(dtype)
        self._key = self._read_key(key)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.cast_op(self._dtype, key_list(self._key))


class OneHot(Op, NativeMap):
    """Adds a last axis of `depth` zeros, with a one at each label. Other labels are an error.

    >>> from einkorn import ops
    >>> ops.OneHot(3).map(1)
    array([0., 1., 0.], dtype=float32)
    """

    def __init__(self, depth: int, key: Key = None, *, dtype: Any = "float32") -> None:
        self._depth = self._read_integer("depth", depth)
        self._dtype = self._read_dtype(dtype)
        self._key = self._read_key(key)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.one_hot_op(self._depth, self._dtype, key_list(self._key))


class Pad(Op, NativeMap):
    """Appends `value` along `axis`, up to `length`. A longer array is an error unless `truncate`.

    >>> from einkorn import ops
    >>> ops.Pad(4, value=-1).map([7, 8])
    array([ 7,  8, -1, -1])
    """

    def __init__(
        self,
        length: int,
        value: float = 0,
        key: Key = None,
        *,
        axis: int = 0,
        truncate: bool = False,
    ) -> None:
        self._length = self._read_integer("length", length)
        number: Any = value.item() if isinstance(value, np.generic) else value
        if not isinstance(number, numbers.Real):
            raise self._refuse("value", "a number", value)
        self._value = (
            self._read_integer("value", number) if isinstance(number, int) else float(number)
        )
        self._axis = self._read_integer("axis", axis, 32)
        self._truncate = bool(truncate)
        self._key = self._read_key(key)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.pad_op(
            self._length, self._value, self._axis, self._truncate, key_list(self._key)
        )
