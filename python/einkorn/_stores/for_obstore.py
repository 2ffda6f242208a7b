"""The adapter for obstore's stores, alone or in zarr-python's `ObjectStore`."""

import json
from typing import Any

from einkorn._stores.adapter import Adapter, Answer, Span, answer_of


def _version_of(facts: Any) -> str:
    named = {name: facts[name] for name in ("e_tag", "version") if facts[name]}
    return json.dumps(named) if "e_tag" in named else ""


class ObstoreAdapter(Adapter):
    def __init__(self, store: Any, single_writer: bool) -> None:
        import obstore

        super().__init__(store, single_writer)
        self.read_only = getattr(store, "read_only", False)
        self._inner = getattr(store, "store", store)
        self.name = f"<{type(self._inner).__name__} at {id(self._inner):#x}>"
        self.is_conditional = not isinstance(
            self._inner, obstore.store.LocalStore | obstore.store.HTTPStore
        )

    async def stat(self, key: str) -> Answer | None:
        facts = await self._inner.head_async(key)
        return facts["size"], _version_of(facts), None

    async def read(self, key: str, span: Span, version: str) -> Answer | None:
        from obstore.exceptions import PreconditionError

        options: dict[str, Any] = {"range": span} if span else {}
        options |= {"if_match": json.loads(version)["e_tag"]} if version else {}
        try:
            reply = await self._inner.get_async(key, options=options)
        except PreconditionError:
            return None
        found = _version_of(reply.meta)
        return answer_of(await reply.bytes_async(), found)

    async def put(self, key: str, data: bytes, expected: str | None) -> Answer | None:
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        if expected and not expected.startswith("{"):
            return None
        mode = None if expected is None else json.loads(expected) if expected else "create"
        try:
            return len(data), _version_of(await self._inner.put_async(key, data, mode=mode)), None
        except (AlreadyExistsError, PreconditionError):
            if expected is None:
                raise
            return None

    async def remove(self, key: str) -> None:
        await self._inner.delete_async(key)

    async def names_in(self, folder: str) -> list[str]:
        found = await self._inner.list_with_delimiter_async(folder or None)
        return [it["path"] for it in found["objects"]] + [
            f"{it}/" for it in found["common_prefixes"]
        ]

    async def keys_below(self, folder: str) -> list[str]:
        return [it["path"] async for page in self._inner.list(folder or None) for it in page]
