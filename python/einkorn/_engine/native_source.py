"""The base of the sources that are read in C++."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from einkorn import _core
from einkorn._base.arguments import find_paths
from einkorn._base.fingerprints import require_same
from einkorn._engine.defined import Defined
from einkorn.errors import ConflictError


class NativeSource(Defined):
    """Besides its arguments, it pickles the files, the length and the fingerprint that it found."""

    def _define(self, definition: str, /, **arguments: Any) -> None:
        super()._define(definition, **arguments)
        self._open()

    def _open(self) -> None:
        """A missing or broken file is reported here, and not at the first read."""
        self._found_paths = find_paths(self._definition, self._arguments)
        _ = self._native

    def _make_source(self) -> _core.Source:
        source: _core.Source = self._definition.open(self._arguments | self._found_paths)
        return source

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
