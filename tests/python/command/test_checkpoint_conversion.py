"""`einkorn convert` between einkorn's checkpoints, safetensors and Orbax's."""

import contextlib
import json

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
import safetensors.numpy
from support import scripts
from support.orbax_trees import comparable, rich_tree

import einkorn as ek
from einkorn._cli import main, terminal
from einkorn.checkpoint import read_metadata, restore, save
from einkorn.sharding import ShardOptions

pytestmark = pytest.mark.filterwarnings("ignore:Sharding info not provided")


def convert(*words):
    return main(["convert", *map(str, words)])


def test_a_whole_tree_goes_to_orbax_and_back(tmp_path):
    tree = rich_tree()
    save(tmp_path / "own", tree, metadata={"run": "a"}).result()
    assert convert(tmp_path / "own", tmp_path / "orbax", "--format", "orbax") == 0
    arguments = ocp.checkpoint_utils.construct_restore_args(tree)
    theirs = ocp.PyTreeCheckpointer().restore(tmp_path / "orbax", tree, restore_args=arguments)
    assert comparable(theirs) == comparable(tree)
    assert comparable(restore(tmp_path / "orbax")) == comparable(
        ocp.PyTreeCheckpointer().restore(tmp_path / "orbax")
    )
    assert convert(tmp_path / "orbax", tmp_path / "back") == 0
    assert comparable(restore(tmp_path / "back", tree)) == comparable(tree)
    assert read_metadata(tmp_path / "back") == {"run": "a"}
    assert convert(tmp_path / "own", tmp_path / "orbax", "--format", "orbax", "--overwrite") == 1


def test_a_runs_latest_weights_are_published(tmp_path, capsys):
    params = {"dense": [np.ones((2, 3), "f4"), np.arange(3)]}
    with ek.checkpoint.Manager(tmp_path / "run") as manager:
        manager.save(1, None)
        manager.save(2, {"state": {"params": params, "step": 2, "key": jax.random.key(0)}})
    target = tmp_path / "model.safetensors"
    assert convert(tmp_path / "run", target) == 1 and not target.exists()
    assert "['step']" in (message := capsys.readouterr().err) and "--allow-loss" in message
    assert convert(tmp_path / "run", target, "--item", "state.weights") == 1
    assert "['params', 'step', 'key']" in capsys.readouterr().err
    assert convert(tmp_path / "run", target, "--allow-loss", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["step"], report["count"], len(report["lost"])) == (2, 2, 2)
    assert convert(tmp_path / "run", target, "--item", "state.params") == 1
    assert convert(tmp_path / "run", target, "--item", "state.params", "--overwrite") == 0
    assert list(safetensors.numpy.load_file(target)) == ["dense.1", "dense.0"]
    assert convert(target, tmp_path / "dense", "--item", "dense") == 0
    np.testing.assert_equal(restore(tmp_path / "dense", params["dense"]), params["dense"])


def test_iterators_and_each_hosts_values_are_kept_or_reported(tmp_path, capsys):
    iterator = iter(ek.MapDataset.range(5))
    next(iterator)
    save(tmp_path / "one", {"data": iterator}).result()
    assert convert(tmp_path / "one", tmp_path / "copy") == 0
    assert next(restore(tmp_path / "copy", {"data": iter(ek.MapDataset.range(5))})["data"]) == 1
    for saving in [save(tmp_path / "two", {"seed": i}, hosts=ShardOptions(i, 2)) for i in range(2)]:
        saving.result()
    assert convert(tmp_path / "two", tmp_path / "joined") == 1
    assert "['seed'] on all hosts but host 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", [["--chunks", "4"], ["--format", "n5"], ["--max-shard-bytes", "1M"]]
)
def test_an_option_that_is_not_for_it_is_refused(tmp_path, words):
    save(tmp_path / "own", {"w": np.ones(1)}).result()
    with pytest.raises(SystemExit, match="2"):
        convert(tmp_path / "own", tmp_path / "other", *words)


def test_progress_reaches_the_size_of_the_arrays(tmp_path, monkeypatch):
    totals, steps = [], []
    monkeypatch.setattr(
        terminal,
        "progress",
        lambda total, _: totals.append(total) or contextlib.nullcontext(steps.append),
    )
    save(tmp_path / "own", {"w": np.ones(1000)}).result()
    assert convert(tmp_path / "own", tmp_path / "w.safetensors") == 0
    assert totals == [sum(steps)] == [8000]


def test_memory_stays_bounded_through_every_format(tmp_path):
    column = np.arange(6000, dtype=np.float32)[:, None]
    save(tmp_path / "0", {"w": np.broadcast_to(column, (6000, 10_000))}).result()
    script = f"""
        import contextlib, io, pathlib
        from einkorn._cli import main

        def peak():
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

        os.chdir({str(tmp_path)!r})
        before = peak()
        with contextlib.redirect_stdout(io.StringIO()):
            for i, to in enumerate(["safetensors", "orbax", "zarr"]):
                assert main(f"convert {{i}} {{i + 1}} --format {{to}} --memory 16M".split()) == 0
        print((peak() - before) * 1024)
        """
    assert int(scripts.run_script(script)) < 6000 * 10_000 * 4 * 0.6
    assert (restore(tmp_path / "3")["w"] == column).all()
