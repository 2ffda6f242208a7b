"""The protocol of a source, and the simplest one."""

from __future__ import annotations

from typing import Protocol, TypeVar, runtime_checkable

from einkorn import _core
from einkorn.sources._native import NativeSource

T_co = TypeVar("T_co", covariant=True)


@runtime_checkable
class RandomAccessDataSource(Protocol[T_co]):
    """Records that can be read by number, from several threads at once.

    If a source also has `__getitems__(indices)`, that gets whole runs. If it is a context
    manager, it is entered once in each process that reads it, and left only in workers.
    """

    def __len__(self) -> int:
        """Returns the number of records."""

    def __getitem__(self, index: int) -> T_co:
        """Returns one record."""


class RangeDataSource(NativeSource):
    """The integers of Python's `range`.

    >>> import einkorn as ek
    >>> ek.sources.RangeDataSource(10, 20, 2)[1]
    12
    """

    def __init__(self, start: int, stop: int, step: int) -> None:
        numbers = range(start, stop, step)
        self._start, self._stop, self._step = numbers.start, numbers.stop, numbers.step

    def _make_source(self) -> _core.Source:
        return _core.range_source(
            self._start, self._step, len(range(self._start, self._stop, self._step))
        )
