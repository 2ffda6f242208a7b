"""Results that are still to come."""

import contextlib
import inspect
import logging
import threading
import time
import types
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, NoReturn, Self, TypeVar

from einkorn import _core, errors
from einkorn.arrays._status import name_status

_T = TypeVar("_T")
_UNSET: Any = object()
_DONE = _core.Future.pending()
_DONE.set_value(None)


class Future(Generic[_T]):
    """The result of an operation that runs in the background. Wait for it, or `await` it.

    `Future(x)` makes one of a value, or of a coroutine, which runs on `loop` or the running loop.

    >>> import einkorn.arrays as ts
    >>> ts.array([1, 2]).read().result(timeout=10)
    array([1, 2])
    """

    __slots__ = ("__weakref__", "_callbacks", "_native", "_value")
    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]
    _is_write = False
    _native: _core.Future
    _value: _T
    _callbacks: list[list[Callable[[Any], object]]]

    def __new__(cls, future: Any, *, loop: Any = None) -> "Future[Any]":
        if isinstance(future, Future | WriteFutures):
            return future if isinstance(future, Future) else future.commit
        promised = _PromisedFuture._pending()
        if inspect.iscoroutine(future):
            promised._run(future, loop)
        else:
            promised._finish(future, None)
        return promised

    @classmethod
    def _of(cls, native: _core.Future) -> Self:
        future = object.__new__(cls)
        future._native, future._value, future._callbacks = native, _UNSET, []
        return future

    @classmethod
    def _holding(cls, value: _T) -> Self:
        future = object.__new__(cls)
        future._native, future._value, future._callbacks = _DONE, value, []
        return future

    def result(self, timeout: float | None = None, deadline: float | None = None) -> _T:
        """Waits for the result, and returns it or raises the operation's error."""
        if self._value is _UNSET:
            if not self._native.succeeded():
                self._wait(timeout, deadline)
            try:
                self._value = self._native.value()
            except errors.Error as error:
                name_status(error)
                raise
        return self._value

    def exception(self, timeout: float | None = None, deadline: float | None = None) -> Any:
        """Waits for the result, and returns the operation's error or None."""
        self._wait(timeout, deadline)
        return name_status(self._native.error())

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
            # Another thread may empty it at any moment.
            for function in holder.copy():
                holder.clear()
                function(self)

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

    def __reduce__(self) -> NoReturn:
        raise errors.WrongTypeError("a future cannot be pickled")


class WriteFuture(Future[_T]):
    """That of a write, which the process waits for before it ends, and for its callbacks too."""

    __slots__ = ()
    _is_write = True


class _PromisedFuture(Future[Any]):
    """Python holds its outcome and its callbacks, so that the garbage collector sees them."""

    __slots__ = ("_error", "_lock")
    _error: BaseException | None
    _lock: threading.RLock

    @classmethod
    def _pending(cls) -> Self:
        future = cls._of(_core.Future.pending())
        future._error, future._lock = None, threading.RLock()
        return future

    def _run(self, coroutine: Any, loop: Any) -> None:
        import asyncio

        if (loop := loop or asyncio._get_running_loop()) is None:
            coroutine.close()
            raise errors.InvalidArgumentError("no event loop specified, and none is running")
        task = asyncio.run_coroutine_threadsafe(coroutine, loop)

        def finish(_: object) -> None:
            if task.cancelled():
                self.cancel()
            else:
                self._finish(None if task.exception() else task.result(), task.exception())

        task.add_done_callback(finish)
        self.add_done_callback(lambda _: task.cancel())

    def _finish(self, value: Any, error: BaseException | None) -> None:
        with self._lock:
            if self.done():
                return
            self._value, self._error = value, error
            self._native.set_value(None)
        self._call_back()

    def _call_back(self) -> None:
        with self._lock:
            holders, self._callbacks = self._callbacks, []
        for callback in [callback for holder in holders for callback in holder]:
            try:
                callback(self)
            except Exception:
                logging.getLogger("einkorn").exception("a future's callback failed")

    def result(self, timeout: float | None = None, deadline: float | None = None) -> Any:
        if (error := self.exception(timeout, deadline)) is not None:
            raise error
        return self._value

    def exception(self, timeout: float | None = None, deadline: float | None = None) -> Any:
        self._wait(timeout, deadline)
        return self._error

    def cancel(self) -> bool:
        with self._lock:
            was_pending = self._native.cancel()
        self._call_back()
        return was_pending

    def add_done_callback(self, callback: Callable[[Future[Any]], object]) -> None:
        with self._lock:
            if not self.done():
                self._callbacks.append([callback])
                return
        callback(self)


class Promise(Generic[_T]):
    """The end of a future that sets its result, and runs its callbacks on the thread that does.

    >>> import einkorn.arrays as ts
    >>> promise, future = ts.Promise.new()
    >>> promise.set_result(5)
    >>> future.result()
    5
    """

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, future: _PromisedFuture) -> None:
        self._future = future

    @staticmethod
    def new() -> "tuple[Promise[Any], Future[Any]]":
        future = _PromisedFuture._pending()
        return Promise(future), future

    def set_result(self, result: _T) -> None:
        self._future._finish(result, None)

    def set_exception(self, exception: BaseException) -> None:
        self._future._finish(None, exception)

    def __del__(self) -> None:
        if hasattr(self, "_future"):
            self.set_exception(errors.CancelledError("the promise was dropped without a result"))


class WriteFutures:
    """The two stages of a write. Its own methods are those of `commit`.

    >>> import einkorn.arrays as ts
    >>> futures = ts.array([1, 2]).write(0)
    >>> futures.copy.result(), futures.commit.result()
    (None, None)
    """

    __slots__ = ("_commit", "_refers_to_source")

    def __init__(self, commit: _core.Future, refers_to_source: bool) -> None:
        self._commit: Future[None] = WriteFuture._of(commit)
        self._refers_to_source = refers_to_source

    @property
    def copy(self) -> Future[None]:
        """Done when the source may be changed again."""
        if self._refers_to_source or self._commit.done():
            return self._commit
        return Future(None)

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
        return Future._of(native)
    native.track(transaction.future() if transaction and operation else None)
    return WriteFuture._of(native)
