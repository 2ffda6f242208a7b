"""Writes tf.train.Example."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from einkorn import _core
from einkorn.errors import WrongTypeError

_STRINGS = (bytes, bytearray, memoryview, str)


def encode_example(features: Mapping[str, Any]) -> bytes:
    """Returns a serialized `tf.train.Example`, which `ops.ParseExample` reads.

    A value is bytes, a string, a number, or a list or array of one of those. Arrays are flattened,
    since the format has no shapes. Integers and booleans are stored as int64, floats as float32 and
    strings as UTF-8. To keep an array's own dtype, store `array.tobytes()` and use `ops.DecodeRaw`.

        >>> import einkorn as ek
        >>> record = ek.records.encode_example({"text": "hello", "label": 3})
        >>> ek.ops.ParseExample().map(record)
        {'label': array([3]), 'text': b'hello'}
    """
    if not isinstance(features, (dict, Mapping)):
        raise WrongTypeError(f"encode_example: expected a dict, not {type(features).__name__}")
    return _core.encode_example(dict(features), _values)


def _values(name: str, value: Any) -> list[bytes] | np.ndarray:
    """For a value that the library does not take as it is."""
    if isinstance(value, _STRINGS):
        return [_to_bytes(value)]
    # NumPy would drop the trailing zeros of bytes, and turn numbers beside them into text.
    is_list = isinstance(value, list | tuple)
    items = np.asarray(value, object if is_list else None).ravel()
    if items.dtype.kind in "OSUT":
        listed = items.tolist()
        if all(isinstance(item, _STRINGS) for item in listed):
            return [_to_bytes(item) for item in listed]
        if all(isinstance(item, int | np.integer) for item in listed):
            if all(-(2**63) <= item < 2**64 for item in listed):
                return np.array([int(item) % 2**64 for item in listed], np.uint64).view(np.int64)
        elif all(np.isscalar(item) for item in listed):
            items = np.array(listed)
    if items.dtype.kind in "biu":
        return items.astype(np.int64, copy=False)
    if np.can_cast(items.dtype, np.float32, "same_kind"):
        return items.astype(np.float32, copy=False)
    raise WrongTypeError(
        f"encode_example: {name!r} must hold bytes, strings, floats or 64-bit integers, "
        f"and only one of those, but it is {value!r:.80}"
    )


def _to_bytes(value: bytes | bytearray | memoryview | str) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)
