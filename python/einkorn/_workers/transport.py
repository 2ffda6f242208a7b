"""Messages between a process and its workers: pickles, with large ones in anonymous shared memory.

The memory has no name, so it goes when the last process that maps it does, however that ends.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
import struct
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einkorn import _core

# Below this, a copy through the socket is cheaper than a mapping.
SMALLEST_SHARED = 64 << 10
_ALIGNMENT = 64
_HEADER = struct.Struct("<Q")

# A pickle, and then the buffers that it left out of band.
Parts = Sequence[Any]


def layout(parts: Parts) -> list[tuple[int, int]]:
    """Where each part lies in one block of memory: its start and its end."""
    spans, end = [], 0
    for part in parts:
        start = -(-end // _ALIGNMENT) * _ALIGNMENT
        end = start + memoryview(part).nbytes
        spans.append((start, end))
    return spans


def cut(block: Any, spans: Sequence[tuple[int, int]]) -> Parts:
    view = memoryview(block)
    return [view[start:end] for start, end in spans]


def _create_memory(size: int) -> int:
    descriptor = _core.memfd_create()
    os.ftruncate(descriptor, size)
    return descriptor


def _fill(block: Any, parts: Parts, spans: Sequence[tuple[int, int]]) -> None:
    for part, (start, end) in zip(parts, spans, strict=True):
        block[start:end] = np.frombuffer(part, np.uint8)


def _copy_inline(parts: Parts, spans: Sequence[tuple[int, int]]) -> bytearray:
    block = bytearray(spans[-1][1])
    _fill(np.frombuffer(block, np.uint8), parts, spans)
    return block


def join(parts: Parts) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """A copy of the parts in one aligned block, and where each lies."""
    spans = layout(parts)
    room = np.empty(spans[-1][1] + _ALIGNMENT, np.uint8)
    block = room[-room.ctypes.data % _ALIGNMENT :][: spans[-1][1]]
    _fill(block, parts, spans)
    return block, spans


class Payload:
    """Parts on their way to workers. However many get it, a large one is in memory once."""

    def __init__(self, parts: Parts) -> None:
        self.spans = layout(parts)
        self.inline: bytearray | None = None
        self.descriptor: int | None = None
        if (size := self.spans[-1][1]) < SMALLEST_SHARED:
            self.inline = _copy_inline(parts, self.spans)
        else:
            self.descriptor = _create_memory(size)
            weakref.finalize(self, os.close, self.descriptor)
            _fill(_core.map_memory(self.descriptor, size, shared=True), parts, self.spans)

    def send(self, connection: Connection, *fields: Any) -> None:
        connection.send((*fields, self.spans, self.inline), self.descriptor)

    def block(self) -> Any:
        """The memory that `spans` refer to."""
        if self.descriptor is None:
            return self.inline
        return _core.map_memory(self.descriptor, self.spans[-1][1], shared=False)

    @staticmethod
    def open(
        spans: Sequence[tuple[int, int]], inline: bytearray | None, descriptor: int | None
    ) -> Parts:
        """A worker that writes to the parts gets its own copy of those pages."""
        if descriptor is None:
            return cut(inline, spans)
        try:
            return cut(_core.map_memory(descriptor, spans[-1][1], shared=False), spans)
        finally:
            os.close(descriptor)


class ResultBlocks:
    """A worker's pool of shared blocks. Each large result borrows one until the parent is done."""

    _MOST_IDLE = 8

    def __init__(self) -> None:
        self._blocks: dict[int, Any] = {}
        self._idle: list[int] = []
        self._count = 0

    def give_back(self, numbers: Sequence[int]) -> None:
        self._idle += numbers

    def send(self, connection: Connection, parts: Parts, *fields: Any) -> None:
        spans = layout(parts)
        size = spans[-1][1]
        if size < SMALLEST_SHARED:
            return connection.send((*fields, spans, _copy_inline(parts, spans), ()))
        number = next(
            (n for n in reversed(self._idle) if size <= len(self._blocks[n]) <= 4 * size), None
        )
        descriptor = None
        if number is None:
            number = self._count = self._count + 1
            # Untouched pages cost nothing, and the room lets results of varying sizes share blocks.
            descriptor = _create_memory(2 * size)
            self._blocks[number] = _core.map_memory(descriptor, 2 * size, shared=True)
        else:
            self._idle.remove(number)
        retired = [self._idle.pop(0) for _ in range(len(self._idle) - self._MOST_IDLE)]
        for old in retired:
            del self._blocks[old]
        try:
            _fill(self._blocks[number], parts, spans)
            connection.send((*fields, spans, number, retired), descriptor)
        finally:
            if descriptor is not None:
                os.close(descriptor)


class BorrowedBlocks:
    """The parent's side of one worker's ResultBlocks."""

    # A program that keeps every batch must not run out of mappings.
    _MOST_BORROWED = 256

    def __init__(self, give_back: Callable[[int], None]) -> None:
        self._blocks: dict[int, Any] = {}
        self._give_back = give_back

    def open(
        self,
        spans: Sequence[tuple[int, int]],
        place: int | bytearray,
        retired: Sequence[int],
        descriptor: int | None,
    ) -> Parts:
        """Arrays that are unpickled from the parts are views of the block, and keep it borrowed."""
        for number in retired:
            del self._blocks[number]
        if not isinstance(place, int):
            return cut(place, spans)
        if descriptor is not None:
            try:
                self._blocks[place] = _core.map_memory(
                    descriptor, os.fstat(descriptor).st_size, shared=True
                )
            finally:
                os.close(descriptor)
        loan = self._blocks[place][: spans[-1][1]]
        weakref.finalize(loan, self._give_back, place).atexit = False
        return cut(loan if len(self._blocks) <= self._MOST_BORROWED else loan.copy(), spans)


class Connection:
    """One end of a socket. One thread may send while another receives."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def send(self, message: tuple[Any, ...], descriptor: int | None = None) -> None:
        body = pickle.dumps(message, 5)
        data = _HEADER.pack(len(body)) + body
        rights = (
            []
            if descriptor is None
            else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", descriptor))]
        )
        no_signal = getattr(socket, "MSG_NOSIGNAL", 0)
        if (sent := self._socket.sendmsg([data], rights, no_signal)) < len(data):
            self._socket.sendall(data[sent:], no_signal)

    def receive(self) -> tuple[tuple[Any, ...], int | None]:
        """Returns a message and the descriptor that came with it. Raises EOFError at the end."""
        start, descriptors, flags, _ = socket.recv_fds(self._socket, _HEADER.size, 1)
        if flags & socket.MSG_CTRUNC:
            raise OSError("shared memory could not be received: too many open files")
        (size,) = _HEADER.unpack(start + self._read(_HEADER.size - len(start)))
        return pickle.loads(self._read(size)), (descriptors[0] if descriptors else None)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if (count := self._socket.recv_into(rest)) == 0:
                raise EOFError
            rest = rest[count:]
        return data

    def shut_down(self) -> None:
        """Ends the calls that are waiting, at both ends."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
