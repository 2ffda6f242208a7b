"""A zip file that arrays are converted into. They are made beside it, and then packed."""

import argparse
import os
import zipfile
from collections.abc import Callable
from typing import Any

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._base.unfinished import Marker
from einkorn._cli.convert import target_folder
from einkorn._cli.terminal import progress

_PIECE_BYTES = 16 << 20


def is_zip(folder: ts.KvStore) -> bool:
    return folder.path.lower().endswith(".zip/")


class _Sink:
    def __init__(self, upload: _core.Upload) -> None:
        self._upload = upload

    def write(self, data: bytes) -> int:
        self._upload.append(bytes(data))
        return len(data)

    def flush(self) -> None:
        """Nothing appears before the commit anyway."""


def _pack(folder: ts.KvStore, file: ts.KvStore) -> None:
    """The entries are stored as they are, so that they can be read in ranges."""
    keys = [key for key in map(os.fsdecode, folder) if not key.startswith(target_folder.OWN_PREFIX)]
    upload = _core.Upload.begin(file._native)
    sink: Any = _Sink(upload)
    with zipfile.ZipFile(sink, "w") as archive, progress(len(keys), " files") as advance:
        for key in keys:
            entry = zipfile.ZipInfo(key)
            entry.file_size, entry.external_attr = (folder + key)._native.size() or 0, 0o644 << 16
            size = entry.file_size
            with archive.open(entry, "w") as out:
                for at in range(0, size, _PIECE_BYTES):
                    span = slice(at, min(at + _PIECE_BYTES, size))
                    out.write(folder.read(key, byte_range=span).result().value)
            advance(1)
    upload.commit()


def fill(
    folder: ts.KvStore,
    job: dict[str, Any],
    write: Callable[[ts.KvStore, Marker], None],
    arguments: argparse.Namespace,
    kind: type,
) -> bool:
    """As `target_folder.fill`. It replaces nothing but a zip file."""
    file = folder.copy()
    file.path = folder.path[:-1]
    if (size := file._native.size()) is None:
        is_zip_file, exists = False, bool(folder._native.members())
    else:
        start = file.read("", byte_range=slice(0, min(size, 2))).result().value
        is_zip_file, exists = start == b"PK", True
    if exists and not (is_zip_file and arguments.overwrite):
        advice = "; pass --overwrite to replace it" if is_zip_file else ", and is no zip file"
        raise errors.AlreadyExistsError(f"{arguments.target} exists{advice}")

    def write_and_pack(place: ts.KvStore, marker: Marker) -> None:
        write(place, marker)
        _pack(place, file)

    beside = file + f".{target_folder.OWN_PREFIX}/"
    own = argparse.Namespace(**vars(arguments) | {"overwrite": True})
    resumed = target_folder.fill(beside, job, write_and_pack, own, kind)
    target_folder.remove_folder(beside)
    return resumed
