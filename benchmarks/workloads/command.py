"""The `einkorn` command on arrays. Each pass is a whole process, its start included."""

import atexit
import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks import inputs
from benchmarks.workload import Target, Workload
from benchmarks.workloads.arrays import BYTES, ZSTD, volume

SIDE = 1024  # Of uint16: 2 GiB.
PROGRAM = [sys.executable, "-m", "einkorn"]
TENSORSTORE_COPY = """
import json, sys, tensorstore as ts
source = ts.open(f"file://{sys.argv[1]}/|zarr3:").result()
ts.open(json.loads(sys.argv[2]), create=True).result().write(source).result()
"""


def spec(path, side, chunk):
    grid = {"name": "regular", "configuration": {"chunk_shape": [chunk] * 3}}
    metadata = {
        "shape": [side] * 3,
        "data_type": "uint16",
        "chunk_grid": grid,
        "codecs": [BYTES, ZSTD],
    }
    return {"driver": "zarr3", "kvstore": f"file://{path}/", "metadata": metadata}


def write_source(path):
    import numpy as np
    import tensorstore as ts

    array, eighth = ts.open(spec(path, SIDE, 64), create=True).result(), volume("zstd")
    for corner in np.ndindex(2, 2, 2):
        array[tuple(slice(512 * half, 512 * half + 512) for half in corner)] = eighth


def converter(who, measure):
    source = inputs.cached("volume-2gib", write_source)
    root = tempfile.mkdtemp(dir=inputs.ROOT)
    atexit.register(shutil.rmtree, root)

    def run():
        target = tempfile.mkdtemp(dir=root)
        words = [*PROGRAM, "convert", source, target, "--chunks=128"]
        if who == "tensorstore":
            words = [
                sys.executable,
                "-c",
                TENSORSTORE_COPY,
                source,
                json.dumps(spec(target, SIDE, 128)),
            ]
        return measure(words)

    return run


def megabytes(words):
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return 2 * SIDE**3 / 1e6


def print_peak(who):
    """Reports 1 / (the peak in GiB) in place of a rate, so that more is better here too."""

    def peak(words):
        # A child's peak is at least its parent's size, so a small process starts it.
        watcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True)\n"
        watcher += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        return int(subprocess.check_output([sys.executable, "-c", watcher, *words]).split()[-1])

    print(f"\nrate {2**20 / converter(who, peak)()} 0", flush=True)
    sys.exit()


def info():
    def create(path):
        import tensorstore as ts

        ts.open(spec(path, 100_000, 64), create=True).result()

    words = [*PROGRAM, "info", inputs.cached("volume-2pb", create)]
    return lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL) and 1


BOTH = ("einkorn", "tensorstore")
WORKLOADS = [
    Workload("info", "runs", {"einkorn": info}, [Target("einkorn", 2)]),
    Workload(
        "convert:speed",
        "MB",
        {who: partial(converter, who, megabytes) for who in BOTH},
        [Target("einkorn", 1.3, ["tensorstore"])],
    ),
    Workload(
        "convert:memory",
        "copies a GiB",
        {who: partial(print_peak, who) for who in BOTH},
        [Target("einkorn", 2, ["tensorstore"])],
        "The figure is not a rate: it is how many such processes fit in 1 GiB at their peak.",
    ),
]
