"""Writes a data set. xarray encodes it and makes the metadata, and einkorn writes the chunks."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._stores.for_zarr import IcechunkAdapter
from einkorn._xarray.nodes import open_array, parse_document
from einkorn.arrays._context import PYTHON_STORE
from einkorn.arrays._kvstore import open_folder
from einkorn.arrays._own_target import arrays_within

# Of Dask's blocks that are fetched from a cluster at a time.
_FETCHED_BYTES = 256 << 20


def _store_lazy(sources: list[Any], targets: list[Any], regions: list[Any]) -> None:
    """A transaction does not cross processes, so this one writes all the blocks."""
    import dask.array
    import dask.local
    import dask.threaded

    if dask.base.get_scheduler(collections=sources) in (dask.threaded.get, dask.local.get_sync):
        dask.array.store(sources, targets, lock=False, regions=regions)
        return
    for source, target, region in zip(sources, targets, regions, strict=True):
        places = dask.array.core.slices_from_chunks(source.chunks)
        blocks = zip(places, source.to_delayed().ravel(), strict=True)
        count = max(_FETCHED_BYTES * source.npartitions // max(source.nbytes, 1), 1)
        while some := list(itertools.islice(blocks, count)):
            for (place, _), block in zip(some, dask.compute(*(it for _, it in some)), strict=True):
                target[dask.array.optimization.fuse_slice(region, place) if place else ()] = block


class _Writer:
    """It has the method by which xarray hands over each variable's values."""

    def __init__(self) -> None:
        self._writes: list[tuple[Any, Any, Any]] = []

    def add(self, source: Any, target: Any, region: Any = None) -> None:
        self._writes.append((source, target, region or (slice(None),) * source.ndim))

    def write(self, metadata: Any, folder: ts.KvStore) -> None:
        lazy: list[tuple[Any, Any, Any]] = []
        for source, target, region in self._writes:
            key = f"{target.path}/{'.zarray' if target.metadata.zarr_format == 2 else 'zarr.json'}"
            document = parse_document(folder, key, metadata.value_of(key))
            stored, fields = open_array(folder + f"{target.path}/", document, True)
            array = stored.np
            if fields is not None:
                source = source.astype(fields).view(array.dtype)
            if hasattr(source, "dask"):
                lazy.append((source, array, region))
            else:
                array[region] = np.asarray(source)
        if lazy:
            _store_lazy(*map(list, zip(*lazy, strict=True)))


def _choose_mode(mode: str | None, append_dim: Any, region: Any) -> str:
    modes: tuple[str, ...] = ("w-", "w", "a", "a-", "r+")
    if append_dim is not None:
        modes = ("a", "a-")
    elif region is not None:
        modes = ("r+", "a", "a-")
    if mode is not None and mode not in modes:
        raise errors.InvalidArgumentError(f"the mode {mode!r} is none of {', '.join(modes)}")
    return mode or modes[0]


def _apart_from(dataset: Any, folder: ts.KvStore) -> Any:
    """The data set, in a form that outlives what is in the folder."""
    dataset, place = dataset.copy(), folder._native.location()
    for name, variable in dataset.variables.items():
        if variable.chunks is None:
            variable.load()
            continue
        read = (
            it for array in arrays_within(variable.data) for it in array._native.stored_folders()
        )
        if any(it.location().startswith(place) for it in read):
            raise errors.InvalidArgumentError(
                f'{name} is read from {folder._name()}, which mode="w" would first remove. '
                "Load it, or write to another place"
            )
    return dataset


def _may_have_other_copies(folder: ts.KvStore, group: str) -> bool:
    """Of Zarr v2's consolidated metadata: above the folder, or on the way down to the group."""
    inner = itertools.accumulate(f"{name}/" for name in group.split("/") if name)
    real = os.path.realpath(folder.path) if folder._native.is_local() else folder.path
    for path in {folder.path, real} - {"", "/"}:
        parent = folder.copy()
        parent.path = "".join(path.rstrip("/").rpartition("/")[:2])
        if ".zgroup" in parent:
            return True
    return any(f"{path}.zmetadata" in folder for path in inner)


def to_zarr(
    dataset: Any,
    place: Any,
    *,
    mode: str | None = None,
    group: str | None = None,
    encoding: Mapping[Hashable, Any] | None = None,
    append_dim: Hashable | None = None,
    region: Any = None,
    zarr_format: int | None = None,
    context: ts.Context | None = None,
) -> None:
    """Stores what `Dataset.to_zarr` would. On a filesystem, all of it lands or none of it does.

    In a bucket, the chunks are written first and the shapes last.

    >>> import xarray as xr
    >>> from einkorn.xarray import to_zarr
    >>> to_zarr(xr.Dataset({"rain": ("day", [0, 4])}), "rain.zarr", zarr_format=2)
    >>> xr.open_zarr("rain.zarr").rain.values
    array([0, 4])
    """
    import_extra("zarr", "xarray", "to_zarr")
    import xarray

    from einkorn._xarray.held_metadata import HeldMetadata

    if not isinstance(dataset, xarray.Dataset):
        raise errors.WrongTypeError(f"to_zarr needs a Dataset, not a {type(dataset).__name__}")
    for name in dataset.variables:
        if not isinstance(name, str) or name in ("", ".", "..") or "/" in name:
            raise errors.InvalidArgumentError(f"{name!r} is no name for a variable in Zarr")
    mode, folder = _choose_mode(mode, append_dim, region), open_folder(place, context)
    is_icechunk = isinstance(
        _core.adapter_of(folder._native.context().find(PYTHON_STORE)), IcechunkAdapter
    )
    with contextlib.ExitStack() as stack:
        if folder._native.is_atomic() and folder.transaction is None:
            # What is in memory already need not go to a temporary file.
            loaded = sum(it.nbytes for it in dataset.variables.values() if it.chunks is None)
            transaction = ts.Transaction(atomic=True, memory_bytes=(256 << 20) + 2 * loaded)
            folder = folder.with_transaction(stack.enter_context(transaction))
        elif mode == "w" and folder.transaction is None:
            dataset = _apart_from(dataset, open_folder(folder / (group or "").strip("/")))
        metadata, writer = HeldMetadata(folder, not is_icechunk), _Writer()
        store = xarray.backends.ZarrStore.open_group(
            metadata,
            mode=mode,
            group=group,
            consolidate_on_close=mode != "r+" and not is_icechunk,
            append_dim=append_dim,
            write_region=region,
            # Blocks that share a chunk are merged safely.
            safe_chunks=False,
            zarr_format=zarr_format,
        )
        dataset = store._validate_and_autodetect_region(dataset)
        store._validate_encoding(encoding or {})
        dataset.dump_to_store(store, writer=writer, encoding=encoding or {})
        if is_icechunk:
            metadata.store_held()
        writer.write(metadata, folder)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            store.close()
        is_changed = bool(metadata.held)
        metadata.store_held()
        driver = "zarr" if store.zarr_group.metadata.zarr_format == 2 else "zarr3"
        written = open_folder(folder / (group or "").strip("/"))._native
        try:
            if is_changed and _core.find_stale_copies(written, driver):
                _core.update_consolidated(written, driver)
        except errors.CorruptDataError:
            # The library reads no lone surrogate, and need not if xarray has made the only copy.
            if driver != "zarr" or mode == "r+" or _may_have_other_copies(folder, group or ""):
                raise
