"""Plans the conversion of one array."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli.convert import array_meaning
from einkorn._cli.convert.array_spec import make_spec
from einkorn._cli.convert.conversion import Conversion
from einkorn._cli.convert.formats import FORMATS, OWN_FILES, PRECOMPUTED
from einkorn._cli.terminal import UsageError
from einkorn.arrays._images.axes import Order, in_target_order
from einkorn.arrays._images.ome import NANOMETRES


def choose_format(source_format: str, arguments: argparse.Namespace) -> tuple[str, str]:
    """Returns the target's URL without a driver, and the driver."""
    url, driver = arguments.target, "auto"
    if "://" in url and "|" in url:
        spec = ts.Spec(url).to_json()
        url, driver = url.partition("|")[0], spec["driver"]
        if not arguments.target.endswith(":") and ":" in arguments.target.partition("|")[2]:
            raise UsageError("put the target's whole path before the |")
    if arguments.format:
        if driver not in ("auto", FORMATS[arguments.format]):
            raise UsageError("--format differs from the target's URL")
        return url, FORMATS[arguments.format]
    if driver != "auto":
        return url, driver
    name = url.rstrip("/").removesuffix(".zip")
    if name.endswith(".n5"):
        return url, "n5"
    allowed = ("zarr", "zarr3") if name.endswith(".zarr") else FORMATS.values()
    return url, source_format if source_format in allowed else "zarr3"


def add_array(
    conversion: Conversion,
    source: Any,
    path: str,
    arguments: argparse.Namespace,
    axes: list[str] | None = None,
    order: Order | None = None,
) -> None:
    """For Zarr or N5. `axes` are those of the OME image that it is a level of."""
    driver = conversion.driver
    shown = source if order is None else in_target_order(source, order)
    meaning = array_meaning.translate(shown, driver, axes)
    conversion.add_array(source, make_spec(shown, driver, meaning, arguments), path, order)
    conversion.lose(path, *meaning.losses)
    made = json.loads(conversion.metadata[path + OWN_FILES[driver][0]])
    for key, document in array_meaning.add_to_documents(meaning, driver, made).items():
        conversion.metadata[path + key] = json.dumps(document)


def _order_of_volume(names: Sequence[str | None] | None, rank: int) -> Order | None:
    """Which dimensions are x, y, z and channel. None if they have other names."""
    if not any(names or ()):
        return [0, 1, 2, 3 if rank == 4 else None]
    plain = [{"c": "channel"}.get(name := str(it).lower(), name) for it in names or ()]
    order = [plain.index(it) if it in plain else None for it in ("x", "y", "z", "channel")]
    return order if len(set(order) - {None}) == rank else None


def add_scale(
    conversion: Conversion,
    source: Any,
    names: Sequence[str | None] | None = None,
    sizes: Sequence[tuple[float, str] | None] | None = None,
    **scale: Any,
) -> None:
    """For precomputed. `names` and the voxel's `sizes` are the array's own unless they are given,
    and `scale` has members for the scale's metadata."""
    meaning = array_meaning.translate(source, PRECOMPUTED, None if names is None else [])
    names = meaning.names if names is None else names
    order = _order_of_volume(names, source.rank)
    if source.rank not in (3, 4) and (order is None or not any(names or ())):
        raise errors.InvalidArgumentError(
            "precomputed needs the dimensions x, y, z and perhaps channel"
        )
    if order is None:
        meaning.losses.append(f"the dimension names {', '.join(map(str, names or ()))}")
        order = [0, 1, 2, 3 if source.rank == 4 else None]
    if sizes is None:
        sizes = [unit and (unit.multiplier, unit.base_unit) for unit in source.dimension_units]
    resolution = []
    for size, unit in ((None if dim is None else sizes[dim]) or (1, "nm") for dim in order[:3]):
        resolution.append(float(f"{size * NANOMETRES.get(unit, 1):.15g}"))
        if unit not in NANOMETRES and (size, unit) != (1, ""):
            meaning.losses.append(f"the voxel size {size} {unit or 'with no unit'}")
    shown = in_target_order(source, order)
    if offset := scale.pop("voxel_offset", None):
        shown = shown.translate_to[[0 if dim is None else offset[dim] for dim in order]]
    spec = make_spec(shown, PRECOMPUTED, meaning, conversion.arguments).to_json()
    spec["scale_metadata"] = {"resolution": resolution} | scale
    conversion.add_array(source, ts.Spec(spec), "", order)
    conversion.lose("", *dict.fromkeys(meaning.losses))


def change_info(conversion: Conversion, **members: Any) -> None:
    conversion.metadata["info"] = json.dumps(json.loads(conversion.metadata["info"]) | members)


def plan(conversion: Conversion, source: Any) -> None:
    form = array_meaning.stored_form(source)[0]
    if conversion.driver != PRECOMPUTED:
        add_array(conversion, source, "", conversion.arguments)
    else:
        add_scale(conversion, source)
        if volume := source.spec(minimal_spec=False).to_json().get("multiscale_metadata"):
            change_info(conversion, type=volume["type"])
    if form not in ("", PRECOMPUTED):
        conversion.add_files({"": source}, [""], OWN_FILES[form])
