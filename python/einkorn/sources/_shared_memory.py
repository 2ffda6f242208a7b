"""A list in named shared memory, as a source."""

from collections.abc import Sequence
from multiprocessing.shared_memory import ShareableList
from typing import Any

from einkorn._base import named_memory
from einkorn.errors import InvalidArgumentError


class SharedMemoryDataSource(ShareableList):  # type: ignore[type-arg]
    """Numbers, strings and bytes in named shared memory. It pickles as that name.

    >>> import einkorn as ek
    >>> source = ek.sources.SharedMemoryDataSource([1, "two"])
    >>> list(ek.MapDataset.source(source))
    [1, 'two']
    >>> source.close(), source.unlink()
    (None, None)
    """

    def __init__(self, elements: Sequence[Any] | None = None, *, name: str | None = None) -> None:
        if elements is None and name is None:
            raise InvalidArgumentError("Elements or name must be provided.")
        super().__init__(elements, name=name)
        note = named_memory.note_opened if elements is None else named_memory.note_made
        note(self.shm)

    def close(self) -> None:
        """Closes this process's view of the memory."""
        self.shm.close()

    def unlink(self) -> None:
        """Frees the memory once no process has it open."""
        named_memory.unlink(self.shm.name)

    def __str__(self) -> str:
        return f"InMemoryDataSource(name={self.shm.name}, len={len(self)})"
