"""Many threads in the module at once. These pass under the GIL, and find races without it."""

import concurrent.futures
import contextlib
import gc
import sys
import sysconfig
import threading
import time
import weakref

import numpy as np
import pytest
from support.comparing import plain
from support.scripts import run_script, wait_for

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors, ops

THREADS = 6
IS_FREE = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def together(work):
    """Returns work(number) of each thread. They start at the same moment."""
    barrier = threading.Barrier(THREADS)

    def run(number):
        barrier.wait()
        return work(number)

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@contextlib.contextmanager
def meanwhile(work):
    """Calls `work` over and over on another thread."""
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            work()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        running.result()


@pytest.fixture(autouse=True)
def frequent_turns():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def test_the_gil_stays_as_the_interpreter_has_it(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    printed = run_script("""
        import sys
        import einkorn.arrays, einkorn.checkpoint, einkorn.experimental
        list(ek.MapDataset.range(9).map(ek.ops.Cast("bfloat16")).map(abs).batch(3))
        print(getattr(sys, "_is_gil_enabled", lambda: True)())
    """)
    assert printed == f"{not IS_FREE}\n"


def test_maps_run_at_the_same_time_by_default():
    """With the GIL never handed over unasked, only a free thread can end another's spinning."""
    printed = run_script(f"""
        import sys
        sys.setswitchinterval(1000)
        inside, met = set(), []

        def spin(n):
            inside.add(n)
            deadline = time.monotonic() + {0.5 if IS_FREE else 0.001}
            while not met and time.monotonic() < deadline:
                if len(inside) > 1:
                    met.append(n)
            inside.discard(n)
            return n

        print(list(ek.MapDataset.range(60).map(spin).to_iter_dataset()) == [*range(60)], bool(met))
    """)
    assert printed == f"True {IS_FREE}\n"


def test_dicts_of_more_forms_than_are_cached_keep_their_keys():
    wrap = ops.Wrap("all")
    select = [ops.Select(f"a{form}", f"b{form}") for form in range(200)]

    def convert(number):
        for i in range(10_000):
            form = (i * 7 + number) % 200
            element = {f"a{form}": i, f"b{form}": number}
            assert select[form].map(element | {"c": 0}) == element
            assert wrap.map(element) == {"all": element}

    together(convert)


def test_each_element_has_a_generator_of_its_own():
    dataset = ek.MapDataset.range(20_000).random_map(lambda _, rng: rng.integers(2**62), seed=1)
    expected = list(dataset.to_iter_dataset(ek.ReadOptions(0, 0)))
    assert together(lambda _: list(dataset.to_iter_dataset())) == [expected] * THREADS


def test_an_element_that_another_thread_changes_is_read_whole_or_refused():
    shared = {"list": [], "text": "0"}
    words = iter(range(10**12))

    def change():
        shared["text"] = str(next(words))
        shared["list"].extend(str(next(words)) for _ in range(40))
        shared["list"].clear()

    def read(_):
        for _ in range(20_000):
            with contextlib.suppress(errors.InvalidArgumentError):
                seen = select.map(shared)
                assert all(word.isdigit() for word in (seen["text"], *seen["list"]))

    select = ops.Select("text", "list")
    with meanwhile(change):
        together(read)


def test_the_first_use_may_be_on_many_threads():
    printed = run_script("""
        import concurrent.futures, threading
        barrier = threading.Barrier(8)

        def use():
            names = "uint8", "bfloat16", "float32", "int64"
            rows = ek.MapDataset.range(64).map(lambda n: {"a": np.arange(3) + n, "b": object()})
            casts = [rows.map(ek.ops.Cast(name, "a")).to_iter_dataset().batch(8) for name in names]
            return [(batch["a"].dtype, batch["a"].tolist()) for it in casts for batch in it]

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            print(list(pool.map(lambda _: (barrier.wait(), use())[1], range(8))) == [use()] * 8)
    """)
    assert printed == "True\n"


def test_threads_that_open_one_source_enter_it_once_before_any_reads():
    class Slow(list):
        entries = 0

        def __enter__(self):
            time.sleep(0.05)
            self.entries += 1

        def __exit__(self, *_):
            pass

        def __getitem__(self, index):
            return self.entries

    dataset = ek.MapDataset.source(source := Slow([0]))
    assert together(lambda _: list(dataset.to_iter_dataset())) == [[1]] * THREADS
    assert source.entries == 1


def test_threads_that_share_an_iterator_get_each_element_once():
    iterator = iter(ek.MapDataset.range(30_000).map(lambda n: {"n": n}).to_iter_dataset())
    with meanwhile(lambda: (iterator.get_state(), iterator.stats())):
        taken = together(lambda _: [element["n"] for element in iterator])
    assert all(own == sorted(own) for own in taken)
    assert sorted(n for own in taken for n in own) == list(range(30_000))


def test_collections_stop_nothing_and_every_element_is_freed():
    class Counted:
        def __init__(self, n):
            self.n, self.cycle = n, self if n % 2 else None
            alive.add(self)

    def read(number):
        dataset = ek.MapDataset.range(10**6).map(Counted).to_iter_dataset()
        for turn in range(10):
            iterator = iter(dataset)
            assert [next(iterator).n for _ in range(50)] == list(range(50))
            if (turn + number) % 2:
                iterator.close()

    alive = weakref.WeakSet()
    with meanwhile(lambda: gc.collect(0)):
        together(read)
    wait_for(lambda: gc.collect() == 0 and not alive)


def test_a_worker_takes_tasks_while_it_answers_others():
    dataset = ek.MapDataset.range(20_000).map(lambda n: {"n": n}).to_iter_dataset().batch(2)
    options = ek.MultiprocessingOptions(1, per_worker_buffer_size=64)
    with iter(dataset.mp_prefetch(options)) as iterator:
        assert list(map(plain, iterator)) == list(map(plain, dataset))


def test_a_child_of_fork_runs_pipelines_while_its_parent_does():
    printed = run_script("""
        import threading, warnings
        warnings.simplefilter("ignore")
        rows = ek.MapDataset.range(99).random_map(lambda n, rng: {"a": rng.random(3)}, seed=0)
        total = lambda: sum(batch["a"].sum() for batch in rows.to_iter_dataset().batch(9))
        expected, ended = total(), threading.Event()

        def keep_reading():
            while not ended.is_set():
                assert total() == expected

        (busy := threading.Thread(target=keep_reading)).start()
        statuses = set()
        for _ in range(15):
            if (child := os.fork()) == 0:
                os._exit(int(total() != expected))
            statuses.add(os.waitpid(child, 0)[1])
        ended.set()
        busy.join()
        print(statuses)
    """)
    assert printed == "{0}\n"


def test_threads_share_an_array_and_its_futures():
    spec = {"driver": "zarr3", "kvstore": "memory://"}
    layout = ts.ChunkLayout(chunk_shape=[4, 16])
    array = ts.open(spec, create=True, dtype=ts.int32, shape=[THREADS, 200], chunk_layout=layout)
    array, called = array.result(), []

    def write(row):
        for column in range(200):
            future = array[row, column].write(row * column)
            future.add_done_callback(called.append)
            future.result()
            assert array[row, column].read().result() == row * column

    together(write)
    assert np.array_equal(array.read().result(), np.outer(range(THREADS), range(200)))
    wait_for(lambda: len(called) == THREADS * 200)


def test_threads_share_a_writer(tmp_path):
    records = [[b"%d %d" % (number, i) for i in range(3000)] for number in range(THREADS)]
    with ek.records.ArrayRecordWriter(tmp_path / "records") as writer:
        together(lambda number: list(map(writer.write, records[number])))
    source = ek.sources.ArrayRecordDataSource(tmp_path / "records")
    assert sorted(ek.MapDataset.source(source)) == sorted(r for own in records for r in own)
