"""An array with NumPy's own rules for indexing."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from einkorn import errors

if TYPE_CHECKING:
    from einkorn.arrays._array import TensorStore


class NumpyView:
    """Indices count from 0 or from the end, slices clip, and indexing reads."""

    def __init__(self, array: "TensorStore") -> None:
        self._array = array.translate_to[0].label[[""] * array.ndim]
        self.shape, self.ndim, self.size = array.shape, array.ndim, array.size
        self.dtype = array.dtype.numpy_dtype
        self.chunks = self._array.chunks

    def __getitem__(self, key: Any) -> Any:
        return self._view(key).read().result()[()]

    def __setitem__(self, key: Any, source: Any) -> None:
        self._view(key)[...] = np.asarray(source, self.dtype)

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._array.__array__(dtype, copy)

    def _view(self, key: Any) -> "TensorStore":
        terms = [_as_term(term) for term in (key if isinstance(key, tuple) else (key,))]
        spare = self.ndim - sum(map(_width, terms))
        if spare < 0:
            raise errors.OutOfRangeError(f"too many indices for an array of rank {self.ndim}")
        # Beside an array, NumPy treats an integer as one.
        has_array = any(isinstance(term, np.ndarray) for term in terms)
        axis = 0
        for i, term in enumerate(terms):
            width = spare if term is ... else _width(term)
            if term is not None and term is not ...:
                term = _within(term, self.shape[axis : axis + width])
            terms[i] = np.asarray(term) if has_array and isinstance(term, int) else term
            axis += width
        return self._array[tuple(terms)]


def _as_term(term: Any) -> Any:
    if term is None or term is ... or isinstance(term, slice):
        return term
    array = np.asarray(term, np.intp if isinstance(term, list) and not term else None)
    if array.dtype.kind not in "biu":
        raise errors.OutOfRangeError(f"{term!r} is not a valid index")
    return operator.index(term) if array.ndim == 0 and array.dtype != bool else array


def _width(term: Any) -> int:
    if isinstance(term, np.ndarray) and term.dtype == bool:
        return term.ndim
    return 0 if term is None or term is ... else 1


def _within(term: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(term, slice):
        picked = range(*term.indices(shape[0]))
        return (
            slice(picked[0], picked[-1] + (1 if picked.step > 0 else -1), picked.step)
            if picked
            else slice(0, 0)
        )
    if isinstance(term, np.ndarray) and term.dtype == bool:
        if term.shape != shape:
            raise errors.OutOfRangeError(f"a mask of shape {term.shape} does not fit {shape}")
        return term
    if np.any(term < -shape[0]) or np.any(term >= shape[0]):
        raise errors.OutOfRangeError(f"an index is out of bounds for a size of {shape[0]}")
    return term % shape[0] if isinstance(term, int) else term.astype(np.int64) % max(shape[0], 1)
