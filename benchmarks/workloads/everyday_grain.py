"""Ordinary programs written for Grain."""

import importlib
import itertools
import json
import os
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.everyday import (
    Comparisons,
    drain,
    increment,
)
from benchmarks.inputs import scratch
from benchmarks.workload import repeated

WORKLOADS = Comparisons()


@WORKLOADS.unchanged("rows")
def own_shuffle_buffer(grain, options):
    """A user's stage whose state has the 200 rows that it holds. Nobody asks for the state."""

    class Shuffling(grain.DatasetIterator):
        def __init__(self, parent):
            super().__init__(parent)
            self.held, self.count = [], 0

        def __next__(self):
            while len(self.held) < 200:
                self.held.append(next(self._parent))
            self.count += 1
            return self.held.pop(self.count * 7 % 200)

        def get_state(self):
            return {"parent": self._parent.get_state(), "held": list(self.held), "n": self.count}

        def set_state(self, state):
            self._parent.set_state(state["parent"])
            self.held, self.count = list(state["held"]), state["n"]

    class Shuffled(grain.IterDataset):
        def __iter__(self):
            return Shuffling(self._parent.__iter__())

    row = np.zeros(128, np.int32)
    rows = grain.MapDataset.range(3000).map(lambda i: row + i).to_iter_dataset(options)
    return drain(Shuffled(rows).map(increment).batch(32))


@WORKLOADS.unchanged("elements")
def own_file_order(grain, options):
    """A user's reader whose state has the order of its 1,000 files."""

    class Reading(grain.DatasetIterator):
        position, order = 0, tuple(range(1000))

        def __next__(self):
            if self.position == 10_000:
                raise StopIteration
            self.position += 1
            return self.position

        def get_state(self):
            return {"position": self.position, "order": self.order}

        def set_state(self, state):
            self.position, self.order = state["position"], state["order"]

    class Reader(grain.IterDataset):
        def __iter__(self):
            return Reading()

    return drain(Reader().map(increment).batch(32))


@WORKLOADS.unchanged("subsets")
def subset(grain, options):
    """Picks 500,000 rows by an array of indices, as a fold does, and reads the first."""
    whole, rows = grain.MapDataset.range(10**6), np.random.default_rng(0).permutation(10**6)
    return repeated(10, lambda _: whole.slice(rows[:500_000])[0])


@WORKLOADS.unchanged("iterators")
def first_batch(grain, options):
    image = np.zeros((256, 256), np.float32)
    images = grain.MapDataset.range(10**6).map(lambda _: np.sin(image))
    batches = images.to_iter_dataset(options).batch(4)
    return repeated(100, lambda _: next(iter(batches)))


@WORKLOADS.unchanged("seeks")
def seek(grain, options):
    numbers = grain.MapDataset.range(10**6).shuffle(0).map(increment)
    iterator = iter(numbers.to_iter_dataset(options).batch(8))
    state = iterator.get_state()
    return repeated(1000, lambda _: (iterator.set_state(state), next(iterator)))


@WORKLOADS.unchanged("elements")
def mix_streams(grain, options):
    numbers = [grain.MapDataset.range(10**6).map(increment) for _ in range(20)]
    mixed = grain.IterDataset.mix([it.to_iter_dataset(options) for it in numbers], [*range(1, 21)])
    return drain(grain.experimental.LimitIterDataset(mixed, 5000).batch(32))


@WORKLOADS.unchanged("images")
def pillow_images(grain, options):
    from PIL import Image

    images = grain.MapDataset.source([Image.new("RGB", (64, 64)) for _ in range(3000)])
    return drain(images.to_iter_dataset(options).batch(32))


@WORKLOADS.unchanged("elements")
def by_index(grain, options):
    """As a PyTorch sampler or a notebook reads a dataset."""
    rows = grain.MapDataset.source(list(range(10**5))).shuffle(0).map(increment)
    return repeated(10_000, rows.__getitem__)


@WORKLOADS.unchanged("batches")
def state_each_step(grain, options):
    numbers = [grain.MapDataset.range(10**5).shuffle(i).map(increment) for i in range(4)]
    mixed = grain.IterDataset.mix([it.repeat().to_iter_dataset(options) for it in numbers])
    iterator = iter(mixed.batch(8))
    return repeated(2000, lambda _: (next(iterator), json.dumps(iterator.get_state())))


@WORKLOADS.unchanged("elements")
def stream_steps(grain, options):
    """A window shuffle, a filter and a random map, all on a stream."""
    numbers = grain.MapDataset.range(20_000).to_iter_dataset(options)
    shuffled = grain.experimental.WindowShuffleIterDataset(numbers, window_size=1000, seed=0)
    odd = shuffled.filter(lambda i: i % 2).random_map(lambda i, rng: i + rng.random(), seed=0)
    return drain(odd.batch(32))


@WORKLOADS.unchanged("datasets")
def short_datasets(grain, options):
    """Builds a small pipeline and reads all of it, as for each task of an evaluation."""
    rows = [{"x": np.zeros(8, np.float32), "y": i} for i in range(20)]

    def evaluate(seed):
        examples = grain.MapDataset.source(rows).shuffle(seed).map(dict)
        return list(examples.to_iter_dataset(options).batch(8))

    return repeated(300, evaluate)


@WORKLOADS.unchanged("records")
def interleave_files(grain, options):
    """200 TFRecord files of 50 records each, eight at a time."""

    def make(folder):
        import tensorflow as tf

        os.mkdir(folder)
        for shard in range(200):
            with tf.io.TFRecordWriter(f"{folder}/{shard}") as writer:
                for i in range(50):
                    writer.write(bytes([i]) * 500)

    files = grain.MapDataset.source(inputs.listing(inputs.cached("small-tfrecords", make)))
    streams = files.map(grain.experimental.TFRecordIterDataset)
    return drain(
        grain.experimental.InterleaveIterDataset(streams, cycle_length=8).map(len).batch(32)
    )


@WORKLOADS.unchanged("restarts")
def elastic_restart(grain, options):
    """A host of eight makes its iterator, restores a position and takes one batch."""
    rows = grain.MapDataset.range(10**6).shuffle(0).repeat().map(increment)
    host, given = grain.sharding.ShardOptions(3, 8), {"read_options": options} if options else {}
    start = partial(grain.experimental.ElasticIterator, rows, 256, host, **given)
    next(first := start())
    state = first.get_state()
    return repeated(100, lambda _: ((it := start()).set_state(state), next(it)))


def save_position(who):
    """Saves an iterator's state with a step, and restores it."""
    grain, folder = importlib.import_module(who), scratch()
    iterator = iter(grain.MapDataset.range(10**6).shuffle(0).to_iter_dataset().batch(8))
    if who == "einkorn":
        manager, saved = grain.checkpoint.Manager(folder), {"data": iterator}
        save, restore = partial(manager.save, tree=saved), partial(manager.restore, like=saved)
    else:
        import orbax.checkpoint as ocp

        manager = ocp.CheckpointManager(folder, options=ocp.CheckpointManagerOptions(max_to_keep=3))
        save = partial(manager.save, args=grain.checkpoint.CheckpointSave(iterator))
        restore = partial(manager.restore, args=grain.checkpoint.CheckpointRestore(iterator))
    wait, steps = getattr(manager, "wait", None) or manager.wait_until_finished, itertools.count()
    return repeated(
        10, lambda _: (next(iterator), save(step := next(steps)), wait(), restore(step))
    )


WORKLOADS.compare(
    "save_position",
    "saves",
    einkorn=partial(save_position, "einkorn"),
    grain_orbax=partial(save_position, "grain"),
)
