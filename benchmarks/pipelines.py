"""Runs one Grain program under Grain or einkorn."""

import functools
import importlib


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
