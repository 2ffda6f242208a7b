"""What the library asks of a store that is written in Python."""

import abc
import os
from collections.abc import Callable
from typing import Any

from einkorn._stores import event_loop
from einkorn._stores.location import location_of

# A value's size, its version if the store names any, and the bytes that were asked for.
Answer = tuple[int, str, memoryview | None]
Span = tuple[int, int] | None

# A value up to this size is fetched whole, if any of it is wanted.
_SMALL_BYTES = 1 << 20


def answer_of(data: Any, version: str = "") -> Answer:
    view = memoryview(data).cast("B") if len(data) else memoryview(b"")
    return len(view), version, view


class Adapter(abc.ABC):
    """The coroutines run on einkorn's loop. Their exceptions reach the user as they are."""

    # Whether `put` heeds `expected`.
    is_conditional = False
    read_only = False
    # What a read raises for a key that has no value.
    absences: tuple[type[Exception], ...] = (KeyError, FileNotFoundError)

    def __init__(self, store: Any, single_writer: bool) -> None:
        self.store, self.single_writer = store, single_writer
        # A store's own text may have credentials in it.
        self.name = f"<{type(store).__name__} at {id(store):#x}>"

    @abc.abstractmethod
    async def stat(self, key: str) -> Answer | None:
        """Without bytes. None and a size of 0 are checked by a read, as stores hide errors so."""

    @abc.abstractmethod
    async def read(self, key: str, span: Span, version: str) -> Answer | None:
        """None too if the value's version is no longer the one that is given."""

    @abc.abstractmethod
    async def put(self, key: str, data: bytes, expected: str | None) -> Answer | None:
        """None if the version is not `expected`, which is empty for no value."""

    @abc.abstractmethod
    async def remove(self, key: str) -> None: ...

    @abc.abstractmethod
    async def names_in(self, folder: str) -> list[str]:
        """The keys directly in the folder, and its folders with their "/"."""

    async def keys_below(self, folder: str) -> list[str]:
        import asyncio

        names = await self.names_in(folder)
        below = await asyncio.gather(*(self.keys_below(it) for it in names if it.endswith("/")))
        return [it for it in names if not it.endswith("/")] + [it for some in below for it in some]

    def locate(self) -> bytes:
        """The path or URL that every key is put after, if that can be told."""
        found = location_of(self.store)
        return os.fsencode(found and found.rstrip("/") + "/")

    def start(self, method: str, arguments: tuple[Any, ...], finish: Callable[[Any], None]) -> None:
        event_loop.start(lambda: getattr(self, method)(*arguments), finish)

    async def get(self, key: str, span: Span, version: str) -> Answer | None:
        try:
            return await self.read(key, span, version)
        except self.absences:
            return None

    async def open(self, key: str, wants_whole: bool, wants_small: bool) -> Answer | None:
        try:
            found = None if wants_whole else await self.stat(key)
        except self.absences:
            found = None
        if found and found[0] > (_SMALL_BYTES if wants_small else 0):
            return found
        return await self.get(key, None, "")

    async def delete(self, key: str) -> None:
        try:
            await self.remove(key)
        except self.absences:
            return

    async def listing(self, prefix: str, is_deep: bool) -> list[bytes]:
        folder = prefix[: prefix.rfind("/") + 1]
        keys = await (self.keys_below if is_deep else self.names_in)(folder)
        return [it.encode(errors="surrogateescape") for it in set(keys) if it.startswith(prefix)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.single_writer)
