"""Brings the arguments of ops into plain forms, and refuses those of the wrong type."""

import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from einkorn._native_transform import NativeTransform
from einkorn.errors import InvalidArgumentError, WrongTypeError

Key = str | Sequence[str] | None
Size = int | Sequence[int]


class Op(NativeTransform):
    """Reads arguments in the name of its subclass."""

    def _check(self) -> None:
        """Lets the native op check the values at once."""
        _ = self._native

    def _refuse(self, argument: str, expected: str, value: Any) -> WrongTypeError:
        return WrongTypeError(
            f"{type(self).__name__}: {argument} must be {expected}, not {value!r}"
        )

    def _read_integer(self, argument: str, value: Any, bits: int = 64) -> int:
        try:
            integer = operator.index(value)
        except TypeError:
            raise self._refuse(argument, "an integer", value) from None
        if not -(2 ** (bits - 1)) <= integer < 2 ** (bits - 1):
            raise InvalidArgumentError(f"{type(self).__name__}: {argument} cannot be {integer}")
        return integer

    def _read_integers(self, argument: str, value: Any, bits: int = 64) -> tuple[int, ...]:
        return tuple(self._read_integer(argument, item, bits) for item in _items(value))

    def _read_floats(self, argument: str, value: Any) -> tuple[float, ...]:
        items = _items(value.tolist() if hasattr(value, "tolist") else value)
        if not all(isinstance(item, numbers.Real) for item in items):
            raise self._refuse(argument, "a number or a sequence of numbers", value)
        return tuple(float(item) for item in items)

    def _read_names(self, argument: str, value: Any) -> tuple[str, ...]:
        names = _items(value)
        if not all(isinstance(name, str) for name in names):
            raise self._refuse(argument, "a string or a sequence of strings", value)
        return names

    def _read_key(self, key: Key) -> Key:
        if key is None or isinstance(key, str):
            return key
        if not (names := self._read_names("key", key)):
            raise self._refuse("key", "None or at least one name", key)
        return names

    def _read_dtype(self, dtype: Any) -> str:
        """Returns the dtype's name."""
        if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8_")):
            return dtype  # NumPy knows these only once ml_dtypes is imported.
        try:
            found = None if dtype is None else np.dtype(dtype)
        except TypeError:
            found = None
        if found is None or found.kind in "OSUTMm" or found.fields or not found.isnative:
            raise self._refuse("dtype", "a number type in this machine's byte order", dtype)
        return str(found.name)


def key_list(key: Key) -> list[str]:
    return [] if key is None else list(_items(key))


def _items(value: Any) -> tuple[Any, ...]:
    is_single = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return tuple(value) if isinstance(value, Iterable) and not is_single else (value,)
