"""The functions behind a `virtual_chunked` array, and what they are told."""

import dataclasses
import inspect
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from einkorn import _core, errors
from einkorn.arrays._batch import Batch
from einkorn.arrays._future import Future, WriteFutures
from einkorn.arrays._index import IndexDomain

_Stamp = tuple[bytes, float] | None


@dataclasses.dataclass(frozen=True)
class VirtualChunkedReadParameters:
    """What a `read_function` is told. `if_not_equal` is the generation of the cached chunk.

    While the array is read in a batch, `batch` is one for the function's own reads.
    """

    staleness_bound: float
    if_not_equal: bytes = b""
    batch: Batch | None = None


@dataclasses.dataclass(frozen=True)
class VirtualChunkedWriteParameters:
    """What a `write_function` is told: the generation that was read, if the chunk was merged."""

    if_equal: bytes


ReadFunction = Callable[[IndexDomain, np.ndarray, VirtualChunkedReadParameters], Any]
WriteFunction = Callable[[IndexDomain, np.ndarray, VirtualChunkedWriteParameters], Any]


class ChunkFunctions:
    """The library refers to it weakly, since the garbage collector cannot see a cycle through C++.

    So each array that uses it keeps it, and so does each read, write and transaction until its end.
    """

    def __init__(self, read: ReadFunction | None, write: WriteFunction | None, loop: Any) -> None:
        import asyncio

        self._read, self._write = read, write
        self._loop = loop or asyncio._get_running_loop()
        self._batched_reads: list[_core.Future] = []

    def for_library(self) -> tuple[Any, Any]:
        return self._read and _weakly(self._read_chunk), self._write and _weakly(self._write_chunk)

    def note_batched_read(self, read: _core.Future) -> None:
        self._batched_reads = [it for it in self._batched_reads if not it.done()] + [read]

    def _read_chunk(self, domain: _core.IndexTransform, chunk: np.ndarray, cached: bytes) -> _Stamp:
        assert self._read is not None
        batch = None if all(read.done() for read in self._batched_reads) else Batch()
        parameters = VirtualChunkedReadParameters(time.time(), cached, batch)
        return self._stamp_from(self._read(IndexDomain._of(domain), chunk, parameters))

    def _write_chunk(self, domain: _core.IndexTransform, chunk: np.ndarray, seen: bytes) -> bool:
        assert self._write is not None
        parameters = VirtualChunkedWriteParameters(seen)
        stamp = self._stamp_from(self._write(IndexDomain._of(domain), chunk, parameters))
        return stamp is None or bool(stamp[0])

    def _stamp_from(self, result: Any) -> _Stamp:
        import asyncio

        if inspect.iscoroutine(result) and not self._loop:
            result = asyncio.run(result)
        elif inspect.iscoroutine(result) or isinstance(result, Future | WriteFutures):
            result = Future(result, loop=self._loop).result()
        generation = getattr(result, "generation", None)
        if generation is None:
            return None
        return generation.encode() if isinstance(generation, str) else generation, result.time

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkFunctions, (self._read, self._write, None)


def _weakly(method: Callable[..., Any]) -> Callable[..., Any]:
    reference = weakref.WeakMethod(method)

    def call(*arguments: Any) -> Any:
        if (alive := reference()) is None:
            raise errors.CancelledError("the virtual array was dropped")
        return alive(*arguments)

    return call
