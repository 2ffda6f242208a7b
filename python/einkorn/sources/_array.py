"""Rows of arrays as a source."""

import operator
import os
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base.fingerprints import fingerprint_of, joined
from einkorn._engine.chunked_arrays import is_chunked, lower_array, map_arrays
from einkorn.errors import InvalidArgumentError
from einkorn.sources._classes import ArrayDataSourceBase


class ArrayDataSource(ArrayDataSourceBase):
    def _open(self) -> None:
        self._arguments["arrays"] = map_arrays(
            lambda _, array: array if is_chunked(array) else np.asanyarray(array), self._arrays
        )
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

    @property
    def _arrays(self) -> Any:
        return self._arguments["arrays"]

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
        def lower(_: str, array: np.ndarray) -> np.ndarray | _core.Array:
            if is_chunked(array):
                return lower_array(array)
            view = np.asarray(array, order="C").view()
            view.flags.writeable = False
            return view

        form = map_arrays(lower, self._arrays)
        if any(map(is_chunked, self._named_arrays().values())):
            source: _core.Source = self._definition.open(self._arguments | {"arrays": form})
            return source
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
