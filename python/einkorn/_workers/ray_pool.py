"""A dataset's workers as Ray actors."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import queue
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base.extras import import_extra
from einkorn._base.options import MultiprocessingOptions
from einkorn._workers import transport
from einkorn._workers.pool import WorkerPool
from einkorn._workers.supervisor import Link, PendingRequest, Supervisor
from einkorn._workers.transport import Parts, Payload
from einkorn.errors import CancelledError, InvalidArgumentError, WorkerError

ray = import_extra("ray", "ray", "ray_prefetch")

_DEFAULT_OPTIONS = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
# One thread waits for replies, and the other takes messages. Replacing an actor is our job.
_OWN_OPTIONS = {"max_concurrency": 2, "max_restarts": 0, "max_task_retries": 0}
_REFUSED_OPTIONS = {*_OWN_OPTIONS, "name", "lifetime", "get_if_exists", "max_pending_calls"}
_NO_CLUSTER = (
    "ray_prefetch: this process is not connected to a Ray cluster. Call ray.init() first, with the "
    "cluster's address"
)


@functools.cache
def _actor_class() -> Any:
    # A local class is sent by value, so it can say what is wrong on a node that lacks einkorn.
    class EinkornWorker:
        def start(self, version: str, paths: list[str]) -> str | None:
            import socket
            import sys

            try:
                from einkorn._core import version as installed
                from einkorn._workers.ray_worker import ActorWorker
            except Exception as error:
                return f"the node {socket.gethostname()} cannot import einkorn ({error!r})"
            if installed != version:
                return f"the node {socket.gethostname()} has einkorn {installed}"
            sys.path += [path for path in paths if path not in sys.path]
            self._worker = ActorWorker()
            return None

        def deliver(self, *message: Any) -> None:
            self._worker.deliver(*message)

        def fetch(self) -> Any:
            return self._worker.fetch()

    return ray.remote(EinkornWorker)


def _require_cluster() -> None:
    """Most of Ray's calls would start a cluster if there were none."""
    if not ray.is_initialized():
        raise WorkerError(_NO_CLUSTER)


class _ActorLink:
    """It waits only on futures, since a thread inside `ray.get` would not survive a shutdown."""

    def __init__(self, actor_class: Any) -> None:
        _require_cluster()
        self._actor = actor_class.remote()
        paths = [str(path) for path in sys.path]
        self.started = self._actor.start.remote(_core.version, paths).future()
        self._numbers = itertools.count()
        self._replies: collections.deque[tuple[int, str, Any, Any]] = collections.deque()
        # A finalizer may put to this, since it takes no lock.
        self._news: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_over = False
        self._how = "with its cluster"

    def send(self, payload: Payload, *fields: Any) -> None:
        if self._is_over or not ray.is_initialized():
            self.shut_down()
            raise BrokenPipeError
        block = np.frombuffer(payload.block(), np.uint8)
        sent = self._actor.deliver.remote(next(self._numbers), block, payload.spans, fields)
        # The reference must live until the call has ended.
        sent.future().add_done_callback(lambda future, _=sent: self._note_end(future))

    def receive(self) -> tuple[int, str, Parts]:
        while not self._replies:
            self._replies += self._fetch()
        number, outcome, block, spans = self._replies.popleft()
        # A copy can be written to, and keeps nothing in Ray's object store.
        return number, outcome, transport.cut(*transport.join(transport.cut(block, spans)))

    def _fetch(self) -> Any:
        if self._is_over or not ray.is_initialized():
            raise EOFError
        reference = self._actor.fetch.remote()
        future = reference.future()
        future.add_done_callback(self._note_end)
        while not future.done() and not self._is_over and ray.is_initialized():
            with contextlib.suppress(queue.Empty):
                self._news.get(timeout=1)
        if not future.done() or future.exception() is not None:
            if future.done():
                self._note_end(future)
            raise EOFError
        return future.result()

    def _note_end(self, call: concurrent.futures.Future[Any]) -> None:
        if (error := call.exception()) is not None:
            self._how = f"with Ray's {type(error).__name__}: {' '.join(str(error).split()):.600}"
            self._is_over = True
        self._news.put(None)

    def shut_down(self) -> None:
        self._is_over = True
        self._news.put(None)

    def end(self) -> str:
        with contextlib.suppress(Exception):
            _require_cluster()
            ray.kill(self._actor)
        return self._how


class _ActorSupervisor(Supervisor):
    """While it has no actor, those of its group take its requests: the cluster may have no room."""

    _MOST_LOST_STARTS = 4

    def __init__(
        self,
        group: list[_ActorSupervisor],
        count: int,
        initialiser: Payload,
        actor_class: Any,
        wanted: str,
        start_timeout: float,
    ) -> None:
        self._group, self._index = group, len(group)
        self._actor_class, self._wanted, self._start_timeout = actor_class, wanted, start_timeout
        super().__init__(self._index, count, initialiser, self._start_actor)

    @property
    def load(self) -> int:
        return super().load + (0 if self._link is not None else 1 << 30)

    def submit(self, pending: PendingRequest) -> None:
        Supervisor.submit(self._stand_in() or self, pending)

    def _stand_in(self) -> _ActorSupervisor | None:
        """The first from here on that has an actor. An actor that failed to start is an error."""
        group = self._group[self._index :] + self._group[: self._index]
        return next((each for each in group if each._link or each._failure), None)

    def _start_actor(self) -> Link:
        for _ in range(self._MOST_LOST_STARTS):
            link = _ActorLink(self._actor_class)
            try:
                self._wait_for_start(link)
                problem = link.started.result()
            except (ray.exceptions.RayError, WorkerError, CancelledError) as error:
                link.end()
                if not isinstance(error, ray.exceptions.RayActorError):
                    raise
                last = error
                continue
            if problem is None:
                return link
            link.end()
            raise WorkerError(
                f"ray_prefetch: {problem}. Install einkorn {_core.version} on every node, or "
                "name it in `runtime_env`"
            )
        raise WorkerError(f"ray_prefetch: an actor died each time that it was started: {last}")

    def _wait_for_start(self, link: _ActorLink) -> None:
        unserved_since = time.monotonic()
        while not concurrent.futures.wait([link.started], 0.1).done:
            if self._stopping:
                raise CancelledError("the actors were stopped")
            _require_cluster()
            self._hand_over()
            if not self._requests:
                unserved_since = time.monotonic()
            elif time.monotonic() - unserved_since > self._start_timeout:
                raise WorkerError(
                    f"ray_prefetch: the cluster has started no actor in {self._start_timeout} s. "
                    f"Each asks for {self._wanted}; see `ray status`, or raise `start_timeout`"
                )

    def _hand_over(self) -> None:
        if (other := self._stand_in()) is None:
            return
        for number in list(self._requests):
            if (pending := self._find(number)) is not None:
                self._requests.pop(number, None)
                Supervisor.submit(other, pending)


class RayPool(WorkerPool):
    """Only the open iterators keep the actors, since those hold resources that others may need."""

    takes_native_work = True
    # A trip through Ray costs a few milliseconds.
    task_seconds = (0.1, 0.8)

    def __init__(
        self,
        options: MultiprocessingOptions,
        worker_init_fn: Callable[[int, int], None] | None,
        start_timeout: float,
        actor_options: dict[str, Any],
    ) -> None:
        super().__init__(options, worker_init_fn)
        if refused := sorted(_REFUSED_OPTIONS & set(actor_options)):
            raise InvalidArgumentError(f"ray_prefetch: it sets the actors' {refused} itself")
        self._groups = weakref.WeakValueDictionary()
        self._start_timeout = start_timeout
        self._actor_options = _DEFAULT_OPTIONS | actor_options

    def prepare(self) -> object:
        return self._group()

    def _start_supervisors(self, count: int, initialiser: Payload) -> list[Supervisor]:
        try:
            actor_class = _actor_class().options(**self._actor_options, **_OWN_OPTIONS)
        except (ValueError, TypeError) as error:
            raise InvalidArgumentError(f"ray_prefetch: {error}") from None
        # A runtime environment may hold secrets.
        wanted = str({k: v for k, v in self._actor_options.items() if k != "runtime_env"})
        group: list[_ActorSupervisor] = []
        _require_cluster()
        for _ in range(count):
            group.append(
                _ActorSupervisor(
                    group, count, initialiser, actor_class, wanted, self._start_timeout
                )
            )
        return list(group)
