"""Chunked arrays, einkorn's and zarr-python's, as the native sources take them."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from einkorn import _core, errors


def is_chunked(array: Any) -> bool:
    """Whether it is such an array, of numbers. Nobody has one whose module is not imported."""
    names = (("einkorn.arrays", "TensorStore"), ("zarr", "Array"))
    if not any(
        isinstance(array, getattr(sys.modules.get(module), name, ())) for module, name in names
    ):
        return False
    dtype = np.dtype(getattr(array.dtype, "numpy_dtype", array.dtype))
    return dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"


def lower_array(array: Any) -> _core.Array:
    """Takes a chunked array, or anything that NumPy makes an array of."""
    import einkorn.arrays as ts

    if not isinstance(array, ts.TensorStore):
        array = _open_zarr(array) if is_chunked(array) else ts.array(np.asarray(array))
    native: _core.Array = array._native.keeping(array._recipe or ())
    return native


def _open_zarr(array: Any) -> Any:
    """One in a folder is opened again by einkorn. Any other is read through zarr-python."""
    import zarr

    import einkorn.arrays as ts

    dtype = array.dtype.newbyteorder("=")
    if type(array.store) is zarr.storage.LocalStore:
        driver = "zarr3" if array.metadata.zarr_format == 3 else "zarr"
        kvstore = {"driver": "file", "path": f"{array.store.root / array.path}/"}
        # It may have a codec that only zarr-python knows.
        with contextlib.suppress(errors.InvalidArgumentError, errors.UnsupportedError):
            own = ts.open({"driver": driver, "kvstore": kvstore}, read=True).result()
            if (own.shape, own.dtype.numpy_dtype) == (array.shape, dtype):
                return own

    def read(domain: Any, chunk: np.ndarray, _: Any) -> None:
        chunk[...] = array[domain.index_exp]

    layout = ts.ChunkLayout(chunk_shape=array.chunks)
    return ts.virtual_chunked(read, dtype=dtype, shape=array.shape, chunk_layout=layout)


def map_arrays(function: Callable[[str, Any], Any], tree: Any, name: str = "arrays") -> Any:
    if isinstance(tree, Mapping):
        return {key: map_arrays(function, tree[key], f"{name}[{key!r}]") for key in tree}
    if isinstance(tree, tuple):
        return tuple(map_arrays(function, part, f"{name}[{i}]") for i, part in enumerate(tree))
    return function(name, tree)
