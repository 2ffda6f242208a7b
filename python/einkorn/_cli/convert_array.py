"""Copies an array a box at a time. Its metadata comes last, so nobody opens half of it."""

import argparse
import collections
import math
import os
import time
from typing import Any

import numpy as np

import einkorn.arrays as ts
from einkorn import errors
from einkorn._array_facts import array_facts, size_text
from einkorn._cli import boxes, codec_memory, finding
from einkorn._cli.convert import FORMATS
from einkorn._cli.info import attributes_of
from einkorn._cli.target_folder import check_apart, prepare_folder
from einkorn._cli.terminal import UsageError, progress
from einkorn._cli.unfinished import MARKER, Marker

_DEFAULT_MEMORY = 128 << 20
_THREADS_MEMORY = 8 << 20
_SECONDS_BETWEEN_NOTES = 0.25
_PRECOMPUTED = FORMATS["precomputed"]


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
    if url.rstrip("/").endswith(".n5"):
        return url, "n5"
    allowed = ("zarr", "zarr3") if url.rstrip("/").endswith(".zarr") else FORMATS.values()
    return url, source_format if source_format in allowed else "zarr3"


def _named_codec(driver: str, text: str) -> dict[str, Any]:
    name, _, digits = text.partition(":")
    if digits and not digits.removeprefix("-").isdecimal():
        raise UsageError(f"the level in --codec {text} is not an integer")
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


def _own_codec(codec: dict[str, Any]) -> dict[str, Any]:
    """Without the shards, which the chunk layout asks for."""
    for step in codec.get("codecs", ()):
        if step["name"] == "sharding_indexed":
            return _own_codec({"codecs": step["configuration"]["codecs"]})
    # To encode with loss again would change the data.
    return {"encoding": "raw"} if codec.get("encoding") == "jpeg" else codec


def _choose_layout(source: Any, driver: str, arguments: argparse.Namespace) -> Any:
    def fitted(sizes: list[int], option: str) -> list[int]:
        sizes = sizes * source.rank if len(sizes) == 1 else sizes
        if driver == _PRECOMPUTED and len(sizes) >= 3:
            return [*sizes[:3], source.shape[3]]
        if len(sizes) != source.rank:
            raise UsageError(
                f"{option} has {len(sizes)} sizes, and the array {source.rank} dimensions"
            )
        return sizes

    if not source.rank:
        return None
    own = source.chunk_layout
    chunks = fitted(arguments.chunks, "--chunks") if arguments.chunks else None
    shards = fitted(arguments.shards, "--shards") if arguments.shards else None
    if shards and driver not in ("zarr3", _PRECOMPUTED):
        raise UsageError("only zarr3 and precomputed have shards")
    if chunks is None and any(own.read_chunk.shape or ()):
        chunks = fitted(boxes.chunk_of(source, "read_chunk"), "")
        if shards is None and driver == "zarr3":
            sides = zip(boxes.chunk_of(source, "write_chunk"), chunks, strict=True)
            shards = [-(-shard // chunk) * chunk for shard, chunk in sides]
    return ts.ChunkLayout(read_chunk_shape=chunks, write_chunk_shape=shards or chunks)


def _make_spec(source: Any, driver: str, arguments: argparse.Namespace) -> Any:
    is_same_format = array_facts(source).get("format") == driver
    if arguments.codec or not is_same_format:
        codec = _named_codec(
            driver, arguments.codec or ("raw" if driver == _PRECOMPUTED else "zstd")
        )
    else:
        codec = _own_codec(source.codec.to_json())
    domain = ts.IndexDomain(shape=source.shape, labels=source.domain.labels)
    if driver == _PRECOMPUTED:
        domain = ts.IndexDomain(inclusive_min=[*source.origin[:3], 0], shape=source.shape)
    units = source.dimension_units
    keeps_units = any(units) and (is_same_format or driver in ("zarr3", "n5"))
    spec = ts.Spec({"driver": driver})
    if source.dtype.name in ("char", "byte"):
        # Zarr's fixed-length bytes, whose last dimension is their length.
        if not is_same_format:
            raise errors.UnsupportedError("an array of fixed-length bytes stays in its format")
        key = "dtype" if driver == "zarr" else "data_type"
        metadata = {key: source.spec().to_json()["metadata"][key]}
        spec = ts.Spec({"driver": driver, "metadata": metadata})
    spec.update(
        dtype=source.dtype,
        domain=domain,
        chunk_layout=_choose_layout(source, driver, arguments),
        codec=ts.CodecSpec(codec | {"driver": driver}),
        fill_value=source.fill_value if driver in ("zarr", "zarr3") else None,
        dimension_units=units if keeps_units else None,
    )
    return spec


def _share_memory(source: Any, target: Any, memory: int | None) -> tuple[int, int]:
    """Returns the bytes for parts in all, and for one. One part is read while others are written,
    and each of those may have a rearranged and an encoded copy too."""
    size = boxes.element_bytes(source)
    read, written = boxes.chunk_of(source, "read_chunk"), boxes.chunk_of(target, "write_chunk")
    encoded = math.prod(boxes.chunk_of(target, "read_chunk")) * size
    cores = len(os.sched_getaffinity(0))
    encoders = codec_memory.encoder_bytes(target.codec.to_json(), encoded) * cores
    coding = 2 * math.prod(read) * size * cores + encoders
    needed = 4 * math.prod(written) * size + coding
    if memory is not None and memory < needed:
        raise errors.LimitExceededError(
            f"these chunks, shards and codecs need --memory {math.ceil(needed / 2**20)}M, "
            f"which is more than {size_text(memory)}"
        )
    total = max(needed, (memory or _DEFAULT_MEMORY + encoders) - _THREADS_MEMORY) - coding
    # Small parts keep the cores busy while one waits for the disk, and large ones save decoding a
    # chunk of the source again.
    spanning = math.prod(map(max, read, written)) * size
    return total, max(total // 8, min(total // 4, 2 * spanning))


def _has_same_gaps(source: Any, target: Any) -> bool:
    """Whether what is not stored reads alike in both, so that it need not be copied."""

    def fill(array: Any) -> Any:
        value = (
            np.zeros((), array.dtype.numpy_dtype) if array.fill_value is None else array.fill_value
        )
        return value.tolist() if value.dtype.hasobject else value.tobytes()

    return bool(fill(source) == fill(target))


def _copy(source: Any, target: Any, plan: boxes.Plan, marker: Marker, memory: int) -> None:
    source, target = boxes.from_zero(source), boxes.from_zero(target)
    size = boxes.element_bytes(source)
    most_writes = max((memory // (math.prod(plan.part) * size) - 1) // 3, 1)
    writes: collections.deque[Any] = collections.deque()
    done, noted = marker.done or 0, time.monotonic()
    elements, rest = plan.after(done)
    with progress(plan.elements * size, "B", elements * size) as advance:
        for box in rest:
            data = source[box].read().result()
            while writes and (len(writes) >= most_writes or writes[0].done()):
                writes.popleft().result()
                done += 1
            writes.append(target[box].write(data))
            del data
            if time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
                marker.record(done)
                noted = time.monotonic()
            advance(boxes.box_size(box) * size)
        for write in writes:
            write.result()


class ArrayConversion:
    """Whatever is wrong with the options shows when one is made, before anything is written."""

    def __init__(self, source: Any, driver: str, arguments: argparse.Namespace) -> None:
        if driver == _PRECOMPUTED and source.rank not in (3, 4):
            raise errors.InvalidArgumentError(
                "precomputed needs the dimensions x, y, z and perhaps channel"
            )
        self._source, self._driver = source, driver
        self._adds_channel = driver == _PRECOMPUTED and source.rank == 3
        view = source[..., None][..., :1] if self._adds_channel else source
        self._spec = _make_spec(view, driver, arguments)
        self._model = ts.open(self._spec, kvstore="memory://", create=True).result()
        self._memory, self._part_bytes = _share_memory(source, self._model, arguments.memory)

    def job(self) -> dict[str, Any]:
        return {"source": self._source.spec().to_json(), "target": self._model.schema.to_json()}

    def run(self, folder: Any, name: str, overwrite: bool) -> dict[str, Any]:
        """`name` is the target's, for the report and for messages."""
        source, spec = self._source, self._spec
        attributes = attributes_of(source).get("attributes", {})
        unit = boxes.chunk_of(self._model, "write_chunk")[: source.rank]
        plan = boxes.Plan(source, unit, self._part_bytes, _has_same_gaps(source, self._model))
        marker = Marker(folder, MARKER, self.job() | {"part": plan.part, "elements": plan.elements})
        if marker.done is None:
            prepare_folder(folder, marker, name, overwrite, ts.TensorStore)

        target = ts.open(spec, kvstore=folder, open=True, assume_metadata=True).result()
        _copy(source, target[..., 0] if self._adds_channel else target, plan, marker, self._memory)
        target = ts.open(spec, kvstore=folder, open=True, create=True).result()
        if attributes and self._driver != _PRECOMPUTED:
            target.attrs.update(attributes)
        marker.remove()
        return {"target": name, **array_facts(target), "resumed": marker.done is not None}


def convert(source: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    url, driver = choose_format(array_facts(source).get("format", ""), arguments)
    conversion, folder = ArrayConversion(source, driver, arguments), finding.open_folder(url)
    check_apart(source, folder)
    return conversion.run(folder, arguments.target, arguments.overwrite)
