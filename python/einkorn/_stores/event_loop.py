"""The thread of the stores' coroutines. So a caller in another event loop can wait for them."""

import contextlib
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from einkorn import _core

_T = TypeVar("_T")
# Of the calls that block. Each takes a thread.
MOST_BLOCKING_CALLS = 64


class _Loop:
    def __init__(self) -> None:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(MOST_BLOCKING_CALLS))
        self.permits = asyncio.Semaphore(MOST_BLOCKING_CALLS)
        # The loop itself refers to its tasks only weakly.
        self.tasks: set[Any] = set()

    def run(self) -> None:
        threading.Thread(target=self.loop.run_forever, name="einkorn stores", daemon=True).start()
        # A pending write may need the executor, which the exit shuts down just after this.
        with contextlib.suppress(RuntimeError):
            threading._register_atexit(_core.wait_for_writes)  # type: ignore[attr-defined]

    def add(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = self.loop.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)


_by_process: dict[int, _Loop] = {}


def _current() -> _Loop:
    if (known := _by_process.get(os.getpid())) is None:
        known = _by_process.setdefault(os.getpid(), fresh := _Loop())
        fresh.run() if known is fresh else fresh.loop.close()
    return known


def start(begin: Callable[[], Any], finish: Callable[[tuple[Any, Any]], None]) -> None:
    """Awaits `begin()` on the loop, and gives `finish` its result and its exception."""

    async def run() -> None:
        try:
            outcome: tuple[Any, Any] = await begin(), None
        except BaseException as error:
            outcome = None, error
        finish(outcome)

    current = _current()
    current.loop.call_soon_threadsafe(current.add, run())


async def blocking(function: Callable[[], _T]) -> _T:
    """Calls the function on an elastic thread."""
    import asyncio

    current, finished = _current(), asyncio.Event()
    async with current.permits:
        call = _core.Future.run(function, [])
        call.when_done(lambda: current.loop.call_soon_threadsafe(finished.set), False)
        call.wait(0)
        await finished.wait()
    value: _T = call.value()
    return value
