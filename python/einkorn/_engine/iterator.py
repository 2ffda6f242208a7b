"""Iterators whose position can be saved and restored."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from einkorn._base.options import DatasetOptions
from einkorn._engine.checkpointable import Checkpointable
from einkorn._engine.graph import Node, walk
from einkorn.errors import UnsupportedError

if TYPE_CHECKING:
    from einkorn._engine.statistics import Stats

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class _Processes:
    process_index: int = 0
    process_count: int = 1


@dataclasses.dataclass
class IteratorContext:
    """What stages written for Grain find in `_ctx`. A stage runs once, with any workers."""

    dataset_options: DatasetOptions = dataclasses.field(default_factory=DatasetOptions)
    mp_context: _Processes = _Processes()
    is_dataloader_pipeline: bool = False


class DatasetIterator(Node, Checkpointable, Iterator[T]):
    """An iterator over an `IterDataset`. As a context manager, it closes itself.

    A subclass supplies `__next__`, `get_state` and `set_state`, and passes the iterators that it
    reads to `__init__`.

    >>> import einkorn as ek
    >>> ds = ek.MapDataset.range(5).shuffle(1)
    >>> with iter(ds) as iterator:
    ...     first, state = next(iterator), iterator.get_state()
    >>> resumed = iter(ds)
    >>> resumed.set_state(state)
    >>> [first, *resumed] == list(ds)
    True
    """

    _ctx = IteratorContext()
    _is_closed = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        """As in Grain, a user's `close` is called when the iterator is dropped."""
        super().__init_subclass__(**keywords)
        is_users = not cls.__module__.startswith("einkorn.")
        if is_users and "close" in vars(cls) and not hasattr(cls, "__del__"):
            cls.__del__ = _close_dropped  # type: ignore[attr-defined]

    def __init__(self, parents: DatasetIterator[Any] | Sequence[DatasetIterator[Any]] = ()) -> None:
        self._parents = (parents,) if isinstance(parents, Iterator) else tuple(parents)
        self._ctx = (
            getattr(self._parents[0], "_ctx", self._ctx) if self._parents else IteratorContext()
        )

    def __iter__(self) -> Self:
        return self

    @abc.abstractmethod
    def __next__(self) -> T:
        """Returns the next element, or raises its error. The next call goes on after it."""

    @abc.abstractmethod
    def get_state(self) -> dict[str, Any]:
        """Returns the position after the elements that were returned, whatever was read ahead."""

    @abc.abstractmethod
    def set_state(self, state: dict[str, Any]) -> None:
        """Moves to a position that `get_state` returned."""

    def start_prefetch(self) -> None:
        """Starts to read ahead before the first `next`."""
        for parent in self._parents:
            if hasattr(parent, "start_prefetch"):
                parent.start_prefetch()

    def close(self) -> None:
        """Stops the work and frees what was read ahead."""
        was_closed, self._is_closed = self._is_closed, True
        for parent in () if was_closed else self._parents:
            if hasattr(parent, "close"):
                parent.close()

    def stats(self) -> Stats:
        """Returns the time, count and bytes of each stage so far, and the bottleneck."""
        for node in walk(self):
            if isinstance(node, DatasetIterator) and hasattr(node, "_native"):
                return node.stats()
        raise UnsupportedError(f"stats: {type(self).__name__} reads no iterator of einkorn's")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close_dropped(iterator: DatasetIterator[Any]) -> None:
    """Its parents stay open, since they may be in use elsewhere. If not, they are dropped too."""
    if not iterator._is_closed:
        iterator._is_closed = True
        # Its constructor may have failed.
        with contextlib.suppress(AttributeError):
            iterator.close()
