"""The folder that arrays are converted into. An old array or group stays until the new is whole."""

import argparse
import contextlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterable
from typing import Any

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._base.unfinished import MARKER, Marker
from einkorn._cli import finding
from einkorn._cli.convert.array_copy import finish
from einkorn.arrays._kvstore import open_folder

# The last ones make a folder an array or a group.
METADATA_KEYS = (
    ".zattrs",
    ".zmetadata",
    "zarr.json",
    ".zarray",
    ".zgroup",
    "attributes.json",
    "info",
)
# Of the names that a conversion keeps in its target until it is done.
OWN_PREFIX = MARKER.removesuffix(".json")
_OWN_KEYS = ts.KvStore.KeyRange(OWN_PREFIX + ".", OWN_PREFIX + "/")
# It holds the version of each source array's chunks when the conversion began.
SOURCE_VERSIONS = OWN_PREFIX + ".sources"


def _local_path(folder: ts.KvStore) -> str | None:
    return os.path.realpath(folder.path) if folder._native.is_local() else None


def check_apart(sources: Iterable[Any], folder: ts.KvStore) -> None:
    for source in sources:
        if source.kvstore is not None:
            shorter, longer = sorted(
                (it._native.location() for it in (source.kvstore, folder)), key=len
            )
            if longer.startswith(shorter):
                raise errors.InvalidArgumentError("the target must lie apart from the source")


def clear(folder: ts.KvStore) -> None:
    """Leaves only the conversion's own files."""
    # An array or a group stops being one before it loses any chunks.
    finish([folder.write(key, None) for key in METADATA_KEYS if key in folder])
    folder.delete_range(ts.KvStore.KeyRange("", _OWN_KEYS.inclusive_min)).result()
    folder.delete_range(ts.KvStore.KeyRange(_OWN_KEYS.exclusive_max, "")).result()
    if path := _local_path(folder):
        # An empty folder may have the name of one of the new chunks.
        for inner, _, _ in os.walk(path, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(inner)


def copy_metadata(source: ts.KvStore, target: ts.KvStore, keys: list[bytes]) -> None:
    """A group's comes after its members'."""

    def turn(key: bytes) -> tuple[int, int]:
        return -key.count(b"/"), METADATA_KEYS.index(os.fsdecode(key).rpartition("/")[2])

    for _, together in itertools.groupby(sorted(keys, key=turn), turn):
        values = {key: source[key] for key in together}
        finish([target.write(key, value) for key, value in values.items()])


def _place_beside(folder: ts.KvStore) -> ts.KvStore:
    """Where a replacement is written: beside the folder if that can be renamed, or else in it."""
    path = _local_path(folder)
    parent, name = os.path.split(path or "/")
    # A shell that is in the folder would be left in the old one.
    is_current = os.path.join(os.getcwd(), "").startswith(os.path.join(parent, name, ""))
    if path and os.access(parent, os.W_OK) and not os.path.ismount(path) and not is_current:
        return open_folder(os.path.join(parent, f".{name}.{OWN_PREFIX}"))
    return folder + f"{OWN_PREFIX}.new/"


def remove_folder(folder: ts.KvStore) -> None:
    folder.delete_range(ts.KvStore.KeyRange()).result()
    if path := _local_path(folder):
        shutil.rmtree(path, ignore_errors=True)


def _swap(new: ts.KvStore, folder: ts.KvStore, marker: Marker) -> None:
    if (path := _local_path(folder)) and not new.path.startswith(folder.path):
        shutil.copymode(path, new.path)
        # The marker goes with it, so another run would find the job done but for the tidying.
        if _core.exchange_folders(new.path, path + "/"):
            return
    marker.record(None)
    clear(folder)
    metadata = {key for key in new if os.fsdecode(key).rpartition("/")[2] in METADATA_KEYS}
    later = sorted({*metadata, MARKER.encode(), SOURCE_VERSIONS.encode()})
    for begin, end in zip([b"", *(key + b"\0" for key in later)], [*later, b""], strict=True):
        new.experimental_copy_range_to(folder, ts.KvStore.KeyRange(begin, end)).result()
    copy_metadata(new, folder, list(metadata))
    del new[MARKER]


def fill(
    folder: ts.KvStore,
    job: dict[str, Any],
    write: Callable[[ts.KvStore, Marker], None],
    arguments: argparse.Namespace,
    kind: type,
) -> bool:
    """Has `write` make the target, and returns whether that went on from an earlier run.

    It replaces nothing but a `kind`, or an unfinished conversion.
    """
    marker, beside, name = Marker(folder, MARKER, job), _place_beside(folder), arguments.target
    place, progress = folder, marker
    if marker.done is None and (marker.exists or isinstance(finding.open_node(folder), kind)):
        if not arguments.overwrite:
            marker.refuse_other_job(name)
            raise errors.AlreadyExistsError(f"{name} exists; pass --overwrite to replace it")
        # One folder further down, it is no member of a group that the target is in.
        place = beside + "whole/"
        progress = Marker(place, MARKER, job)
        if progress.done is None:
            remove_folder(beside)
    elif marker.done is None and folder.list().result():
        what = "a group" if kind is ts.Group else "an array"
        raise errors.AlreadyExistsError(
            f"{name} holds something other than {what}, and is left alone"
        )
    if progress.done is None:
        progress.record(0)
    write(place, progress)
    if place is not folder:
        _swap(place, folder, marker)
    for driver in ("zarr", "zarr3"):
        _core.update_consolidated(folder._native, driver)
    if place is not folder or marker.done is not None:
        remove_folder(beside)
    finish([folder.write(key, None) for key in (MARKER, SOURCE_VERSIONS)])
    return progress.done is not None
