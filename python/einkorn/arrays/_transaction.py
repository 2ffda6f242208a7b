"""Changes that are held back, and then made together or not at all."""

import inspect
import weakref
from collections.abc import Callable
from typing import NoReturn, Self, TypeVar

from einkorn import _core, errors
from einkorn.arrays._future import Future, WriteFuture, start

_T = TypeVar("_T")

# So that `array.transaction` is the object that the array was bound to.
_wrappers: "weakref.WeakValueDictionary[int, Transaction]" = weakref.WeakValueDictionary()


class Transaction:
    """Holds the writes of the arrays and stores that are bound to it, until its commit.

    With `atomic`, it refuses changes that could not all be made in one step. With
    `repeatable_read`, its commit raises `ConflictError`, and writes nothing, if anything that it
    read has changed. What it holds past `memory_bytes` goes to a temporary file.

    >>> import einkorn.arrays as ts
    >>> a = ts.open("memory://|zarr3:", create=True, dtype=ts.int32, shape=[3]).result()
    >>> with ts.Transaction(atomic=True) as txn:
    ...     a.with_transaction(txn)[0] = 7
    ...     print(a.with_transaction(txn).read().result(), a.read().result())
    [7 0 0] [0 0 0]
    >>> a.read().result()
    array([7, 0, 0], dtype=int32)
    """

    __slots__ = ("__weakref__", "_native")

    def __init__(
        self, atomic: bool = False, repeatable_read: bool = False, *, memory_bytes: int = 256 << 20
    ) -> None:
        if memory_bytes < 0:
            raise errors.InvalidArgumentError(f"memory_bytes is {memory_bytes}, which is negative")
        self._native = _core.Transaction.make(bool(atomic), bool(repeatable_read), memory_bytes)
        _wrappers[id(self._native)] = self

    @property
    def atomic(self) -> bool:
        return self._native.atomic()

    @property
    def open(self) -> bool:
        """Whether it has neither been aborted nor begun to commit."""
        return self._native.is_open()

    @property
    def aborted(self) -> bool:
        return self._native.is_aborted()

    @property
    def commit_started(self) -> bool:
        return self._native.commit_started()

    @property
    def future(self) -> Future[None]:
        """Done when it has been committed or aborted. Waiting for it starts the commit."""
        future = _CommitFuture._of(self._native.future())
        future._transaction = self._native
        return future

    def commit_async(self) -> Future[None]:
        """Starts the commit, once the reads and writes that have begun are done."""
        self._native.commit()
        return _StartedCommit._of(self._native.future())

    def commit_sync(self) -> None:
        """Returns when the changes are durable."""
        self.commit_async().result()

    def abort(self) -> None:
        """Drops the changes, unless the commit has started."""
        self._native.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._end(kind).result()

    def __aenter__(self) -> Future[Self]:
        return Future(self)

    def __aexit__(self, kind: object, *_: object) -> Future[None]:
        return self._end(kind)

    def _end(self, exception: object) -> Future[None]:
        return self.commit_async() if exception is None else start(self.abort, inline=True)

    def __reduce__(self) -> NoReturn:
        raise errors.WrongTypeError("a transaction cannot be pickled")


class _StartedCommit(WriteFuture[None]):
    __slots__ = ()

    def cancel(self) -> bool:
        """A commit cannot be stopped."""
        return False


class _CommitFuture(Future[None]):
    __slots__ = ("_transaction",)
    _transaction: _core.Transaction

    def force(self) -> None:
        self._transaction.commit()

    def _wait(self, timeout: float | None, deadline: float | None) -> None:
        self.force()
        super()._wait(timeout, deadline)

    def cancel(self) -> bool:
        return False


def wrap_transaction(native: _core.Transaction) -> Transaction:
    transaction = _wrappers.get(id(native))
    if transaction is None:
        transaction = _wrappers[id(native)] = Transaction.__new__(Transaction)
        transaction._native = native
    return transaction


def native_transaction(transaction: Transaction | None) -> _core.Transaction | None:
    if transaction is not None and not isinstance(transaction, Transaction):
        raise errors.WrongTypeError(f"a {type(transaction).__name__} is not a Transaction")
    return None if transaction is None else transaction._native


def transact(function: Callable[[Transaction], _T], *, max_attempts: int = 1000) -> _T:
    """Calls `function(transaction)`, commits, and returns its result: atomic and serializable.

    If another writer changes what it read, it is called again after a pause, so it should have no
    other effects. After `max_attempts` calls that is a `ConflictError`. No other error is retried.

    >>> import einkorn.arrays as ts
    >>> counter = ts.open("memory://|zarr3:", create=True, dtype=ts.int64, shape=[1]).result()
    >>> def increment(txn):
    ...     cell = counter.with_transaction(txn)[0]
    ...     value = int(cell.read().result()) + 1
    ...     cell.write(value).result()
    ...     return value
    >>> ts.transact(increment)
    1
    """
    if max_attempts < 1:
        raise errors.InvalidArgumentError(f"max_attempts is {max_attempts}, and must be positive")
    results: list[_T] = []

    def attempt(native: _core.Transaction) -> None:
        result = function(wrap_transaction(native))
        if inspect.iscoroutine(result):
            result.close()
            raise errors.WrongTypeError("transact needs a plain function, and not an async one")
        results[:] = [result]

    _core.transact(attempt, min(max_attempts, 2**31 - 1))
    return results[0]
