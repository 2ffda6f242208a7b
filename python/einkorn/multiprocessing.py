"""Worker options, and named shared memory for programs that use it themselves.

einkorn's own workers use anonymous memory, which cannot leak.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import weakref
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base import named_memory
from einkorn._base.options import MultiprocessingOptions

__all__ = ["MultiprocessingOptions", "SharedMemoryArray", "SharedMemoryArrayMetadata"]


def _unlink(name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        named_memory.unlink(name)


@dataclasses.dataclass(frozen=True, slots=True)
class SharedMemoryArrayMetadata:
    """What another process needs to open a `SharedMemoryArray`."""

    name: str
    shape: Any
    dtype: Any

    def close_and_unlink_shm(self) -> None:
        """Frees the memory once no process has it open."""
        _unlink(self.name)


class SharedMemoryArray(np.ndarray):
    """A NumPy array in named shared memory. It pickles as that name.

    >>> from einkorn.multiprocessing import SharedMemoryArray
    >>> array = SharedMemoryArray((2,), "int32")
    >>> array.unlink_on_del()
    >>> SharedMemoryArray.from_metadata(array.metadata)[:] = 7
    >>> array.tolist()
    [7, 7]
    """

    shm: SharedMemory | None = None

    def __new__(cls, shape: Any, dtype: Any = float) -> SharedMemoryArray:
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        memory = named_memory.note_made(SharedMemory(create=True, size=max(size, 1)))
        return cls.from_shared_memory(memory, shape, dtype)

    @classmethod
    def from_shared_memory(cls, shm: SharedMemory, shape: Any, dtype: Any) -> SharedMemoryArray:
        """An array on memory that is open already."""
        # A mapping of its own lasts as long as any view does, whenever `shm` is closed.
        memory = _core.map_memory(shm._fd, shm.size, shared=True)  # type: ignore[attr-defined]
        array = super().__new__(cls, shape, dtype, memory)  # type: ignore[arg-type]
        array.shm = shm
        return array

    @classmethod
    def from_metadata(cls, metadata: SharedMemoryArrayMetadata) -> SharedMemoryArray:
        """Opens an array that another process made."""
        memory = named_memory.note_opened(SharedMemory(metadata.name))
        return cls.from_shared_memory(memory, metadata.shape, metadata.dtype)

    @property
    def metadata(self) -> SharedMemoryArrayMetadata:
        """The name, shape and dtype. A view of the array has none."""
        if self.shm is None:
            raise AttributeError("this is a view or a copy, and not a whole SharedMemoryArray")
        return SharedMemoryArrayMetadata(self.shm.name, self.shape, self.dtype)

    def unlink_on_del(self) -> None:
        """Removes the name when this array goes."""
        if self.shm is not None:
            weakref.finalize(self, _unlink, self.shm.name)

    @classmethod
    def enable_async_del(cls, num_threads: int = 1, max_outstanding_requests: int = 50) -> None:
        """Accepted for programs written for Grain. Memory is always freed at once."""

    @classmethod
    def close_shm_async(cls, shm: SharedMemory, unlink: bool) -> None:
        """Closes the memory, and removes its name if asked."""
        shm.close()
        if unlink:
            _unlink(shm.name)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.shm is None:
            return np.asarray(self).__reduce_ex__(protocol)
        return SharedMemoryArray.from_metadata, (self.metadata,)
