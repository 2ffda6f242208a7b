"""OME-Zarr's attributes, whose version goes with Zarr's: 0.4 on v2, and 0.5 on v3."""

import copy
from typing import Any

from einkorn import errors

VERSIONS = {"zarr": "0.4", "zarr3": "0.5"}
# In 0.4 each of these says the version itself.
_VERSIONED = ("multiscales", "plate", "well", "image-label", "omero")
_NAMES = (*_VERSIONED, "labels", "series", "bioformats2raw.layout")
PRECOMPUTED = "neuroglancer_precomputed"

# OME's names of units, the nanometres in those of length, and how else they are written.
_UNITS = (
    ("picometer", 1e-3, "pm"),
    ("angstrom", 0.1, "\u00c5", "\u212b"),
    ("nanometer", 1.0, "nm"),
    ("micrometer", 1e3, "um", "\u00b5m", "\u03bcm", "\\u00B5m", "micron", "microns"),
    ("millimeter", 1e6, "mm"),
    ("centimeter", 1e7, "cm"),
    ("meter", 1e9, "m"),
    ("inch", 2.54e7, "in"),
    ("nanosecond", None, "ns"),
    ("microsecond", None, "us", "\u00b5s", "\u03bcs"),
    ("millisecond", None, "ms"),
    ("second", None, "s", "sec"),
    ("minute", None, "min"),
    ("hour", None, "h"),
    ("day", None, "d"),
)
UNIT_NAMES = {way: row[0] for row in _UNITS for way in (row[0], *row[2:])}
SHORT_UNITS = {way: row[2] for row in _UNITS for way in (row[0], *row[2:]) if row[2].isascii()}
NANOMETRES = {way: row[1] for row in _UNITS for way in (row[0], *row[2:]) if row[1]}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [it for it in (value if isinstance(value, list) else [value]) if isinstance(it, dict)]


def split(
    attributes: dict[str, Any], driver: str, is_inside: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a group's OME attributes, and its others. `is_inside` says that one above has any."""
    if driver == "zarr3":
        own = attributes.get("ome")
        if not isinstance(own, dict) or "version" not in own:
            return {}, attributes
        return own, {name: value for name, value in attributes.items() if name != "ome"}
    # Other conventions use these names too.
    signs = {"multiscales": "datasets", "plate": "wells", "well": "images"}
    is_ome = "bioformats2raw.layout" in attributes or any(
        sign in it and (name != "multiscales" or "axes" in it or "version" in it)
        for name, sign in signs.items()
        for it in _objects(attributes.get(name))
    )
    names = _NAMES if driver == "zarr" and (is_ome or is_inside) else ()
    own = {name: value for name, value in attributes.items() if name in names}
    return own, {name: value for name, value in attributes.items() if name not in names}


def without_version(own: dict[str, Any], driver: str) -> dict[str, Any]:
    """What the two versions share. Any other version is an `UnsupportedError`."""
    shared = copy.deepcopy(own)
    for holder in (shared, *(it for name in _VERSIONED for it in _objects(shared.get(name)))):
        version = holder.pop("version", VERSIONS[driver])
        # Writers put anything in that of "omero", and nothing depends on it.
        if version != VERSIONS[driver] and holder is not shared.get("omero"):
            raise errors.UnsupportedError(f"OME-Zarr of version {version}")
    return shared


def attributes_for(shared: dict[str, Any], driver: str) -> dict[str, Any]:
    if driver == "zarr3":
        return {"ome": {"version": VERSIONS[driver], **shared}}
    attributes = copy.deepcopy(shared)
    for holder in (it for name in _VERSIONED for it in _objects(attributes.get(name))):
        holder["version"] = VERSIONS[driver]
    return attributes


def levels_of(shared: dict[str, Any]) -> dict[str, list[str]]:
    """The names of the axes of each level of an image, by its path."""
    return {
        str(level.get("path", "")).strip("/"): [
            str(axis.get("name")) for axis in _objects(image.get("axes"))
        ]
        for image in _objects(shared.get("multiscales"))
        for level in _objects(image.get("datasets"))
    }


def place_of(image: dict[str, Any], level: dict[str, Any]) -> tuple[list[float], list[float]]:
    """A level's scale and translation, with the image's own transformation applied."""
    steps = level["coordinateTransformations"] + (image.get("coordinateTransformations") or [])
    rank = len(image["axes"])
    scale, shift = [1.0] * rank, [0.0] * rank
    for step in steps:
        factors = step["scale"] if step["type"] == "scale" else [1.0] * rank
        terms = step["translation"] if step["type"] == "translation" else [0.0] * rank
        scale = [a * b for a, b in zip(scale, factors, strict=True)]
        shift = [a * b + c for a, b, c in zip(shift, factors, terms, strict=True)]
    return scale, shift


def level_at(path: str, scale: list[float], shift: list[float]) -> dict[str, Any]:
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
    return {"path": path, "coordinateTransformations": steps}
