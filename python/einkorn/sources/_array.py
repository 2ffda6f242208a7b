"""Rows of arrays as a source."""

import operator
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base.fingerprints import fingerprint_of, joined
from einkorn.errors import InvalidArgumentError
from einkorn.sources._chunked import is_chunked, lower_array
from einkorn.sources._native import NativeSource


class ArrayDataSource(NativeSource):
    """The rows of one array, or of a dict or tuple of equally long arrays.

    NumPy's arrays in C order, memory-mapped ones too, are read where they lie, and their rows
    are read-only views. A mapped file that is written over is a `ConflictError`. einkorn's and
    zarr-python's arrays of numbers are decoded as they are needed, and up to `cache_bytes` of them
    are kept. Any other is copied once.

        >>> import numpy as np, einkorn as ek
        >>> source = ek.sources.ArrayDataSource({"x": np.eye(3), "y": np.arange(3)})
        >>> source[1]["x"]
        array([0., 1., 0.])
    """

    def __init__(self, arrays: Any, *, cache_bytes: int = 256 << 20) -> None:
        self._arrays = map_arrays(lambda _, a: a if is_chunked(a) else np.asanyarray(a), arrays)
        self._cache_bytes = operator.index(cache_bytes)
        if self._cache_bytes < 0:
            raise InvalidArgumentError("ArrayDataSource: cache_bytes must not be negative")
        lengths = {name: array.shape[:1] for name, array in self._named_arrays().items()}
        if len(set(lengths.values())) != 1 or () in lengths.values():
            found = ", ".join(
                f"{name} has shape {a.shape}" for name, a in self._named_arrays().items()
            )
            raise InvalidArgumentError(
                "ArrayDataSource: the arrays must have equally many rows, but "
                f"{found or 'there are none'}"
            )
        if self._mapped_files():
            # They are watched from here on.
            len(self)

    def _mapped_files(self) -> list[bytes]:
        """A map of mode "w+" is being written by this program."""
        arrays = self._named_arrays().values()
        maps = (a for a in arrays if isinstance(a, np.memmap) and a.mode != "w+")
        return list({os.fsencode(array.filename) for array in maps if array.filename})

    def _named_arrays(self) -> dict[str, np.ndarray]:
        named: dict[str, np.ndarray] = {}
        map_arrays(named.__setitem__, self._arrays)
        return named

    def _make_source(self) -> _core.Source:
        chunked: list[tuple[str, _core.Array]] = []

        def lower(name: str, array: np.ndarray) -> np.ndarray | int:
            if is_chunked(array):
                chunked.append((name, lower_array(array)))
                return len(chunked) - 1
            view = np.asarray(array, order="C").view()
            view.flags.writeable = False
            return view

        form = map_arrays(lower, self._arrays)
        if chunked:
            return _core.chunked_rows_source(chunked, form, self._cache_bytes)
        mapped = any(isinstance(array, np.memmap) for array in self._named_arrays().values())
        # A pickle holds the values, so a copy that is not mapped has the same ones.
        own = sorted(map(fingerprint_of, self._named_arrays().values()))
        fingerprint = joined(own) or self._fingerprint()
        return _core.array_source(form, mapped, self._mapped_files(), fingerprint)

    def _fingerprint(self) -> str:
        """A chunked array may change, and a copy then reads the same values as the original."""
        is_stored = any(map(is_chunked, self._named_arrays().values()))
        return "" if is_stored else super()._fingerprint()

    def __getitem__(self, record_key: int) -> Any:
        row = operator.index(record_key)
        return super().__getitem__(row + len(self) if -len(self) <= row < 0 else row)

    def __repr__(self) -> str:
        outline = map_arrays(lambda _, array: f"{array.dtype}{list(array.shape)}", self._arrays)
        return f"ArrayDataSource({outline})"


def map_arrays(function: Callable[[str, Any], Any], tree: Any, name: str = "arrays") -> Any:
    if isinstance(tree, Mapping):
        return {key: map_arrays(function, tree[key], f"{name}[{key!r}]") for key in tree}
    if isinstance(tree, tuple):
        return tuple(map_arrays(function, part, f"{name}[{i}]") for i, part in enumerate(tree))
    return function(name, tree)
