"""Runs one Grain program under Grain or einkorn."""

import functools
import importlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def contenders_for(program, *names):
    """Calls `program(grain, options)` for each name, with its module and ReadOptions.

    Grain is fastest on cheap elements with no threads, which is "grain-tuned". The others run on
    their defaults.
    """

    def start(name):
        grain = importlib.import_module(name.split("-")[0])
        return program(grain, grain.ReadOptions(0, 0) if name == "grain-tuned" else None)

    return {name: functools.partial(start, name) for name in names}


def each_epoch(batches, key):
    """A pass over the whole dataset."""
    return lambda: sum(len(batch[key]) for batch in batches)


def next_batches(iterator, count, size=len):
    """A pass over some batches of an endless iterator, so that starting it is not timed."""
    return lambda: sum(size(next(iterator)) for _ in range(count))


def in_grain(function, paths, batch_size, count, *, processes=False, size=len):
    """`function(path, rng)` over shuffled paths, on a thread or a process for each core."""
    import grain

    examples = grain.MapDataset.source(paths).seed(0).shuffle().repeat().random_map(function)
    if processes:
        from absl import flags

        flags.FLAGS.mark_as_parsed()
        batches = examples.to_iter_dataset(grain.ReadOptions(0, 0)).batch(batch_size)
        batches = batches.mp_prefetch(grain.MultiprocessingOptions(os.cpu_count(), 2))
    else:
        options = grain.ReadOptions(os.cpu_count(), 2 * batch_size)
        batches = examples.to_iter_dataset(options).batch(batch_size)
    return next_batches(iter(batches), count, size)


def in_pytorch(function, paths, batch_size, count):
    from torch.utils.data import DataLoader

    class Files:
        def __len__(self):
            return 10**6

        def __getitem__(self, index):
            return function(paths[index % len(paths)], np.random.default_rng(index))

    return next_batches(
        iter(DataLoader(Files(), batch_size, shuffle=True, num_workers=os.cpu_count())), count
    )


def natively(source, steps, batch_size, count, size=len):
    import einkorn as ek

    examples = ek.MapDataset.source(source).seed(0).shuffle().repeat().apply(steps)
    return next_batches(iter(examples.batch(batch_size)), count, size)


def on_every_core(work, items):
    pool = ThreadPoolExecutor(os.cpu_count())
    return lambda: len(list(pool.map(work, items)))
