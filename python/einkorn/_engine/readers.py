"""Users' random-access objects, as the native stages call them."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from einkorn import _core
from einkorn._base.fingerprints import fingerprint_of, require_same
from einkorn._engine.native_source import NativeSource
from einkorn.errors import InvalidArgumentError, WrongTypeError


class Reader:
    """A source, a MapDataset or a sampler of the user's."""

    order = ""
    # Set in a worker, whose sources are copies that einkorn has made.
    in_worker = False

    def __init__(self, target: Any, size: int, many: str | None = None) -> None:
        self.target = target
        self.size = size
        self.name = type(target).__name__
        self.fingerprint: Callable[[], str] = str
        self.get_one = target.__getitem__
        self.get_many: Callable[[list[int]], list[Any]] | None = None
        if many is not None and _defined_with_getitem(type(target), many):
            self.get_many = _checked(getattr(target, many))

    def enter(self) -> object:
        """Enters the source, once. In a worker, it is left again when the result goes."""
        if not (hasattr(self.target, "__enter__") and hasattr(self.target, "__exit__")):
            return None
        with _guards.setdefault(os.getpid(), threading.RLock()):
            entered = _entered.setdefault((os.getpid(), id(self.target)), _Entered())
        with entered.lock:
            if not entered.is_done:
                self.target.__enter__()
                entered.is_done = True
                if self.in_worker:
                    entered.copy = self.target
                else:
                    _keep_while_alive(self.target, entered)
        return entered


class _Entered:
    """It leaves only a worker's copy: the user's own object may be of no use once it is left."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_done = False
        self.copy: Any = None
        self._process = os.getpid()

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        if self.copy is not None and self._process == getpid():
            self.copy.__exit__(None, None, None)


_entered: weakref.WeakValueDictionary[tuple[int, int], _Entered] = weakref.WeakValueDictionary()
# One for each process, since a child of fork may inherit its parent's while it is held.
_guards: dict[int, threading.RLock] = {}


def _keep_while_alive(source: Any, entered: _Entered) -> None:
    try:
        weakref.finalize(source, id, entered)
    except TypeError:
        # Nothing tells when such an object goes, so it stays, and its id is not used again.
        atexit.register(id, (source, entered))


def _defined_with_getitem(kind: type, method: str) -> bool:
    """False if a subclass has changed `__getitem__`, which an inherited `method` would bypass."""
    for base in kind.__mro__:
        if method in vars(base):
            return vars(base)[method] is not None and not getattr(
                vars(base)[method], "is_default", False
            )
        if "__getitem__" in vars(base):
            return False
    return False


def _checked(get_many: Callable[[list[int]], Sequence[Any]]) -> Callable[[list[int]], list[Any]]:
    def get(indices: list[int]) -> list[Any]:
        values = get_many(indices)
        if isinstance(values, dict) or len(values) != len(indices):
            raise InvalidArgumentError("the source did not give one element for each index")
        return list(values)

    return get


def check_source(source: Any) -> None:
    if any(base.__name__ == "IterableDataset" for base in type(source).__mro__):
        raise WrongTypeError(
            f"{type(source).__name__} has no random access; read it with IterDataset.source"
        )
    if not hasattr(source, "__len__") or not hasattr(source, "__getitem__"):
        raise WrongTypeError(
            f"a source needs `__len__` and `__getitem__`, which {type(source).__name__} lacks"
        )


def lower_source(dataset: Any, keep_alive: list[Any]) -> _core.Source:
    """The dataset keeps its source's length and fingerprint, for its copies in workers."""
    source = dataset._source
    if isinstance(source, NativeSource) and _reads_natively(type(source)):
        return source._native
    if isinstance(source, range) and all(
        abs(n) < 2**63 for n in (source.start, source.stop, source.step)
    ):
        return _core.range_source(source.start, source.stop, source.step)
    if "_source_length" not in vars(dataset):
        dataset._source_length = len(source)
    keep_alive.append(reader := Reader(source, dataset._source_length, "__getitems__"))
    found = fingerprint_of(source)
    require_same(
        known := vars(dataset).setdefault("_source_fingerprint", found), found, reader.name
    )
    reader.fingerprint = source._fingerprint if isinstance(source, NativeSource) else lambda: known
    return _core.python_source(reader)


def _reads_natively(kind: type[NativeSource]) -> bool:
    """False for a user's subclass that changes what is read."""
    return all(
        getattr(kind, name).__module__.startswith("einkorn.")
        for name in ("__len__", "__getitem__", "__getitems__")
    )
