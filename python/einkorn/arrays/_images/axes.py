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


def image_around(source: TensorStore) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The OME attributes of the group that the array is in, and its entry among the levels."""
    if source.kvstore is None or source.base is not None:
        return {}, None
    parent, name = source.kvstore.copy(), source.kvstore.path.rstrip("/").rpartition("/")[2]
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


def _own_axes(source: TensorStore, spare_names: str) -> list[Axis]:
    axes = [Axis(label) for label in source.domain.labels]
    for axis, unit in zip(axes, source.dimension_units or (), strict=False):
        if unit is not None:
            axis.size, axis.unit = unit.multiplier, unit.base_unit or None
    own, level = image_around(source)
    if level is not None:
        image = own["multiscales"][0]
        stored = list(zip(image["axes"], *ome.place_of(image, level), strict=True))
        for (named, size, shift), to in zip(stored, source.spec().transform.output, strict=False):  # type: ignore[union-attr]
            if to.input_dimension is not None:
                axis = axes[to.input_dimension]
                axis.name, axis.kind = axis.name or named["name"], named.get("type")
                axis.size, axis.unit = size * (to.stride or 1), named.get("unit")
                axis.shift = shift + size * to.offset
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
