"""TIFF files and stacks of them as arrays, with the labels and units that their metadata gives."""

import os
import re
from collections.abc import Iterable
from typing import Any

from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._base.paths import pin_paths
from einkorn.arrays._array import TensorStore
from einkorn.arrays._images.ome import SHORT_UNITS
from einkorn.arrays._images.tiff_file import (
    check_whole,
    files_of,
    open_pixels,
    open_tiff_file,
    version_of_file,
)
from einkorn.arrays._kvstore import KvStore
from einkorn.arrays._layout import ChunkLayout
from einkorn.arrays._views import overlay, stack

_Path = str | os.PathLike[str] | KvStore
_Sizes = dict[str, tuple[float, str]]


def _ome_sizes(xml: str, name: str | None, number: int) -> _Sizes:
    from xml.etree import ElementTree

    images = ElementTree.fromstring(xml).findall("{*}Image")
    named = [it for it in images if name and it.get("Name") == name]
    pixels = (named if len(named) == 1 else images[number:])[0].find("{*}Pixels")
    given = {} if pixels is None else pixels.attrib
    members = {axis: (f"PhysicalSize{axis}", "um") for axis in "XYZ"} | {
        "T": ("TimeIncrement", "s")
    }
    return {
        axis: (float(given[member]), given.get(member + "Unit", unit))
        for axis, (member, unit) in members.items()
        if member in given
    }


def _imagej_sizes(facts: dict[str, Any], page: Any) -> _Sizes:
    sizes: _Sizes = {}
    if (unit := facts.get("unit", "pixel")) not in ("pixel", "pixels"):
        sizes["Z"] = abs(facts.get("spacing", 1.0)), facts.get("zunit", unit)
        for axis in "XY":
            pixels, length = page.tags.valueof(f"{axis}Resolution", (1, 1))
            sizes[axis] = length / (pixels or 1), facts.get(f"{axis.lower()}unit", unit)
    if "finterval" in facts:
        sizes["T"] = facts["finterval"], facts.get("tunit", "s")
    return sizes


def _units(tiff: Any, finest: Any, level: Any, number: int) -> list[Any]:
    sizes: _Sizes = {}
    if finest.kind == "ome":
        sizes = _ome_sizes(tiff.ome_metadata, finest.name, number % len(tiff.series))
    elif finest.kind == "imagej":
        sizes = _imagej_sizes(tiff.imagej_metadata, finest.keyframe)
    whole = dict(zip(finest.axes, finest.shape, strict=True))
    units: list[Any] = []
    for axis, side in zip(level.axes, level.shape, strict=True):
        size, unit = sizes.get(axis, (0, ""))
        factor = round(whole.get(axis, side) / max(side, 1))
        units.append([size * factor, SHORT_UNITS.get(unit, unit)] if size > 0 else None)
    return units


def _choose(items: Any, number: int, what: str, file: KvStore) -> Any:
    if not -len(items) <= number < len(items):
        raise errors.OutOfRangeError(f"{file._name()} has no {what} {number}; it has {len(items)}")
    return items[number]


def _open_series(file: KvStore, series: int, level: int) -> tuple[TensorStore, str, list[Any]]:
    with open_tiff_file(file) as tiff:
        if not tiff.series:
            raise errors.CorruptDataError(f"{file._name()} has no image")
        finest = _choose(tiff.series, series, "series", file)
        check_whole(file, tiff, finest)
        chosen = _choose(finest.levels, level, "level", file)
        return open_pixels(file, chosen), chosen.axes, _units(tiff, finest, chosen, series)


def _open_files(files: list[KvStore], is_stack: bool, series: int, level: int) -> TensorStore:
    first, axes, units = _open_series(files[0], series, level)
    layers = [first]
    for file in files[1:]:
        layers.append(layer := _open_series(file, series, level)[0])
        if (layer.shape, layer.dtype) != (first.shape, first.dtype):
            raise errors.InvalidArgumentError(
                f"{file._name()} has {layer.dtype.name} of shape {layer.shape}, and "
                f"{files[0]._name()} has {first.dtype.name} of shape {first.shape}"
            )
    # tifffile has these two letters for dimensions whose meaning it does not know.
    labels = [it.lower() if it not in "QI" and axes.count(it) == 1 else "" for it in axes]
    added = int(is_stack)
    layout = ChunkLayout(
        grid_origin=[0] * (added + first.rank),
        chunk_shape=[1] * added + list(first.chunks or [0] * first.rank),
    )
    join: Any = stack if is_stack else overlay
    array = join(
        [layer.label[labels] for layer in layers],
        chunk_layout=layout,
        dimension_units=[None] * added + units,
    )
    return TensorStore(array._native, (_open_files, (files, is_stack, series, level)))


def natural_order(path: str) -> list[Any]:
    """Puts "z2" before "z10"."""
    return [int(it) if i % 2 else it for i, it in enumerate(re.split("([0-9]+)", path))]


def _open_file(path: Any) -> KvStore:
    text = os.fsdecode(path) if isinstance(path, str | os.PathLike) else None
    spec = path if text is None else text if "://" in text else {"driver": "file", "path": text}
    return path if isinstance(path, KvStore) else KvStore.open(spec).result()


def open_tiff(paths: _Path | Iterable[_Path], *, series: int = 0, level: int = 0) -> TensorStore:
    """A TIFF file as an array that can be read, with the shape and values of `tifffile.imread`.

    A list or a glob of files is stacked along a new first dimension, a glob in natural order.

    >>> import einkorn.arrays as ts, numpy as np, tifffile
    >>> tifffile.imwrite("cells.tif", np.zeros((5, 6, 7), np.uint16), metadata={"axes": "ZYX"})
    >>> ts.open_tiff("cells.tif").domain
    { "z": [0, 5), "y": [0, 6), "x": [0, 7) }
    """
    if isinstance(paths, KvStore):
        return _open_files([paths], False, series, level)
    if isinstance(paths, str | os.PathLike):
        pattern = os.fsdecode(paths)
        found = sorted(pin_paths([pattern], "open_tiff"), key=natural_order)
        files = [_open_file(path) for path in found]
        return _open_files(files, files[0].url != _open_file(pattern).url, series, level)
    if not (files := [_open_file(path) for path in paths]):
        raise errors.InvalidArgumentError("open_tiff needs at least one file")
    return _open_files(files, True, series, level)


def tiff_versions(array: TensorStore) -> Any:
    """Plain data that changes with any of the files. None if the array is not of TIFF."""
    if array._recipe is None or array._recipe[0] is not _open_files:
        return None
    given, is_stack, series, level = array._recipe[1]
    files = (file for first in given for file in files_of(first, series))
    return [[[it._name(), version_of_file(it).hex()] for it in files], [is_stack, series, level]]


def open_page(native: _core.KvStore, page: int | None) -> _core.Array:
    """For the driver "tiff", as y, x and channel."""
    file = KvStore(native)
    with open_tiff_file(file) as tiff:
        if page is None and tiff.pages.is_multipage:
            raise errors.InvalidArgumentError('it has several pages, so the spec needs a "page"')
        if page is not None and (type(page) is not int or page < 0):
            raise errors.InvalidArgumentError(f"the page must be a number from 0 on, not {page!r}")
        chosen = _choose(tiff.pages, page or 0, "page", file).aspage()
        series = import_extra("tifffile", "tiff", "").TiffPageSeries([chosen], parent=tiff)
        pixels, axes = open_pixels(file, series), series.axes
    if {*axes} - {*"YXS"}:
        raise errors.UnsupportedError(f"its page has the axes {axes}; use open_tiff")
    for axis in sorted({*"YXS"} - {*axes}):
        pixels, axes = pixels[..., None][..., :1], axes + axis
    return pixels.transpose([axes.index(axis) for axis in "YXS"])._native
