"""Finds out whether the tasks of a job would read what they write."""

import gc
import os
import types
from collections.abc import Iterator
from typing import Any

from einkorn import errors
from einkorn.arrays._array import TensorStore, open
from einkorn.arrays._kvstore import KvStore

_LEAVES = (str, bytes, int, float, slice, type, types.ModuleType, types.FrameType, type(None))


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)


def _held_by(thing: Any) -> list[Any]:
    if not isinstance(thing, types.FunctionType):
        return gc.get_referents(thing)
    # A library's globals lead to all that it has ever been given.
    is_library = f"{os.sep}site-packages{os.sep}" in thing.__code__.co_filename
    names = () if is_library else _global_names(thing.__code__)
    used = [thing.__globals__.get(name) for name in names]
    return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, *used]


def arrays_within(tasks: Any) -> Iterator[TensorStore]:
    """Those that it holds, in its functions' closures and globals too, and zarr-python's."""
    left, seen = [tasks], {}
    while left:
        thing = left.pop()
        if isinstance(thing, _LEAVES) or id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, TensorStore):
            yield thing
        elif (type(thing).__module__, type(thing).__name__) == ("zarr.core.array", "Array"):
            yield from _opened_again(thing)
        # A future of Dask's leads to all that its client holds.
        elif not type(thing).__module__.startswith("distributed."):
            left += _held_by(thing)


def _opened_again(array: Any) -> Iterator[TensorStore]:
    opened = open(KvStore.from_python(array.store) / array.path, read=True)
    if opened.exception() is None:
        yield opened.result()


def check_not_read(target: TensorStore, tasks: Any, user: str) -> None:
    for array in arrays_within(tasks):
        if array.readable and array._native.may_overlap(target._native):
            raise errors.InvalidArgumentError(
                f"{user}: the job reads its own target, so a task could read what another has "
                "written over. Write to another array"
            )
