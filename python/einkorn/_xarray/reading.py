"""The engine "einkorn". It gives xarray raw lazy arrays, whose dates and masks xarray decodes."""

import base64
import struct
from typing import Any

import numpy as np
import xarray
from xarray.backends import (
    AbstractDataStore,
    BackendArray,
    BackendEntrypoint,
    StoreBackendEntrypoint,
)
from xarray.core import indexing

import einkorn.arrays as ts
from einkorn import errors
from einkorn._xarray.nodes import Node, find_nodes, open_array
from einkorn.arrays._mask import decode_mask

_NAMES = "_ARRAY_DIMENSIONS"
_DECODING = (
    "mask_and_scale",
    "decode_times",
    "concat_characters",
    "decode_coords",
    "use_cftime",
    "decode_timedelta",
)


class _LazyArray(BackendArray):  # type: ignore[misc]
    def __init__(self, array: ts.TensorStore, fields: np.dtype[Any] | None) -> None:
        self._array, self._view, self._fields = array, array.np, fields
        self.shape, self.dtype = self._view.shape, self._view.dtype if fields is None else fields
        if array.dtype.name == "ustring" and hasattr(np.dtypes, "StringDType"):
            self.dtype = np.dtypes.StringDType()
        self._whole: ts.Future[np.ndarray] | None = None

    def fetch(self) -> None:
        """Starts the read of all of it, for the first one who wants it."""
        self._whole = self._array.read()

    def __getitem__(self, key: Any) -> np.ndarray:
        if self._whole is not None:
            values = self._typed(self._view._join(self._whole.result()))
            picked = indexing.apply_indexer(indexing.NumpyIndexingAdapter(values), key)
            return np.array(picked)
        is_outer = not isinstance(key, indexing.VectorizedIndexer)
        return self._typed(self._view._read_along_axes(key.tuple, is_outer))

    def _typed(self, values: np.ndarray) -> np.ndarray:
        if self._fields is None:
            return values.astype(self.dtype, copy=False)
        return np.asarray(values, self._view.dtype).view(self._fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyArray, (self._array, self._fields)


def _shown(attributes: dict[str, Any]) -> dict[str, Any]:
    """Without those that netCDF keeps for itself."""
    return {name: it for name, it in attributes.items() if not name.lower().startswith("_nc")}


def _dimensions(node: Node, document: dict[str, Any], name: str) -> tuple[str, ...]:
    names = document.get("dimension_names") or node.attributes.get(_NAMES)
    if names is None:
        netcdf = {key.lower(): it for key, it in (document | node.attributes).items()}
        given = netcdf.get("_nczarr_array", {})
        paths = given.get("dimension_references", given.get("dimrefs", []))
        names = [path.rpartition("/")[2] for path in paths]
    if len(names) != len(document["shape"]) or None in names:
        raise errors.MissingKeyError(
            f"xarray needs a name for each dimension of {name}, in dimension_names or {_NAMES}"
        )
    return tuple(names)


def _fill_value(array: ts.TensorStore, document: dict[str, Any], dtype: Any) -> Any:
    if document.get("fill_value") is None or (fill := array.fill_value) is None:
        return None
    is_bytes = dtype.kind == "S" or dtype.names
    return np.frombuffer(fill.tobytes(), dtype)[0] if is_bytes else fill[()]


def _mask(array: ts.TensorStore, node: Node, document: dict[str, Any], dtype: Any) -> Any:
    """In Zarr v2 it is the fill value, and in v3 an attribute."""
    if document["zarr_format"] == 2:
        if (fill := _fill_value(array, document, dtype)) is None:
            return node.attributes.get("_FillValue")
        return fill
    given = node.attributes.get("_FillValue")
    try:
        if dtype.kind == "S" and given is not None:
            return base64.b64decode(given)
        return decode_mask(given) if dtype.kind in "fc" else given
    except (ValueError, TypeError, struct.error):
        name = array.kvstore and array.kvstore._name()
        raise errors.CorruptDataError(f"the _FillValue of {name} is not valid: {given!r}") from None


def _variable(folder: ts.KvStore, name: str, node: Node, document: dict[str, Any]) -> Any:
    array, fields = open_array(folder, document, False)
    lazy, dimensions = _LazyArray(array, fields), _dimensions(node, document, folder._name())
    if dimensions == (name,):
        lazy.fetch()
    attributes = {
        k: v for k, v in _shown(node.attributes).items() if k not in (_NAMES, "_FillValue")
    }
    if (mask := _mask(array, node, document, lazy.dtype)) is not None:
        attributes["_FillValue"] = mask
    layout, rank = array.chunk_layout, len(dimensions)
    chunks, shards = (layout.read_chunk.shape or ())[:rank], (layout.write_chunk.shape or ())[:rank]
    encoding = {
        "chunks": chunks,
        "preferred_chunks": dict(zip(dimensions, chunks, strict=True)),
        "shards": None if shards == chunks else shards,
    }
    if document["zarr_format"] == 3:
        encoding["fill_value"] = _fill_value(array, document, lazy.dtype)
    if lazy.dtype.kind == "T":
        encoding["dtype"] = lazy.dtype  # Or xarray would make objects of them.
    return xarray.Variable(dimensions, indexing.LazilyIndexedArray(lazy), attributes, encoding)


class _Group(AbstractDataStore):  # type: ignore[misc]
    def __init__(self, folder: ts.KvStore, nodes: dict[str, Node], path: str, dropped: Any) -> None:
        self._attributes, self._variables = _shown(nodes[path].attributes), {}
        dropped = {dropped} if isinstance(dropped, str) else set(dropped or ())
        for inner, node in nodes.items():
            parent, _, name = inner.rpartition("/")
            if node.array is not None and parent == path and name not in dropped:
                self._variables[name] = _variable(folder + f"{inner}/", name, node, node.array)

    def get_attrs(self) -> dict[str, Any]:
        return self._attributes

    def get_variables(self) -> dict[str, Any]:
        return self._variables

    def get_dimensions(self) -> dict[str, int]:
        return {name: size for it in self._variables.values() for name, size in it.sizes.items()}


class EinkornBackendEntrypoint(BackendEntrypoint):  # type: ignore[misc]
    """The engine "einkorn", which takes `group` and `context`. It never claims a path unasked.

    >>> import xarray as xr
    >>> xr.Dataset({"heat": ("day", [281.5])}).to_zarr("day.zarr", zarr_format=2) and None
    >>> xr.open_datatree("day.zarr", engine="einkorn").heat.values
    array([281.5])
    """

    description = "Open Zarr with einkorn"
    supports_groups = True
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "group", "context", *_DECODING)

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return False

    def open_dataset(self, filename_or_obj: Any, **options: Any) -> Any:
        return self._open(filename_or_obj, False, **options).popitem()[1]

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, Any]:
        return self._open(filename_or_obj, True, **options)

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> Any:
        return xarray.DataTree.from_dict(self._open(filename_or_obj, True, **options))

    def _open(
        self,
        place: Any,
        is_deep: bool,
        *,
        group: str | None = None,
        context: ts.Context | None = None,
        drop_variables: Any = None,
        **decoding: Any,
    ) -> dict[str, Any]:
        top = (group or "").strip("/")
        folder, nodes = find_nodes(place, top, context, is_deep)
        datasets = {}
        for path, node in sorted(nodes.items()):
            is_below = is_deep and (not top or path.startswith(top + "/"))
            if node.array is None and (path == top or is_below):
                # Paths are relative to a group that is given.
                name = (path[len(top) + 1 :] or ".") if top else "/" + path
                store = _Group(folder, nodes, path, drop_variables)
                datasets[name] = StoreBackendEntrypoint().open_dataset(store, **decoding)
        return datasets
