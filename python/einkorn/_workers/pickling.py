"""Pickles for the trip to a worker and back."""

from __future__ import annotations

import functools
import io
import marshal
import mmap
import os
import pickle
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle
import numpy as np

from einkorn._base.fingerprints import fingerprint_of, require_same
from einkorn._workers.exceptions import reduce_exception
from einkorn._workers.transport import SMALLEST_SHARED, Parts
from einkorn.errors import InvalidArgumentError, WorkerError

# A class of the main script goes to the worker by value. Sent back the same way, it would overwrite
# the methods of the original, so it returns as a number. These are the two sides of that table.
_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_received_classes: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()


class UnpicklableError(WorkerError, InvalidArgumentError):
    """The element is sound without workers, so `ignore_errors` must not drop it."""


def _sent_class(number: int) -> type:
    received = (kind for kind, known in _received_classes.items() if known == number)
    return _sent_classes.get(number) or next(received)


def _map_again(
    path: str, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], fingerprint: str
) -> np.memmap:
    array = np.memmap(path, dtype, "r", offset, shape)
    require_same(fingerprint, fingerprint_of(array), path)
    return array


def _reduce_mapped(array: np.memmap) -> tuple[Any, ...] | None:
    """A mapped file is mapped again, not read."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    usable = (
        isinstance(root.base, mmap.mmap)
        and array.flags.c_contiguous
        and array.size
        and array.mode != "c"
    )
    if not usable or array.filename is None or not os.path.exists(array.filename):
        return None
    offset = root.offset + array.ctypes.data - root.ctypes.data
    path = os.fspath(array.filename)
    return _map_again, (path, offset, array.shape, array.dtype, fingerprint_of(array))


@functools.cache
def _send_by_value_unless_importable(name: str | None) -> None:
    """A module that was loaded from a path, as a plug-in is, has no name to import it by."""
    if name is None or name == "__main__" or not hasattr(sys.modules.get(name), "__file__"):
        return
    top = name.partition(".")[0]
    if all(finder.find_spec(top, None) is None for finder in sys.meta_path):
        cloudpickle.register_pickle_by_value(sys.modules[name])


_CachedFunction = type(functools.cache(len))


def _is_importable(function: Any) -> bool:
    _send_by_value_unless_importable(name := function.__module__)
    by_value = name == "__main__" or name in cloudpickle.list_registry_pickle_by_value()
    return not by_value and "<locals>" not in function.__qualname__


def _cache_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _keeps_in_band(others: list[memoryview], buffer: pickle.PickleBuffer) -> bool:
    """It is no method, since a pickler in a cycle would keep the buffers until a collection."""
    raw = buffer.raw()
    if raw.nbytes >= 1024:
        others.append(raw)
    return raw.nbytes < 1024


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, buffers: list[memoryview], is_definition: bool) -> None:
        super().__init__(file, 5, functools.partial(_keeps_in_band, buffers))
        self._is_definition = is_definition
        self.classes: dict[int, type] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            # NumPy would put an array with gaps inside the pickle, for each worker to copy.
            has_gaps = value.nbytes >= SMALLEST_SHARED and not value.flags.forc
            return np.ascontiguousarray(value).__reduce_ex__(5) if has_gaps else NotImplemented
        if kind is types.CodeType:
            # cloudpickle would drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        if kind is np.memmap:
            return (self._is_definition and _reduce_mapped(value)) or np.asarray(
                value
            ).__reduce_ex__(5)
        if kind is _CachedFunction and not _is_importable(value):
            return _cache_again, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        if isinstance(value, BaseException):
            return reduce_exception(value, lambda part: loads(dumps(part)))
        if isinstance(value, type) and value in _received_classes:
            return _sent_class, (_received_classes[value],)
        if isinstance(value, type | types.FunctionType):
            _send_by_value_unless_importable(getattr(value, "__module__", None))
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and self._is_definition:
            self.classes[id(value)] = _sent_classes[id(value)] = value
        return reduced


def dumps(value: Any) -> Parts:
    file, buffers = io.BytesIO(), list[memoryview]()
    _Pickler(file, buffers, is_definition=False).dump(value)
    return [file.getvalue(), *buffers]


def dump_elements(
    message: Any, values: list[Any], fail: Callable[[int, Exception], None], purpose: str
) -> Parts:
    """Pickles `message`, after failing any of its `values` that cannot be pickled."""
    try:
        return dumps(message)
    except Exception:
        for i, value in enumerate(values):
            try:
                dumps(value)
            except Exception as error:
                what = f"an element of type {type(value).__name__}"
                fail(i, UnpicklableError(f"{what} cannot be pickled to {purpose}: {error}"))
        return dumps(message)


def dump_items(message: Any, items: tuple[list[Any], list[Any]], purpose: str) -> Parts:
    """The same for a segment's items, in which an error takes the place of fields and value."""
    fields, values = items

    def fail(i: int, error: Exception) -> None:
        fields[i], values[i] = None, error

    return dump_elements(message, values, fail, purpose)


def loads(parts: Parts) -> Any:
    try:
        return pickle.loads(parts[0], buffers=parts[1:])
    except Exception as error:
        raise UnpicklableError(
            f"an element cannot be unpickled after its trip between processes: {error!r}"
        ) from error


def dump_definition(value: Any, named_parts: Iterable[tuple[str, Any]]) -> Parts:
    """Pickles what a worker is to run. If that fails, says which of `named_parts` is the cause."""
    file, buffers = io.BytesIO(), list[memoryview]()
    pickler = _Pickler(file, buffers, is_definition=True)
    try:
        pickler.dump(value)
        pickler.dump(dict(pickler.classes))
    except Exception as error:
        culprit = next((name for name, part in named_parts if not can_pickle(part)), "the pipeline")
        raise InvalidArgumentError(
            f"{culprit} cannot be pickled for the worker processes: {error}. Open files, locks and "
            "connections where they are first used, and leave them out in `__getstate__`; or use "
            "no workers"
        ) from error
    return [file.getvalue(), *buffers]


def load_definition(parts: Parts) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(parts[0]), buffers=parts[1:])
    value = unpickler.load()
    _received_classes.update({kind: number for number, kind in unpickler.load().items()})
    return value


def can_pickle(value: Any) -> bool:
    try:
        dumps(value)
    except Exception:
        return False
    return True
