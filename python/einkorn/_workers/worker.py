"""What runs in a worker, and the main program of one that is a child process."""

from __future__ import annotations

import contextlib
import os
import queue
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from einkorn import _core
from einkorn._engine.readers import Reader
from einkorn._workers import pickling
from einkorn._workers.services import Service
from einkorn._workers.transport import Connection, Parts, Payload, ResultBlocks

# Takes a pending's number, its outcome and its result. Any thread may call it.
Reply = Callable[[int, str, Parts], None]


class _Replies:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._blocks = ResultBlocks()
        self._lock = threading.Lock()
        self.give_back = self._blocks.give_back

    def send(self, pending: int, outcome: str, parts: Parts) -> None:
        with self._lock:
            self._blocks.send(self._connection, parts, pending, outcome)


class _Channel:
    """One service, whose requests a thread of its own answers in order."""

    def __init__(self, definition: Parts, reply: Reply, failure: BaseException | None) -> None:
        self._reply = reply
        self._failure = failure
        self._service: Service | None = None
        self._pending: queue.SimpleQueue[tuple[int, Any, BaseException | None] | None] = (
            queue.SimpleQueue()
        )
        self._closing = False
        if failure is None:
            try:
                self._service = pickling.load_definition(definition)()
            except BaseException as error:
                error.add_note("einkorn: raised while a worker process loaded the pipeline")
                self._failure = error
        self.thread = threading.Thread(target=self._answer_all, daemon=True)
        self.thread.start()

    def request(self, pending: int, parts: Parts) -> None:
        try:
            self._pending.put(
                (
                    pending,
                    self._service and self._service.begin(pickling.loads(parts)),
                    self._failure,
                )
            )
        except BaseException as error:
            self._pending.put((pending, None, error))

    def close(self) -> None:
        self._closing = True
        if self._service is not None:
            self._service.cancel()
        self._pending.put(None)

    def _answer_all(self) -> None:
        try:
            while (pending := self._pending.get()) is not None and not self._closing:
                self._answer(*pending)
        except OSError:
            pass  # The parent has gone.
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        if self._service is not None:
            self._service.close()

    def _answer(self, pending: int, begun: Any, failure: BaseException | None) -> None:
        try:
            if failure is not None or self._service is None:
                raise failure or AssertionError
            outcome, parts = "done", self._service.finish(begun)
        except BaseException as error:
            outcome, parts = "failed", pickling.dumps(error)
        if not self._closing:
            self._reply(pending, outcome, parts)


class Worker:
    """Does what its parent's messages say, which one thread hands it in order."""

    def __init__(self, reply: Reply) -> None:
        Reader.in_worker = True
        self._reply = reply
        self._channels: dict[int, _Channel] = {}
        self._closed: list[_Channel] = []
        self._failure: BaseException | None = None

    def handle(self, parts: Parts, kind: str, *fields: Any) -> None:
        if kind == "start":
            self._failure = _initialise(parts, *fields)
        elif kind == "open":
            self._channels[fields[0]] = _Channel(parts, self._reply, self._failure)
        elif kind == "close":
            self._close_channel(fields[0])
        else:
            channel, pending, is_alone = fields
            if is_alone:
                self._reply(pending, "started", [b""])
            self._channels[channel].request(pending, parts)

    def _close_channel(self, number: int) -> None:
        self._closed = [channel for channel in self._closed if channel.thread.is_alive()]
        self._closed.append(self._channels.pop(number))
        self._closed[-1].close()

    def close(self) -> None:
        """Sources get a moment to be left properly, though one may be blocked for good."""
        for number in list(self._channels):
            self._close_channel(number)
        deadline = time.monotonic() + 0.4
        for channel in self._closed:
            channel.thread.join(max(deadline - time.monotonic(), 0))
        for stream in (sys.stdout, sys.stderr):
            if stream is not None:
                stream.flush()


def _initialise(parts: Parts, index: int, count: int) -> BaseException | None:
    try:
        if (function := pickling.load_definition(parts)) is not None:
            function(index, count)
    except BaseException as error:
        error.add_note(f"einkorn: raised by worker_init_fn in worker {index}")
        return error
    return None


def main(descriptor: int, parent: int) -> NoReturn:
    _core.die_with_parent()
    os.set_inheritable(descriptor, False)
    connection = Connection(socket.socket(fileno=descriptor))
    replies = _Replies(connection)
    worker = Worker(replies.send)
    with contextlib.suppress(EOFError, ConnectionError):
        while os.getppid() == parent:
            (returned_blocks, fields, spans, inline), memory = connection.receive()
            replies.give_back(returned_blocks)
            worker.handle(Payload.open(spans, inline, memory), *fields)
    worker.close()
    os._exit(0)
