"""Ctrl-C in any call of a user's code, or at any moment, loses and repeats no element."""

import itertools
import signal
import threading
import time

import pytest
from support import random_pipelines
from support.comparing import outcomes, plain, through_json
from support.random_pipelines import Builder

import einkorn as ek
from einkorn import experimental as x


class Interrupter:
    """Raises in the call of this number on the main thread, where Ctrl-C would."""

    def __init__(self, number=None):
        self.number, self.calls = number, 0

    def __call__(self):
        if threading.current_thread() is threading.main_thread():
            self.calls += 1
            if self.calls == self.number:
                raise KeyboardInterrupt


def read_through_interrupts(dataset, resumes_anew):
    """Goes on after each one: with the same iterator, or with a new one from its state."""
    received, iterator = [], None
    while True:
        try:
            iterator = iterator or iter(dataset)
            for element in iterator:
                received.append(plain(element))
            return received
        except KeyboardInterrupt:
            if iterator and resumes_anew:
                state, iterator = through_json(iterator.get_state()), iter(dataset)
                iterator.set_state(state)


@pytest.mark.parametrize("seed", range(60))
def test_an_interrupt_in_any_function_of_a_random_pipeline(seed, monkeypatch):
    interrupter, number = Interrupter(), random_pipelines.number
    monkeypatch.setattr(random_pipelines, "number", lambda value: interrupter() or number(value))
    options = ek.ReadOptions(0, 0) if seed % 2 else ek.ReadOptions()
    dataset = Builder(ek, seed, options).iter_dataset()
    expected = list(outcomes(iter(dataset)))
    calls = interrupter.calls
    for trial, call in enumerate(range(1, calls + 1, calls // 24 + 1)):
        interrupter.number, interrupter.calls = call, 0
        assert read_through_interrupts(dataset, trial % 2) == expected, call


class Counting(ek.IterDataset):
    def __init__(self, interrupter):
        super().__init__()
        self.interrupter = interrupter

    def __iter__(self):
        return Counter(self.interrupter)


class Counter(ek.DatasetIterator):
    def __init__(self, interrupter):
        super().__init__()
        self.interrupter, self.position = interrupter, 0

    def __next__(self):
        self.interrupter()
        if self.position == 11:
            raise StopIteration
        self.position += 1
        return self.position

    def get_state(self):
        self.interrupter()
        return {"position": self.position}

    def set_state(self, state):
        self.position = state["position"]


def generating(interrupter):
    return ek.IterDataset.source(lambda: (interrupter() or n for n in range(11)))


def documents(stream):
    return stream.map(lambda n: {"a": [n] * (1 + n % 3)})


STAGES = {
    "map": lambda ds, call: ds.map(lambda n: call() or -n),
    "random map": lambda ds, call: ds.random_map(lambda n, rng: call() or n + rng.random(), seed=1),
    "native map": lambda ds, _: ds.map(ek.ops.OneHot(12)),
    "batch": lambda ds, call: ds.batch(3, batch_fn=lambda rows: call() or sum(rows)),
    "flat map": lambda ds, call: ds.flat_map(lambda n: call() or [n] * (n % 3)),
    "window": lambda ds, _: ds.shuffle(4, seed=1),
    "shard": lambda ds, _: ds.map(abs).shard(ek.sharding.ShardOptions(1, 3, True)),
    "repeat": lambda ds, _: x.LimitIterDataset(ds, 5).repeat(2),
    "cache": lambda ds, _: x.CacheIterDataset(ds).repeat(2),
    "mix": lambda ds, _: ek.IterDataset.mix([ds, ds.map(abs)], [1, 2]),
    "zip": lambda ds, _: x.ZipIterDataset([ds, ds.shuffle(2, seed=1)]),
    "interleave": lambda ds, _: x.InterleaveIterDataset(
        [ds, ds, ds], cycle_length=2, iter_buffer_size=0
    ),
    "first fit": lambda ds, _: x.FirstFitPackIterDataset(
        documents(ds), length_struct={"a": 4}, num_packing_bins=2
    ),
    "concat": lambda ds, _: x.ConcatThenSplitIterDataset(documents(ds), length_struct={"a": 4}),
}


@pytest.mark.parametrize("source", [Counting, generating])
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("resumes_anew", [False, True])
def test_an_interrupt_in_any_call_of_a_users_iterator(source, stage, resumes_anew):
    interrupter = Interrupter()
    dataset = STAGES[stage](source(interrupter), interrupter)
    expected = list(outcomes(iter(dataset)))
    assert expected
    for call in itertools.count(1):
        interrupter.number, interrupter.calls = call, 0
        assert read_through_interrupts(dataset, resumes_anew) == expected, call
        if interrupter.calls < call:
            break


@pytest.mark.parametrize(
    "then",
    [
        lambda ds: ds,
        lambda ds: ds.map(abs).batch(3),
        lambda ds: x.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=2),
        lambda ds: ds.mp_prefetch(ek.MultiprocessingOptions(1)),
    ],
    ids=["threads", "batches", "prefetch", "workers"],
)
def test_signals_at_any_moment(then):
    slow = ek.MapDataset.range(300).map(lambda i: time.sleep(0.0005) or i)
    iterator = iter(then(slow.to_iter_dataset(ek.ReadOptions(1, 1))))
    received, interrupts = [next(iterator)], 0
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for interrupts in itertools.count():
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.002 + interrupts % 7 * 0.0003)
                received.extend(iterator)
                signal.setitimer(signal.ITIMER_REAL, 0)
                break
            except KeyboardInterrupt:
                pass
    finally:
        signal.signal(signal.SIGALRM, before)
    assert interrupts > 1
    assert plain(received) == plain(list(then(ek.MapDataset.range(300).to_iter_dataset())))
