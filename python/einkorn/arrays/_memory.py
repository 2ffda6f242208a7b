"""NumPy arrays to and from the library's view of memory."""

import json
from typing import Any

import numpy as np

from einkorn import _core, errors
from einkorn.arrays._dtype import numpy_dtype

_STRINGS = ("string", "ustring", "json")
# The size of a string's place in the library's memory.
_STRING_SIZE = 16


def arrange(elements: Any, dtype: str, shape: list[int], strides: list[int]) -> np.ndarray:
    """An array of raw bytes, or of a list of strings, that lie in the order of `strides`."""
    if dtype not in _STRINGS:
        return np.ndarray(shape, numpy_dtype(dtype), elements, strides=strides)
    cells = map(json.loads, elements) if dtype == "json" else elements
    flat = np.fromiter(cells, object, len(elements))
    return flat.reshape(shape, order="C" if not shape or strides[-1] == _STRING_SIZE else "F")


def as_array(source: Any, dtype: str, target: _core.Array) -> np.ndarray:
    """Python's numbers take the dtype, and an array only if that loses nothing."""
    if dtype == "json" and isinstance(source, list | tuple):
        return _json_cells(np.asarray(source, object), target.transform().rank())
    wanted = numpy_dtype(dtype)
    is_array = hasattr(source, "__array__") and not isinstance(source, np.generic)
    if dtype in _STRINGS or not (is_array or wanted.kind == "U"):
        return np.asarray(source, wanted)
    return np.asarray(source).astype(wanted, casting="safe", copy=False)


def _json_cells(nested: np.ndarray, rank: int) -> np.ndarray:
    """Lists that lie deeper than the rank are elements."""
    if nested.ndim <= rank:
        return nested
    cells = np.empty(nested.shape[:rank], object)
    for index in np.ndindex(cells.shape):
        cells[index] = nested[index].tolist()
    return cells


def view_memory(array: np.ndarray, dtype: str) -> _core.Memory:
    """Strings are copied, and anything else is shared."""
    if dtype in _STRINGS:
        cells = array.ravel().tolist()
        texts = tuple(map(_dump, cells) if dtype == "json" else cells)
        return _core.Memory.of_strings(texts, dtype, array.shape)
    return _core.Memory.view(array, array.ctypes.data, dtype, array.shape, array.strides)


def _plain_value(value: object) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return value.tolist()


def _dump(value: object) -> str:
    try:
        return json.dumps(value, default=_plain_value)
    except (TypeError, ValueError, RecursionError) as error:
        raise errors.WrongTypeError(f"an array of json cannot hold this: {error}") from None
