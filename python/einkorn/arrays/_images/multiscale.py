"""Images that are stored at several resolutions: OME-Zarr, and precomputed volumes."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from einkorn import errors
from einkorn.arrays._array import TensorStore, open
from einkorn.arrays._context import Context
from einkorn.arrays._group import Group, open_group
from einkorn.arrays._images import ome
from einkorn.arrays._kvstore import KvStore, open_folder

_PerLevel = Sequence[Sequence[float]]


class Multiscale(Sequence[TensorStore]):
    """The levels of an image, the finest first.

    `axes` and `units` have an item for each dimension. For each level, `scales` has the size of a
    voxel and `translations` the centre of the first. `labels` has the image's label images.

    >>> import einkorn.arrays as ts
    >>> image = ts.write_multiscale(ts.array([[1, 3], [5, 7]]), "memory://", levels=2).result()
    >>> image.axes, image.scales, image[1].read().result()
    (('y', 'x'), ((1.0, 1.0), (2.0, 2.0)), array([[4]]))
    """

    def __init__(
        self,
        levels: Sequence[TensorStore],
        axes: Mapping[str, str | None],
        scales: _PerLevel,
        translations: _PerLevel,
        labels: Mapping[str, "Multiscale"],
    ) -> None:
        self._levels = tuple(levels)
        self.axes, self.units = tuple(axes), tuple(axes.values())
        self.scales = tuple(tuple(map(float, it)) for it in scales)
        self.translations = tuple(tuple(map(float, it)) for it in translations)
        self.labels = labels

    def __getitem__(self, level: Any) -> Any:
        return self._levels[level]

    def __len__(self) -> int:
        return len(self._levels)

    def __repr__(self) -> str:
        return f"Multiscale(axes={self.axes}, shapes={tuple(it.shape for it in self)})"


class _Labels(Mapping[str, Multiscale]):
    """It reads nothing until it is used."""

    def __init__(self, image: Group) -> None:
        self._image = image

    def _names(self) -> list[str]:
        group = self._image.get("labels")
        return list(ome_attributes(group).get("labels", ())) if isinstance(group, Group) else []

    def __getitem__(self, name: str) -> Multiscale:
        if name not in self._names():
            raise errors.MissingKeyError(f"{self._image} has no label image {name!r}")
        return open_multiscale(self._image[f"labels/{name}"])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())


def ome_attributes(group: Group) -> dict[str, Any]:
    """Of either version, without that. Another version is an `UnsupportedError`."""
    driver, attributes = group._native.driver(), dict(group.attrs.items())
    if driver == "zarr3" and "ome" not in attributes and "multiscales" in attributes:
        raise errors.UnsupportedError(f"{group} has OME-Zarr 0.4's attributes in Zarr v3")
    try:
        own = ome.split(attributes, driver, True)[0]
        return ome.without_version(own, driver) if own else {}
    except errors.UnsupportedError as error:
        raise errors.UnsupportedError(
            f"{group} is {error}; only 0.4 in Zarr v2 and 0.5 in Zarr v3 are supported"
        ) from None


def _open_image(group: Group) -> Multiscale:
    own = ome_attributes(group)
    if not own.get("multiscales"):
        has_images = own.keys() & {"bioformats2raw.layout", "plate", "well", "labels"}
        hint = "; its images are in groups below it" if has_images else ""
        raise errors.NotFoundError(f"{group} is no multiscale image{hint}")
    try:
        image = own["multiscales"][0]
        axes = {axis["name"]: axis.get("unit") for axis in image["axes"]}
        scales, shifts = zip(*(ome.place_of(image, it) for it in image["datasets"]), strict=True)
        paths = [level["path"].strip("/") for level in image["datasets"]]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise errors.CorruptDataError(
            f"the attribute multiscales of {group} is not valid: {error!r}"
        ) from None
    levels = []
    for path in paths:
        level = group.open_array(path)
        if level.rank != len(axes):
            raise errors.CorruptDataError(
                f"the level {path} of {group} has {level.rank} dimensions, and {len(axes)} axes"
            )
        levels.append(level if level.domain.labels == tuple(axes) else level.label[list(axes)])
    return Multiscale(levels, axes, scales, shifts, _Labels(group))


def scales_of(volume: TensorStore) -> list[TensorStore]:
    """Those of the precomputed volume that it is a scale of."""
    assert volume.kvstore is not None
    count = len(json.loads(volume.kvstore["info"])["scales"])
    specs = ({"driver": ome.PRECOMPUTED, "scale_index": i} for i in range(count))
    mode = {"read": True, "write": volume.writable}
    return [open(spec, kvstore=volume.kvstore, **mode).result() for spec in specs]  # type: ignore[arg-type]


def places_in_volume(info: dict[str, Any]) -> tuple[list[list[float]], list[list[float]]]:
    """Each scale's voxel, and the centre of its first, from that of the finest voxel at zero."""
    sizes = [[*map(float, scale["resolution"]), 1.0] for scale in info["scales"]]
    corners = [[*scale.get("voxel_offset", [0, 0, 0]), 0] for scale in info["scales"]]
    finest = min(sizes, key=math.prod)
    return sizes, [
        [at * side + (side - first) / 2 for at, side, first in zip(*level, finest, strict=True)]
        for level in zip(corners, sizes, strict=True)
    ]


def _open_volume(folder: KvStore) -> Multiscale:
    scales = scales_of(open({"driver": ome.PRECOMPUTED}, kvstore=folder).result())
    levels = zip(scales, *places_in_volume(json.loads(folder["info"])), strict=True)
    arrays, sizes, shifts = zip(*sorted(levels, key=lambda it: math.prod(it[1])), strict=True)
    axes = {"x": "nanometer", "y": "nanometer", "z": "nanometer", "channel": None}
    return Multiscale(arrays, axes, sizes, shifts, {})


def open_multiscale(place: Any, *, context: Context | None = None) -> Multiscale:
    """Opens an image in OME-Zarr 0.4 or 0.5, or a precomputed volume, at a place or a `Group`.

    >>> import einkorn.arrays as ts
    >>> store = ts.KvStore.open("memory://").result()
    >>> _ = ts.write_multiscale(ts.array([[1, 3], [5, 7]]), store, levels=2).result()
    >>> ts.open_multiscale(store)
    Multiscale(axes=('y', 'x'), shapes=((2, 2), (1, 1)))
    """
    if isinstance(place, Group):
        return _open_image(place)
    folder = open_folder(place, context)
    try:
        group = open_group(folder)
    except (errors.NotFoundError, errors.PermissionDeniedError) as error:
        try:
            volume = open({"driver": "auto"}, kvstore=folder).result()
        except errors.NotFoundError:
            raise error from None
        if volume.kvstore is None or volume.spec()._json["driver"] != ome.PRECOMPUTED:
            raise errors.NotFoundError(f"{folder._name()} is an array, and no image") from None
        return _open_volume(volume.kvstore)
    return _open_image(group)
