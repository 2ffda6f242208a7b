"""Iterators are saved beside a model by the real Orbax, in both its interfaces."""

import asyncio
import json
import subprocess
import sys

import grain
import numpy as np
import orbax.checkpoint as ocp
import pytest
from orbax.checkpoint import v1
from support.comparing import plain

import einkorn as ek
from einkorn.checkpoint import CheckpointHandler, CheckpointRestore, CheckpointSave

MODEL = {"weights": np.arange(4.0)}


def loader(g, seed=1):
    return g.load(range(20), num_epochs=2, shuffle=True, seed=seed, batch_size=3)


def stream(g, seed=1):
    documents = g.MapDataset.range(30).shuffle(seed).map(lambda n: {"x": np.full(1 + n % 5, n)})
    mixed = g.IterDataset.mix(
        [documents.to_iter_dataset(), documents[::2].to_iter_dataset()], [2, 1]
    )
    return g.experimental.FirstFitPackIterDataset(mixed, length_struct={"x": 8}, num_packing_bins=3)


pipelines = pytest.mark.parametrize("pipeline", [loader, stream])


def advanced(dataset, count=4):
    iterator = iter(dataset)
    for _ in range(count):
        next(iterator)
    return iterator


def save_with_manager(g, folder, iterator):
    with ocp.CheckpointManager(folder) as manager:
        items = ocp.args.Composite(
            model=ocp.args.StandardSave(MODEL), data=g.checkpoint.CheckpointSave(iterator)
        )
        manager.save(1, args=items)
        # Training goes on while the checkpoint is written.
        return plain(list(iterator))


@pipelines
def test_a_manager_restores_a_model_and_an_iterator(tmp_path, pipeline):
    expected = save_with_manager(ek, tmp_path, advanced(pipeline(ek)))
    iterator = iter(pipeline(ek))
    with ocp.CheckpointManager(tmp_path) as manager:
        items = ocp.args.Composite(
            model=ocp.args.StandardRestore(MODEL), data=CheckpointRestore(iterator)
        )
        restored = manager.restore(manager.latest_step(), args=items)
    assert plain(restored.model) == plain(MODEL)
    assert restored.data is iterator
    assert plain(list(iterator)) == expected == plain(list(pipeline(grain))[4:])
    assert (tmp_path / "1" / "data" / "process_0-of-1.json").is_file()


@pipelines
def test_checkpointables_restore_a_model_and_an_iterator(tmp_path, pipeline):
    iterator = advanced(pipeline(ek))
    v1.save_checkpointables(tmp_path / "1", {"model": MODEL, "data": iterator})
    resumed = iter(pipeline(ek))
    restored = v1.load_checkpointables(tmp_path / "1", {"model": MODEL, "data": resumed})
    assert plain(restored["model"]) == plain(MODEL)
    assert plain(list(resumed)) == plain(list(iterator))


def test_a_background_save_holds_the_position_at_the_call(tmp_path):
    iterator = advanced(loader(ek))
    response = v1.save_checkpointables_async(tmp_path / "1", {"data": iterator})
    expected = plain(list(iterator))
    response.result()
    v1.load_checkpointables(tmp_path / "1", {"data": iterator})
    assert plain(list(iterator)) == expected


RESTORE = """
import json, pathlib, sys
import einkorn as ek, orbax.checkpoint as ocp
from orbax.checkpoint import v1

def pipelines():
    yield "loader", ek.load(range(9), num_epochs=1, shuffle=True, seed=1)
    yield "dataset", ek.MapDataset.range(9).shuffle(2).to_iter_dataset().map_with_index(pow)

folder, results = pathlib.Path(sys.argv[1]), {}
for name, pipeline in pipelines():
    old, new = iter(pipeline), iter(pipeline)
    with ocp.CheckpointManager(folder / name / "v0") as manager:
        manager.restore(1, args=ocp.args.Composite(data=ek.checkpoint.CheckpointRestore(old)))
    v1.load_checkpointables(folder / name / "v1", {"data": new})
    results[name] = [list(old), list(new)]
assert "grain" not in sys.modules
print(json.dumps(results))
"""


def test_checkpoints_that_grain_saved_load_in_a_program_without_it(tmp_path):
    expected = {}
    for name, pipeline in {
        "loader": grain.load(range(9), num_epochs=1, shuffle=True, seed=1),
        "dataset": grain.MapDataset.range(9).shuffle(2).to_iter_dataset().map_with_index(pow),
    }.items():
        v1.save_checkpointables(tmp_path / name / "v1", {"data": advanced(pipeline)})
        save_with_manager(grain, tmp_path / name / "v0", advanced(pipeline))
        expected[name] = [list(pipeline)[4:]] * 2
    result = subprocess.run([sys.executable, "-c", RESTORE, tmp_path], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert json.loads(result.stdout) == expected


@pipelines
def test_save_and_load_can_be_awaited_by_hand(tmp_path, pipeline):
    iterator = advanced(pipeline(ek))

    async def run():
        writing = await iterator.save(tmp_path)
        expected = plain(list(iterator))
        await writing
        await (await iterator.load(tmp_path))
        return expected

    assert asyncio.run(run()) == plain(list(iterator)) != plain([])


def test_each_host_has_its_own_file(tmp_path, monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 2)
    for host in range(2):
        monkeypatch.setattr("jax.process_index", lambda host=host: host)
        CheckpointHandler().save(tmp_path, advanced(ek.MapDataset.range(9), 3 + host))
    for host in range(2):
        monkeypatch.setattr("jax.process_index", lambda host=host: host)
        assert next(CheckpointHandler().restore(tmp_path, iter(ek.MapDataset.range(9)))) == 3 + host
    monkeypatch.setattr("jax.process_count", lambda: 3)
    with pytest.raises(FileNotFoundError, match="another number of hosts"):
        CheckpointHandler().restore(tmp_path, iter(ek.MapDataset.range(9)))


def test_a_missing_file_is_also_the_value_error_that_grain_raises(tmp_path):
    with pytest.raises(ValueError, match=r"process_0-of-1\.json does not exist"):
        CheckpointHandler().restore(tmp_path, iter(loader(ek)))


@pipelines
def test_a_foreign_or_cut_file_is_refused_and_changes_nothing(tmp_path, pipeline):
    CheckpointHandler().save(tmp_path, args=CheckpointSave(advanced(pipeline(ek, seed=2))))
    iterator = advanced(pipeline(ek), 2)
    with pytest.raises(ValueError, match="seed"):
        CheckpointHandler().restore(tmp_path, iterator)
    path = tmp_path / "process_0-of-1.json"
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ek.errors.CorruptDataError, match=r"process_0-of-1\.json is cut"):
        CheckpointHandler().restore(tmp_path, iterator)
    assert plain(list(iterator)) == plain(list(pipeline(ek))[2:])


def test_the_flat_namespace_has_the_same_classes():
    assert ek.python.PyGrainCheckpointSave is CheckpointSave
    assert ek.python.PyGrainCheckpointRestore is CheckpointRestore
    assert ek.python.PyGrainCheckpointHandler is CheckpointHandler
