"""The adapter for fsspec's mappers, and for the URLs that only fsspec knows.

It never asks `exists` or `find`, which turn every error into an absence.
"""

import contextlib
import os
import pathlib
import posixpath
from typing import Any

from einkorn import _core, errors
from einkorn._stores.adapter import Adapter, Answer, Span, answer_of
from einkorn._stores.event_loop import blocking

# The members of `info` that change with a value, in one filesystem or another.
_VERSION_NAMES = ("etag", "generation", "blob_id", "mtime", "lastmodified", "last_modified", "ino")
# The end of a name that is no key, as in the store of files.
_HIDDEN = ".__lock"


class FsspecAdapter(Adapter):
    absences = (*Adapter.absences, IsADirectoryError, NotADirectoryError)

    def __init__(self, store: Any, single_writer: bool) -> None:
        from fsspec.implementations.local import LocalFileSystem

        self._fs, self._root = store.fs, store.root.rstrip("/") + "/"
        is_in_memory = self._fs.protocol == "memory"
        self._is_local = isinstance(self._fs, LocalFileSystem)
        super().__init__(store, single_writer or is_in_memory)
        self.name = f"<{type(self._fs).__name__} at {id(self._fs):#x}>{self._root[:-1]}"
        if store.root == "" and self._fs.root_marker == "":
            self._root = ""

    async def stat(self, key: str) -> Answer | None:
        def look() -> Any:
            self._fs.invalidate_cache(self._root + key)
            return self._fs.info(self._root + key)

        facts = await blocking(look)
        if facts["type"] == "directory" or facts.get("size") is None or facts.get("islink"):
            return None
        named = [str(it) for name, it in sorted(facts.items()) if name.lower() in _VERSION_NAMES]
        return facts["size"], " ".join(named), None

    async def read(self, key: str, span: Span, version: str) -> Answer | None:
        bounds = {"start": span[0], "end": span[1]} if span else {}
        return answer_of(await blocking(lambda: self._fs.cat_file(self._root + key, **bounds)))

    async def put(self, key: str, data: bytes, expected: str | None) -> Answer | None:
        def write() -> None:
            self._fs.mkdirs(posixpath.dirname(self._root + key), exist_ok=True)
            if not self._is_local:
                self._fs.pipe_file(self._root + key, data)
                return
            # Or a reader, or a kill, would find half of it.
            self._fs.pipe_file(staged := f"{self._root}{key}.{os.urandom(8).hex()}{_HIDDEN}", data)
            os.replace(staged, self._root + key)

        await blocking(write)
        return len(data), "", None

    async def remove(self, key: str) -> None:
        await blocking(lambda: self._fs.rm_file(self._root + key))

    async def names_in(self, folder: str) -> list[str]:
        path = self._root + folder

        def look() -> list[str]:
            self._fs.invalidate_cache(path)
            entries = []
            with contextlib.suppress(*self.absences):
                entries = self._fs.ls(path, detail=True)
            return [
                folder + posixpath.basename(name) + "/" * self._is_folder(it)
                for it in entries
                # A file is listed as itself.
                if (name := it["name"].strip("/")) != path.strip("/") and not name.endswith(_HIDDEN)
            ]

        return await blocking(look)

    def _is_folder(self, entry: dict[str, Any]) -> bool:
        """A link to a folder is one, unless it leads back to where it was reached from."""
        if not entry.get("islink") and entry["type"] != "link":
            return bool(entry["type"] == "directory")
        link = pathlib.Path(entry["name"])
        if self._is_local and os.path.realpath(link) in map(os.path.realpath, link.parents):
            return False
        with contextlib.suppress(*self.absences):
            return bool(self._fs.info(entry["name"])["type"] == "directory")
        return False


def adapter_for_url(url: str) -> Adapter:
    """`url` ends before the path."""
    scheme = url.partition("://")[0]
    refusal = f"there is no store for {scheme}:// URLs"
    try:
        import fsspec

        if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
            raise errors.UnsupportedError(
                f"{refusal}; use a path, {', '.join(_core.store_schemes())} or a scheme of fsspec's"
            )
        fs, root = fsspec.core.url_to_fs(url + "/" if "?" not in url else url)
    except ImportError as error:
        raise errors.UnsupportedError(f"{refusal} without another package: {error}") from error
    return FsspecAdapter(fs.get_mapper(root), False)
