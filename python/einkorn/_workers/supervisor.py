"""The parent's side of one worker: starts it, feeds it, and starts it again if it dies."""

from __future__ import annotations

import collections
import contextlib
import itertools
import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from einkorn._workers import pickling
from einkorn._workers.transport import Parts, Payload
from einkorn.errors import CancelledError, WorkerError

_MOST_FAILED_STARTS = 8
_NOTHING = Payload([b""])

_numbers = itertools.count()


class Link(Protocol):
    """The way to one worker, from its start to its end. One thread sends, and another receives."""

    def send(self, payload: Payload, *fields: Any) -> None:
        """It may raise OSError once the worker has gone."""

    def receive(self) -> tuple[int, str, Parts]:
        """A pending's number, its outcome and its result. Raises EOFError at the end."""

    def shut_down(self) -> None:
        """Ends the calls that are waiting. Any thread may call it, and so may a finalizer."""

    def end(self) -> str:
        """Called last. Makes sure that the worker has gone, and says how it went."""


class Definition:
    """What a worker needs to answer one channel's requests."""

    def __init__(self, parts: Parts) -> None:
        self.number = next(_numbers)
        self.payload = Payload(parts)


class TaskKilledWorkerError(WorkerError):
    """The request ended its worker while nothing else ran there."""


class PendingRequest:
    """One request. Whoever made it holds the only strong reference, so dropping it withdraws it."""

    def __init__(
        self,
        definition: Definition,
        request: Parts,
        *,
        kills_allowed: int = 1,
        is_suspect: bool = False,
    ) -> None:
        self.number = next(_numbers)
        self.definition = definition
        self.payload = Payload(request)
        self.kills_allowed = kills_allowed
        # It was under way when a worker died, so it runs alone.
        self.is_suspect = is_suspect
        self._outcome: Parts | BaseException | None = None
        self._failed = False
        self._finished = threading.Event()
        self.wait = self._finished.wait

    @property
    def done(self) -> bool:
        return self._finished.is_set()

    def finish(self, outcome: Parts | BaseException, *, failed: bool = False) -> None:
        self._outcome, self._failed = outcome, failed
        self._finished.set()

    def result(self) -> Any:
        """Once it is done: unpickles the result, or raises the error."""
        if self._outcome is None or isinstance(self._outcome, BaseException):
            raise self._outcome or AssertionError
        result = pickling.loads(self._outcome)
        if self._failed:
            raise result
        return result


class Supervisor:
    """Any thread may call its methods, and so may finalizers: none waits or takes a lock."""

    def __init__(
        self, index: int, count: int, initialiser: Payload, connect: Callable[[], Link]
    ) -> None:
        self._start_fields = index, count
        self._initialiser = initialiser
        self._connect = connect
        self._inbox: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
        self._requests: dict[int, weakref.ref[PendingRequest]] = {}
        self._link: Link | None = None
        self._stopping = False
        self._failure: BaseException | None = None
        self._failed_starts = 0
        self.thread = threading.Thread(
            target=self._supervise, name=f"einkorn-worker-{index}", daemon=True
        )
        self.thread.start()

    @property
    def load(self) -> int:
        return len(self._requests)

    def submit(self, pending: PendingRequest) -> None:
        number, requests = pending.number, self._requests
        requests[number] = weakref.ref(pending, lambda _: requests.pop(number, None))
        self._inbox.put(("request", number))
        if self._failure is not None:
            pending.finish(self._failure)

    def close_channel(self, definition: Definition) -> None:
        self._inbox.put(("close", definition.number))

    def stop(self) -> None:
        self._stopping = True
        self._inbox.put(("wake", 0))
        if (link := self._link) is not None:
            link.shut_down()

    def _find(self, number: int) -> PendingRequest | None:
        reference = self._requests.get(number)
        return None if reference is None else reference()

    def _finish(self, number: int, outcome: Parts | BaseException, failed: bool = False) -> None:
        if (pending := self._find(number)) is not None:
            self._requests.pop(number, None)
            pending.finish(outcome, failed=failed)

    def _supervise(self) -> None:
        failure: BaseException = CancelledError("the worker processes were stopped")
        try:
            again: list[int] = []
            while not self._stopping:
                again = WorkerInstance(self, self._connect()).run(again)
                # One that died idle is started again when there is work for it.
                while not again and not self._stopping:
                    kind, number = self._inbox.get()
                    again = [number] if kind == "request" else []
        except Exception as error:
            failure = (
                error
                if isinstance(error, WorkerError)
                else WorkerError(f"a worker process could not be run: {error!r}")
            )
        self._failure = failure
        for number in list(self._requests):
            self._finish(number, failure)


class WorkerInstance:
    """One worker, from its start to its end."""

    def __init__(self, owner: Supervisor, link: Link) -> None:
        self._owner = owner
        self._link = link
        self._open_channels: set[int] = set()
        self._under_way: dict[int, int] = {}  # From a pending's number to its channel's.
        self._running_alone: int | None = None
        self._ended = False
        self._replied = threading.Event()

    def run(self, again: list[int]) -> list[int]:
        """Sends `again` and then new requests. Returns the requests for the next worker."""
        self._owner._link = self._link
        reader = threading.Thread(target=self._read_replies, name="einkorn-replies", daemon=True)
        reader.start()
        waiting = collections.deque(again)
        with contextlib.suppress(OSError):
            self._link.send(self._owner._initialiser, "start", *self._owner._start_fields)
            self._send_requests(waiting)
        self._link.shut_down()
        reader.join()
        how = self._link.end()
        self._owner._link = None
        if not self._owner._stopping and (self._under_way or waiting):
            self._assign_blame(how)
        return sorted({*self._under_way, *waiting})

    def _send_requests(self, waiting: collections.deque[int]) -> None:
        while not self._ended and not self._owner._stopping:
            if waiting:
                self._send(waiting[0])
                waiting.popleft()
                continue
            kind, number = self._owner._inbox.get()
            if kind == "request":
                waiting.append(number)
            elif kind == "close" and number in self._open_channels:
                self._open_channels.remove(number)
                for pending in [
                    t for t, channel in list(self._under_way.items()) if channel == number
                ]:
                    self._under_way.pop(pending, None)
                self._link.send(_NOTHING, "close", number)

    def _send(self, number: int) -> None:
        # A pending that was handed to another worker and back may be in the queue twice.
        if number in self._under_way or (pending := self._owner._find(number)) is None:
            return
        channel, is_alone = pending.definition.number, pending.is_suspect
        if is_alone:
            self._wait_until_idle()
        if channel not in self._open_channels:
            self._open_channels.add(channel)
            self._link.send(pending.definition.payload, "open", channel)
        self._under_way[number] = channel
        self._link.send(pending.payload, "request", channel, number, is_alone)
        del pending
        if is_alone:
            self._wait_until_idle()

    def _wait_until_idle(self) -> None:
        while not self._ended and any(map(self._owner._find, list(self._under_way))):
            self._replied.wait(0.1)
            self._replied.clear()
        if self._ended:
            raise BrokenPipeError

    def _read_replies(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._take_reply(*self._link.receive())
        self._ended = True
        self._replied.set()
        self._owner._inbox.put(("wake", 0))

    def _take_reply(self, number: int, outcome: str, parts: Parts) -> None:
        self._owner._failed_starts = 0
        self._running_alone = number if outcome == "started" else None
        if outcome != "started":
            self._owner._finish(number, parts, outcome == "failed")
            self._under_way.pop(number, None)
            self._replied.set()

    def _assign_blame(self, how: str) -> None:
        owner = self._owner
        for number in self._under_way:
            if (pending := owner._find(number)) is None:
                continue
            pending.is_suspect = True
            if number == self._running_alone:
                pending.kills_allowed -= 1
                if pending.kills_allowed < 0:
                    owner._finish(number, TaskKilledWorkerError(how))
        owner._failed_starts += 1
        if owner._failed_starts >= _MOST_FAILED_STARTS:
            raise WorkerError(
                f"a worker process ended {how}, {_MOST_FAILED_STARTS} times in a row, before it "
                "could do any work"
            )
