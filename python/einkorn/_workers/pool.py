"""A dataset's workers."""

from __future__ import annotations

import atexit
import functools
import os
import time
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from einkorn._base.options import MultiprocessingOptions
from einkorn._engine.graph import stage_name, walk
from einkorn._engine.user_stream import UserStream
from einkorn._workers import pickling
from einkorn._workers.channels import Channel, HostedIterator, SegmentChannel
from einkorn._workers.process_link import ProcessLink, worker_environment
from einkorn._workers.services import SegmentService, StreamService
from einkorn._workers.supervisor import Definition, Supervisor
from einkorn._workers.transport import Payload


class WorkerGroup:
    """The running workers. They stop when this goes: when the pool and all its channels have."""

    def __init__(self, supervisors: list[Supervisor]) -> None:
        self.supervisors = supervisors
        self.channels: weakref.WeakSet[Channel] = weakref.WeakSet()
        self.stop = weakref.finalize(self, _stop, supervisors, os.getpid())
        _supervisors.update(supervisors)


def _stop(supervisors: list[Supervisor], process: int) -> None:
    # A child of fork shares the sockets, and must leave them alone.
    for supervisor in supervisors if process == os.getpid() else ():
        supervisor.stop()


def _join(supervisors: list[Supervisor]) -> None:
    deadline = time.monotonic() + 2
    for supervisor in supervisors:
        supervisor.thread.join(max(deadline - time.monotonic(), 0))


_supervisors: weakref.WeakSet[Supervisor] = weakref.WeakSet()
os.register_at_fork(after_in_child=_supervisors.clear)


@atexit.register
def _stop_all() -> None:
    _stop(supervisors := list(_supervisors), os.getpid())
    _join(supervisors)


class WorkerPool:
    """Starts its processes when they are first needed, and keeps them for later iterators."""

    # Whether a segment that begins at a source goes to the workers even with no Python in it.
    takes_native_work = False
    # How long a task should take on a worker with one thread, and at most on one with many. A trip
    # there and back costs a few hundred microseconds.
    task_seconds = (0.05, 0.05)

    def __init__(
        self, options: MultiprocessingOptions, worker_init_fn: Callable[[int, int], None] | None
    ) -> None:
        self.process = os.getpid()
        self._options = options
        self._worker_init_fn = worker_init_fn
        self._groups: MutableMapping[None, WorkerGroup] = {}

    def _start_supervisors(self, count: int, initialiser: Payload) -> list[Supervisor]:
        environment = worker_environment(self._options.allow_accelerators)
        connect = functools.partial(ProcessLink, environment)
        return [Supervisor(i, count, initialiser, connect) for i in range(count)]

    def _group(self) -> WorkerGroup:
        if (group := self._groups.get(None)) is None:
            function, count = self._worker_init_fn, self._options.num_workers
            initialiser = Payload(
                pickling.dump_definition(function, [("worker_init_fn", function)])
            )
            group = WorkerGroup(self._start_supervisors(count, initialiser))
            # If two threads get here, one group is dropped and stops.
            group = self._groups.setdefault(None, group)
        return group

    def prepare(self) -> object:
        """Called for each iterator, which keeps the result while it is open."""
        # An init function must run even if no task needs a worker.
        if self._worker_init_fn is not None:
            self._group()
        return None

    def attach(self, for_workers: tuple[Any, list[Any], int, int]) -> SegmentChannel:
        """Sends a segment to the workers, pickled anew: what it refers to may have changed."""
        head, step_references, batch_size, threads = for_workers
        # The processes start while the pickling goes on.
        group = self._group()
        first = None if head is None else (head()._parent, head()._arguments["allow_nones"])
        steps = [(reference and reference(), *rest) for reference, *rest in step_references]
        service = functools.partial(SegmentService, first, steps, batch_size, threads)
        parts = [
            *([] if first is None else _named_parts(first[0])),
            *((step.name, step) for step, *_ in steps if step is not None),
        ]
        return SegmentChannel(
            group,
            Definition(pickling.dump_definition(service, parts)),
            self._options.per_worker_buffer_size,
            self.task_seconds,
        )

    def hosting(self, interleaved: Any, reseeding: tuple[Any, ...]) -> Callable[[], UserStream]:
        """Returns what opens an input of an interleave in one worker."""
        dataset = interleaved.dataset
        definition = Definition(
            pickling.dump_definition(
                functools.partial(StreamService, dataset, reseeding, self.task_seconds[0] / 5),
                _named_parts(dataset),
            )
        )
        return lambda: UserStream(HostedIterator(self._group(), definition), is_timed=False)

    def stop_if_unused(self) -> None:
        group = self._groups.get(None)
        if group is not None and not group.channels and self.process == os.getpid():
            self._groups.clear()
            group.stop()
            _join(group.supervisors)


def _named_parts(dataset: Any) -> Iterator[tuple[str, Any]]:
    """What the user put into a pipeline, from its start on."""
    for node in reversed(list(walk(dataset))):
        arguments = node._arguments if stage_name(node) else {}
        for role in ("source", "sampler"):
            if (part := arguments.get(role)) is not None:
                yield f"the {role} {type(part).__name__}", part
        step = arguments.get("transform") or arguments.get("batch_fn")
        yield step.name if step else str(node) if arguments else type(node).__name__, node
