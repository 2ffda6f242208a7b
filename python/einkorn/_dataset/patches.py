"""Random patches of N-dimensional arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from einkorn._dataset.map_dataset import MapDataset, MapStage
from einkorn._engine.chunked_arrays import is_chunked
from einkorn.errors import InvalidArgumentError, WrongTypeError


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
    by_name = axes if isinstance(axes, Mapping) else dict.fromkeys(arrays, axes)
    if unknown := [name for name in by_name if name not in arrays]:
        raise InvalidArgumentError(f"patches: axes names {unknown[0]!r}, not one of {list(arrays)}")
    return MapStage(
        "patches",
        arrays={name: it if is_chunked(it) else np.asanyarray(it) for name, it in arrays.items()},
        axes={name: chosen for name, chosen in by_name.items() if chosen is not None},
        shape=shape,
        count=count,
        seed=seed,
        cache_bytes=cache_bytes,
        sweeps=sweeps,
    )
