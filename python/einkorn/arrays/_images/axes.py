"""What an array's dimensions mean as those of an image, and the order that a format has them in."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from einkorn import errors
from einkorn.arrays._array import TensorStore
from einkorn.arrays._group import open_group
from einkorn.arrays._images import ome
from einkorn.arrays._images.multiscale import ome_attributes
from einkorn.arrays._index import IndexTransform
from einkorn.arrays._kvstore import KvStore
from einkorn.arrays._views import _join

_KINDS = {
    **dict.fromkeys(["t", "time"], "time"),
    **dict.fromkeys(["c", "channel", "s"], "channel"),
    **dict.fromkeys("zyx", "space"),
}

# For each of the target's dimensions, the source's, or None for one of size 1 that it adds.
Order = Sequence[int | None]


@dataclasses.dataclass
class Axis:
    name: str
    kind: str | None = None
    size: float = 1.0
    unit: str | None = None
    shift: float = 0.0  # Of the voxel at zero.

    def to_json(self) -> dict[str, str]:
        members = {"name": self.name, "type": self.kind, "unit": self.unit}
        return {name: value for name, value in members.items() if value}

    def nanometres(self) -> float:
        """A size with no unit is taken as it is."""
        return float(f"{self.size * ome.NANOMETRES.get(self.unit or '', 1):.15g}")


def per_axis(given: Any, rank: int, name: str) -> list[Any]:
    """One value stands for each axis."""
    values = [given] * rank if isinstance(given, str) or not hasattr(given, "__len__") else given
    if len(values) != rank:
        raise errors.InvalidArgumentError(f"{name} has {len(values)} items for {rank} dimensions")
    return list(values)


def image_around(folder: KvStore) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The OME attributes of the group that an array is in, and its entry among the levels."""
    parent, name = folder.copy(), folder.path.rstrip("/").rpartition("/")[2]
    with contextlib.suppress(
        errors.NotFoundError,
        errors.InvalidArgumentError,
        errors.PermissionDeniedError,
        errors.UnsupportedError,
    ):
        parent.path = parent.path.rstrip("/").removesuffix(name)
        own = ome_attributes(open_group(parent))
        levels = (own.get("multiscales") or [{}])[0].get("datasets", [])
        return own, next((it for it in levels if it.get("path") == name), None)
    return {}, None


def _axes_of_layers(function: str, layers: list[TensorStore], along: Any) -> dict[int, Axis]:
    """Those of the first layer, where all agree on the voxel's size."""
    first, *others = map(_axes_in_image, layers)
    added = along[0] % (layers[0].rank + 1) if function == "stack_arrays" else math.inf
    return {
        dim + (dim >= added): axis
        for dim, axis in first.items()
        if all(
            dim in it and (it[dim].size, it[dim].unit) == (axis.size, axis.unit) for it in others
        )
    }


def _axes_of_whole(whole: TensorStore) -> dict[int, Axis]:
    if (base := whole.base) is not None:
        axes = _axes_in_image(base)
        spec = whole._native.spec(False) if axes else {}
        for dim, factor in enumerate(spec.get("downsample_factors", ())):
            if (axis := axes.get(dim)) is not None:
                axis.shift += (spec["downsample_method"] != "stride") * (factor - 1) / 2 * axis.size
                axis.size *= factor
        return axes
    if whole._recipe and whole._recipe[0] is _join and whole._native.stored_folders():
        return _axes_of_layers(*whole._recipe[1][:3])
    own, level = image_around(whole.kvstore) if whole.kvstore is not None else ({}, None)
    if level is None:
        return {}
    image = own["multiscales"][0]
    stored = zip(image["axes"], *ome.place_of(image, level), strict=True)
    return {
        dim: Axis(named["name"], named.get("type"), size, named.get("unit"), shift)
        for dim, (named, size, shift) in enumerate(stored)
    }


def _axes_in_image(view: TensorStore) -> dict[int, Axis]:
    """By dimension, what OME's metadata says of the arrays under a view."""
    stored = _axes_of_whole(TensorStore(view._native.whole(), view._recipe))
    return {
        to.input_dimension: dataclasses.replace(
            axis, size=axis.size * (to.stride or 1), shift=axis.shift + axis.size * to.offset
        )
        for dim, to in enumerate(IndexTransform._of(view._transform()).output)
        if to.input_dimension is not None and (axis := stored.get(dim)) is not None
    }


def _own_axes(source: TensorStore, spare_names: str) -> list[Axis]:
    axes = [Axis(label) for label in source.domain.labels]
    for axis, unit in zip(axes, source.dimension_units or (), strict=False):
        if unit is not None:
            axis.size, axis.unit = unit.multiplier, unit.base_unit or None
    for dim, axis in _axes_in_image(source).items():
        axes[dim] = dataclasses.replace(axis, name=axes[dim].name or axis.name)
    names = {axis.name.lower() for axis in axes}
    free = [
        it for it in spare_names if it not in names and not (it == "c" and names & {"s", "channel"})
    ]
    for axis in reversed(axes):
        axis.name = axis.name or (free.pop() if free else "")
        axis.kind = axis.kind or _KINDS.get(axis.name.lower())
    # With other names, such as "row" and "column", the last are those of space.
    for axis in reversed(axes):
        if axis.kind is None and sum(it.kind == "space" for it in axes) < 2:
            axis.kind = "space"
    return axes


def axes_of(source: TensorStore, is_volume: bool, scale: Any, units: Any) -> list[Axis]:
    """Dimensions with no labels are the last of t, c, z, y and x, or a volume's x, y, z and c."""
    is_plain_volume = is_volume and source.rank >= 3 and not any(source.domain.labels)
    axes = _own_axes(source, "xyzc"[: source.rank] if is_plain_volume else "tczyx")
    for i, axis in enumerate(axes):
        is_meant = axis.kind == "space"
        if scale is not None and (is_meant or hasattr(scale, "__len__")):
            axis.size = float(per_axis(scale, source.rank, "scale")[i])
        if units is not None and (is_meant or not isinstance(units, str)):
            axis.unit = per_axis(units, source.rank, "units")[i] or None
        axis.unit = ome.UNIT_NAMES.get(axis.unit or "", axis.unit)
        if not 0 < axis.size < math.inf:
            raise errors.InvalidArgumentError(f"the voxel's size in {axis.name} is {axis.size}")
    return axes


def order_in_ome(axes: list[Axis]) -> Order:
    """An order that OME-Zarr allows is kept."""
    places = [{"time": 0, "space": 2}.get(axis.kind or "", 1) for axis in axes]
    if places.count(2) not in (2, 3) or max(places.count(0), places.count(1)) > 1:
        raise errors.InvalidArgumentError(
            "OME-Zarr needs two or three axes of space, and may have one of time and one other; "
            f"the labels are {', '.join(repr(axis.name) for axis in axes)}"
        )
    if places == sorted(places):
        return range(len(axes))
    return sorted(range(len(axes)), key=lambda i: (places[i], "zyx".find(axes[i].name.lower())))


def order_in_volume(axes: list[Axis]) -> Order:
    names = ["c" if axis.kind == "channel" else axis.name.lower() for axis in axes]
    order = [names.index(name) if name in names else None for name in "xyzc"]
    for i, axis in enumerate(axes):
        if i not in order:
            raise errors.InvalidArgumentError(f"a precomputed volume has no axis {axis.name!r}")
        if axis.kind == "space" and axis.unit not in (None, *ome.NANOMETRES):
            raise errors.InvalidArgumentError(f"the unit {axis.unit} is no length that is known")
    return order


def in_target_order(source: Any, order: Order) -> Any:
    if list(order) == list(range(source.rank)):
        return source
    added = iter(range(source.rank, len(order)))
    for _ in range(len(order) - source.rank):
        source = source[..., None][..., :1]
    return source.transpose([next(added) if dim is None else dim for dim in order])


def in_source_order(target: Any, order: Order) -> Any:
    if list(order) == list(range(target.rank)):
        return target
    kept = [dim for dim in order if dim is not None]
    view = target[tuple(slice(None) if dim is not None else 0 for dim in order)]
    return view.transpose([kept.index(dim) for dim in range(len(kept))])
