"""The iterator that runs a pipeline in the library."""

from __future__ import annotations

import atexit
import functools
import weakref
from typing import TYPE_CHECKING, Any, TypeVar

from einkorn import _core
from einkorn._base import blame  # noqa: F401  (It tells the library of itself.)
from einkorn._base.config import config
from einkorn._base.options import DatasetOptions
from einkorn._base.record import Record
from einkorn._engine.graph import stage_name, walk
from einkorn._engine.iterator import DatasetIterator, IteratorContext

if TYPE_CHECKING:
    from einkorn._engine.statistics import Stats

T = TypeVar("T")
_NO_OPTIONS = DatasetOptions()


class NativeIterator(DatasetIterator[T]):
    """Runs a dataset of einkorn's own."""

    def __init__(self, dataset: Any, *, stamps_states: bool = True) -> None:
        super().__init__()
        self._dataset = dataset
        given = filter(None, map(_options_of, walk(dataset)))
        options = functools.reduce(DatasetOptions.merge, given, _NO_OPTIONS)
        self._ctx = IteratorContext(options)
        # The Python parts of the running streams, which the native ones refer to weakly.
        self._keep_alive: set[Any] = set()
        self._native = _core.Iterator(
            dataset._lower(),
            self._keep_alive,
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
        owners = (getattr(node, "_einkorn_workers", None) for node in walk(self._dataset))
        return [owner.started for owner in owners if owner is not None and owner.started]

    def _log_stats(self) -> None:
        if config.get_or_default("py_debug_mode"):
            import logging

            logging.getLogger("einkorn").warning("%s\n%s", self._dataset, self.stats())

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._dataset, self.get_state())


def _options_of(node: Any) -> DatasetOptions | None:
    options: DatasetOptions | None = getattr(node, "_dataset_options", None)
    if options is None and stage_name(node) == "with_options":
        return DatasetOptions(**node._arguments)
    return options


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
