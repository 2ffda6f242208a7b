"""OME-Zarr's attributes, whose version goes with Zarr's: 0.4 on v2, and 0.5 on v3."""

import copy
from typing import Any

from einkorn import errors

VERSIONS = {"zarr": "0.4", "zarr3": "0.5"}
# In 0.4 each of these says the version itself.
_VERSIONED = ("multiscales", "plate", "well", "image-label", "omero")
_NAMES = (*_VERSIONED, "labels", "series", "bioformats2raw.layout")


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
