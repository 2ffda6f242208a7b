"""Results that are still to come."""

import contextlib
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, TypeVar

from einkorn import _core, errors

_T = TypeVar("_T")
_UNSET: Any = object()


class Future(Generic[_T]):
    """The result of an operation that runs in the background. Wait for it, or `await` it.

    >>> import einkorn.arrays as ts
    >>> ts.array([1, 2]).read().result(timeout=10)
    array([1, 2])
    """

    __slots__ = ("__weakref__", "_callbacks", "_native", "_value")
    _is_write = False

    def __init__(self, native: _core.Future) -> None:
        self._native = native
        self._value: _T = _UNSET
        self._callbacks: list[list[Callable[[Any], object]]] = []

    def result(self, timeout: float | None = None, deadline: float | None = None) -> _T:
        """Waits for the result, and returns it or raises the operation's error."""
        if self._value is _UNSET:
            self._wait(timeout, deadline)
            self._value = self._native.value()
        return self._value

    def exception(self, timeout: float | None = None, deadline: float | None = None) -> Any:
        """Waits for the result, and returns the operation's error or None."""
        self._wait(timeout, deadline)
        return self._native.error()

    def _wait(self, timeout: float | None, deadline: float | None) -> None:
        if deadline is not None:
            left = deadline - time.time()
            timeout = left if timeout is None else min(timeout, left)
        if not self._native.wait(timeout):
            raise errors.TimeoutError("the operation did not finish in time")
        if self._native.cancelled():
            import asyncio

            raise asyncio.CancelledError

    def done(self) -> bool:
        return self._native.done()

    def cancelled(self) -> bool:
        return self._native.cancelled()

    def cancel(self) -> bool:
        """Stops the operation as soon as it can be. A write may have landed in part."""
        return self._native.cancel()

    def force(self) -> None:
        """Starts the operation now, if it is waiting for its turn."""
        self._native.wait(0)

    def add_done_callback(self, callback: Callable[["Future[_T]"], object]) -> None:
        """Calls `callback(future)` on another thread, or here if the future is done already."""
        if self.done():
            callback(self)
            return
        holder = [callback]
        self._callbacks.append(holder)

        def call() -> None:
            while holder:
                holder.pop()(self)

        self._native.when_done(call, self._is_write)

    def remove_done_callback(self, callback: Callable[["Future[_T]"], object]) -> int:
        """Returns how many times the callback had been added."""
        holders = [holder for holder in self._callbacks if callback in holder]
        for holder in holders:
            holder.clear()
        return len(holders)

    def __await__(self) -> Generator[Any, None, _T]:
        if not self.done():
            import asyncio

            loop = asyncio.get_running_loop()
            finished = asyncio.Event()

            def wake(_: object) -> None:
                # The loop may have been closed meanwhile.
                with contextlib.suppress(RuntimeError):
                    loop.call_soon_threadsafe(finished.set)

            self.add_done_callback(wake)
            self.force()
            try:
                yield from finished.wait().__await__()
            except asyncio.CancelledError:
                self.cancel()
                raise
        return self.result()


class WriteFuture(Future[_T]):
    """That of a write, which the process waits for before it ends, and for its callbacks too."""

    __slots__ = ()
    _is_write = True


class Promise(Generic[_T]):
    """The end of a future that sets its result.

    >>> import einkorn.arrays as ts
    >>> promise, future = ts.Promise.new()
    >>> promise.set_result(5)
    >>> future.result()
    5
    """

    def __init__(self, native: _core.Future) -> None:
        self._native = native

    @staticmethod
    def new() -> "tuple[Promise[Any], Future[Any]]":
        native = _core.Future.pending()
        return Promise(native), Future(native)

    def set_result(self, result: _T) -> None:
        self._native.set_value(result)

    def set_exception(self, exception: BaseException) -> None:
        self._native.set_error(exception)

    def __del__(self) -> None:
        self._native.set_error(errors.CancelledError("the promise was dropped without a result"))


class WriteFutures:
    """The two stages of a write. Its own methods are those of `commit`.

    >>> import einkorn.arrays as ts
    >>> futures = ts.array([1, 2]).write(0)
    >>> futures.copy.result(), futures.commit.result()
    (None, None)
    """

    __slots__ = ("_commit", "_refers_to_source")

    def __init__(self, commit: _core.Future, refers_to_source: bool) -> None:
        self._commit: Future[None] = WriteFuture(commit)
        self._refers_to_source = refers_to_source

    @property
    def copy(self) -> Future[None]:
        """Done when the source may be changed again."""
        if self._refers_to_source or self._commit.done():
            return self._commit
        return start(lambda: None, inline=True)

    @property
    def commit(self) -> Future[None]:
        """Done when the data is stored."""
        return self._commit

    def result(self, timeout: float | None = None, deadline: float | None = None) -> None:
        self._commit.result(timeout, deadline)

    def exception(self, timeout: float | None = None, deadline: float | None = None) -> Any:
        return self._commit.exception(timeout, deadline)

    def done(self) -> bool:
        return self._commit.done()

    def cancelled(self) -> bool:
        return self._commit.cancelled()

    def cancel(self) -> bool:
        return self._commit.cancel()

    def add_done_callback(self, callback: Callable[[Future[None]], object]) -> None:
        self._commit.add_done_callback(callback)

    def remove_done_callback(self, callback: Callable[[Future[None]], object]) -> int:
        return self._commit.remove_done_callback(callback)

    def __await__(self) -> Generator[Any, None, None]:
        return self._commit.__await__()


def start(
    work: Callable[[], _T],
    *,
    writes: bool = False,
    claims: Sequence[_core.Claim] = (),
    inline: bool = False,
    transaction: _core.Transaction | None = None,
) -> Future[_T]:
    """Runs `work` on another thread, or with `inline` on this one. A commit waits for it.

    It comes after the earlier changes to what it `claims`.
    """
    native, operation = _core.Future.pending(), None
    try:
        operation = transaction and transaction.begin_operation()

        def run() -> _T:
            try:
                return work()
            finally:
                if operation:
                    operation.end()

        if inline:
            native.set_value(run())
        else:
            native = _core.Future.run(run, claims)
    except Exception as error:
        native.set_error(error)
    if not writes:
        return Future(native)
    native.track(transaction.future() if transaction and operation else None)
    return WriteFuture(native)
