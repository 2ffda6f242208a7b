"""Threads, bounds on prefetching, closing, and the life of the process."""

import concurrent.futures
import os
import signal
import threading
import time

import numpy as np
import psutil
import pytest
from support.scripts import run_script, wait_for

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x


@pytest.mark.parametrize("batch", [lambda ds: ds, lambda ds: ds.batch(4), lambda ds: ds.batch(64)])
def test_a_function_that_blocks_gets_num_threads_calls_at_once_and_no_more(batch):
    barrier, inside, most = threading.Barrier(6, timeout=30), [], []

    def meet(i):
        inside.append(i)
        most.append(len(inside))
        if i < 6:
            barrier.wait()
        time.sleep(0.001)
        inside.remove(i)
        return i

    ds = batch(MapDataset.range(128).map(meet).to_iter_dataset(ek.ReadOptions(6, 64)))
    assert np.hstack(list(ds)).tolist() == list(range(128))
    assert max(most) == 6


def test_without_threads_everything_runs_on_demand_on_the_calling_thread():
    calls = []
    ds = MapDataset.range(99).map(lambda i: calls.append(threading.get_ident()) or i)
    next(iter(ds.to_iter_dataset(ek.ReadOptions(0, 0)).batch(5)))
    assert calls == [threading.get_ident()] * 5


def settled(calls):
    wait_for(lambda: calls)
    while (count := len(calls), time.sleep(0.2))[0] != len(calls):
        pass
    return count


def test_prefetching_is_bounded_in_elements():
    calls = []
    iterator = iter(
        MapDataset.range(9999)
        .map(lambda i: calls.append(i) or i)
        .to_iter_dataset(ek.ReadOptions(4, 20))
    )
    iterator.start_prefetch()
    assert 20 <= settled(calls) <= 21
    assert [next(iterator) for _ in range(300)] == list(range(300))
    assert settled(calls) <= 321


def test_prefetching_is_bounded_in_bytes():
    calls = []
    ds = MapDataset.range(9999).map(lambda i: calls.append(i) or {"a": np.empty(1 << 20, np.uint8)})
    iterator = iter(ds.to_iter_dataset(ek.ReadOptions(2, 500, prefetch_buffer_bytes=8 << 20)))
    iterator.start_prefetch()
    assert settled(calls) <= 10
    for _ in range(100):
        next(iterator)
    assert settled(calls) <= 110


@pytest.mark.parametrize("seeks", [False, True])
def test_after_two_short_reads_nothing_is_read_in_vain_until_one_goes_further(seeks):
    calls = []
    ds = MapDataset.range(9999).map(lambda i: calls.append(i) or i).to_iter_dataset().batch(4)
    iterator = iter(ds)
    start = iterator.get_state()
    for reads_ahead in True, True, False, False:
        assert [next(iterator)[0] for _ in range(3)] == [0, 4, 8]
        assert settled(calls) >= 500 if reads_ahead else settled(calls) == 12
        if seeks:
            iterator.set_state(start)
        else:
            del iterator
            iterator = iter(ds)
        calls.clear()
    assert [next(iterator)[0] for _ in range(4)] == [0, 4, 8, 12]
    assert settled(calls) >= 500
    assert np.hstack(list(iterator)).tolist() == list(range(16, 9999))


def test_a_seek_does_not_wait_for_a_call_that_nobody_wants():
    blocked, release = threading.Event(), threading.Event()

    def read(i):
        if i == 50:
            blocked.set()
            release.wait(60)
        return i

    iterator = iter(MapDataset.range(60).map(read).to_iter_dataset(ek.ReadOptions(4, 500)))
    start = iterator.get_state()
    next(iterator)
    blocked.wait()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        iterator.set_state(start)
        try:
            assert pool.submit(next, iterator).result(30) == 0
        finally:
            release.set()


def test_the_inputs_of_a_mix_share_the_bound_on_bytes_by_their_weights():
    calls = [[], []]
    options = ek.ReadOptions(1, 500, prefetch_buffer_bytes=40 << 20)
    parts = [
        MapDataset.range(9999).map(lambda i, own=own: own.append(i) or np.empty(1 << 20, np.uint8))
        for own in calls
    ]
    iterator = iter(ek.IterDataset.mix([it.to_iter_dataset(options) for it in parts], [99, 1]))
    iterator.start_prefetch()
    assert 28 <= settled(calls[0]) <= 32 and 9 <= settled(calls[1]) <= 12


def test_threads_that_share_an_iterator_get_each_element_once():
    iterator = iter(MapDataset.range(5000).map(abs).to_iter_dataset().batch(3))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda _: [int(i) for batch in iterator for i in batch], range(4)))
    assert sorted(i for part in parts for i in part) == list(range(5000))


@pytest.mark.parametrize(
    "wrap", [lambda ds: ds, lambda ds: x.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=2)]
)
def test_close_ends_a_wait_on_another_thread_while_the_source_is_blocked(wrap):
    blocked, release = threading.Event(), threading.Event()
    iterator = iter(
        wrap(MapDataset.range(9).map(lambda i: blocked.set() or release.wait()).to_iter_dataset())
    )
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, iterator)
        blocked.wait()
        iterator.close()
        with pytest.raises(ValueError, match="closed iterator"):
            waiting.result(30)
    release.set()
    assert iterator.get_state()["next_index"] == 0


def test_a_signal_handler_can_save_the_state_while_next_waits():
    release, states = threading.Event(), []

    def slow(i):
        if i == 5:
            os.kill(os.getpid(), signal.SIGUSR1)
            release.wait()
        return i

    iterator = iter(MapDataset.range(8).map(slow).to_iter_dataset(ek.ReadOptions(1, 1)).batch(8))
    previous = signal.signal(
        signal.SIGUSR1, lambda *_: states.append(iterator.get_state()) or release.set()
    )
    try:
        assert next(iterator).tolist() == list(range(8))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert [state["next_index"] for state in states] == [0]


PIPELINES = {
    "blocked": "ek.MapDataset.range(99).map(lambda i: i and time.sleep(999) or i)",
    "busy": "ek.MapDataset.range(9).repeat().map(lambda i: sum(range(9999)))",
    "native": "ek.MapDataset.source(ek.sources.ArrayDataSource(np.ones((9, 99, 99))))"
    ".map(ek.ops.Cast('int8')).repeat().batch(9)",
    "prefetched": "ek.experimental.ThreadPrefetchIterDataset(ek.MapDataset.range(99).map(lambda i: i and time.sleep(999) or i).to_iter_dataset(ek.ReadOptions(0, 0)), prefetch_buffer_size=2)",  # noqa: E501
    "in PyTorch": "ek.MapDataset.range(9).repeat().map("
    "lambda i, torch=__import__('torch'): i and torch.ones(2500, 2500).mm(torch.ones(2500, 2500)))"
    ".to_iter_dataset(ek.ReadOptions(1, 1))",
    "waking": "ek.MapDataset.range(9).repeat().map(lambda i: time.sleep(i / 20) or i)",
    "workers": "ek.MapDataset.range(99).map(lambda i: i and time.sleep(999) or i).to_iter_dataset().mp_prefetch(ek.MultiprocessingOptions(1))",  # noqa: E501
}


@pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)
def test_the_process_exits_quietly_with_a_live_iterator(pipeline):
    assert run_script(f"iterator = iter({pipeline}); next(iterator); print('done')") == "done\n"


@pytest.mark.parametrize(
    "pipeline",
    [
        PIPELINES["blocked"],
        PIPELINES["prefetched"],
        PIPELINES["workers"],
        "ek.MapDataset.range(2**60).filter(lambda i: i == 0)",
    ],
)
def test_ctrl_c_ends_a_wait(pipeline):
    script = f"""
        import logging, signal, threading
        logging.getLogger("einkorn").setLevel(logging.ERROR)
        iterator = iter({pipeline})
        next(iterator)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            next(iterator)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(script) == "interrupted\n"


def test_after_a_fork_datasets_work_and_an_inherited_iterator_says_why_it_does_not():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        ds = ek.MapDataset.range(2000).map(abs).map(ek.ops.Cast("int32")).batch(10)
        iterator = iter(ds)
        next(iterator)
        if (child := os.fork()) == 0:
            print(len(list(ds)))
            try:
                next(iterator)
            except ValueError as error:
                print("forked" in str(error))
            raise SystemExit
        print(os.waitpid(child, 0)[1], len(list(iterator)))
    """
    assert run_script(script) == "200\nTrue\n0 199\n"


def test_memory_is_flat_over_a_hundred_epochs_and_an_idle_pipeline_uses_no_cpu():
    images = np.zeros((2000, 28, 28), np.uint8)
    ds = (
        MapDataset.source(ek.sources.ArrayDataSource({"x": images}))
        .shuffle(0)
        .map(ek.ops.Normalize(0, 255, key="x"))
    )
    iterator, me = (
        iter(ds.map(lambda e: {**e, "n": b"1234" * 64}).repeat().to_iter_dataset().batch(200)),
        psutil.Process(),
    )
    sizes = [me.memory_info().rss for step in range(1000) if next(iterator) and step % 10 == 0]
    assert max(sizes[50:]) - max(sizes[:50]) < 8 << 20
    time.sleep(0.3)
    before = iterator.stats().stages
    time.sleep(0.2)
    assert iterator.stats().stages == before


def test_a_thousand_iterators_leak_no_thread_descriptor_or_memory():
    script = """
        import gc, psutil
        ds = ek.MapDataset.range(10**6).map(lambda i: np.ones(500))
        ds = ds.to_iter_dataset(ek.ReadOptions(4, 16)).batch(4)
        ds = ek.experimental.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=2)
        me = psutil.Process()
        def churn(count):
            for _ in range(count):
                next(iter(ds))
            time.sleep(0.3)
            return me.num_fds(), me.memory_info().rss
        threads = me.num_threads()
        before, after = churn(300), churn(1000)
        deadline = time.monotonic() + 30
        while me.num_threads() > threads and time.monotonic() < deadline:
            time.sleep(0.1)
        print(after[0] - before[0], after[1] - before[1] < 8 << 20, me.num_threads() - threads)
    """
    assert run_script(script) == "0 True 0\n"


def test_a_subset_keeps_its_indices_when_their_array_changes():
    indices = np.arange(5)
    subset = MapDataset.range(9).slice(indices)
    state = iter(MapDataset.range(9).slice([0, 1, 2, 3, 4])).get_state()
    indices[:] = 0
    assert list(subset) == [0, 1, 2, 3, 4] and iter(subset).get_state() == state


def test_stats_name_the_bottleneck_and_what_to_try():
    def slow(i):
        return np.full(4, sum(range(20000)) + i)

    iterator = iter(
        MapDataset.range(64).map(slow).map(ek.ops.Cast("int32")).to_iter_dataset().batch(8)
    )
    assert len(list(iterator)) == 8
    stats = iterator.stats()
    rows = {stage.name: (stage.kind, stage.count, stage.bytes) for stage in stats.stages}
    assert rows == {
        "range": ("native", 64, 512),
        "map(slow)": ("Python", 64, 2048),
        "Cast": ("native", 64, 1024),
        "batch": ("native", 8, 1024),
    }
    assert (
        stats.bottleneck == "map(slow)" and "Python" in stats.advice and "map(slow)" in str(stats)
    )


def test_the_planner_fuses_ops_across_a_shuffle():
    images = ek.sources.ArrayDataSource(np.zeros((4, 9, 9, 3), np.uint8))
    iterator = iter(
        MapDataset.source(images)
        .map(ek.ops.Resize(6))
        .shuffle(0)
        .repeat(2)
        .map(ek.ops.Normalize(0, 1))
    )
    assert len(list(iterator)) == 8
    assert [stage.name for stage in iterator.stats().stages] == [
        "ArrayDataSource",
        "Resize + Normalize",
    ]


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_pipeline_may_be_deeper_than_pythons_recursion(is_stream):
    ds = ek.MapDataset.range(3)
    ds = ds.to_iter_dataset() if is_stream else ds
    for _ in range(300):
        ds = ds.map(lambda x: x + 1).filter(bool)
    assert list(ds) == [300, 301, 302]
