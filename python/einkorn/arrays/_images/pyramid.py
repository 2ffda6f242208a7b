"""The levels that an array is to have as a multiscale image: their factors, specs and metadata."""

import cmath
import contextlib
import json
import math
import operator
import struct
from collections.abc import Iterator
from typing import Any

from einkorn import _core, errors
from einkorn.arrays._array import TensorStore, open
from einkorn.arrays._codec_choice import named_codec, own_codec
from einkorn.arrays._images import ome
from einkorn.arrays._images.axes import (
    axes_of,
    image_around,
    in_source_order,
    order_in_ome,
    order_in_volume,
    per_axis,
)
from einkorn.arrays._index import IndexDomain
from einkorn.arrays._kvstore import KvStore
from einkorn.arrays._layout import ChunkLayout
from einkorn.arrays._mask import decode_mask
from einkorn.arrays._schema import CodecSpec
from einkorn.arrays._spec import Spec
from einkorn.arrays._views import _join, downsample

DRIVERS = {"ome-0.5": "zarr3", "ome-0.4": "zarr", "precomputed": ome.PRECOMPUTED}
MOST_LEVELS = 48
# A chunk's side, by the number of the axes of space, where the source has no chunks to keep.
_SIDES = {2: 1024, 3: 128}


def _sizes(given: Any, rank: int, name: str) -> list[int]:
    sizes = [operator.index(size) for size in per_axis(given, rank, name)]
    if min(sizes, default=1) < 1:
        raise errors.InvalidArgumentError(f"{name} must be positive, and is {given}")
    return sizes


def _stored_under(view: TensorStore) -> Iterator[tuple[TensorStore, KvStore]]:
    """Each stored array that it shows, with its folder."""
    if (base := view.base) is not None:
        yield from _stored_under(base)
    elif view._recipe and view._recipe[0] is _join:
        for layer in view._recipe[1][1]:
            yield from _stored_under(layer)
    elif view.kvstore is not None:
        yield view, view.kvstore


def _is_segmentation(array: TensorStore, folder: KvStore) -> bool:
    volume = array._native.spec(False).get("multiscale_metadata", {})
    return volume.get("type") == "segmentation" or "image-label" in image_around(folder)[0]


def _has_mask(array: TensorStore, folder: KvStore) -> bool:
    """Whether xarray takes a number for "missing". A NaN stays one in a mean, so it is none."""
    try:
        attributes = dict(array.attrs.items())
    except errors.UnsupportedError:
        return False
    masks = [attributes.get("_FillValue"), attributes.get("missing_value")]
    # Some writers of OME-Zarr name the dimensions as xarray does, and mean no mask.
    if "_ARRAY_DIMENSIONS" in attributes and image_around(folder)[1] is None:
        masks.append(array.fill_value)
    return any(mask is not None and not _is_nan(mask) for mask in masks)


def _is_nan(mask: Any) -> bool:
    with contextlib.suppress(ValueError, TypeError, struct.error):
        return str(mask).lower() == "nan" or cmath.isnan(decode_mask(mask))
    return False


class Pyramid:
    """It stores nothing. Sizes and factors are in the source's order of dimensions."""

    def __init__(
        self,
        source: TensorStore,
        driver: str,
        *,
        levels: int | None = None,
        factors: Any = None,
        method: str = "mean",
        scale: Any = None,
        units: Any = None,
        chunks: Any = None,
        shards: Any = None,
        codec: Any = None,
        is_label: bool = False,
    ) -> None:
        if source.dtype.numpy_dtype.kind in "OSUmM" or source.dtype.name == "byte":
            raise errors.UnsupportedError(f"an image has numbers, and not {source.dtype.name}")
        if 0 in source.shape:
            raise errors.InvalidArgumentError(f"an image cannot have the shape {source.shape}")
        self.driver, self.is_volume = driver, driver == ome.PRECOMPUTED
        stored = list(_stored_under(source))
        self.is_label = is_label or any(_is_segmentation(*it) for it in stored)
        self.method = "mode" if self.is_label and method == "mean" else method
        if self.method == "mean" and any(_has_mask(*it) for it in stored):
            self.method = "stride"
        self.volume_type = "segmentation" if self.is_label or self.method == "mode" else "image"
        self.axes = axes_of(source, self.is_volume, scale, units)
        self.order = (order_in_volume if self.is_volume else order_in_ome)(self.axes)
        self._is_stored = source.codec is not None
        self._choose_layout(source, chunks, shards)
        self._codec = self._choose_codec(source, codec)
        # Only a volume can begin elsewhere than at zero, and only in space.
        origin = list(source.origin)
        for i, axis in enumerate(self.axes):
            if not self.is_volume or axis.kind != "space":
                axis.shift, origin[i] = axis.shift + origin[i] * axis.size, 0
            elif math.isclose(voxels := axis.shift / axis.size, round(voxels), abs_tol=1e-6):
                axis.shift, origin[i] = 0, origin[i] + round(voxels)
        self.source = source.translate_to[origin]
        self._choose_levels(levels, factors)

    def _choose_layout(self, source: TensorStore, chunks: Any, shards: Any) -> None:
        rank, own = source.rank, source.chunk_layout
        is_space = [axis.kind == "space" for axis in self.axes]

        def given(sizes: Any, name: str) -> list[int]:
            # One size is for the axes of space.
            is_lone = not hasattr(sizes, "__len__")
            return _sizes([sizes if it else 1 for it in is_space] if is_lone else sizes, rank, name)

        if shards is not None and self.driver == "zarr":
            raise errors.InvalidArgumentError("OME-Zarr 0.4 has no shards")
        self._shards = None if shards is None else given(shards, "shards")
        if chunks is not None:
            self._chunks = given(chunks, "chunks")
            return
        if self._is_stored and all(own.read_chunk.shape):
            self._chunks = list(own.read_chunk.shape)
            if shards is None and self.driver == "zarr3":
                sides = zip(own.write_chunk.shape, self._chunks, strict=True)
                self._shards = [-(-shard // chunk) * chunk for shard, chunk in sides]
        else:
            sides = zip(given(_SIDES.get(sum(is_space), 1), ""), source.shape, strict=True)
            self._chunks = [side if shards else min(side, size) for side, size in sides]
        if self._shards:
            self._chunks = list(map(math.gcd, self._chunks, self._shards))

    def _choose_codec(self, source: TensorStore, codec: Any) -> CodecSpec:
        own = source.codec.to_json() if source.codec else {}
        if codec is None and own.get("driver") == self.driver:
            # A filter or a transposition may not suit other chunks.
            codec = own_codec(own) | ({"filters": None} if self.driver == "zarr" else {})
            if names := [step["name"] for step in codec.get("codecs", ())]:
                codec["codecs"] = codec["codecs"][names.index("bytes") if "bytes" in names else 0 :]
        elif codec is None or isinstance(codec, str):
            codec = named_codec(self.driver, codec or ("raw" if self.is_volume else "zstd"))
        return codec if isinstance(codec, CodecSpec) else CodecSpec({"driver": self.driver} | codec)

    def _halvings(self, total: list[int]) -> list[int]:
        sides = [axis.nanometres() * it for axis, it in zip(self.axes, total, strict=True)]
        is_space = [axis.kind == "space" for axis in self.axes]
        least = min(side for side, it in zip(sides, is_space, strict=True) if it)
        return [
            2 if it and side < 2 * least else 1 for side, it in zip(sides, is_space, strict=True)
        ]

    def _choose_levels(self, count: int | None, factors: Any) -> None:
        rank = self.source.rank
        listed = None
        if hasattr(factors, "__len__") and len(factors) and hasattr(factors[0], "__len__"):
            listed = [_sizes(each, rank, "factors") for each in factors]
            if (count := count or len(listed) + 1) != len(listed) + 1:
                raise errors.InvalidArgumentError(
                    f"{count} levels need {count - 1} sets of factors"
                )
        elif factors is not None:
            spread = [factors if it.kind == "space" else 1 for it in self.axes]
            factors = _sizes(factors if hasattr(factors, "__len__") else spread, rank, "factors")
        if count is not None and not 1 <= operator.index(count) <= MOST_LEVELS:
            raise errors.InvalidArgumentError(
                f"levels must be from 1 to {MOST_LEVELS}, not {count}"
            )
        shrinks = (
            [it > 1 for it in factors]
            if factors and not listed
            else [it.kind == "space" for it in self.axes]
        )
        self.factors, self.totals, self.domains = [[1] * rank], [[1] * rank], [self.source.domain]
        level = downsample(self.source, self.factors[0], self.method)
        while len(self.factors) < (count or MOST_LEVELS):
            sides = zip(level.shape, self._chunks, shrinks, strict=True)
            if count is None and all(size <= chunk or not it for size, chunk, it in sides):
                break
            step = (
                listed[len(self.factors) - 1]
                if listed
                else factors or self._halvings(self.totals[-1])
            )
            level = downsample(level, step, self.method)
            self.factors.append(step)
            self.totals.append(list(map(operator.mul, self.totals[-1], step)))
            self.domains.append(level.domain)

    def _ordered(self, values: Any, added: Any) -> list[Any]:
        return [added if dim is None else values[dim] for dim in self.order]

    def _axis_names(self) -> list[str]:
        is_moved = list(self.order) != list(range(len(self.axes)))
        names = ["c" if is_moved and it.kind == "channel" else it.name for it in self.axes]
        return self._ordered(names, "")

    def spec(self, level: int) -> Spec:
        """It has no kvstore."""
        domain, members = self.domains[level], dict[str, Any]()
        shape, chunks = self._ordered(domain.shape, 1), self._ordered(self._chunks, 1)
        shards = self._ordered(self._shards, 1) if self._shards else chunks
        if self.is_volume:
            sides = [
                it.nanometres() * f for it, f in zip(self.axes, self.totals[level], strict=True)
            ]
            members["scale_metadata"] = {"resolution": self._ordered(sides, 1.0)[:3]}
            members["multiscale_metadata"] = {"type": self.volume_type}
            chunks[3] = shards[3] = shape[3]
            # A shard of a volume ends with the last chunk.
            shards = [
                min(it, -(-n // c) * c) for it, n, c in zip(shards, shape, chunks, strict=True)
            ]
        elif self.driver == "zarr":
            members["metadata"] = {"dimension_separator": "/"}
        spec = Spec({"driver": self.driver} | members)
        fill = self.source.fill_value
        spec.update(
            dtype=self.source.dtype,
            domain=IndexDomain(
                inclusive_min=self._ordered(domain.origin, 0),
                shape=shape,
                labels=self._axis_names() if self.driver == "zarr3" else None,
            ),
            chunk_layout=ChunkLayout(read_chunk_shape=chunks, write_chunk_shape=shards),
            codec=self._codec,
            fill_value=None if self.is_volume else self.source.dtype(0) if fill is None else fill,
        )
        return spec

    def path(self, level: int) -> str:
        """The folder of the level's metadata."""
        return "" if self.is_volume else f"{level}/"

    def create(self, metadata: KvStore, first: int = 0) -> list[TensorStore]:
        """Makes the levels from `first` on."""
        return [
            open(self.spec(level), kvstore=metadata + self.path(level), create=True).result()
            for level in range(first, len(self.factors))
        ]

    def attributes(self) -> dict[str, Any]:
        """Those of an OME image, of no version."""
        levels = []
        for number, total in enumerate(self.totals):
            scale = [axis.size * f for axis, f in zip(self.axes, total, strict=True)]
            # A voxel lies in the middle of those that it was made of.
            shift = [
                axis.shift + (0 if self.method == "stride" else (f - 1) / 2 * axis.size)
                for axis, f in zip(self.axes, total, strict=True)
            ]
            levels.append(
                ome.level_at(str(number), self._ordered(scale, 1), self._ordered(shift, 0))
            )
        axes = self._ordered([axis.to_json() for axis in self.axes], None)
        axes = [axis | {"name": name} for axis, name in zip(axes, self._axis_names(), strict=True)]
        image = {"axes": axes, "datasets": levels, "type": self.method}
        return {"multiscales": [image]} | ({"image-label": {}} if self.is_label else {})

    def describe(self) -> str:
        """The same for two pyramids only if they store the same, from the same source."""
        specs = [self.spec(level)._json for level in range(len(self.factors))]
        return json.dumps([specs, self.factors, self.method, list(self.order)], sort_keys=True)

    def open_level(self, folder: KvStore, level: int) -> TensorStore:
        """In the source's order. Its metadata need not be stored yet."""
        place = folder + self.path(level)
        stored = open(self.spec(level), kvstore=place, open=True, assume_metadata=True).result()
        view: TensorStore = in_source_order(stored, self.order)
        return view

    def start(self, job: _core.Copy, folder: KvStore, first: int = 0) -> _core.Future:
        """With a `first` of 1, the source is level 0 already."""
        levels = [self.source] * first
        levels += [self.open_level(folder, level) for level in range(first, len(self.factors))]
        pairs = [(it._native, step) for it, step in zip(levels, self.factors, strict=True)]
        work = job.start_pyramid(self.source._native, pairs, self.method)
        work.keep_until_done(self.source._recipe or ())
        return work
