"""Reading and writing a Zarr v3 volume of uint16, in chunks of 64 cubed or of 1 KiB."""

import concurrent.futures
import importlib
import itertools
import mmap
import os
import tempfile
import threading
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Target, Workload

MODULES = {"einkorn": "einkorn.arrays", "tensorstore": "tensorstore"}
BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
SHARD = {
    "name": "sharding_indexed",
    "configuration": {"chunk_shape": [64] * 3, "codecs": [BYTES, ZSTD]},
}
# The volume's side, the chunks' side, and the codecs.
LAYOUTS = {
    "raw": (512, 64, [BYTES]),
    "zstd": (512, 64, [BYTES, ZSTD]),
    "shard": (512, 256, [SHARD]),
    "tiny": (128, 8, [BYTES]),
}


def volume(layout, copies=inputs.SCALE):
    """Smooth structure and sensor noise, which zstd takes to about two thirds."""
    side = LAYOUTS[layout][0]
    t = np.linspace(0, 12, side, dtype=np.float32)
    smooth = 2000 + 600 * (np.sin(t)[:, None, None] * np.cos(t)[:, None] + np.sin(2 * t))
    noise = np.random.default_rng(0).integers(0, 32, (side,) * 3, dtype=np.uint16)
    return np.tile(smooth.astype(np.uint16) + noise, (copies, 1, 1))


def store(ts, path, layout, data, atomic=False):
    _, chunk, codecs = LAYOUTS[layout]
    grid = {"name": "regular", "configuration": {"chunk_shape": [chunk] * 3}}
    metadata = {"shape": data.shape, "data_type": "uint16", "chunk_grid": grid, "codecs": codecs}
    spec = {"driver": "zarr3", "kvstore": f"file://{path}/", "metadata": metadata}
    array = ts.open(spec, create=True).result()
    if not atomic:
        return array.write(data).result()
    with ts.Transaction(atomic=True) as transaction:
        return array.with_transaction(transaction).write(data).result()


def reader(who, layout, atomic=False):
    def make(path):
        writer = importlib.import_module(MODULES["einkorn" if atomic else "tensorstore"])
        store(writer, path, layout, volume(layout), atomic)

    path = inputs.cached(f"volume-{layout}{'-atomic' * atomic}", make)
    if who in MODULES:
        array = importlib.import_module(MODULES[who]).open(f"file://{path}/|zarr3:").result()
        return lambda index: array[index].read().result()
    import zarr

    if who == "zarrs":
        zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    return zarr.open_array(path, mode="r").__getitem__


def read_all(who, layout):
    read = reader(who, layout)
    return lambda: read(np.s_[:, :, :]).nbytes / 1e6


def read_chunks(who, atomic=False):
    read = reader(who, "tiny", atomic)
    grid = (16 * inputs.SCALE, 16, 16)
    corners = (8 * np.random.default_rng(0).integers(grid, size=(3000 * inputs.SCALE, 3))).tolist()
    return lambda: sum(
        read(np.s_[z : z + 8, y : y + 8, x : x + 8]).ndim // 3 for z, y, x in corners
    )


def write_all(who, layout, chunks=None, atomic=False):
    ts, data = importlib.import_module(MODULES[who]), volume(layout)
    if chunks is not None:
        counts = np.multiply(chunks, (inputs.SCALE, 1, 1))
        data = data[tuple(slice(count * LAYOUTS[layout][1]) for count in counts)].copy()
    root = inputs.scratch()

    def run():
        store(ts, tempfile.mkdtemp(dir=root), layout, data, atomic)
        return data.nbytes / 1e6

    return run


def write_at_the_limit(layout):
    """Only what bounds the write: the disk for raw chunks, and the codec for the others."""
    import numcodecs

    data, side = volume(layout), 64
    corners = itertools.product(*(range(0, size, side) for size in data.shape))
    views = [data[z : z + side, y : y + side, x : x + side] for z, y, x in corners]
    root, own = inputs.scratch(), threading.local()
    pool = concurrent.futures.ThreadPoolExecutor(16 if layout == "raw" else os.cpu_count())

    def write(folder, number):
        if not hasattr(own, "chunk"):
            own.chunk = np.ndarray(views[0].shape, data.dtype, mmap.mmap(-1, views[0].nbytes))
        own.chunk[...] = views[number]
        if layout != "raw":
            numcodecs.Zstd(1).encode(own.chunk)
            return
        file = os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        os.write(file, own.chunk)
        os.fsync(file)
        os.close(file)

    def run():
        list(pool.map(partial(write, tempfile.mkdtemp(dir=root)), range(len(views))))
        return data.nbytes / 1e6

    return run


def write_workload(layout, factor, has_limit=True):
    contenders = {who: partial(write_all, who, layout) for who in MODULES}
    targets = [Target("einkorn", factor, ["tensorstore"])]
    if has_limit:
        contenders["limit"] = partial(write_at_the_limit, layout)
        targets.append(Target("einkorn", 0.9, ["limit"]))
    return Workload(f"write:{layout}", "MB", contenders, targets, grows=True)


WORKLOADS = [
    *(
        Workload(
            f"read:{layout}",
            "MB",
            {who: partial(read_all, who, layout) for who in [*MODULES, "zarrs", "zarr-python"]},
            [Target("einkorn", factor, ["tensorstore", "zarrs"])],
            grows=True,
        )
        for layout, factor in [("raw", 2.5), ("zstd", 1.3), ("shard", 1.3)]
    ),
    Workload(
        "small_reads",
        "chunks",
        {who: partial(read_chunks, who) for who in [*MODULES, "zarr-python"]},
        [Target("einkorn", 5, ["tensorstore"])],
        grows=True,
    ),
    write_workload("raw", 3),
    write_workload("zstd", 2),
    write_workload("shard", 2),
    write_workload("tiny", 2, has_limit=False),
    *(
        Workload(
            f"atomic:{layout}",
            "MB",
            {
                "einkorn-atomic": partial(write_all, "einkorn", layout, (4, 8, 8), True),
                **{who: partial(write_all, who, layout, (4, 8, 8)) for who in MODULES},
            },
            [Target("einkorn-atomic", 1 / 1.3, ["einkorn"])],
            "256 durable chunks. Only einkorn-atomic commits them as one.",
            grows=True,
        )
        for layout in ["raw", "zstd", "tiny"]
    ),
    Workload(
        "atomic:small_reads",
        "chunks",
        {who: partial(read_chunks, who, atomic=True) for who in MODULES},
        [Target("einkorn", 5, ["tensorstore"])],
        "The array was written by a transaction, and has a journal.",
    ),
]
