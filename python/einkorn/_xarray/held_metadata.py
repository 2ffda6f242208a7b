"""The store through which xarray reads and writes metadata. It holds that until the data is in."""

import builtins
import os
from collections.abc import AsyncIterator, Iterable
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

import einkorn.arrays as ts
from einkorn import errors

_METADATA_NAMES = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


class HeldMetadata(Store):  # type: ignore[misc]
    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, folder: ts.KvStore, can_consolidate: bool) -> None:
        super().__init__()
        self._folder, self._can_consolidate = folder, can_consolidate
        self._seen: dict[str, Any] = {}
        self.held: dict[str, bytes] = {}

    @property
    def supports_consolidated_metadata(self) -> bool:
        return self._can_consolidate

    def __eq__(self, other: object) -> bool:
        return self is other

    def __str__(self) -> str:
        return self._folder._name()

    def value_of(self, key: str) -> bytes:
        return self.held[key] if key in self.held else self._folder[key]

    async def _stored(self, key: str) -> Any:
        """Metadata is read once, and its write is conditional on what that read found."""
        if key not in self._seen:
            found = await self._folder.read(key)
            if not key.endswith(_METADATA_NAMES):
                return found
            self._seen.setdefault(key, found)
        return self._seen[key]

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if (value := self.held.get(key)) is None:
            if (found := await self._stored(key)).state != "value":
                return None
            value = found.value
        if isinstance(byte_range, RangeByteRequest):
            value = value[byte_range.start : byte_range.end]
        elif byte_range is not None:
            is_offset = isinstance(byte_range, OffsetByteRequest)
            value = value[byte_range.offset if is_offset else -byte_range.suffix :]
        return prototype.buffer.from_bytes(value)

    async def get_partial_values(
        self, prototype: Any, key_ranges: Iterable[Any]
    ) -> builtins.list[Any]:
        return [await self.get(key, prototype, span) for key, span in key_ranges]

    async def exists(self, key: str) -> bool:
        return key in self.held or (await self._stored(key)).state == "value"

    async def set(self, key: str, value: Any) -> None:
        found, self.held[key] = await self._stored(key), value.to_bytes()
        if found.state == "value" and found.value == self.held[key]:
            del self.held[key]
        elif found.state == "value":
            self._folder._native.require_conditions(key.encode())

    async def delete(self, key: str) -> None:
        self.held.pop(key, None)
        self._seen.pop(key, None)
        await self._folder.write(key, None)

    async def delete_dir(self, prefix: str) -> None:
        folder = prefix.rstrip("/") + "/" if prefix else ""
        for known in self.held, self._seen:
            for key in [key for key in known if key.startswith(folder)]:
                del known[key]
        # An array or a group stops being one before it loses any chunks.
        for name in _METADATA_NAMES:
            await self.delete(folder + name)
        await (self._folder + folder).delete_range(ts.KvStore.KeyRange())

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        stored = (prefix + os.fsdecode(key) for key in await (self._folder + prefix).list())
        for key in sorted({*stored, *(key for key in self.held if key.startswith(prefix))}):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        folder = prefix.rstrip("/") + "/" if prefix else ""
        keys = [key.removeprefix(folder) for key in self.held if key.startswith(folder)]
        keys += map(os.fsdecode, (self._folder + folder)._native.members())
        for name in sorted({key.partition("/")[0] for key in keys}):
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    def store_held(self) -> None:
        """A group's metadata comes after its members', and the consolidated copy last."""
        for key in sorted(
            self.held, key=lambda it: (-it.count("/"), it.endswith(".zmetadata"), it)
        ):
            expected = self._seen[key].stamp.generation if key in self._seen else None
            value = self.held.pop(key)
            if not self._folder.write(key, value, if_equal=expected).result().generation:
                raise errors.ConflictError(f"{self}{key} was changed by another writer meanwhile")
            self._seen.pop(key, None)
