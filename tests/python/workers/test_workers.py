"""Worker processes: what reaches them, what comes back, and what happens when they die."""

import dataclasses
import gc
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import psutil
import pytest
from support.comparing import outcomes, trace
from support.scripts import command, run_script, wait_for

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x


def in_workers(ds, count=2, **arguments):
    ds = ds.to_iter_dataset() if isinstance(ds, MapDataset) else ds
    return ds.mp_prefetch(ek.MultiprocessingOptions(count), **arguments)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_outlive_an_epoch_and_stop_with_close_or_with_their_dataset():
    ds = in_workers(MapDataset.range(40).map(lambda _: os.getpid()))
    pids = set(ds)
    assert len(pids) == 2 and os.getpid() not in pids
    with iter(ds) as iterator:
        assert set(iterator) == pids
    assert all(map(is_gone, pids))
    pids = set(ds)
    del ds, iterator
    gc.collect()
    wait_for(lambda: all(map(is_gone, pids)))


def test_each_epoch_sees_the_pipeline_as_it_is_then():
    settings = {"offset": 0}
    ds = in_workers(MapDataset.range(2).map(lambda i: i + settings["offset"]), 1)
    assert list(ds) == [0, 1]
    settings["offset"] = 5
    assert list(ds) == [5, 6]


def test_a_script_needs_no_guard_and_its_classes_come_back_as_themselves():
    script = """
        import sys
        print("main ran")
        calls = []
        class Point:
            def __init__(self, x): self.x = x
            def note(self): calls.append(self.x)
        def make(i):
            return Point(i), sorted({"jax", "torch", "tensorflow", "grain"} & set(sys.modules))
        ds = ek.MapDataset.range(2).map(make).to_iter_dataset()
        for point, frameworks in ds.mp_prefetch(ek.MultiprocessingOptions(1)):
            point.note()
            print(type(point) is Point, frameworks)
        print(calls)
    """
    assert run_script(script) == "main ran\nTrue []\nTrue []\n[0, 1]\n"


@pytest.mark.parametrize("allowed", [False, True])
def test_workers_see_only_the_cpu_unless_allowed(allowed, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    ds = MapDataset.range(1).map(lambda _: os.environ["CUDA_VISIBLE_DEVICES"]).to_iter_dataset()
    assert list(ds.mp_prefetch(ek.MultiprocessingOptions(1, allow_accelerators=allowed))) == [
        "3" if allowed else ""
    ]


def test_the_init_function_runs_in_each_worker_and_its_error_is_raised(tmp_path):
    iterator = iter(
        in_workers(
            MapDataset.range(3), worker_init_fn=lambda i, n: (tmp_path / f"{i}-of-{n}").touch()
        )
    )
    assert list(iterator) == [0, 1, 2]
    wait_for(lambda: sorted(os.listdir(tmp_path)) == ["0-of-2", "1-of-2"])
    with pytest.raises(ZeroDivisionError, match="worker_init_fn"):
        list(in_workers(MapDataset.range(3).map(abs), 1, worker_init_fn=lambda i, _: 1 / i))


def test_a_source_is_entered_and_left_in_the_worker_alone(tmp_path):
    class Entered(list):
        def __enter__(self):
            (tmp_path / f"enter-{os.getpid()}").touch()

        def __exit__(self, *_):
            (tmp_path / f"exit-{os.getpid()}").touch()

    with iter(
        in_workers(MapDataset.source(Entered([0])).map(lambda _: os.getpid()), 1)
    ) as iterator:
        (pid,) = iterator
    assert sorted(os.listdir(tmp_path)) == [f"enter-{pid}", f"exit-{pid}"]


def test_arrays_are_shared_with_workers_and_files_are_mapped_again(tmp_path):
    array = np.arange(1 << 20).reshape(4, -1)
    np.save(tmp_path / "a.npy", array)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")[1:]

    def home(values):
        with open("/proc/self/maps") as maps:
            for line in maps:
                start, end = (int(part, 16) for part in line.split()[0].split("-"))
                if start <= values.ctypes.data < end:
                    return line.split()[4:6]

    results = list(
        in_workers(
            MapDataset.range(20).map(lambda _: (home(array), home(mapped), int(mapped[0, 0])))
        )
    )
    assert len({str(result) for result in results}) == 1
    assert (
        results[0][0][1] == "/memfd:einkorn"
        and results[0][1][1].endswith("a.npy")
        and results[0][2] == array[1, 0]
    )


def test_large_results_that_are_kept_never_change_and_hold_no_descriptors():
    before = psutil.Process().num_fds()
    with iter(
        in_workers(MapDataset.range(1200).map(lambda i: np.full(20_000, i, np.int32)).batch(2), 1)
    ) as iterator:
        kept = [batch for i, batch in enumerate(iterator) if i % 3]
    assert all((batch == batch[:, :1]).all() for batch in kept)
    assert [int(batch[0, 0]) for batch in kept] == [2 * i for i in range(600) if i % 3]
    del iterator
    gc.collect()
    assert psutil.Process().num_fds() <= before


def test_a_blocking_source_gets_threads_inside_its_worker():
    def meet(i):
        barrier = vars(sys).setdefault("test_barrier", threading.Barrier(4, timeout=30))
        return barrier.wait() >= 0 and i

    assert np.hstack(
        list(in_workers(MapDataset.range(4).map(meet).to_iter_dataset().batch(4), 1))
    ).tolist() == [0, 1, 2, 3]


def test_an_exception_keeps_its_type_fields_traceback_and_cause():
    class OddError(Exception):
        def __init__(self, code, why):
            super().__init__(f"{code}: {why}")
            self.code, self.lock = code, threading.Lock()

    def fail(i):
        try:
            return {0: 0, 2: 2}[i]
        except KeyError as error:
            raise OddError(7, "odd") from error

    iterator = iter(in_workers(MapDataset.range(3).map(fail), 1))
    assert next(iterator) == 0
    with pytest.raises(OddError, match="7: odd") as caught:
        next(iterator)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.name, last.line) == ("fail", 'raise OddError(7, "odd") from error')
    assert caught.value.code == 7 and isinstance(caught.value.__cause__, KeyError)
    assert caught.value.__notes__ == ["einkorn: raised by map(fail) at index 1"]
    assert list(iterator) == [2]


def test_what_cannot_be_pickled_is_named():
    @dataclasses.dataclass
    class Locked:
        lock: object = dataclasses.field(default_factory=threading.Lock)

        def __len__(self):
            return 1

        def __getitem__(self, i):
            return i

    with pytest.raises(ValueError, match=r"the source Locked cannot be pickled.*__getstate__"):
        list(in_workers(MapDataset.source(Locked()).shuffle(0), 1))
    lock = threading.Lock()

    def guarded(i):
        return lock and i

    with pytest.raises(ValueError, match=r"map\(guarded\) cannot be pickled"):
        list(in_workers(MapDataset.range(1).map(guarded), 1))
    results = list(
        outcomes(
            iter(
                in_workers(MapDataset.range(3).map(lambda i: threading.Lock() if i == 1 else i), 1)
            )
        )
    )
    assert results[::2] == [0, 2] and "type lock cannot be pickled" in results[1][1]


@pytest.mark.parametrize(
    ("die", "how"),
    [
        (lambda: os.kill(os.getpid(), 9), r"signal 9 \(SIGKILL\)"),
        (lambda: os._exit(3), "exit code 3"),
    ],
)
def test_an_element_that_kills_its_worker_twice_is_an_error_and_its_neighbours_are_not(die, how):
    iterator = iter(
        in_workers(
            MapDataset.range(12).map(lambda i: die() if i == 6 else i).to_iter_dataset().batch(4), 1
        )
    )
    assert next(iterator).tolist() == [0, 1, 2, 3]
    with pytest.raises(
        ek.errors.WorkerError, match=f"element 6 killed its worker process twice.*{how}"
    ):
        next(iterator)
    assert [batch.tolist() for batch in iterator] == [[4, 5, 7, 8], [9, 10, 11]]


def test_a_worker_that_cannot_start_is_an_error():
    with pytest.raises(ek.errors.WorkerError, match="exit code 5"):
        list(in_workers(MapDataset.range(3).map(abs), 1, worker_init_fn=lambda *_: os._exit(5)))


@pytest.mark.parametrize("interleaved", [False, True])
def test_workers_that_are_killed_at_random_change_nothing(interleaved):
    def draw(i, rng):
        time.sleep(0.001)
        return os.getpid(), i, int(rng.integers(1000))

    parts = [
        MapDataset.range(400)
        .shuffle(k)
        .random_map(draw, seed=k)
        .to_iter_dataset(ek.ReadOptions(1, 4))
        for k in range(3)
    ]
    ds = (
        x.InterleaveIterDataset(parts, cycle_length=2) if interleaved else ek.IterDataset.mix(parts)
    )
    moments, results = set(random.Random(0).sample(range(1000), 5)), []
    for position, (pid, *values) in enumerate(in_workers(ds)):
        results.append(values)
        if position in moments and not is_gone(pid):
            os.kill(pid, signal.SIGKILL)
    assert results == [values for _, *values in ds]


def test_a_worker_may_die_idle_any_number_of_times():
    others = set(psutil.Process().children())
    ds = in_workers(MapDataset.range(3).map(lambda i: i), 1)
    assert list(ds) == [0, 1, 2]
    for _ in range(10):
        for worker in set(psutil.Process().children()) - others:
            worker.kill()
        time.sleep(0.1)
    assert list(ds) == [0, 1, 2]


def test_a_worker_that_dies_at_every_start_is_an_error():
    ds = in_workers(MapDataset.range(3).map(lambda i: i), 1, worker_init_fn=lambda *_: os._exit(3))
    with pytest.raises(ek.errors.WorkerError, match="exit code 3, 8 times in a row"):
        list(ds)


def test_a_stateful_stage_runs_once_and_what_it_reads_inherits_the_workers():
    class Iterator(ek.DatasetIterator):
        def __next__(self):
            return os.getpid(), next(self._parent)

        def get_state(self):
            return self._parent.get_state()

        def set_state(self, state):
            self._parent.set_state(state)

    class Stateful(ek.IterDataset):
        def __iter__(self):
            return Iterator(iter(self._parent))

        def set_slice(self, *_):
            raise AssertionError

    ds = Stateful(MapDataset.range(30).map(lambda _: os.getpid()).to_iter_dataset())
    here, there = map(set, zip(*in_workers(ds, sequential_slice=True), strict=True))
    assert here == {os.getpid()} and len(there - here) == 2
    here, there = map(
        set, zip(*in_workers(x.InterleaveIterDataset([ds], cycle_length=1)), strict=True)
    )
    assert here == there and len(here - {os.getpid()}) == 1


def test_workers_add_no_depth_to_seeds_and_report_their_stages():
    def build(count):
        return in_workers(MapDataset.range(9).map(abs).to_iter_dataset().seed(4), count).random_map(
            lambda _, rng: rng.random()
        )

    assert trace(build(1)) == trace(build(0))
    iterator = iter(build(1))
    assert len(list(iterator)) == 9
    assert {stage.name: stage.count for stage in iterator.stats().stages}["map(abs)"] == 9


def test_the_inputs_of_an_interleave_report_their_stages_from_workers():
    parts = [MapDataset.range(size).map(abs).to_iter_dataset().batch(2) for size in (4, 5, 3000)]
    with iter(in_workers(x.InterleaveIterDataset(parts, cycle_length=2))) as iterator:
        assert len(list(iterator)) == 1505
        counts = {stage.name: stage.count for stage in iterator.stats().stages}
    assert counts == {"range": 3009, "map(abs)": 3009, "batch": 1505}


def test_a_job_that_is_killed_leaves_no_process_and_resumes_with_no_gap_or_repeat(tmp_path):
    script = f"""
        import json, pathlib
        saved = pathlib.Path({str(tmp_path / "saved")!r})
        ds = ek.MapDataset.range(900).shuffle(1).map(lambda i: time.sleep(0.002) or i)
        ds = ds.to_iter_dataset(ek.ReadOptions(1, 1))
        iterator = iter(ds.batch(9).mp_prefetch(ek.MultiprocessingOptions(2)))
        start = iterator.get_state(), []
        state, seen = json.loads(saved.read_text()) if saved.exists() else start
        iterator.set_state(state)
        for batch in iterator:
            seen += batch.tolist()
            saved.with_suffix(".part").write_text(json.dumps((iterator.get_state(), seen)))
            saved.with_suffix(".part").replace(saved)
            print(flush=True)
    """
    for moment in [*random.Random(0).sample(range(1, 20), 3), None]:
        with subprocess.Popen(command(script), stdout=subprocess.PIPE) as job:
            if moment is None:
                assert job.communicate()[0] and job.returncode == 0
                break
            for _ in range(moment):
                job.stdout.readline()
            workers = [child.pid for child in psutil.Process(job.pid).children()]
            job.kill()
        assert len(workers) == 2
        wait_for(lambda workers=workers: all(map(is_gone, workers)))
    assert json.loads((tmp_path / "saved").read_text())[1] == list(MapDataset.range(900).shuffle(1))
