"""All that a conversion of arrays will store. Whatever is wrong with it shows before it begins.

The chunks come first, then other files, and the metadata last, so nobody opens half of it.
"""

import argparse
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Collection, Mapping
from typing import Any

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._base.unfinished import Marker
from einkorn._cli.convert import target_folder, target_zip
from einkorn._cli.convert.array_copy import ArrayCopy, PlainCopy, finish
from einkorn._cli.convert.target_folder import METADATA_KEYS, OWN_PREFIX, SOURCE_VERSIONS
from einkorn.arrays._images.axes import Order

_FILES_AT_ONCE = 8
_MOST_NAMED_LOSSES = 20
# The marker counts so many steps for each array that is done.
_STEPS_PER_ARRAY = 10**12


def keys_in(folder: ts.KvStore) -> list[bytes] | None:
    """Also those behind links. None if the store cannot be listed."""
    if folder._native.is_local():
        root = os.fsencode(folder.path)
        walk = os.walk(root, followlinks=True)
        paths = (os.path.join(inner, name) for inner, _, names in walk for name in names)
        return sorted(it[len(root) :] for it in paths if b".__lock" not in it[len(root) :])
    try:
        return folder.list().result()
    except (errors.UnsupportedError, errors.PermissionDeniedError):
        return None


def _without_chunks(keys: list[bytes], arrays: Mapping[str, Any]) -> list[bytes]:
    """`arrays` are by the folders of their chunks."""
    inside: dict[str, list[str]] = {folder: [] for folder in arrays}
    others = []
    for key in keys:
        name = os.fsdecode(key)
        folders = (name[: at + 1] for at in range(-1, len(name)) if at < 0 or name[at] == "/")
        folder = next((it for it in folders if it in inside), None)
        if folder is not None and name[len(folder) :].isascii():
            inside[folder].append(name[len(folder) :])
        else:
            others.append(key)
    for folder, names in inside.items():
        others += (
            os.fsencode(folder + it) for it in _core.other_keys(arrays[folder]._native, names)
        )
    return others


class Conversion:
    def __init__(self, source: Any, driver: str, arguments: argparse.Namespace) -> None:
        self.driver, self.arguments, self._source = driver, arguments, source
        self.metadata = ts.KvStore.open("memory://").result()
        self.copies: list[ArrayCopy] = []
        self._files: list[bytes] = []
        self._losses: list[str] = []

    def lose(self, path: str, *things: str) -> None:
        """Notes what the target cannot hold of the source's member at `path`."""
        self._losses += [f"{it} of {path.removesuffix('/')}" if path else it for it in things]

    def add_array(self, source: Any, spec: Any, path: str, order: Order | None = None) -> None:
        model = ts.open(spec, kvstore=self.metadata + path, create=True).result()
        order = range(source.rank) if order is None else order
        self.copies.append(PlainCopy(source, spec, model, path, order, self.arguments.memory))

    def add_files(
        self, arrays: Mapping[str, Any], nodes: Collection[str], own: Collection[str]
    ) -> bool:
        """Those that are neither chunks of the source's `arrays` nor, in the folders `nodes`, the
        metadata files `own`. Call it after the arrays. False if the source cannot be listed."""
        folder = self._source.kvstore
        if (keys := keys_in(folder)) is None:
            # The one such file that has a fixed name.
            self._files = [
                key for key in [b"OME/METADATA.ome.xml"] if "OME/" in nodes and key in folder
            ]
            return False
        others = _without_chunks(keys, arrays)
        free = set(
            _without_chunks(
                others, {path: model for it in self.copies for path, model in it.models.items()}
            )
        )
        for key in others:
            inner, slash, name = os.fsdecode(key).rpartition("/")
            is_metadata = inner + slash in nodes and name in METADATA_KEYS
            if (is_metadata and name in own) or key.startswith(OWN_PREFIX.encode()):
                continue
            if key in free and not (is_metadata and name != "info") and key not in self.metadata:
                self._files.append(key)
            else:
                self.lose("", f"the file {os.fsdecode(key)}")
        return True

    def run(self, folder: ts.KvStore, kind: type) -> dict[str, Any]:
        """`kind` is that of the target, an array or a group. It may be a zip file."""
        if self._losses and not self.arguments.allow_loss:
            more = len(self._losses) - _MOST_NAMED_LOSSES
            raise errors.UnsupportedError(
                f"the target cannot hold {'; '.join(self._losses[:_MOST_NAMED_LOSSES])}"
                f"{f'; and {more:,} more' if more > 0 else ''}. Pass --allow-loss to go without"
            )
        target_folder.check_apart([self._source, *(it.source for it in self.copies)], folder)
        documents = {os.fsdecode(key): self.metadata[key].decode() for key in self.metadata}
        job = json.dumps([[copy.job() for copy in self.copies], documents], sort_keys=True)
        fill = target_zip.fill if target_zip.is_zip(folder) else target_folder.fill
        resumed = fill(
            folder,
            {"arrays": hashlib.sha256(job.encode()).hexdigest()},
            self._write,
            self.arguments,
            kind,
        )
        lost = {"lost": self._losses} if self._losses else {}
        return {"target": self.arguments.target, "format": self.driver, "resumed": resumed} | lost

    def _write(self, folder: ts.KvStore, marker: Marker) -> None:
        finished, steps = divmod(self._forget_what_changed(folder, marker), _STEPS_PER_ARRAY)
        for number, copy in enumerate(self.copies[finished:], finished):
            first = number * _STEPS_PER_ARRAY
            note = functools.partial(lambda first, it: marker.record(first + it), first)
            copy.run(folder, steps if number == finished else 0, note)
            note(_STEPS_PER_ARRAY)
        for at in range(0, len(self._files), _FILES_AT_ONCE):
            reads = {
                it: self._source.kvstore.read(it) for it in self._files[at : at + _FILES_AT_ONCE]
            }
            values = {key: read.result() for key, read in reads.items()}
            finish(
                [folder.write(key, it.value) for key, it in values.items() if it.state == "value"]
            )
        target_folder.copy_metadata(self.metadata, folder, list(self.metadata))

    def _forget_what_changed(self, folder: ts.KvStore, marker: Marker) -> int:
        """Returns the steps that an earlier run made for arrays that are still the same."""
        versions = [copy.version() for copy in self.copies]
        known, done = folder.read(SOURCE_VERSIONS).result().value.split(), marker.done or 0
        if known != versions:
            pairs = itertools.zip_longest(versions, known)
            same = next(i for i, (now, then) in enumerate(pairs) if now != then)
            if marker.done is not None:
                marker.record(done := min(done, same * _STEPS_PER_ARRAY))
                finish([folder.write(key, None) for key in self.metadata])
                for path in (path for copy in self.copies[same:] for path in copy.models):
                    target_folder.clear(folder + path)
            folder[SOURCE_VERSIONS] = b" ".join(versions)
        return done
