"""Plans the conversion of a precomputed volume with all its scales, and of an OME image to one."""

import json
import math
from typing import Any

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli.convert.conversion import Conversion
from einkorn._cli.convert.convert_array import add_array, add_scale, change_info
from einkorn._cli.convert.convert_group import nodes_in
from einkorn._cli.convert.formats import OWN_FILES, PRECOMPUTED
from einkorn._cli.terminal import UsageError
from einkorn.arrays._images import ome
from einkorn.arrays._images.multiscale import places_in_volume, scales_of

_VOLUME_MEMBERS = {"@type", "type", "data_type", "num_channels", "scales"}
_PLACE_MEMBERS = {"key", "size", "resolution", "voxel_offset"}
_STORAGE_MEMBERS = {
    "chunk_sizes",
    "encoding",
    "sharding",
    "jpeg_quality",
    "png_level",
    "compressed_segmentation_block_size",
}
# These name folders.
_LINKS = ("mesh", "skeletons", "segment_properties")


def _plan_as_volume(conversion: Conversion, info: dict[str, Any], scales: list[Any]) -> None:
    for array, scale in zip(scales, info["scales"], strict=True):
        # A scale may lie outside its volume's folder, and the copy of it must not.
        is_outside = ".." in scale["key"].split("/") or scale["key"].startswith("/")
        add_scale(conversion, array, **({} if is_outside else {"key": scale["key"]}))
    made = json.loads(conversion.metadata["info"])["scales"]
    for new, old in zip(made, info["scales"], strict=True):
        new |= {name: old[name] for name in old.keys() - _STORAGE_MEMBERS - {"key"}}
    change_info(conversion, **info | {"scales": made})


def _plan_as_image(conversion: Conversion, info: dict[str, Any], scales: list[Any]) -> None:
    levels = []
    for number, (array, sizes, shift) in enumerate(
        zip(scales, *places_in_volume(info), strict=True)
    ):
        levels.append(ome.level_at(str(number), sizes[::-1], shift[::-1]))
        add_array(conversion, array, f"{number}/", conversion.arguments, list("czyx"), [3, 2, 1, 0])
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    image: dict[str, Any] = {"multiscales": [{"axes": axes, "datasets": levels}]}
    if info.get("type") == "segmentation":
        image["image-label"] = {}
    group = ts.open_group(conversion.metadata, conversion.driver, create=True)
    group.attrs.update(ome.attributes_for(image, conversion.driver))


def plan(conversion: Conversion, source: Any) -> type:
    """Returns the kind of the target. Several scales become an OME image in Zarr."""
    info, scales = json.loads(source.kvstore["info"]), scales_of(source)
    is_image = len(scales) > 1 and conversion.driver in ome.VERSIONS
    if conversion.driver == PRECOMPUTED:
        _plan_as_volume(conversion, info, scales)
    else:
        others = sorted(info.keys() - _VOLUME_MEMBERS)
        others += sorted(set().union(*info["scales"]) - _PLACE_MEMBERS - _STORAGE_MEMBERS)
        conversion.lose("", *(f"the member {name} of info" for name in others))
    if is_image:
        _plan_as_image(conversion, info, scales)
    elif conversion.driver != PRECOMPUTED:
        add_array(conversion, source, "", conversion.arguments)
        conversion.lose("", *(f"the scale {scale['key']}" for scale in info["scales"][1:]))
        if info.get("type") == "segmentation":
            conversion.lose("", "the type segmentation")
        if any(source.origin):
            conversion.lose("", f"the voxel_offset {list(source.origin[:3])}")
    keys = [scale["key"].strip("/") + "/" for scale in info["scales"]]
    is_listed = conversion.add_files(dict(zip(keys, scales, strict=True)), [""], ["info"])
    for name in _LINKS if conversion.driver == PRECOMPUTED else ():
        if name in info and (not is_listed or ".." in str(info[name]).split("/")):
            conversion.lose("", f"the folder {info[name]} that {name} names")
    return ts.Group if is_image else ts.TensorStore


def _add_levels(conversion: Conversion, source: ts.Group, image: dict[str, Any]) -> None:
    axes, finest = image["axes"], None
    for level in image["datasets"]:
        array = source.open_array(level["path"], read=True)
        scale, shift = ome.place_of(image, level)
        finest, offset = finest or scale, []
        for axis, size, at, first in zip(axes, scale, shift, finest, strict=True):
            # Some writers leave out the half voxels by which a coarser level is shifted.
            exact = (at - (size - first) / 2) / size, at / size
            whole = next((it for it in exact if math.isclose(it, round(it), abs_tol=1e-6)), None)
            offset.append(round(at / size if whole is None else whole))
            if whole is None and axis["name"] in tuple("xyz"):
                conversion.lose(level["path"], f"the translation in {axis['name']}")
        # A volume has no time, but can hold one moment.
        kept = [i for i, it in enumerate(axes) if it.get("type") != "time" or array.shape[i] != 1]
        if len(kept) < len(axes):
            array = array[tuple(slice(None) if i in kept else 0 for i in range(len(axes)))]
        add_scale(
            conversion,
            array,
            [axes[i]["name"] for i in kept],
            [(scale[i], axes[i].get("unit", "")) for i in kept],
            voxel_offset=[0 if axes[i].get("type") == "channel" else offset[i] for i in kept],
        )


def plan_from_image(conversion: Conversion, source: ts.Group) -> None:
    form = source._native.driver()
    own, others = ome.split(dict(source.attrs.items()), form, False)
    if not own.get("multiscales"):
        raise UsageError("precomputed has no groups; convert an OME image, or one of the arrays")
    own = ome.without_version(own, form)
    try:
        _add_levels(conversion, source, own["multiscales"][0])
    except (KeyError, TypeError, ZeroDivisionError) as error:
        raise errors.CorruptDataError(
            f"the attribute multiscales is not valid: {error!r}"
        ) from None
    if own.pop("image-label", None) is not None:
        change_info(conversion, type="segmentation")
    conversion.lose("", *(f"the attribute {it}" for it in (own | others) if it != "multiscales"))
    nodes = dict(nodes_in(source))
    levels = [f"{path}/" for path in ome.levels_of({"multiscales": own["multiscales"][:1]})]
    left = [path for path in nodes if not any(level.startswith(path) for level in levels)]
    conversion.lose("", *(f"the member {path.removesuffix('/')}" for path in left))
    arrays = {path: node for path, node in nodes.items() if not isinstance(node, ts.Group)}
    conversion.add_files(arrays, nodes, OWN_FILES[form])
