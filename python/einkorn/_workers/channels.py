"""The parent's ends of what workers do for it."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import weakref
from typing import Any

from einkorn import _core
from einkorn._workers import pickling
from einkorn._workers.supervisor import (
    Definition,
    PendingRequest,
    Supervisor,
    TaskKilledWorkerError,
)
from einkorn.errors import WorkerError


def _close_in_workers(supervisors: list[Supervisor], definition: Definition) -> None:
    for supervisor in supervisors:
        supervisor.close_channel(definition)


class Channel:
    """Keeps the workers running until it is closed or goes."""

    def __init__(self, group: Any, definition: Definition) -> None:
        self._group = group
        self._definition = definition
        self._close = weakref.finalize(self, _close_in_workers, group.supervisors, definition)
        group.channels.add(self)

    def close(self) -> None:
        self._close()
        self._group.channels.discard(self)


@dataclasses.dataclass
class TaskResult:
    items: tuple[list[Any], list[Any]]
    seconds: float = 0
    bytes: int = 0
    width: int = 1
    tallies: tuple[Any, ...] = ()


# The first position, the count, whether to stack, the salts, and the inputs unless there is a head.
Request = tuple[int, int, bool, Any, Any]


class Task:
    """Consecutive inputs of a segment. If they fail together, they are run again one by one."""

    def __init__(self, supervisor: Supervisor, definition: Definition, request: Request) -> None:
        self._supervisor = supervisor
        self._definition = definition
        self._first, self._count, _, self._reseeding, self._inputs = request
        self._requests = [self._submit(request, kills_allowed=int(self._count == 1))]
        self._results: list[TaskResult] = []

    def _submit(self, request: Request, **options: Any) -> PendingRequest:
        parts = pickling.dump_items(request, request[-1] or ([], []), "reach a worker process")
        pending = PendingRequest(self._definition, parts, **options)
        self._supervisor.submit(pending)
        return pending

    @property
    def done(self) -> bool:
        return all(pending.done for pending in self._requests)

    def wait(self, seconds: float) -> bool:
        """Returns whether the result is ready. Raises what keeps the workers from running."""
        while len(self._results) < len(self._requests):
            pending = self._requests[len(self._results)]
            if not pending.wait(seconds):
                return False
            try:
                self._results.append(TaskResult(*pending.result()))
            except (TaskKilledWorkerError, pickling.UnpicklableError) as error:
                if len(self._requests) < self._count:
                    self._run_one_by_one()
                else:
                    self._results.append(TaskResult(([None], [self._describe(error)])))
        return True

    def _describe(self, error: Exception) -> Exception:
        if not isinstance(error, TaskKilledWorkerError):
            return error
        position = self._first + len(self._results)
        return WorkerError(f"element {position} killed its worker process twice: it ended {error}")

    def _run_one_by_one(self) -> None:
        def request(i: int) -> Request:
            inputs = self._inputs and tuple(column[i : i + 1] for column in self._inputs)
            return self._first + i, 1, False, self._reseeding, inputs

        self._requests = [
            self._submit(request(i), kills_allowed=0, is_suspect=True) for i in range(self._count)
        ]

    def result(self) -> TaskResult:
        if len(self._results) == 1:
            return self._results[0]
        fields, values = (
            [entry for part in self._results for entry in part.items[k]] for k in range(2)
        )
        return TaskResult(
            (fields, values),
            sum(part.seconds for part in self._results),
            sum(part.bytes for part in self._results),
            tallies=tuple(counted for part in self._results for counted in part.tallies),
        )


class SegmentChannel(Channel):
    """Gives each task to the worker that has the fewest."""

    def __init__(
        self,
        group: Any,
        definition: Definition,
        buffered_per_worker: int,
        task_seconds: tuple[float, float],
    ) -> None:
        super().__init__(group, definition)
        self.task_seconds = task_seconds
        self.workers = len(group.supervisors)
        self.buffered_per_worker = max(buffered_per_worker, 1)
        self._turns = collections.deque[Supervisor](group.supervisors)

    def submit(self, request: Request) -> Task:
        self._turns.rotate(-1)
        return Task(
            min(self._turns, key=lambda supervisor: supervisor.load), self._definition, request
        )


class HostedIterator(Channel):
    """An iterator that lives in one worker. Each element comes with the state after it."""

    _stage_name = "an input of interleave"
    _LONGEST_CHUNK = 1024
    _positions = itertools.count()

    def __init__(self, group: Any, definition: Definition) -> None:
        hosted = collections.Counter(
            getattr(channel, "_supervisor", None) for channel in list(group.channels)
        )
        self._supervisor: Supervisor = min(group.supervisors, key=hosted.__getitem__)
        super().__init__(group, definition)
        self._move_to(None)

    def _move_to(self, state: tuple[Any] | None) -> None:
        """A state is held in a tuple. None is the start, whose state only the worker knows."""
        self._state = self._chunk_state = state
        self._entries: collections.deque[list[Any]] = collections.deque()
        self._end: tuple[Any] | None = None
        self._pending: PendingRequest | None = None
        # Each request names the position that it leaves, by which the worker knows if it must seek.
        self._position = self._next_position = next(self._positions)

    def start_prefetch(self, most: int = _LONGEST_CHUNK) -> None:
        if self._pending is None and self._end is None:
            self._next_position = next(self._positions)
            request = self._position, self._chunk_state, most, self._next_position
            self._pending = PendingRequest(self._definition, pickling.dumps(request))
            self._supervisor.submit(self._pending)

    def _receive(self) -> None:
        assert self._pending is not None
        self._pending.wait()
        first, entries, self._end, counted = self._pending.result()
        _core.absorb_statistics(counted)
        self._pending, self._position = None, self._next_position
        self._state = self._state or (first,)
        self._chunk_state = (entries[-1][2] if entries else first,)
        self._entries += entries

    def __next__(self) -> Any:
        while not self._entries and self._end is None:
            self.start_prefetch()
            try:
                self._receive()
            except Exception as error:
                # A stream cannot be moved past an element that it cannot read, so it ends here.
                self._pending, self._end = None, self._state or (None,)
                if not isinstance(error, TaskKilledWorkerError):
                    _core.mark_as_gap(error)
                    raise
                killed = WorkerError(
                    f"an input of interleave killed its worker process twice: it ended {error}"
                )
                _core.mark_as_gap(killed)
                raise killed from None
        self.start_prefetch()
        if not self._entries:
            self._state = self._end
            raise StopIteration
        failed, value, state = self._entries.popleft()
        self._state = (state,)
        if failed:
            raise value
        return value

    def get_state(self) -> Any:
        if self._state is None:
            self.start_prefetch(most=0)
            self._receive()
        assert self._state is not None
        return self._state[0]

    def set_state(self, state: Any) -> None:
        """Waits for the worker to take the state, so that a wrong one is refused here."""
        self._move_to((state,))
        self.start_prefetch(most=0)
        self._receive()
