"""About 100 microseconds of pure Python for each element, in processes or on threads."""

import atexit
import contextlib
import multiprocessing
import os
import sys
import sysconfig

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import contenders_for, next_batches
from benchmarks.servers import ROOT
from benchmarks.workload import Target, Workload

BATCHES = 300 * inputs.SCALE


def busy(index):
    total = sum(k * k for k in range(2000))
    return {name: np.full(64, index + total % 7, np.float32) for name in "abcd"}


def batch_size(batch):
    return len(batch["a"])


def batches_from_workers(grain, options):
    batches = grain.MapDataset.range(10**7).map(busy).to_iter_dataset(options).batch(32)
    return batches.mp_prefetch(grain.MultiprocessingOptions(os.cpu_count(), 2))


def in_python(grain, options):
    return next_batches(iter(batches_from_workers(grain, options)), BATCHES, batch_size)


def on_threads():
    import einkorn

    batches = einkorn.MapDataset.range(10**7).map(busy).to_iter_dataset().batch(32)
    return next_batches(iter(batches), BATCHES, batch_size)


def on_ray():
    sys.path.insert(0, str(ROOT / "tests" / "python"))
    from support.servers.ray_cluster import local_cluster

    import einkorn

    stack = contextlib.ExitStack()
    stack.enter_context(local_cluster({"num_cpus": os.cpu_count()}))
    atexit.register(stack.close)
    batches = einkorn.MapDataset.range(10**7).map(busy).to_iter_dataset().batch(32)
    return next_batches(iter(batches.ray_prefetch(os.cpu_count())), BATCHES, batch_size)


def first_batch(grain, options):
    def run():
        iterator = iter(batches_from_workers(grain, options))
        next(iterator)
        iterator.close()
        return 1

    return run


def count_busy(count):
    return sum(1 for index in range(count) if busy(index))


def one_core():
    return lambda: count_busy(32 * BATCHES)


def every_core():
    """Plain loops that hand nothing over. Cores that share hardware do not add up."""
    pool = multiprocessing.get_context("fork").Pool(os.cpu_count())
    return lambda: sum(pool.imap_unordered(count_busy, [32] * BATCHES))


class BusySource:
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        return busy(index)


def pytorch():
    from torch.utils.data import DataLoader

    loader = DataLoader(BusySource(), 32, num_workers=os.cpu_count())
    return next_batches(iter(loader), BATCHES, batch_size)


WORKLOADS = [
    Workload(
        "workers",
        "elements",
        {
            **contenders_for(in_python, "einkorn", "grain-tuned"),
            "one-core": one_core,
            "every-core": every_core,
            "pytorch": pytorch,
        },
        [Target("einkorn", 1.85, ["one-core"])],
        grows=True,
    ),
    Workload(
        "workers:ray",
        "elements",
        {**contenders_for(in_python, "einkorn"), "einkorn-ray": on_ray},
        [Target("einkorn-ray", 0.8, ["einkorn"])],
        "has an actor for each core, on a cluster of one node.",
    ),
    Workload(
        "first-batch",
        "starts",
        contenders_for(first_batch, "einkorn", "grain-tuned"),
        [Target("einkorn", 2)],
        "starts worker processes, takes one batch, and stops them.",
    ),
]

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    WORKLOADS.append(
        Workload(
            "workers:threads",
            "elements",
            {"einkorn": on_threads, "one-core": one_core, "every-core": every_core},
            [Target("einkorn", 1.7, ["one-core"])],
            "is in free-threaded Python, with the default threads and no processes.",
        )
    )
