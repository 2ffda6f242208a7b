"""Random patches of N-dimensional arrays."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base.random import narrow_seed
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.map_stages import NativeMapDataset
from einkorn._elements.specs import ShapeDtypeStruct
from einkorn.errors import InvalidArgumentError, WrongTypeError
from einkorn.sources._chunked import is_chunked, lower_array


def patches(
    arrays: Mapping[str, Any],
    *,
    shape: Sequence[int],
    count: int,
    seed: int,
    cache_bytes: int,
    axes: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    sweeps: int | None = None,
) -> MapDataset[dict[str, np.ndarray]]:
    """`count` random patches an epoch, each cut from the same place of all the arrays.

    An element has a patch under each array's name, and their corner under "origin". The arrays are
    einkorn's, zarr-python's or NumPy's. `axes` are those that `shape` is for, in all arrays or by
    name; by default they are the leading ones. Other axes are taken whole.

    Origins are uniform over an epoch, and come in an order in which a cache of `cache_bytes` seldom
    has to decode a chunk twice. So that size and the arrays' chunks are part of the definition.
    An epoch goes over the arrays `sweeps` times: by default once for every 16 patches a chunk.

        >>> import einkorn as ek, numpy as np
        >>> image = np.arange(100).reshape(10, 10)
        >>> ds = ek.patches({"image": image}, shape=(2, 3), count=50, seed=0, cache_bytes=1 << 20)
        >>> y, x = ds[7]["origin"]
        >>> np.array_equal(ds[7]["image"], image[y : y + 2, x : x + 3])
        True
    """
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        raise WrongTypeError("patches: the arrays must be a dict by name, like {'image': array}")
    if operator.index(cache_bytes) < 0:
        raise InvalidArgumentError(f"patches: cache_bytes must not be negative: {cache_bytes}")
    by_name = axes if isinstance(axes, Mapping) else dict.fromkeys(arrays, axes)
    if unknown := [name for name in by_name if name not in arrays]:
        raise InvalidArgumentError(f"patches: axes names {unknown[0]!r}, not one of {list(arrays)}")
    inputs = {}
    for name, array in arrays.items():
        chosen = by_name.get(name)
        inputs[name] = (
            array if is_chunked(array) else np.asanyarray(array),
            [operator.index(axis) for axis in (range(len(shape)) if chosen is None else chosen)],
        )
    return PatchesMapDataset(inputs, shape, count, seed, cache_bytes, sweeps)


class PatchesMapDataset(NativeMapDataset[dict[str, np.ndarray]]):
    def __init__(
        self,
        inputs: dict[str, tuple[Any, list[int]]],
        shape: Sequence[int],
        count: int,
        seed: int,
        cache_bytes: int,
        sweeps: int | None,
    ) -> None:
        super().__init__()
        self._inputs = inputs
        self._shape = [operator.index(size) for size in shape]
        self._count = operator.index(count)
        self._seed = narrow_seed(seed)
        self._cache_bytes = operator.index(cache_bytes)
        self._sweeps = None if sweeps is None else operator.index(sweeps)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        inputs = [(name, lower_array(array), axes) for name, (array, axes) in self._inputs.items()]
        return _core.patches_stage(
            inputs, self._shape, self._count, self._seed, self._cache_bytes, self._sweeps
        )

    def _arguments(self) -> str:
        return f"shape={tuple(self._shape)}, count={self._count}"

    @property
    def _element_spec(self) -> Any:
        spec = {}
        for name, (array, axes) in self._inputs.items():
            shape = list(array.shape)
            for axis, size in zip(axes, self._shape, strict=True):
                shape[axis] = size
            dtype = getattr(array.dtype, "numpy_dtype", array.dtype)
            spec[name] = ShapeDtypeStruct(tuple(shape), dtype)
        return spec | {"origin": ShapeDtypeStruct((len(self._shape),), np.int64)}
