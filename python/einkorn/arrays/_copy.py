"""Copies of any size in bounded memory."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from einkorn import _core, errors
from einkorn.arrays._array import TensorStore
from einkorn.arrays._future import Future, WriteFuture

_SECONDS_BETWEEN_LOOKS = 0.25
# Work that is done sooner shows no bar.
_SECONDS_BEFORE_BAR = 1


def new_job(memory_bytes: int, temporary: Any = None, steps: int | None = None) -> _core.Copy:
    """With `steps`, the target has nothing but what an earlier run stored in so many steps."""
    if not memory_bytes > 0:
        raise errors.InvalidArgumentError(f"memory_bytes must be positive, and is {memory_bytes}")
    return _core.Copy(float(memory_bytes), os.fsencode(temporary or ""), steps)


def watch(job: _core.Copy, work: _core.Future, note: Callable[[int], None] | None = None) -> None:
    """Returns when the work is done. Meanwhile it draws a bar, if there is a terminal, and calls
    `note` with the steps that are stored."""
    bar = None
    if sys.stderr is not None and sys.stderr.isatty():
        import tqdm

        bar = tqdm.tqdm(unit="B", unit_scale=True, leave=False, delay=_SECONDS_BEFORE_BAR)
    try:
        while not work.wait(_SECONDS_BETWEEN_LOOKS):
            if note:
                note(job.steps)
            if bar is not None:
                bar.total = job.total_bytes
                bar.update(job.done_bytes - bar.n)
    finally:
        if bar is not None:
            bar.close()


def finish(job: _core.Copy, work: _core.Future, note: Callable[[int], None]) -> None:
    """The same, but it raises the work's error, and stops the work at any other."""
    try:
        watch(job, work, note)
    finally:
        work.cancel()
    if work.error() is not None:
        # The store may be out of reach for this too.
        with contextlib.suppress(Exception):
            note(job.steps)
    Future._of(work).result()


def copy(
    source: TensorStore,
    target: TensorStore,
    *,
    memory_bytes: int = 256 << 20,
    temporary: str | os.PathLike[str] | None = None,
) -> Future[None]:
    """Copies an array into one with other chunks, and decodes and encodes each chunk once.

    If the chunks are too unlike for `memory_bytes`, it goes through a file with no name in the
    folder `temporary`, which by default is on the target's filesystem.

    >>> import einkorn.arrays as ts
    >>> target = ts.open("memory://|zarr3:", create=True, dtype=ts.int64, shape=[3]).result()
    >>> ts.copy(ts.array([1, 2, 3]), target).result()
    >>> target.read().result()
    array([1, 2, 3])
    """
    for given in source, target:
        if not isinstance(given, TensorStore):
            raise errors.WrongTypeError(f"copy needs open arrays, not a {type(given).__name__}")
    job = new_job(memory_bytes, temporary)
    work = job.start(source._native, target._native)
    work.keep_until_done((source._recipe, target._recipe))
    if sys.stderr is not None and sys.stderr.isatty():
        threading.Thread(target=functools.partial(watch, job, work), daemon=True).start()
    return WriteFuture._of(work)
