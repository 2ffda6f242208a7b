"""A checkpoint exists whole or not at all. Several hosts are played by saves in one process."""

import os
import random
import subprocess
import time

import numpy as np
import pytest
from support import scripts
from support.servers.http import Response
from support.servers.proxy import Proxy

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors
from einkorn.checkpoint import Manager, restore, save
from einkorn.experimental import ElasticIterator
from einkorn.sharding import ShardOptions


@pytest.fixture(params=["file", "gcs", "s3"])
def place(request, tmp_path):
    kind = request.param
    return f"{tmp_path}/" if kind == "file" else request.getfixturevalue(f"{kind}_url")


@pytest.fixture
def proxy(gcs_url, gcs_server, monkeypatch):
    with Proxy(gcs_server.url) as proxy:
        monkeypatch.setenv("TENSORSTORE_GCS_HTTP_URL", proxy.url)
        yield proxy


def keys_in(place):
    return [key.decode() for key in ts.KvStore.open(place).result().list().result()]


def tree_of(step):
    return {"step": step, "arrays": [np.full(100, step + i) for i in range(2)]}


def assert_is_step(tree, step):
    assert repr(tree) == repr(tree_of(step))


def save_on_hosts(place, trees, **options):
    return [
        save(place, tree, hosts=ShardOptions(host, len(trees)), **options)
        for host, tree in enumerate(trees)
    ]


async def refuse(request, forward):
    return Response(403, b"no more room")


def test_saving_over_a_checkpoint_must_be_asked_for(place):
    with pytest.raises(errors.NotFoundError, match="no checkpoint"):
        restore(place)
    ts.KvStore.open(place).result()["data-notes/mine"] = b"kept"
    save(place, tree_of(1))
    with pytest.raises(errors.AlreadyExistsError, match="overwrite"):
        save(place, tree_of(2)).result()
    assert_is_step(restore(place), 1)
    count = len(keys_in(place))
    save(place, tree_of(3), overwrite=True).result()
    assert_is_step(restore(place), 3)
    assert len(keys_in(place)) == count and "data-notes/mine" in keys_in(place)


def test_a_manager_keeps_the_highest_steps(place):
    ts.KvStore.open(place).result()["step_2/notes"] = b"kept"
    manager = Manager(place, keep=2)
    assert manager.latest_step() is None
    with pytest.raises(errors.NotFoundError, match="no checkpoint"):
        manager.restore()
    for step in (1, 2, 10, 100):
        manager.save(step, tree_of(step))
    assert manager.steps() == [10, 100]
    assert_is_step(manager.restore(), 100)
    assert_is_step(restore(manager.path(10)), 10)
    others = [key for key in keys_in(place) if not key.startswith("step_10")]
    assert others == ["manager.json", "step_2/notes"]


def test_a_store_in_memory_must_be_open_already():
    with pytest.raises(errors.InvalidArgumentError, match="open KvStore"):
        save("memory://run", tree_of(1))
    store = ts.KvStore.open("memory://run").result()
    save(store, tree_of(1)).result()
    assert_is_step(restore(store), 1)


def test_a_manager_refuses_wrong_arguments(tmp_path):
    for options in ({"keep": 0}, {"timeout": 0}, {"timeout": float("nan")}):
        with pytest.raises(errors.InvalidArgumentError):
            Manager(tmp_path, **options)
    for step in (-1, 1.5, "1", 2**63):
        with pytest.raises(errors.Error, match="a step must be"):
            Manager(tmp_path).save(step, {})


def test_a_save_removes_the_object_of_a_killed_trial_of_conditions(s3_url):
    ts.KvStore.open(s3_url).result()["5f3a.__lock"] = b""
    Manager(s3_url).save(1, tree_of(1)).result()
    assert {key.split("/")[0] for key in keys_in(s3_url)} == {"manager.json", "step_1"}


def test_a_killed_job_leaves_whole_checkpoints_and_the_next_clears_the_rest(place):
    script = f"""
        manager = ek.checkpoint.Manager({place!r}, keep=1)
        step = manager.latest_step() or 0
        while True:
            step += 1
            tree = {{"step": step, "arrays": [np.full(100, step + i) for i in range(2)]}}
            manager.save(step, tree).result()
            print(step, flush=True)
        """
    chance, manager = random.Random(0), Manager(place, keep=1)
    for _ in range(3):
        with subprocess.Popen(scripts.command(script), stdout=subprocess.PIPE, text=True) as job:
            first = job.stdout.readline()
            time.sleep(chance.uniform(0, 0.05))
            job.kill()
            acknowledged = int([first, *job.stdout][-1])
        assert manager.latest_step() >= acknowledged
        for step in manager.steps():
            assert_is_step(manager.restore(step), step)
    manager.save(10**6, tree_of(0)).result()
    assert {key.split("/")[0] for key in keys_in(place)} == set(
        left := ["manager.json", "step_1000000"]
    )
    assert "://" in place or sorted(os.listdir(place)) == left


@pytest.mark.parametrize("name", ["zarr", "model.safetensors", "safetensors"])
def test_a_kill_during_direct_writes_leaves_one_whole_model(tmp_path, name):
    place, format = str(tmp_path / name), name.rpartition(".")[2]
    script = f"""
        options = dict(format={format!r}, max_shard_bytes=1, overwrite=True)
        for step in range(1, 250):
            tree = dict.fromkeys("ab", np.full((1100, 5000), step, np.uint8))
            ek.checkpoint.save({place!r}, tree, **options).result()
            print(step, flush=True)
        """
    for delay in (0.005, 0.03):
        with subprocess.Popen(scripts.command(script), stdout=subprocess.PIPE, text=True) as job:
            first = job.stdout.readline()
            time.sleep(delay)
            job.kill()
            acknowledged = int([first, *job.stdout][-1])
        if (
            name == "safetensors"
            and not (tmp_path / name / "model.safetensors.index.json").exists()
        ):
            with pytest.raises(errors.NotFoundError, match="there is no checkpoint"):
                restore(place)
            continue
        values = {
            int(bound(array)) for array in restore(place).values() for bound in (np.min, np.max)
        }
        assert values in ({acknowledged}, {acknowledged + 1})


def test_whenever_the_hosts_stop_there_is_a_whole_checkpoint(gcs_url, gcs_server, proxy):
    managers = [Manager(gcs_url, keep=1, hosts=ShardOptions(host, 2)) for host in range(2)]
    bucket, moments = gcs_server.buckets["test"], []

    def save_on_both(step, value, **options):
        tree = tree_of(value) | {"data": iter(ek.MapDataset.range(3))}
        for future in [manager.save(step, tree, **options) for manager in managers]:
            future.result()

    async def record(request, forward):
        response = await forward(request)
        moments.append(dict(bucket))
        return response

    save_on_both(1, 1)
    proxy.inject(record, lambda request: request.method != "GET")
    save_on_both(1, 2, overwrite=True)
    save_on_both(2, 3)
    proxy.clear()
    seen = []
    for moment in moments:
        bucket.clear()
        bucket.update(moment)
        for manager in managers:
            tree = manager.restore()
            assert tree.pop("data")["next_index"] == 0
            assert_is_step(tree, tree["step"])
        seen.append(tree["step"])
    assert len(seen) > 20 and seen == sorted(seen) and set(seen) == {1, 2, 3}


def test_a_failed_save_is_raised_by_its_future_and_the_managers_next_call(gcs_url, proxy):
    manager = Manager(gcs_url, keep=1)
    manager.save(1, tree_of(1)).result()
    proxy.inject(refuse, lambda request: "arrays.1%2Fc.0" in request.target)
    with pytest.raises(errors.PermissionDeniedError, match=r"tree\['arrays'\]\[1\].*no more room"):
        manager.save(2, tree_of(2)).result()
    with pytest.raises(errors.PermissionDeniedError):
        manager.save(3, tree_of(3))
    proxy.clear()
    assert manager.steps() == [1]
    assert_is_step(manager.restore(), 1)


def test_a_save_that_nobody_waits_for_lands_before_the_process_ends(tmp_path):
    scripts.run_script(f"ek.checkpoint.save({str(tmp_path)!r}, np.ones(1 << 22))")
    assert restore(tmp_path).sum() == 1 << 22


@pytest.mark.parametrize("failing", ["hosts%2F0.json", "arrays.1%2Fzarr.json"])
def test_every_host_hears_of_one_hosts_failure(gcs_url, proxy, failing):
    proxy.inject(refuse, lambda request: failing in request.target and request.method != "GET")
    for future in save_on_hosts(gcs_url, [tree_of(1)] * 3):
        with pytest.raises(OSError, match="no more room"):
            future.result()
    with pytest.raises(errors.NotFoundError):
        restore(gcs_url)


@pytest.mark.parametrize("absent", [0, 2])
def test_an_absent_host_is_a_timeout_and_leaves_nothing_to_mislead_the_next_save(place, absent):
    def tree(step):
        return tree_of(step) | {"data": iter(ek.MapDataset.range(step))}

    hosts = [ShardOptions(host, 3) for host in range(3) if host != absent]
    for future in [save(place, tree(1), hosts=host, timeout=0.3) for host in hosts]:
        with pytest.raises(errors.TimeoutError, match=r"host \d.* did not"):
            future.result()
    with pytest.raises(errors.NotFoundError):
        restore(place)
    for future in save_on_hosts(place, [tree(2)] * 3):
        future.result()
    for host in range(3):
        got = restore(place, tree(2), hosts=ShardOptions(host, 3))
        assert (got["step"], list(got["data"])) == (2, [0, 1])
    assert len({key.split("/")[0] for key in keys_in(place)}) == 2


def test_hosts_with_different_trees_are_refused(tmp_path):
    for future in save_on_hosts(tmp_path, [np.ones(2), np.ones(3)]):
        with pytest.raises(errors.Error, match="hosts 0 and 1 have trees that differ"):
            future.result()


def test_of_two_jobs_that_save_to_one_place_the_later_fails(gcs_url, gcs_server, proxy):
    direct = {"driver": "gcs", "bucket": "test", "endpoint": gcs_server.url}
    direct["path"] = gcs_url.removeprefix("gs://test/")
    script = f"ek.checkpoint.save(ek.arrays.KvStore.open({direct}).result(), 'first').result()"

    async def let_the_other_finish(request, forward):
        scripts.run_script(script)
        return await forward(request)

    proxy.inject(let_the_other_finish, lambda request: "name=" in request.target, times=1)
    with pytest.raises(errors.ConflictError, match="another job"):
        save(gcs_url, tree_of(1)).result()
    assert restore(gcs_url) == "first" and len(keys_in(gcs_url)) == 2


def interleaved():
    inputs = [ek.MapDataset.range(10 * k, 10 * k + 6).to_iter_dataset() for k in range(6)]
    return ek.experimental.InterleaveIterDataset(inputs, cycle_length=2)


@pytest.mark.parametrize("dataset", [ek.MapDataset.range(36).shuffle(0), interleaved()])
@pytest.mark.parametrize("later", [2, 3])
def test_an_elastic_iterator_restores_on_any_number_of_hosts(tmp_path, dataset, later):
    before = [ElasticIterator(dataset, 6, ShardOptions(host, 2)) for host in range(2)]
    seen = [int(value) for iterator in before for value in next(iterator)]
    for future in save_on_hosts(tmp_path, before):
        future.result()
    for host in (ShardOptions(index, later) for index in range(later)):
        iterator = restore(tmp_path, ElasticIterator(dataset, 6, host), hosts=host)
        seen += [int(value) for batch in iterator for value in batch]
    assert sorted(seen) == sorted(dataset)


def test_any_other_iterator_needs_the_same_number_of_hosts(tmp_path):
    iterators = [iter(ek.MapDataset.range(9)) for _ in range(2)]
    next(iterators[1])
    for future in save_on_hosts(tmp_path, [{"data": iterator} for iterator in iterators]):
        future.result()
    assert [state["next_index"] for state in restore(tmp_path)["data"]] == [0, 1]
    with pytest.raises(errors.InvalidArgumentError, match=r"\['data'\].*2 hosts.*ElasticIterator"):
        restore(tmp_path, {"data": iterators[0]})
