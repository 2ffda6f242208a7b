"""The base of the sources that are read in C++."""

import abc
import functools
import operator
from collections.abc import Iterable
from typing import Any

from einkorn import _core
from einkorn._native_object import NativeObject


class NativeSource(NativeObject, abc.ABC):
    """A subclass keeps its arguments as attributes, and makes the source from them."""

    @abc.abstractmethod
    def _make_source(self) -> _core.Source: ...

    @functools.cached_property
    def _native(self) -> _core.Source:
        return self._make_source()

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, record_key: int) -> Any:
        return self._native.read([operator.index(record_key)])[0]

    def __getitems__(self, record_keys: Iterable[int]) -> list[Any]:
        return self._native.read([operator.index(key) for key in record_keys])
