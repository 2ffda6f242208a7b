"""Checkpoints that release 0.1 saved mean what they meant."""

import pathlib
import shutil

import pytest
from support.released_checkpoints import records_of, tree_of

from einkorn.checkpoint import Manager, restore
from einkorn.sharding import ShardOptions


@pytest.fixture
def samples(tmp_path):
    shutil.unpack_archive(pathlib.Path(__file__).parents[1] / "released/checkpoints.zip", tmp_path)
    return tmp_path


def test_a_tree_comes_back(samples):
    assert repr(restore(samples / "plain")) == repr(tree_of(7))


def test_a_run_goes_on(samples):
    manager = Manager(samples / "run", keep=2)
    assert manager.steps() == [10, 20]
    assert repr(manager.restore(like=tree_of(0))) == repr(tree_of(20))
    manager.save(25, tree_of(25))
    assert [manager.restore(step)["step"] for step in manager.steps()] == [20, 25]
    assert sorted(path.name for path in samples.glob("run/step_*")) == ["step_20", "step_25"]


@pytest.mark.parametrize("host", range(2))
def test_each_host_gets_its_position_and_host_0s_values(samples, host):
    like = tree_of(9) | {"data": iter(records_of(host))}
    got = restore(samples / "hosts", like, hosts=ShardOptions(host, 2))
    assert list(got.pop("data")) == list(records_of(host))[host + 2 :]
    assert repr(got) == repr(tree_of(0))
