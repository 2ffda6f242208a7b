"""Adapters for zarr-python's stores."""

import re
from typing import Any

from einkorn import errors
from einkorn._stores.adapter import Adapter, Answer, Span, answer_of


class ZarrAdapter(Adapter):
    def __init__(self, store: Any, single_writer: bool) -> None:
        import zarr.core.buffer
        import zarr.storage

        is_in_memory = isinstance(store, zarr.storage.MemoryStore)
        super().__init__(store, single_writer or is_in_memory)
        self._lists_all = is_in_memory
        self.read_only = store.read_only or not store.supports_writes
        self._prototype = zarr.core.buffer.cpu.buffer_prototype

    async def stat(self, key: str) -> Answer | None:
        await self.store._ensure_open()
        size = await self.store.getsize(key)
        # A folder has a size too.
        return (size, "", None) if size and await self.read(key, (0, 1), "") else None

    async def read(self, key: str, span: Span, version: str) -> Answer | None:
        from zarr.abc.store import RangeByteRequest

        await self.store._ensure_open()
        value = await self.store.get(key, self._prototype, span and RangeByteRequest(*span))
        return None if value is None else answer_of(value.as_numpy_array())

    async def put(self, key: str, data: bytes, expected: str | None) -> Answer | None:
        await self.store._ensure_open()
        await self.store.set(key, self._prototype.buffer.from_bytes(data))
        return len(data), "", None

    async def remove(self, key: str) -> None:
        # Some stores would delete a whole folder of that name.
        if await self.get(key, (0, 1), "") is not None:
            await self.store.delete(key)

    async def _check_listing(self, folder: str) -> None:
        if not self.store.supports_listing:
            raise errors.UnsupportedError(f"cannot list {self.name}/{folder}: it has no listings")
        await self.store._ensure_open()

    async def names_in(self, folder: str) -> list[str]:
        import asyncio

        await self._check_listing(folder)
        keys = [folder + name.strip("/") async for name in self.store.list_dir(folder.rstrip("/"))]
        values = await asyncio.gather(*(self.get(key, (0, 1), "") for key in keys))
        return [key if value else key + "/" for key, value in zip(keys, values, strict=True)]

    async def keys_below(self, folder: str) -> list[str]:
        # A store of files passes over links, and over folders that it fails to read.
        if not self._lists_all:
            return await super().keys_below(folder)
        await self._check_listing(folder)
        return [key async for key in self.store.list_prefix(folder)]


class IcechunkAdapter(ZarrAdapter):
    """Icechunk raises for a key that is not Zarr v3's, even to read. It has one writer."""

    _KEY = re.compile(r"(.*/)?(zarr\.json|c(/\d+)*)")

    def __init__(self, store: Any, single_writer: bool) -> None:
        super().__init__(store, True)
        self._lists_all = True

    async def _may_have(self, key: str) -> bool:
        """A chunk's key is one only below an array, and "c" may also be the name of a node."""
        if not (match := self._KEY.fullmatch(key)):
            return False
        if match[2] == "zarr.json":
            return True
        node = await super().read(f"{match[1] or ''}zarr.json", None, "")
        return node is not None and b'"chunk_grid"' in bytes(node[2] or b"")

    async def stat(self, key: str) -> Answer | None:
        return await super().stat(key) if await self._may_have(key) else None

    async def read(self, key: str, span: Span, version: str) -> Answer | None:
        if not self._KEY.fullmatch(key):
            return None
        try:
            return await super().read(key, span, version)
        except Exception:
            if await self._may_have(key):
                raise
            return None

    async def put(self, key: str, data: bytes, expected: str | None) -> Answer | None:
        if not self._KEY.fullmatch(key):
            raise errors.UnsupportedError(f"cannot write {key}: Icechunk holds only Zarr v3")
        return await super().put(key, data, expected)

    async def keys_below(self, folder: str) -> list[str]:
        # It lists only whole nodes.
        while folder and await self.get(folder + "zarr.json", None, "") is None:
            folder = folder[: folder.rfind("/", 0, -1) + 1]
        return await super().keys_below(folder)
