"""Reads and writes arrays with Dask, in blocks of whole chunks and with no lock.

>>> import einkorn as ek, einkorn.arrays as ts
>>> spec = {"driver": "zarr3", "kvstore": "doubled.zarr"}
>>> array = ts.open(spec, create=True, shape=[6], dtype="int32").result()
>>> ek.dask.write(ek.dask.read(ts.array([1, 2, 3, 4, 5, 6], "int32")) * 2, array)
>>> int(ek.dask.read(array).sum().compute())
42
"""

import itertools
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from einkorn._base.extras import import_extra
from einkorn.arrays import TensorStore, _blocks
from einkorn.arrays._numpy_view import NumpyView
from einkorn.arrays._own_target import check_not_read
from einkorn.errors import InvalidArgumentError

__all__ = ["read", "write"]

_dask_array = import_extra("dask.array", "dask", "einkorn.dask")


class _Blocks:
    """An array as Dask indexes it: each access is done when it returns."""

    def __init__(self, array: TensorStore) -> None:
        self._array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype.numpy_dtype, array.rank
        # The contents may differ from one call to the next, so Dask must reuse no result.
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(NumpyView(self._array, joins_bytes=False)[index])

    def __setitem__(self, index: tuple[slice, ...], block: Any) -> None:
        _blocks.write_block(self._array, [part.start for part in index], np.asarray(block))


def read(array: TensorStore, block_shape: Sequence[int] | None = None) -> Any:
    """Returns a Dask array, indexed from 0, each of whose blocks is some whole chunks.

    `block_shape` is rounded up to those. By default a block has up to 64 MiB.
    """
    array = _blocks.from_zero(array, "dask.read")
    edges = _blocks.block_edges(array, block_shape, to_write=False, user="dask.read")
    blocks = _Blocks(array)
    return _dask_array.from_array(
        blocks,
        tuple(map(_blocks.sizes_between, edges)),
        fancy=False,
        meta=np.empty((0,) * array.rank, blocks.dtype),
    )


def write(source: Any, array: TensorStore, *, compute: bool = True) -> Any:
    """Stores a Dask array in `array`, which has its shape. One that reads it is refused.

    The source is cut again if need be, so that no two tasks write one chunk or shard. Without
    `compute`, it returns what `dask.compute` runs.
    """
    array, source = _blocks.as_target(array, "dask.write"), _dask_array.asarray(source)
    if source.shape != array.shape or not np.can_cast(source.dtype, array.dtype.numpy_dtype):
        raise InvalidArgumentError(
            f"dask.write: the source has {source.dtype} and shape {source.shape}, and the array "
            f"has {array.dtype.name} and shape {array.shape}"
        )
    check_not_read(array, source, "dask.write")
    if not _is_aligned(source, array):
        sides = [max(side, 1) for side in source.chunksize]
        edges = _blocks.block_edges(array, sides, to_write=True, user="dask.write")
        source = source.rechunk(tuple(map(_blocks.sizes_between, edges)))
    return _dask_array.store(source, _Blocks(array), lock=False, compute=compute)


def _is_aligned(source: Any, array: TensorStore) -> bool:
    origin, cell = _blocks.chunk_grid(array, to_write=True)
    return all(
        (edge - at) % step == 0
        for sizes, at, step in zip(source.chunks, origin, cell, strict=True)
        for edge in itertools.accumulate(sizes[:-1])
    )
