import gzip
import re
import subprocess
import sys

import numpy as np
from support.scripts import wait_for


def demo_command(folder, *options):
    return [sys.executable, "-m", "einkorn", "demo", "--data", folder, *options]


def run_demo(folder, *options):
    return subprocess.run(demo_command(folder, *options), capture_output=True, text=True)


def reported_accuracy(result):
    assert result.returncode == 0, result.stderr
    assert re.search(r"Examples a second: [1-9]", result.stdout)
    assert re.search(r"Waiting for data: [\d.]+%", result.stdout)
    assert re.search(r"Restored at batch [1-9]\d*: the next 20 batches are the same", result.stdout)
    return float(re.search(r"Test accuracy: ([\d.]+)%", result.stdout)[1])


def idx_bytes(array):
    shape = np.array(array.shape, ">u4").tobytes()
    return bytes([0, 0, 8, array.ndim]) + shape + array.astype(np.uint8).tobytes()


def test_the_demo_learns_new_images_and_kills_do_not_change_its_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("EINKORN_CACHE_DIR", str(cache := tmp_path / "cache"))
    rng = np.random.default_rng(0)
    patterns = rng.integers(200, size=(12, 9, 11))
    for split, count in (("train", 2000), ("t10k", 300)):
        labels = rng.integers(12, size=count)
        images = patterns[labels] + rng.integers(56, size=(count, 9, 11))
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(idx_bytes(images))
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(idx_bytes(labels))
    whole = run_demo(tmp_path, "--epochs=12", "--checkpoints", tmp_path / "kept")
    assert reported_accuracy(whole) >= 95 and "Resumed" not in whole.stdout
    assert len(list(tmp_path.glob("kept/*/step_*/checkpoint.json"))) == 2

    # The first kill comes after a save, and the second as one begins. There is one in 9 steps.
    for sign in ("*/step_*/checkpoint.json", "*/step_[3-9][0-9]"):
        with subprocess.Popen(demo_command(tmp_path, "--epochs=12"), stderr=subprocess.PIPE) as job:
            wait_for(lambda sign=sign: list(cache.glob(sign)))
            job.kill()
    resumed = run_demo(tmp_path, "--epochs=12")
    assert 27 <= int(re.search(r"Resumed after step (\d+) of 93", resumed.stdout)[1]) < 93
    assert re.search(r"Digest of the weights: \w{16}", whole.stdout)[0] in resumed.stdout
    assert not list(cache.iterdir())


def test_the_demo_learns_mnist_from_one_pair_of_files(public_data):
    assert reported_accuracy(run_demo(public_data / "mnist")) >= 85


def test_the_demo_names_a_cut_file(tmp_path):
    cut = idx_bytes(np.zeros((5, 4, 4)))[:-1]
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(cut))
    result = run_demo(tmp_path)
    assert result.returncode == 2
    assert "train-images-idx3-ubyte.gz does not hold" in result.stderr


def test_the_demo_says_where_to_get_missing_data(tmp_path):
    result = run_demo(tmp_path / "absent")
    assert result.returncode == 2
    assert "absent" in result.stderr and "install dataset-fashion-mnist" in result.stderr
