"""Chooses the chunks and the codecs of the array that a conversion makes."""

import argparse
from typing import Any

import einkorn.arrays as ts
from einkorn._cli import boxes
from einkorn._cli.convert.array_meaning import Meaning, stored_form
from einkorn._cli.convert.formats import PRECOMPUTED
from einkorn._cli.terminal import UsageError
from einkorn.arrays._codec_choice import named_codec, own_codec

# What --codec replaces among those of Zarr v3.
_COMPRESSORS = {"blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"}
_CHECKSUMS = {"adler32", "crc32", "crc32c", "fletcher32"}


def _choose_layout(source: Any, driver: str, arguments: argparse.Namespace) -> Any:
    def fitted(sizes: list[int], option: str) -> list[int]:
        sizes = sizes * source.rank if len(sizes) == 1 else sizes
        if driver == PRECOMPUTED and len(sizes) >= 3:
            return [*sizes[:3], source.shape[3]]
        if len(sizes) != source.rank:
            raise UsageError(
                f"{option} has {len(sizes)} sizes, and the array {source.rank} dimensions"
            )
        # The last dimension of fixed-length bytes is their length.
        return [*sizes[:-1], source.shape[-1]] if source.dtype.name in ("char", "byte") else sizes

    if not source.rank:
        return None
    own = source.chunk_layout
    chunks = fitted(arguments.chunks, "--chunks") if arguments.chunks else None
    shards = fitted(arguments.shards, "--shards") if arguments.shards else None
    if shards and driver not in ("zarr3", PRECOMPUTED):
        raise UsageError("only zarr3 and precomputed have shards")
    if chunks is None and any(own.read_chunk.shape or ()):
        chunks = fitted(boxes.chunk_of(source, "read_chunk"), "")
        if shards is None and driver == "zarr3":
            sides = zip(boxes.chunk_of(source, "write_chunk"), chunks, strict=True)
            shards = [-(-shard // chunk) * chunk for shard, chunk in sides]
    order = own.inner_order if stored_form(source)[0] == driver == "zarr3" else None
    return ts.ChunkLayout(
        inner_order=order, read_chunk_shape=chunks, write_chunk_shape=shards or chunks
    )


def _name_of(step: dict[str, Any]) -> str:
    return str(step.get("id") or step["name"]).removeprefix("numcodecs.")


def _keep_steps(codec: dict[str, Any], source: Any, layout: Any, losses: list[str]) -> None:
    """Makes the source's own steps fit for other chunks and other readers."""
    is_cut_anew = (
        layout is not None and layout.read_chunk.shape != source.chunk_layout.read_chunk.shape
    )
    steps = codec.get("codecs") or codec.get("filters") or []
    for step in [*steps, *filter(None, [codec.get("compressor")])]:
        name, settings = _name_of(step), step.get("configuration", step)
        # Only netCDF knows what this stands for.
        if name == "shuffle" and settings.get("elementsize") == 0:
            settings["elementsize"] = source.dtype.numpy_dtype.itemsize
        # A chunk's first element is stored as a difference too, and sums of floats are rounded.
        if name == "delta" and is_cut_anew:
            plain = str(settings.get("dtype"))
            if "f" in plain or settings.get("astype") not in (None, plain):
                losses.append("the filter delta, which would change the values in other chunks")
                steps.remove(step)


def _choose_codec(
    source: Any, driver: str, layout: Any, text: str | None, losses: list[str]
) -> Any:
    if (
        source.codec is None
        or source.codec.to_json()["driver"] != driver
        or source.base is not None
    ):
        return named_codec(driver, text or ("raw" if driver == PRECOMPUTED else "zstd"))
    codec = own_codec(source.codec.to_json())
    if text and driver == "zarr3":
        kept = [it for it in codec["codecs"] if _name_of(it) not in _COMPRESSORS | _CHECKSUMS]
        codec = {"codecs": kept + named_codec(driver, text)["codecs"]}
    elif text:
        codec = (codec if driver == "zarr" else {}) | named_codec(driver, text)
    _keep_steps(codec, source, layout, losses)
    return codec


def make_spec(source: Any, driver: str, meaning: Meaning, arguments: argparse.Namespace) -> Any:
    """`source` has the target's dimensions. Their names and the attributes are not in the spec."""
    layout = _choose_layout(source, driver, arguments)
    codec = _choose_codec(source, driver, layout, arguments.codec, meaning.losses)
    spec = ts.Spec(
        {"driver": driver} | ({"metadata": meaning.metadata} if meaning.metadata else {})
    )
    origin = [*source.origin[:3], 0] if driver == PRECOMPUTED else [0] * source.rank
    has_units = driver in ("zarr3", "n5") and any(source.dimension_units)
    spec.update(
        dtype=source.dtype,
        domain=ts.IndexDomain(inclusive_min=origin, shape=source.shape),
        chunk_layout=layout,
        codec=ts.CodecSpec(codec | {"driver": driver}),
        fill_value=meaning.fill_value,
        dimension_units=source.dimension_units if has_units else None,
    )
    return spec
