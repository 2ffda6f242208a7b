"""A worker inside a Ray actor."""

from __future__ import annotations

import os
import queue
import threading
import traceback
from typing import Any

from einkorn._workers import transport
from einkorn._workers.transport import Parts
from einkorn._workers.worker import Worker


class ActorWorker:
    """Ray's threads bring it messages, in any order, and one at a time fetches its replies."""

    def __init__(self) -> None:
        self._worker = Worker(self._reply)
        self._arrived = threading.Condition()
        self._messages: dict[int, tuple[Parts, tuple[Any, ...]]] = {}
        self._replies: queue.Queue[tuple[int, str, Any, Any]] = queue.Queue()
        self._fetched = 0
        threading.Thread(target=self._handle_in_order, daemon=True).start()

    def deliver(self, number: int, block: Any, spans: Any, fields: tuple[Any, ...]) -> None:
        # Ray's own memory is read-only.
        parts = transport.cut(*transport.join(transport.cut(block, spans)))
        with self._arrived:
            self._messages[number] = parts, fields
            self._arrived.notify()

    def fetch(self) -> list[tuple[int, str, Any, Any]]:
        """Waits for replies. That it is called means that the earlier ones have arrived."""
        for _ in range(self._fetched):
            self._replies.task_done()
        replies = [self._replies.get()]
        replies += [self._replies.get() for _ in range(self._replies.qsize())]
        self._fetched = len(replies)
        return replies

    def _reply(self, pending: int, outcome: str, parts: Parts) -> None:
        self._replies.put((pending, outcome, *transport.join(parts)))
        # The parent must know which task was running, in case that kills this process.
        if outcome == "started":
            self._replies.join()

    def _handle_in_order(self) -> None:
        number = 0
        try:
            while True:
                with self._arrived:
                    while number not in self._messages:
                        self._arrived.wait()
                    parts, fields = self._messages.pop(number)
                self._worker.handle(parts, *fields)
                number += 1
        except BaseException:
            traceback.print_exc()
            os._exit(1)
