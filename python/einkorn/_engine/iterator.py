"""Iterators whose position can be saved and restored."""

from __future__ import annotations

import abc
import atexit
import dataclasses
import weakref
from collections.abc import Awaitable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from einkorn import _core
from einkorn._base import blame  # noqa: F401  (It tells the library of itself.)
from einkorn._base.config import config
from einkorn._base.options import DatasetOptions
from einkorn._base.record import Record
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
class _IteratorContext:
    """What stages written for Grain find in `_ctx`. A stage runs once, with any workers."""

    dataset_options: DatasetOptions = dataclasses.field(default_factory=DatasetOptions)
    mp_context: _Processes = _Processes()
    is_dataloader_pipeline: bool = False


class Checkpointable:
    """Orbax's protocol for an object that saves itself."""

    async def save(self, directory: Any) -> Awaitable[None]:
        """Takes the state now, and returns what writes it once Orbax has made the directory."""
        from einkorn._engine import state_files

        return state_files.save_later(self, directory)

    async def load(self, directory: Any) -> Awaitable[None]:
        """Returns what restores the state that `save` wrote."""
        from einkorn._engine import state_files

        return state_files.load_later(self, directory)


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

    _ctx = _IteratorContext()

    def __init__(self, parents: DatasetIterator[Any] | Sequence[DatasetIterator[Any]] = ()) -> None:
        self._parents = (parents,) if isinstance(parents, Iterator) else tuple(parents)
        self._ctx = (
            getattr(self._parents[0], "_ctx", self._ctx) if self._parents else _IteratorContext()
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
            getattr(parent, "start_prefetch", _do_nothing)()

    def close(self) -> None:
        """Stops the work and frees what was read ahead."""
        for parent in self._parents:
            getattr(parent, "close", _do_nothing)()

    def stats(self) -> Stats:
        """Returns the time, count and bytes of each stage so far, and the bottleneck."""
        for node in walk(self):
            if isinstance(node, NativeIterator):
                return node.stats()
        raise UnsupportedError(f"stats: {type(self).__name__} reads no iterator of einkorn's")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _do_nothing() -> None:
    pass


class NativeIterator(DatasetIterator[T]):
    """Runs a dataset of einkorn's own."""

    def __init__(self, dataset: Any, *, stamps_states: bool = True) -> None:
        super().__init__()
        self._dataset = dataset
        options = DatasetOptions()
        for node in walk(dataset):
            options = options.merge(getattr(node, "_dataset_options", None))
        self._ctx = _IteratorContext(options)
        # The Python parts of the running streams, which the native ones refer to weakly.
        self._kept: set[Any] = set()
        self._native = _core.Iterator(
            dataset._lower(),
            self._kept,
            stamps_states,
            options.filter_warn_threshold_ratio,
            options.filter_raise_threshold_ratio,
        )
        _open_iterators.add(self)

    def __next__(self) -> T:
        # Python runs signal handlers after a call, where Ctrl-C would lose the element, but not
        # after a step of a loop. So every `__next__` that hands an element on is written this way.
        for element in self._native:
            return element  # type: ignore[return-value]
        self._log_stats()
        raise StopIteration

    def _next_record(self) -> Record[T]:
        return self._native.next_record()  # type: ignore[return-value]

    def get_state(self) -> dict[str, Any]:
        return self._native.state()  # type: ignore[return-value]

    def set_state(self, state: dict[str, Any], check: bool = True) -> None:
        """Moves to a saved position. A state that does not fit is refused, and changes nothing.

        With `check`, the state must come from a pipeline with the same lengths, seeds and weights.
        """
        self._native.restore(state, check)

    def start_prefetch(self) -> None:
        self._native.start()

    def close(self) -> None:
        if self in _open_iterators:
            self._log_stats()
        _open_iterators.discard(self)
        self._native.close()
        for pool in self._worker_pools():
            pool.stop_if_unused()

    def stats(self) -> Stats:
        from einkorn._engine.statistics import summarise

        return summarise(self._native.statistics(), bool(self._worker_pools()), self._dataset)

    def _worker_pools(self) -> list[Any]:
        pools = (getattr(node, "_einkorn_pool", None) for node in walk(self._dataset))
        return [pool for pool in pools if pool is not None]

    def _log_stats(self) -> None:
        if config.get_or_default("py_debug_mode"):
            import logging

            logging.getLogger("einkorn").warning("%s\n%s", self._dataset, self.stats())

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._dataset, self.get_state())


def _reopen(dataset: Any, state: dict[str, Any]) -> NativeIterator[Any]:
    iterator = NativeIterator[Any](dataset)
    iterator.set_state(state)
    return iterator


_open_iterators: weakref.WeakSet[NativeIterator[Any]] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """No thread may be left to enter an interpreter that is shutting down."""
    for iterator in list(_open_iterators):
        iterator.close()
    _core.wait_for_activity_to_end()
