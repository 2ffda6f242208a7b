"""The base of the sources that are read in C++."""

import abc
import functools
import operator
from collections.abc import Iterable
from typing import Any

from einkorn import _core
from einkorn._base.fingerprints import require_same
from einkorn._native_object import NativeObject
from einkorn.errors import ConflictError


class NativeSource(NativeObject, abc.ABC):
    """A subclass keeps its arguments as attributes, and makes the source from them."""

    @abc.abstractmethod
    def _make_source(self) -> _core.Source: ...

    @functools.cached_property
    def _native(self) -> _core.Source:
        native = self._make_source()
        # A copy, such as a worker's, would shuffle another length into other data.
        if (known := vars(self).setdefault("_found_length", len(native))) != len(native):
            raise ConflictError(
                f"{type(self).__name__}: its data has changed since the source was made, from "
                f"{known} records to {len(native)}"
            )
        if fingerprint := vars(self).get("_found_fingerprint"):
            require_same(fingerprint, native.fingerprint(), type(self).__name__)
        return native

    def _fingerprint(self) -> str:
        """That of the data which it found. From now on, it and its copies refuse other data."""
        if "_native" in vars(self) and not vars(self).get("_found_fingerprint"):
            self._found_fingerprint = self._native.fingerprint()
        return str(vars(self).get("_found_fingerprint", ""))

    def __getstate__(self) -> dict[str, Any]:
        self._fingerprint()
        return super().__getstate__()

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, record_key: int) -> Any:
        return self._native.read([operator.index(record_key)])[0]

    def __getitems__(self, record_keys: Iterable[int]) -> list[Any]:
        return self._native.read([operator.index(key) for key in record_keys])
