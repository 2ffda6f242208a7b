"""The protocol of a source."""

from __future__ import annotations

from typing import Protocol, TypeVar, runtime_checkable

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
