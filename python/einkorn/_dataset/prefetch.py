"""Stages that say where the work before them runs."""

from __future__ import annotations

import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from einkorn import _core
from einkorn._base.options import MultiprocessingOptions
from einkorn._dataset.iter_dataset import IterDataset
from einkorn._dataset.stream_stages import NativeIterDataset, lower_user_stream
from einkorn._engine.iterator import NativeIterator
from einkorn._engine.user_stream import UserStream
from einkorn.errors import InvalidArgumentError

if TYPE_CHECKING:
    from einkorn._workers.pool import WorkerPool

T = TypeVar("T")


class ThreadPrefetchIterDataset(NativeIterDataset[T]):
    """Runs its parent on another thread, up to `prefetch_buffer_size` elements ahead.

    >>> import einkorn as ek
    >>> ds = ek.MapDataset.range(3).to_iter_dataset()
    >>> list(ek.experimental.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=2))
    [0, 1, 2]
    """

    def __init__(self, parent: IterDataset[T], *, prefetch_buffer_size: int) -> None:
        super().__init__(parent)
        self._buffer_size = operator.index(prefetch_buffer_size)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.prefetch_stream(self._lower_parent(kept), self._buffer_size)

    def _arguments(self) -> str:
        return f"prefetch_buffer_size={self._buffer_size}"


class GivenIterDataset(NativeIterDataset[T]):
    """An iterator that exists already, as a dataset to iterate once."""

    def __init__(self, iterator: Iterator[Any], *, gives_records: bool = False) -> None:
        super().__init__()
        self._open = functools.partial(UserStream, iterator, gives_records=gives_records)

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return lower_user_stream(self._open, [], kept)


class ThreadPrefetchDatasetIterator(NativeIterator[T]):
    """Runs an iterator on another thread, up to `prefetch_buffer_size` elements ahead."""

    def __init__(self, parent: Iterator[T], prefetch_buffer_size: int) -> None:
        dataset = ThreadPrefetchIterDataset(
            GivenIterDataset[T](parent), prefetch_buffer_size=prefetch_buffer_size
        )
        # The parent stamps and checks the states.
        super().__init__(dataset, stamps_states=False)


class MultithreadPrefetchIterDataset(NativeIterDataset[T]):
    _adds_depth = False

    def __init__(self, parent: IterDataset[T], num_threads: int, buffer_size: int) -> None:
        super().__init__(parent)
        self._num_threads, self._buffer_size = num_threads, buffer_size

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.threads_stream(self._lower_parent(kept), self._num_threads, self._buffer_size)


def multithread_prefetch(
    ds: IterDataset[T], num_threads: int, buffer_size: int, sequential_slice: bool = False
) -> IterDataset[T]:
    """Runs the stages before this one on threads, `buffer_size` elements ahead for each thread.

    The data is the same with any number of threads, so `sequential_slice` has no effect.

    >>> import einkorn as ek
    >>> list(ek.experimental.multithread_prefetch(ek.MapDataset.range(3).to_iter_dataset(), 2, 4))
    [0, 1, 2]
    """
    if num_threads < 0 or buffer_size < 0:
        raise InvalidArgumentError(
            "multithread_prefetch: num_threads and buffer_size must not be negative"
        )
    return (
        MultithreadPrefetchIterDataset(ds, int(num_threads), max(int(buffer_size), 1))
        if num_threads
        else ds
    )


class ProcessPrefetchIterDataset(NativeIterDataset[T]):
    """Its workers serve all its iterators, and stop when it goes or its last iterator is closed."""

    _adds_depth = False
    # Set in a worker, which starts none of its own.
    in_worker = False

    def __init__(
        self,
        parent: IterDataset[T],
        options: MultiprocessingOptions,
        worker_init_fn: Callable[[int, int], None] | None,
    ) -> None:
        super().__init__(parent)
        self._options = dataclasses.replace(options)
        self._worker_init_fn = worker_init_fn

    @property
    def _pool(self) -> WorkerPool:
        pool: WorkerPool | None = vars(self).get("_einkorn_pool")
        if pool is None or pool.process != os.getpid():
            pool = self._einkorn_pool = self._make_pool()
        return pool

    def _make_pool(self) -> WorkerPool:
        from einkorn._workers.pool import WorkerPool

        return WorkerPool(self._options, self._worker_init_fn)

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        if self.in_worker:
            return self._lower_parent(kept)
        buffer_size = self._options.num_workers * max(self._options.per_worker_buffer_size, 1)
        return _core.workers_stream(self._lower_parent(kept), buffer_size, self)

    def _arguments(self) -> str:
        return f"options={self._options}"


class RayPrefetchIterDataset(ProcessPrefetchIterDataset[T]):
    """Its actors serve the iterators that are open, and go with the last of them."""

    def __init__(
        self,
        parent: IterDataset[T],
        options: MultiprocessingOptions,
        worker_init_fn: Callable[[int, int], None] | None,
        start_timeout: float,
        actor_options: dict[str, Any],
    ) -> None:
        super().__init__(parent, options, worker_init_fn)
        self._start_timeout = start_timeout
        self._actor_options = actor_options

    def _make_pool(self) -> WorkerPool:
        from einkorn._workers.ray_pool import RayPool

        return RayPool(
            self._options, self._worker_init_fn, self._start_timeout, self._actor_options
        )

    def _arguments(self) -> str:
        return f"num_workers={self._options.num_workers}"
