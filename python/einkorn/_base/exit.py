"""Makes the process wait for its writes, and exit with 1 if one failed and nobody saw it.

The library prints the errors last of all, since an exit handler or a finalizer may yet see one.
"""

import atexit
import contextlib
import os
import sys
import threading
from typing import NoReturn

from einkorn import _core


def describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}"
    return text.encode(errors="backslashreplace").decode()


class _AfterExitHandlers:
    """`atexit` lets go of its handlers once all have run, whichever was registered first."""

    def __init__(self) -> None:
        self._is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            _core.prepare_exit_report()


def _before_threads_are_joined() -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        # A child that multiprocessing forked ends with this call, which runs no handlers.
        leave = os._exit

        def report_and_leave(status: int) -> NoReturn:
            failed = True
            try:
                _core.prepare_exit_report()
                failed = _core.report_failed_writes()
            finally:
                leave(status or int(failed))

        os._exit = report_and_leave
    # The functions of a virtual array may need what the exit handlers close.
    _core.wait_for_writes()


atexit.register(_AfterExitHandlers())
with contextlib.suppress(RuntimeError):
    threading._register_atexit(_before_threads_are_joined)  # type: ignore[attr-defined]
