"""One cluster of two nodes serves the whole file. Its last tests take the cluster apart."""

import gc
import itertools
import os
import pathlib
import runpy
import sys
import time

import numpy as np
import psutil
import pytest
from support import scripts, texts
from support.comparing import plain
from support.servers.ray_cluster import local_cluster

import einkorn as ek
from einkorn import errors

EXAMPLE = pathlib.Path(__file__).resolve().parents[3] / "examples" / "audio_and_video.py"


@pytest.fixture(scope="module")
def cluster():
    with local_cluster({"num_cpus": 1}, {"num_cpus": 1, "resources": {"second": 1}}) as running:
        yield running


def where():
    """A function for `map`, which says where each element ran."""

    def locate(index):
        import ray

        time.sleep(0.005)
        return index, os.getpid(), ray.get_runtime_context().get_node_id()

    return locate


def has_ended(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_without_a_cluster_it_says_so():
    script = """
        try:
            next(iter(ek.MapDataset.range(3).to_iter_dataset().ray_prefetch(1)))
        except ek.errors.WorkerError as error:
            print(error)
        """
    # Were the guard broken, Ray must still not start a cluster of its own.
    guard = "\n        os.environ['RAY_ENABLE_AUTO_CONNECT'] = '0'"
    assert "not connected to a Ray cluster" in scripts.run_script(guard + script)


def test_wrong_options_are_refused(cluster):
    dataset = ek.MapDataset.range(3).to_iter_dataset()
    for options in ({"num_cpu": 1}, {"max_restarts": 3}, {"num_cpus": -1}, {"start_timeout": 0}):
        with pytest.raises(errors.InvalidArgumentError, match="ray_prefetch"):
            next(iter(dataset.ray_prefetch(1, **options)))
    assert dataset.ray_prefetch(0) is dataset


def test_the_data_and_the_states_are_those_of_a_local_run(cluster):
    def noisy(index, rng):
        if index == 40:
            raise KeyError("forty")
        return rng.normal(index, size=9000)

    mapped = ek.MapDataset.range(60).shuffle(1).filter(lambda i: i % 7).random_map(noisy, seed=2)
    inputs = ek.MapDataset.range(4).map(lambda k: ek.MapDataset.range(k, 20).to_iter_dataset())
    interleaved = ek.experimental.InterleaveIterDataset(inputs, cycle_length=2)
    native = ek.MapDataset.source(np.arange(300).reshape(100, 3)).map(ek.ops.Cast("float32"))
    parts = [mapped.to_iter_dataset(), interleaved.map(lambda i: -i), native.to_iter_dataset()]
    local = ek.experimental.ZipIterDataset([part.ignore_errors() for part in parts], strict=False)
    local = local.batch(4)

    def run(iterator):
        return [(plain(batch), iterator.get_state()) for batch in iterator]

    expected = run(iter(local))
    with iter(local.ray_prefetch(2)) as iterator:
        assert len(expected) > 10 and run(iterator) == expected
        iterator.set_state(expected[4][1])
        assert run(iterator) == expected[5:]


def test_text_is_tokenized_and_packed_as_in_a_local_run(cluster, tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(texts.lines_of({"t": it} for it in texts.TEXTS))
    documents = ek.MapDataset.source(ek.sources.JsonLinesDataSource(path))
    rows = documents.map(ek.ops.Tokenize(texts.write_tokenizer(tmp_path), "t")).pack(65, "t")
    mix = ek.MapDataset.mix_in_phases({"a": rows, "b": rows.shuffle(0)}, {0: {"a": 1}, 5: {"b": 1}})
    local = mix[:40].map(ek.ops.NextTokenTargets("t")).to_iter_dataset().batch(4)
    with iter(local.ray_prefetch(2)) as iterator:
        assert plain(list(iterator)) == plain(list(local))


def test_an_error_or_a_crash_belongs_to_its_element(cluster):
    def fragile(index):
        if index == 2:
            os._exit(1)
        return 6 // (index - 1)

    iterator = iter(ek.MapDataset.range(4).map(fragile).to_iter_dataset().ray_prefetch(1))
    assert next(iterator) == -6
    with pytest.raises(ZeroDivisionError):
        next(iterator)
    with pytest.raises(errors.WorkerError, match="element 2 killed its worker"):
        next(iterator)
    assert list(iterator) == [3]


def test_prefetch_is_bounded_and_the_actors_go_with_the_iterator(cluster, tmp_path):
    import ray

    locate, log = where(), tmp_path / "log"

    def noted(index):
        with open(log, "a") as file:
            file.write(".")
        return *locate(index), np.ones(20_000)

    dataset = ek.MapDataset.range(10**6).map(noted).to_iter_dataset(ek.ReadOptions(1, 16))
    dataset = dataset.ray_prefetch(1, num_cpus=0, resources={"second": 1})
    iterator = iter(dataset)
    _, process, node, array = next(iterator)
    assert array.flags.writeable and array.ctypes.data % 64 == 0
    assert node == next(n["NodeID"] for n in ray.nodes() if "second" in n["Resources"])
    sizes = [-1, 0]
    while sizes[-1] != sizes[-2]:
        assert sizes[-1] < 500
        time.sleep(0.5)
        sizes.append(log.stat().st_size)
    del iterator
    gc.collect()
    scripts.wait_for(lambda: has_ended(process))


def test_a_node_without_einkorn_or_without_room_is_an_error(cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['einkorn'] = None")
    dataset = ek.MapDataset.range(3).to_iter_dataset()
    hidden = {"env_vars": {"PYTHONPATH": str(tmp_path)}}
    with pytest.raises(errors.WorkerError, match=r"cannot import einkorn.*Install einkorn"):
        next(iter(dataset.ray_prefetch(1, runtime_env=hidden)))
    with pytest.raises(errors.WorkerError, match=r"no actor in 0.5 s.*'num_gpus': 3"):
        next(iter(dataset.ray_prefetch(2, num_gpus=3, start_timeout=0.5)))


def test_the_clips_are_the_same_on_threads_processes_and_ray(
    cluster, tmp_path, capsys, monkeypatch
):
    outputs = []
    for options in ([], ["--workers=1"], ["--workers=1", f"--ray-address={cluster.address}"]):
        monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path), *options])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        outputs.append([line for line in capsys.readouterr().out.splitlines() if "digest" in line])
    assert len(outputs[0]) == 2 and outputs[0] == outputs[1] == outputs[2]


def test_the_clips_hold_the_tones_and_the_frames_that_were_encoded(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    example["write_clips"](tmp_path)
    for batch in example["make_batches"](tmp_path, "audio"):
        # Slaney's bands are 37.3 Hz apart up to 1 kHz, and 3.9% from there on.
        mels = (batch["audio"].mean(axis=2).argmax(axis=1) + 1) * 45.245 / 81
        loudest = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
        np.testing.assert_allclose(loudest, example["pitch_of"](batch["label"]), 0.02, 19)
    firsts = set()
    for batch in example["make_batches"](tmp_path, "video"):
        reds = batch["video"][..., 0].mean(axis=(2, 3)) - 4 * np.arange(8)
        np.testing.assert_allclose(reds - reds.mean(axis=1, keepdims=True), 0, atol=2)
        firsts.update(reds[:, 0] // 4)
    assert len(firsts) > 8


def test_a_node_that_dies_mid_epoch_loses_nothing(cluster):
    """The cluster then has room for one actor, which must take over the other's tasks."""
    dataset = ek.MapDataset.range(10**6).map(where()).to_iter_dataset(ek.ReadOptions(1, 16))
    with iter(dataset.ray_prefetch(2)) as iterator:
        seen = []
        while len({node for _, _, node in seen}) < 2:
            seen += itertools.islice(iterator, 20)
        (second,) = cluster.worker_nodes
        cluster.remove_node(second, allow_graceful=False)
        seen += itertools.islice(iterator, 600)
    assert [index for index, _, _ in seen] == list(range(len(seen)))
    assert {node for _, _, node in seen[-50:]} == {cluster.head_node.node_id}
    scripts.wait_for(lambda: has_ended(seen[-1][1]))


def test_leaving_the_cluster_is_an_error_and_starts_no_other(cluster):
    import ray

    iterator = iter(ek.MapDataset.range(10**6).map(where()).to_iter_dataset().ray_prefetch(1))
    next(iterator)
    ray.shutdown()
    with pytest.raises(errors.WorkerError, match="not connected"):
        list(iterator)
    assert not ray.is_initialized()
