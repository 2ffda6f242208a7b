"""The newest job has a Manager's directory, and a job may go back."""

import asyncio
import contextlib
import itertools
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.servers.proxy import Proxy

import einkorn.arrays as ts
from einkorn import errors
from einkorn.checkpoint import Manager, restore, save
from einkorn.sharding import ShardOptions


def tree_of(job, step):
    return {"job": job, "w": np.full(3, step)}


def contents(manager):
    """Which job has saved each step. Every step that is listed must restore."""
    trees = {step: manager.restore(step) for step in manager.steps()}
    assert all(tree["w"].tolist() == [step] * 3 for step, tree in trees.items())
    return {step: tree["job"] for step, tree in trees.items()}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def on_hosts(managers, call):
    """What `call` returns or raises on each host."""
    with ThreadPoolExecutor(len(managers)) as pool:
        calls = [pool.submit(call, manager) for manager in managers]
    return [each.exception() or each.result() for each in calls]


def hosts_of_a_job(folder, count=3):
    return [Manager(folder, hosts=ShardOptions(host, count), timeout=30) for host in range(count)]


class StoppingJob:
    """Does `work` with a Manager on a thread, and stands still before one of its store calls."""

    def __init__(self, proxy, path, work, stop_at, pool):
        self.acknowledged, self.has_stopped = [], False
        self._still, self._free = threading.Event(), threading.Event()
        calls = itertools.count()

        async def hold(request, forward):
            number = next(calls)
            if number >= stop_at and not self._free.is_set():
                self.has_stopped = True
                self._still.set()
                await asyncio.to_thread(self._free.wait)
            return await forward(request)

        proxy.clear()
        proxy.inject(hold)
        spec = {"driver": "gcs", "bucket": "test", "path": path, "endpoint": proxy.url}
        self._running = pool.submit(work, Manager(ts.KvStore.open(spec).result(), keep=3), self)
        self._running.add_done_callback(lambda _: self._still.set())
        assert self._still.wait(60)

    def save(self, manager, name, step, **options):
        manager.save(step, tree_of(name, step), **options).result()
        self.acknowledged.append(step)

    def finish(self):
        self._free.set()
        return self._running.exception(60)


def old_goes_on(manager, job):
    job.save(manager, "old", 3)
    job.save(manager, "old", 3, overwrite=True)


def old_goes_back(manager, job):
    manager.rollback(1)
    job.save(manager, "old", 2)


def new_goes_on(manager, job):
    job.save(manager, "new", 3, overwrite=True)
    job.save(manager, "new", 4)


def new_goes_back(manager, job):
    manager.rollback(1)
    job.save(manager, "new", 2)


@pytest.mark.parametrize(
    ("old_work", "new_work"),
    [(old_goes_on, new_goes_on), (old_goes_on, new_goes_back), (old_goes_back, new_goes_back)],
)
def test_wherever_two_jobs_stop_nothing_acknowledged_is_lost(
    gcs_url, gcs_server, old_work, new_work
):
    bucket, path = gcs_server.buckets["test"], gcs_url.removeprefix("gs://test/")
    with Manager(gcs_url) as reader:
        for step in (0, 1, 2):
            reader.save(step, tree_of("first", step))
    start, chance = dict(bucket), random.Random(0)

    def run(old_stop, new_stop):
        bucket.clear()
        bucket.update(start)
        with contextlib.ExitStack() as finishing:
            old = StoppingJob(old_proxy, path, old_work, old_stop, pool)
            finishing.callback(old.finish)
            has_claimed = bucket[f"{path}manager.json"] is not start[f"{path}manager.json"]
            new = StoppingJob(new_proxy, path, new_work, new_stop, pool)
            finishing.callback(new.finish)
            assert contents(reader)  # As after a kill of both.
            old_error = old.finish()
            assert contents(reader)
            new_error = new.finish()
        found = contents(reader)
        assert isinstance(new_error, errors.ConflictError | None)
        # One that had not taken the directory yet turns out to be the newer.
        assert isinstance(old_error, errors.ConflictError | errors.AlreadyExistsError | None)
        if has_claimed:
            assert new_error is None and not isinstance(old_error, errors.AlreadyExistsError)
            assert max(found) == new.acknowledged[-1], (old_stop, new_stop)
            assert [found[step] for step in new.acknowledged] == ["new"] * len(new.acknowledged)
        return old.has_stopped, new.has_stopped

    with (
        Proxy(gcs_server.url) as old_proxy,
        Proxy(gcs_server.url) as new_proxy,
        ThreadPoolExecutor(2) as pool,
    ):
        old_calls = next(n for n in itertools.count() if not run(n, 10**6)[0])
        new_calls = next(n for n in itertools.count() if not run(chance.randrange(old_calls), n)[1])
    assert min(old_calls, new_calls) > 15


def test_jobs_that_race_in_a_folder_never_acknowledge_a_broken_step(tmp_path):
    def job(first):
        for step in range(first, 60, 3):
            with contextlib.suppress(errors.ConflictError):
                manager = Manager(tmp_path, keep=None)
                manager.save(step, tree_of(first, step) | {"more": [np.ones(9)] * 8}).result()
                yield step

    with ThreadPoolExecutor(3) as pool:
        acknowledged = list(itertools.chain(*pool.map(lambda first: list(job(first)), range(3))))
    assert acknowledged and set(acknowledged) <= set(contents(Manager(tmp_path)))


@pytest.mark.parametrize("begins_with", ["save", "rollback"])
def test_a_job_that_was_replaced_fails_on_every_host_for_good(tmp_path, begins_with):
    old, new = hosts_of_a_job(tmp_path), hosts_of_a_job(tmp_path)

    def saving(job, step):
        return lambda manager: manager.save(step, tree_of(job, step)).result()

    first = saving("old", 1) if begins_with == "save" else lambda manager: manager.rollback(0)
    assert on_hosts(old, first) == on_hosts(new, saving("new", 2)) == [None] * 3
    for step in (3, 4):
        for manager in old:
            with contextlib.suppress(errors.ConflictError):
                manager.wait()
        assert {type(error) for error in on_hosts(old, saving("old", step))} == {
            errors.ConflictError
        }
    assert on_hosts(new, saving("new", 3)) == [None] * 3
    assert list(contents(new[0]).values())[-2:] == ["new", "new"]


def test_the_hosts_of_a_replaced_job_do_not_join_its_successors_save(tmp_path):
    old, new = hosts_of_a_job(tmp_path, 2), hosts_of_a_job(tmp_path, 2)
    on_hosts(old, lambda manager: manager.save(1, tree_of("old", 1)).result())
    lingering = old[1].save(2, tree_of("old", 2))
    leading = new[0].save(2, tree_of("new", 2))
    assert isinstance(lingering.exception(), errors.ConflictError) and not leading.done()
    new[1].save(2, tree_of("new", 2)).result()
    assert new[1].restore()["job"] == "new"


def test_plain_writes_serve_where_conditions_are_not_checked(s3_url):
    spec = ts.KvStore.open(s3_url).result().spec().to_json() | {"use_conditional_write": False}
    old, new = (Manager(ts.KvStore.open(spec).result(), keep=1) for _ in range(2))
    old.save(1, tree_of("old", 1)).result()
    new.save(2, tree_of("new", 2)).result()
    assert isinstance(old.save(3, tree_of("old", 3)).exception(), errors.ConflictError)
    assert contents(new) == {2: "new"}


def test_reading_and_a_refused_step_claim_nothing(tmp_path):
    running, other = Manager(tmp_path), Manager(tmp_path)
    running.save(5, tree_of("running", 5)).result()
    before = files_in(tmp_path)
    assert contents(other) == {5: "running"}
    for overwrite in (False, True):
        with pytest.raises(errors.ConflictError, match=r"step 4 is below step 5.*rollback"):
            other.save(4, tree_of("other", 4), overwrite=overwrite)
    with pytest.raises(errors.AlreadyExistsError, match="overwrite"):
        other.save(5, tree_of("other", 5))
    assert files_in(tmp_path) == before
    running.save(6, tree_of("running", 6)).result()


def test_after_a_rollback_on_every_host_the_run_goes_on_from_there(tmp_path):
    all_were_refused = threading.Barrier(3, timeout=30)

    def work(manager):
        for step in (10, 20, 30):
            manager.save(step, tree_of("diverged", step))
        with pytest.raises(errors.ConflictError, match="rollback"):
            manager.save(15, tree_of("good", 15))
        all_were_refused.wait()
        manager.rollback(10)
        assert manager.latest_step() == 10
        for step in (15, 20):
            manager.save(step, tree_of("good", step))
        return contents(manager)

    assert (
        on_hosts(hosts_of_a_job(tmp_path), work) == [{10: "diverged", 15: "good", 20: "good"}] * 3
    )
    assert not (tmp_path / "step_30").exists()


def test_a_rollback_of_any_number_of_steps_is_one_step(tmp_path):
    manager, spare = Manager(tmp_path / "run", keep=None), tmp_path / "spare"
    manager.save(0, None).result()
    for step in range(1, 1010):
        shutil.copytree(manager.path(0), manager.path(step))
    shutil.copytree(manager.path(1), spare)
    manager.rollback(0)
    # As if it had been killed before it had removed these.
    for step in (1, 1009):
        shutil.copytree(spare, manager.path(step))
    assert manager.steps() == [0]
    with pytest.raises(errors.NotFoundError, match="abandoned"):
        manager.restore(1009)
    Manager(tmp_path / "run").save(1, "again").result()
    assert (manager.steps(), manager.restore()) == ([0, 1], "again")


def test_a_job_goes_on_after_its_steps_were_removed_by_hand(tmp_path):
    manager = Manager(tmp_path / "run", keep=2)
    for step in (1, 9):
        manager.save(step, tree_of("job", step)).result()
    shutil.rmtree(manager.path(9))
    manager.save(2, tree_of("job", 2))
    assert manager.steps() == [1, 2]
    shutil.rmtree(tmp_path / "run")
    manager.save(0, tree_of("job", 0))
    assert contents(manager) == {0: "job"}


def test_a_save_makes_as_many_requests_however_many_steps_are_kept(gcs_url, gcs_server):
    with Proxy(gcs_server.url) as proxy:
        spec = {"driver": "gcs", "bucket": "test", "endpoint": proxy.url}
        spec["path"] = gcs_url.removeprefix("gs://test/")
        manager, counts = Manager(ts.KvStore.open(spec).result(), keep=None), []
        for step in range(12):
            proxy.clear()
            manager.save(step, tree_of("job", step)).result()
            counts.append(len(proxy.requests))
    assert len(set(counts[1:])) == 1


@pytest.mark.parametrize("options", [{}, {"step_prefix": "step"}, {"step_format_fixed_length": 6}])
def test_a_run_of_orbaxs_goes_on_and_its_steps_stay(tmp_path, options):
    import orbax.checkpoint as ocp

    with ocp.CheckpointManager(tmp_path, options=ocp.CheckpointManagerOptions(**options)) as theirs:
        theirs.save(100, args=ocp.args.StandardSave({"w": np.ones(2)}))
    [folder] = tmp_path.glob("*100")
    shutil.copytree(folder, tmp_path / "200.orbax-checkpoint-tmp-0")
    before, manager = files_in(tmp_path), Manager(tmp_path, keep=1)
    assert (manager.steps(), manager.path(100)) == ([100], f"{folder}/")
    assert manager.restore()["w"].tolist() == [1, 1]
    with pytest.raises(errors.UnsupportedError, match="Orbax"):
        manager.rollback(99)
    for step in (1, 100):
        with pytest.raises(errors.ConflictError, match="Orbax"):
            manager.save(step, 0, overwrite=True)
    assert files_in(tmp_path) == before
    for step in (101, 102):
        manager.save(step, tree_of("moved", step))
    assert manager.steps() == [100, 102]
    assert repr(manager.restore()) == repr(tree_of("moved", 102))
    manager.rollback(100)
    assert manager.steps() == [100]
    assert before.items() <= files_in(tmp_path).items()


def test_a_step_that_save_has_put_there_is_not_overwritten_unasked(tmp_path):
    manager = Manager(tmp_path)
    manager.save(1, "first").result()
    save(manager.path(2), "by hand").result()
    with pytest.raises(errors.AlreadyExistsError):
        manager.save(2, "second").result()
    assert restore(manager.path(2)) == "by hand"


@pytest.mark.parametrize("rolls_back", [False, True])
def test_only_the_link_to_another_runs_step_is_removed(tmp_path, rolls_back):
    save(tmp_path / "first/step_5", {"w": np.arange(3)}).result()
    (tmp_path / "second").mkdir()
    (link := tmp_path / "second/step_5").symlink_to("../first/step_5")
    with Manager(tmp_path / "second", keep=1) as manager:
        assert manager.steps() == [5]
        manager.rollback(4) if rolls_back else manager.save(6, 0)
    assert not link.is_symlink()
    assert Manager(tmp_path / "first").restore()["w"].tolist() == [0, 1, 2]


def test_a_place_that_is_no_checkpoint_is_told_for_what_it_is(tmp_path):
    Manager(tmp_path).save(1, 0).result()
    with pytest.raises(errors.NotFoundError, match=r"Manager\(directory\).restore"):
        restore(tmp_path)
    (tmp_path / "model.pt").write_bytes(b"PK\3\4")
    with pytest.raises(errors.NotFoundError, match=r"model\.pt: it is a file"):
        restore(tmp_path / "model.pt")


@pytest.mark.parametrize("wrong", ["soon", [1], 1j])
def test_an_argument_of_the_wrong_type_is_named(tmp_path, wrong):
    with Manager(tmp_path / "steps") as manager:
        manager.save(1, tree_of("job", 1))
    calls = [
        ("timeout", lambda: save(tmp_path / "new", {"step": 1}, timeout=wrong)),
        ("timeout", lambda: Manager(tmp_path / "new", timeout=wrong)),
        ("keep", lambda: Manager(tmp_path / "new", keep=wrong)),
        ("from_host", lambda: manager.restore(from_host=wrong)),
        ("from_host", lambda: restore(manager.path(1), from_host=wrong)),
    ]
    for name, call in calls:
        with pytest.raises(errors.WrongTypeError, match=f"`{name}` must be"):
            call()
    assert not (tmp_path / "new").exists()
