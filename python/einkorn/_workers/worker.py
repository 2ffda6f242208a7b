"""The main program of a worker process."""

from __future__ import annotations

import os
import queue
import socket
import sys
import threading
import time
import traceback
from typing import Any, NoReturn

from einkorn import _core
from einkorn._dataset.prefetch import ProcessPrefetchIterDataset
from einkorn._workers import pickling
from einkorn._workers.services import Service
from einkorn._workers.transport import Connection, Parts, Payload, ResultBlocks


class _Replies:
    """Any thread may reply."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._blocks = ResultBlocks()
        self._lock = threading.Lock()
        self.give_back = self._blocks.give_back

    def send(self, ticket: int, outcome: str, parts: Parts) -> None:
        with self._lock:
            self._blocks.send(self._connection, parts, ticket, outcome)


class _Channel:
    """One service, whose requests a thread of its own answers in order."""

    def __init__(self, definition: Parts, replies: _Replies, failure: BaseException | None) -> None:
        self._replies = replies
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

    def request(self, ticket: int, parts: Parts) -> None:
        try:
            self._pending.put(
                (
                    ticket,
                    self._service and self._service.begin(pickling.loads(parts)),
                    self._failure,
                )
            )
        except BaseException as error:
            self._pending.put((ticket, None, error))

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

    def _answer(self, ticket: int, begun: Any, failure: BaseException | None) -> None:
        try:
            if failure is not None or self._service is None:
                raise failure or AssertionError
            outcome, parts = "done", self._service.finish(begun)
        except BaseException as error:
            outcome, parts = "failed", pickling.dumps(error)
        if not self._closing:
            self._replies.send(ticket, outcome, parts)


def _serve(
    connection: Connection, channels: dict[int, _Channel], closed: list[_Channel]
) -> NoReturn:
    replies = _Replies(connection)
    failure = None
    while True:
        (kind, *fields), descriptor = connection.receive()
        if kind == "close":
            closed[:] = [channel for channel in closed if channel.thread.is_alive()]
            closed.append(channels.pop(fields[0]))
            closed[-1].close()
            continue
        *fields, spans, inline = fields
        parts = Payload.open(spans, inline, descriptor)
        if kind == "start":
            failure = _initialise(parts, *fields)
        elif kind == "open":
            channels[fields[0]] = _Channel(parts, replies, failure)
        else:
            channel, ticket, is_alone, returned_blocks = fields
            replies.give_back(returned_blocks)
            if is_alone:
                replies.send(ticket, "started", [b""])
            channels[channel].request(ticket, parts)
        del parts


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
    ProcessPrefetchIterDataset.in_worker = True
    channels: dict[int, _Channel] = {}
    closed: list[_Channel] = []
    try:
        if os.getppid() == parent:
            _serve(Connection(socket.socket(fileno=descriptor)), channels, closed)
    except (EOFError, ConnectionError):
        for channel in channels.values():
            channel.close()
    # Sources get a moment to be left properly, though one may be blocked for good.
    deadline = time.monotonic() + 0.4
    for channel in [*closed, *channels.values()]:
        channel.thread.join(max(deadline - time.monotonic(), 0))
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            stream.flush()
    os._exit(0)
