"""Climate data in xarray, rechunking, pyramids and TIFF. zarr-python does not wait for the disk, so
in these nobody does."""

import importlib
import json
import os
import pathlib
import shutil
import tempfile
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Target, Workload
from benchmarks.workloads import arrays

NO_SYNC = {"file_io_sync": False}
BOXES = (30, 91, 90)


class Writing:
    """A pass that is given an empty folder."""

    def __init__(self, work):
        self.work, self.root = work, inputs.scratch()

    def prepare(self):
        shutil.rmtree(self.root)
        os.mkdir(self.root)

    def __call__(self):
        return self.work(tempfile.mkdtemp(dir=self.root))


def library(who):
    return importlib.import_module("einkorn.arrays" if "einkorn" in who else "tensorstore")


def use_zarr(who):
    import zarr

    if who == "zarrs":
        zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    return zarr


def climate(name, chunks):
    """A year of daily temperatures on a half-degree grid, 380 MB, as xarray writes it."""

    def make(path):
        import pandas as pd
        import xarray as xr

        lat, lon, rng = np.linspace(90, -90, 361), np.arange(720) / 2, np.random.default_rng(0)
        mean = np.float32(
            250 + 45 * np.cos(np.radians(lat))[:, None] + 3 * np.sin(np.radians(4 * lon))
        )
        maps = np.stack(
            [np.round((mean + rng.standard_normal(mean.shape, "f4")) * 64) / 64 for _ in range(365)]
        )
        places = {"time": pd.date_range("2021", periods=365), "lat": lat, "lon": lon}
        year = xr.Dataset({"t2m": (tuple(places), maps)}, places)
        year.to_zarr(path, mode="w", encoding={"t2m": {"chunks": chunks}})

    return inputs.cached(name, make)


def grown(name, original):
    """The array, repeated along its first dimension. Its chunks are links, so it stays cached."""

    def make(path):
        metadata = json.loads(pathlib.Path(original, "zarr.json").read_text())
        metadata["shape"][0] *= inputs.SCALE
        rows = len(os.listdir(f"{original}/c"))
        for row in range(rows * inputs.SCALE):
            shutil.copytree(f"{original}/c/{row % rows}", f"{path}/c/{row}", copy_function=os.link)
        pathlib.Path(path, "zarr.json").write_text(json.dumps(metadata))

    return inputs.cached(name, make)


def create(ts, path, shape, dtype, chunks):
    grid = {"name": "regular", "configuration": {"chunk_shape": list(chunks)}}
    metadata = {"codecs": [arrays.BYTES, arrays.ZSTD], "chunk_grid": grid}
    spec = {
        "driver": "zarr3",
        "kvstore": f"file://{path}/",
        "metadata": metadata,
        "context": NO_SYNC,
    }
    return ts.open(spec, create=True, shape=shape, dtype=dtype).result()


def select(who):
    import xarray as xr

    path = climate("climate-boxes", BOXES)
    places = np.random.default_rng(0).uniform((-90, 0), (90, 359), (24, 2))
    lat, lon = (xr.DataArray(column, dims="place") for column in places.T)
    open_store, begin = partial(xr.open_dataset, path, engine="einkorn"), lambda part: part
    if who == "tensorstore":
        import xarray_tensorstore

        open_store, begin = partial(xarray_tensorstore.open_zarr, path), xarray_tensorstore.read
    elif who != "einkorn":
        use_zarr(who)
        open_store = partial(xr.open_zarr, path, chunks=None)

    def run():
        heat = open_store().t2m
        parts = (
            heat.sel(time=slice("2021-06", "2021-08")),
            heat.sel(lat=slice(72, 35), lon=slice(0, 40)),
            heat.sel(time=heat.time[::15][:24]),
            heat.sel(lat=lat, lon=lon, method="nearest"),
        )
        return sum(begin(part).compute().nbytes for part in parts) / 1e6

    return run


def write_year(who):
    import xarray as xr

    year = xr.open_zarr(climate("climate-boxes", BOXES), chunks=None).load().drop_encoding()
    write = xr.Dataset.to_zarr
    if who == "einkorn":
        to_zarr = importlib.import_module("einkorn.xarray").to_zarr
        write = partial(to_zarr, context=library(who).Context(NO_SYNC))
    use_zarr(who)

    def run(folder):
        write(year, f"{folder}/year", encoding={"t2m": {"chunks": BOXES}})
        return year.t2m.nbytes / 1e6

    return Writing(run)


def rechunk(who):
    path = grown("climate-years", climate("climate-maps", (1, 361, 720)) + "/t2m")
    chunks = (365, 19, 36)

    def run(folder):
        if who == "zarrs":
            source = (zarr := use_zarr(who)).open_array(path, mode="r")
            options = {"chunks": chunks, "compressors": zarr.codecs.ZstdCodec(level=1)}
            target = zarr.create_array(folder, shape=source.shape, dtype=source.dtype, **options)
            target[...] = source[...]
        else:
            source = (ts := library(who)).open(f"file://{path}/|zarr3:").result()
            target = create(ts, folder, source.shape, source.dtype, chunks)
            copy = partial(ts.copy, memory_bytes=128 << 20) if who == "einkorn-native" else None
            (copy(source, target) if copy else target.write(source)).result()
        return 4 * np.prod(source.shape) / 1e6

    return Writing(run)


def pyramid(who):
    def make(path):
        arrays.store(library("tensorstore"), path, "zstd", arrays.volume("zstd", copies=1))

    path, ts = grown("volumes", inputs.cached("one-volume", make)), library(who)

    def run(folder):
        level = first = ts.open(f"file://{path}/|zarr3:").result()
        if who == "einkorn-native":
            image = ts.open_group(folder, create=True, context=ts.Context(NO_SYNC))
            os.symlink(path, f"{folder}/0")
            ts.write_multiscale(image["0"], image, levels=4).result()
        for number in () if who == "einkorn-native" else (1, 2, 3):
            smaller = ts.downsample(level, [2, 2, 2], "mean")
            level = create(ts, f"{folder}/{number}", smaller.shape, smaller.dtype, [64] * 3)
            level.write(smaller).result()
        return 2 * first.size / 1e6

    return Writing(run)


def read_tiff(who, compression):
    import tifffile

    def make(path):
        data = arrays.volume("raw")[:256]
        tifffile.imwrite(path, data, compression=compression, photometric="minisblack")

    path = inputs.cached(f"stack-{compression}.tif", make)
    if who == "tifffile":
        return lambda: tifffile.imread(path, maxworkers=os.cpu_count()).nbytes / 1e6
    return lambda: library(who).open_tiff(path).read().result().nbytes / 1e6


def read_store(who, kind):
    import zarr

    arrays.reader("tensorstore", "zstd")
    path = f"{inputs.ROOT}/volume-zstd"
    store = zarr.storage.LocalStore(path)
    if kind == "zip":
        archive = inputs.cached(
            "volume-zip", lambda it: shutil.make_archive(f"{it}/a", "zip", path)
        )
        store = f"{archive}/a.zip"
    if who == "einkorn":
        return lambda: library(who).open(store).result().read().result().nbytes / 1e6
    store = zarr.storage.ZipStore(store) if kind == "zip" else store
    return lambda: zarr.open_array(store, mode="r")[...].nbytes / 1e6


def workload(name, program, names, factor, note="", **options):
    """The first of `names` must reach `factor` times the second."""
    contenders = {who: partial(program, who) for who in names}
    return Workload(name, "MB", contenders, [Target(names[0], factor, names[1:2])], note, **options)


WORKLOADS = [
    workload("xarray:select", select, ["einkorn", "tensorstore", "zarr-python"], 1.1),
    workload(
        "xarray:write",
        write_year,
        ["einkorn", "zarrs", "zarr-python"],
        1,
        "Only einkorn's is atomic.",
    ),
    workload(
        "rechunk",
        rechunk,
        ["einkorn-native", "zarrs", "einkorn", "tensorstore"],
        1,
        "einkorn-native holds 128 MiB, and zarrs the whole array.",
        grows=True,
    ),
    workload("pyramid", pyramid, ["einkorn-native", "tensorstore", "einkorn"], 1.3, grows=True),
    workload("tiff:plain", partial(read_tiff, compression=None), ["einkorn", "tifffile"], 1),
    workload("tiff:zlib", partial(read_tiff, compression="zlib"), ["einkorn", "tifffile"], 1),
    workload("store:python", partial(read_store, kind="python"), ["einkorn", "zarr-python"], 1),
    workload("store:zip", partial(read_store, kind="zip"), ["einkorn", "zarr-python"], 1),
]
