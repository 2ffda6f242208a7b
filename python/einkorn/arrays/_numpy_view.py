"""An array with NumPy's own rules for indexing."""

import math
import operator
from typing import Any

import numpy as np

from einkorn import errors


class NumpyView:
    """Wraps a `TensorStore`. Indices count from 0 or the end, slices clip, and indexing reads."""

    def __init__(self, array: Any, *, joins_bytes: bool = True) -> None:
        self._array = array.translate_to[0].label[[""] * array.ndim]
        self.shape, self.dtype = array.shape, array.dtype.numpy_dtype
        self._is_joined = joins_bytes and _ends_in_length(array)
        if self._is_joined:
            self.shape, self.dtype = self.shape[:-1], np.dtype((self.dtype.kind, self.shape[-1]))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        chunks = self._array.chunks
        self.chunks = chunks and chunks[: self.ndim]

    def __getitem__(self, key: Any) -> Any:
        return self._join(self._view(key).read().result())[()]

    def __setitem__(self, key: Any, source: Any) -> None:
        values = np.asarray(source, self.dtype)
        if self._is_joined:
            values = np.ascontiguousarray(values[..., None]).view(self._array.dtype.numpy_dtype)
        self._view(key)[...] = values

    def __len__(self) -> int:
        if not self.shape:
            raise errors.WrongTypeError("an array of rank 0 has no length")
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._join(self._array.__array__(None, copy)), dtype)

    def _read_along_axes(self, terms: tuple[Any, ...], is_outer: bool) -> np.ndarray:
        """With a term for each dimension, as `oindex` or `vindex` takes them."""
        key = [_within(it, (size,)) for it, size in zip(terms, self.shape, strict=True)]
        indexed = self._array.oindex if is_outer else self._array.vindex
        return self._join(indexed[(*key, ...)].read().result())

    def _join(self, values: np.ndarray) -> np.ndarray:
        return values.view(self.dtype)[..., 0] if self._is_joined else values

    def _view(self, key: Any) -> Any:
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
        if self._is_joined:
            terms += [slice(None)] if any(term is ... for term in terms) else [...]
        return self._array[tuple(terms)]


def _ends_in_length(array: Any) -> bool:
    """Whether the last dimension is that of the bytes of a stored string of fixed length."""
    if array.dtype.name not in ("char", "byte") or array.kvstore is None or not array.ndim:
        return False
    spec = array.spec()
    if array.base is not None or spec.transform is None:
        return False
    last = spec.transform.output[-1]
    stored = type(spec)({key: it for key, it in spec._json.items() if key != "transform"})
    is_whole = array.shape[-1] == stored.shape[-1] and last.stride == 1
    return bool(is_whole and last.input_dimension == array.ndim - 1)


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
