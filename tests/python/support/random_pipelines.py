"""Builds the same random pipeline from a seed with any library that has Grain's interface."""

import functools
import random

import numpy as np


def number(element):
    """A small integer that depends on all of an element."""
    if isinstance(element, dict):
        return number([element[key] for key in sorted(element)])
    if isinstance(element, list | tuple):
        return sum((i + 1) * number(child) for i, child in enumerate(element)) % 1009
    return number(np.ravel(element).tolist()) if np.ndim(element) else int(element) % 1009


def scramble(element):
    return (7 * number(element) + 3) % 1009


def as_tree(element):
    n = number(element)
    return {"id": n, "pair": (np.float32(n), np.full((2, 3), n % 100, np.int8))}


def with_index(index, element):
    return (index * 31 + number(element)) % 1009


def with_draws(element, rng):
    return (number(element) + int(rng.integers(1000)) + int(rng.random() * 100)) % 1009


def is_kept(element):
    return number(element) % 3 != 0


def fail_sometimes(element):
    if number(element) % 7 == 3:
        raise KeyError(number(element))
    return element


def as_document(element, lengths):
    n = number(element)
    return {
        name: np.arange(n, n + (n * (i + 2)) % (most + 1)) for i, (name, most) in enumerate(lengths)
    }


def digest_all(elements):
    return number(list(elements))


class Builder:
    """With `failing`, some elements raise, which only einkorn can go on after."""

    def __init__(self, library, seed, read_options, failing=False):
        self.g, self.x = library, library.experimental
        self.random = random.Random(seed)
        self.read_options = read_options
        self.failing = failing

    def seed(self):
        return self.random.choice([None, self.random.randrange(2**31)])

    def fan_out(self):
        class FanOut(self.x.FlatMapTransform):
            max_fan_out = 3

            def flat_map(self, element):
                return [number(element) + i for i in range(number(element) % 4)]

        return FanOut()

    def map_dataset(self, depth=2, filters=True):
        r, size = self.random, self.random.randint(1, 24)
        ds = (
            self.g.MapDataset.range(size)
            if r.random() < 0.5
            else self.g.MapDataset.source([i * i for i in range(size)])
        )
        ds = ds.seed(r.randrange(2**33))
        for _ in range(r.randint(0, 5)):
            changed = r.choice(self.map_stages(depth, filters))(ds)
            if 0 < len(changed) <= 120:
                ds = changed
        return ds

    def map_stages(self, depth, filters):
        r, g = self.random, self.g

        def other():
            return self.map_dataset(depth - 1, filters)

        def batch(ds):
            size, drop = r.randint(1, 4), r.random() < 0.5
            try:
                return ds.map(as_tree).batch(size, drop_remainder=drop).map(number)
            except ValueError:  # There is a filter above.
                return ds

        def window(ds):
            size = r.choice([z for z in range(1, 9) if len(ds) % z == 0])
            return self.x.WindowShuffleMapDataset(ds, window_size=size, seed=r.randrange(99))

        stages = [
            lambda ds: ds.map(scramble),
            lambda ds: ds.map_with_index(with_index),
            lambda ds: ds.random_map(with_draws, seed=self.seed()),
            lambda ds: ds.shuffle(self.seed()),
            lambda ds: ds.shuffle(self.seed()),
            lambda ds: ds.seed(r.randrange(99)),
            lambda ds: ds.repeat(r.randint(1, 3), reseed_each_epoch=r.random() < 0.7),
            lambda ds: ds.slice(
                slice(r.choice([None, 1, -5]), r.choice([None, -1, 9]), r.choice([1, 2, -1])),
                r.random() < 0.3,
            ),
            lambda ds: ds.slice([r.randrange(len(ds)) for _ in range(r.randint(1, 9))]),
            lambda ds: ds.repeat(9, reseed_each_epoch=True)[r.randint(0, 30) : r.randint(31, 60)],
            batch,
            window,
        ]
        if filters:
            stages += [
                lambda ds: ds.filter(is_kept),
                lambda ds: self.x.FlatMapMapDataset(ds, self.fan_out()),
            ]
        if self.failing:
            stages += [lambda ds: ds.map(fail_sometimes)] * 2
        if depth:
            stages += [
                lambda ds: g.MapDataset.mix([ds, other()], r.choice([None, [0.3, 0.7], [5, 1]])),
                lambda ds: g.MapDataset.concatenate([other(), ds]),
                lambda ds: self.x.ZipMapDataset([ds, ds.shuffle(3)]).map(
                    lambda pair: number([x or 0 for x in pair])
                ),
            ]
        return stages

    def iter_dataset(self, depth=1):
        r = self.random
        ds = self.map_dataset(depth).to_iter_dataset(self.read_options)
        for _ in range(r.randint(0, 4)):
            ds = r.choice(self.stream_stages(depth))(ds)
        return ds

    def stream_stages(self, depth):
        r, g, x = self.random, self.g, self.x

        def other():
            return self.iter_dataset(depth - 1).map(number)

        def batch(ds):
            return ds.map(as_tree).batch(r.randint(1, 5), drop_remainder=r.random() < 0.3)

        def pack(ds):
            documents = ds.map(functools.partial(as_document, lengths=[("a", 6), ("b", 4)]))
            packer = r.choice([x.FirstFitPackIterDataset, x.BestFitPackIterDataset])
            return packer(
                documents,
                length_struct={"a": 8, "b": 6},
                num_packing_bins=r.randint(1, 4),
                seed=r.randrange(9),
            )

        def concat(ds):
            documents = ds.map(functools.partial(as_document, lengths=[("a", 9)]))
            return x.ConcatThenSplitIterDataset(
                documents, length_struct={"a": 7}, split_full_length_features=r.random() < 0.5
            )

        stages = [
            lambda ds: ds.map(scramble),
            lambda ds: ds.filter(is_kept),
            lambda ds: ds.map_with_index(with_index),
            lambda ds: ds.random_map(with_draws, seed=self.seed()),
            lambda ds: ds.seed(r.randrange(99)),
            batch,
            batch,
            lambda ds: ds.batch(r.randint(1, 4), batch_fn=digest_all),
            lambda ds: x.FlatMapIterDataset(ds, self.fan_out()),
            lambda ds: x.RebatchIterDataset(batch(ds), r.randint(1, 5), r.random() < 0.3),
            lambda ds: x.LimitIterDataset(ds, r.randint(1, 30)),
            lambda ds: x.RepeatIterDataset(x.LimitIterDataset(ds, 15), 2),
            lambda ds: x.WindowShuffleIterDataset(
                ds, window_size=r.randint(1, 6), seed=r.randrange(99)
            ),
            lambda ds: x.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=r.randint(0, 3)),
            pack,
            concat,
        ]
        if self.failing:
            stages += [lambda ds: ds.map(fail_sometimes)] * 3 + [lambda ds: ds.ignore_errors()]
        if depth:
            stages += [
                lambda ds: g.IterDataset.mix([ds.map(number), other()], r.choice([None, [1, 2]])),
                lambda ds: g.IterDataset.mix({"z": ds.map(number), "a": other()}, {"a": 1, "z": 3}),
                lambda ds: x.ZipIterDataset([ds, other()], strict=False),
                lambda ds: x.InterleaveIterDataset(
                    [ds, other(), other()], cycle_length=r.randint(1, 3)
                ).seed(1),
            ]
        return stages
