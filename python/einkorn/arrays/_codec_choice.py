"""The codecs of a new array, from a short text or from another array's."""

from typing import Any

from einkorn import errors


def named_codec(driver: str, text: str) -> dict[str, Any]:
    """Takes "zstd", "gzip:5", "blosc-lz4", "none" and the like."""
    name, _, digits = text.partition(":")
    if digits and not digits.removeprefix("-").isdecimal():
        raise errors.InvalidArgumentError(f"the level in the codec {text} is not an integer")
    level = int(digits) if digits else None
    family, _, inner = name.partition("-")
    settings: dict[str, Any] = {} if level is None else {"level": level}
    if family == "blosc":
        name, settings = family, {"cname": inner or "lz4", "clevel": 5 if level is None else level}
    is_raw = name in ("none", "raw")
    if driver == "zarr3":
        return {"codecs": [] if is_raw else [{"name": name, "configuration": settings}]}
    if driver == "zarr":
        return {"compressor": None if is_raw else {"id": name, **settings}}
    if driver == "n5":
        shuffle = {"shuffle": 1} if name == "blosc" else {}
        return {"compression": {"type": "raw" if is_raw else name, **settings, **shuffle}}
    setting = {"jpeg": "jpeg_quality", "png": "png_level"}.get(name, "level")
    return {"encoding": "raw" if is_raw else name} | ({} if level is None else {setting: level})


def own_codec(codec: dict[str, Any]) -> dict[str, Any]:
    """Without the shards, which the chunk layout asks for."""
    for step in codec.get("codecs", ()):
        if step["name"] == "sharding_indexed":
            return own_codec({"codecs": step["configuration"]["codecs"]})
    # To encode with loss again would change the data.
    return {"encoding": "raw"} if codec.get("encoding") == "jpeg" else codec
