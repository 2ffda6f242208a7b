"""The folder that an array or a group is converted into."""

import contextlib
import os
from typing import Any

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli import finding
from einkorn._cli.unfinished import MARKER, Marker

_METADATA_KEYS = ("zarr.json", ".zarray", ".zgroup", ".zmetadata", "attributes.json", "info")


def check_apart(source: Any, folder: Any) -> None:
    def place(store: Any) -> str:
        is_file = store.url.startswith("file://")
        return os.path.join(os.path.realpath(store.path), "") if is_file else str(store.url)

    if source.kvstore is not None:
        shorter, longer = sorted(map(place, (source.kvstore, folder)), key=len)
        if longer.startswith(shorter):
            raise errors.InvalidArgumentError("the target must lie apart from the source")


def prepare_folder(folder: Any, marker: Marker, name: str, overwrite: bool, kind: type) -> None:
    """Leaves only the marker in it. It replaces nothing but a `kind`, or an unfinished one."""
    is_ours = marker.exists or isinstance(finding.open_node(folder), kind)
    if not is_ours and folder.list().result():
        what = "a group" if kind is ts.Group else "an array"
        raise errors.AlreadyExistsError(
            f"{name} holds something other than {what}, and is left alone"
        )
    if is_ours and not overwrite:
        marker.refuse_other_job(name)
        raise errors.AlreadyExistsError(f"{name} exists; pass --overwrite to replace it")
    if is_ours:
        marker.record(None)
        # The old array or group stops being one before it loses any chunks.
        for key in _METADATA_KEYS:
            del folder[key]
        folder.delete_range(ts.KvStore.KeyRange("", MARKER)).result()
        folder.delete_range(ts.KvStore.KeyRange(MARKER + "\0", "")).result()
        if folder.url.startswith("file://"):
            # An empty folder may have the name of one of the new chunks.
            for inner, _, _ in os.walk(folder.path, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(inner)
    marker.record(0)
