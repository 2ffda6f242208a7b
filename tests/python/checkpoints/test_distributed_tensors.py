"""PyTorch's DTensors. PyTorch's own cutting of a whole tensor says what each rank must hold."""

import contextlib
import subprocess

import pytest
import torch
import torch.distributed as dist
from support import scripts
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

import einkorn as ek
from einkorn import errors

DATA = torch.arange(40.0).reshape(8, 5)
PLACEMENTS = [
    (Shard(0), Shard(1)),
    (Shard(1), Shard(1)),
    (Replicate(), Shard(1)),
    (Replicate(), Replicate()),
    (_StridedShard(0, split_factor=2), Shard(0)),
]


@contextlib.contextmanager
def as_rank(rank):
    """One of four ranks, in a group that has no connections."""
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=4)
    try:
        yield init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    finally:
        dist.destroy_process_group()


def spread(data, mesh, placements):
    return distribute_tensor(data, mesh, placements, src_data_rank=None)


def test_any_placement_restores_as_any_other(tmp_path):
    saves = []
    for rank in range(4):
        with as_rank(rank) as mesh:
            tree = [spread(DATA, mesh, placements) for placements in PLACEMENTS]
            tree.append(spread(DATA[:1], mesh, (Shard(0), Shard(0))))
            saves.append(ek.checkpoint.save(tmp_path, tree, hosts=ek.sharding.ShardByTorchRank()))
    for save in saves:
        save.result()
    *whole, row = ek.checkpoint.restore(tmp_path)
    assert all(torch.equal(tensor, DATA) for tensor in whole) and torch.equal(row, DATA[:1])
    for rank in range(4):
        with as_rank(rank) as mesh:
            like = [spread(DATA, mesh, placements) for placements in reversed(PLACEMENTS)]
            like.append(spread(DATA[:1], mesh, (Shard(0), Shard(1))))
            for got, wanted in zip(ek.checkpoint.restore(tmp_path, like), like, strict=True):
                assert (got.placements, got.shape) == (wanted.placements, wanted.shape)
                assert torch.equal(got.to_local(), wanted.to_local())


def test_a_tensor_on_a_slice_of_the_mesh_is_saved_by_one_slice(tmp_path):
    def tree(mesh):
        return [spread(DATA, mesh["tp"], [Shard(1)]), spread(DATA, mesh["dp"], [Shard(0)])]

    saves = []
    for rank in range(4):
        with as_rank(rank) as mesh:
            hosts = ek.sharding.ShardByTorchRank()
            saves.append(ek.checkpoint.save(tmp_path, tree(mesh), hosts=hosts))
    for save in saves:
        save.result()
    assert all(torch.equal(tensor, DATA) for tensor in ek.checkpoint.restore(tmp_path))
    with as_rank(3) as mesh:
        by_tp, by_dp = ek.checkpoint.restore(tmp_path, tree(mesh))
        assert torch.equal(by_tp.to_local(), DATA[:, 3:])
        assert torch.equal(by_dp.to_local(), DATA[4:])


def test_slices_of_the_mesh_that_hold_other_values_are_refused(tmp_path):
    saves = []
    for rank in range(4):
        with as_rank(rank) as mesh:
            tree = {"expert": spread(DATA + (rank == 3), mesh["tp"], [Shard(1)])}
            saves.append(ek.checkpoint.save(tmp_path, tree, hosts=ek.sharding.ShardByTorchRank()))
    for save in saves:
        with pytest.raises(errors.InvalidArgumentError, match=r"hosts 1 and 3 .*\['expert'\]"):
            save.result()


def test_a_partial_sum_and_the_wrong_hosts_are_refused(tmp_path):
    with as_rank(0) as mesh:
        with pytest.raises(errors.InvalidArgumentError, match=r"\['w'\].*ShardByTorchRank"):
            ek.checkpoint.save(tmp_path, {"w": spread(DATA, mesh, PLACEMENTS[0])})
        partial = DTensor.from_local(DATA, mesh, (Partial(), Replicate()))
        with pytest.raises(errors.UnsupportedError, match="redistribute"):
            ek.checkpoint.save(tmp_path, partial, hosts=ek.sharding.ShardByTorchRank())


def test_two_processes_restore_a_sharded_parameter(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script = f"""
        import sys, torch, torch.distributed as dist
        from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor
        meeting = "file://{tmp_path}/meeting"
        dist.init_process_group("gloo", meeting, rank=int(sys.argv[1]), world_size=2)
        mesh, hosts = DeviceMesh("cpu", [0, 1]), ek.sharding.ShardByTorchRank()
        data = torch.arange(15.0).reshape(3, 5).bfloat16()
        cut = lambda values, dim: torch.nn.Parameter(distribute_tensor(values, mesh, [Shard(dim)]))
        ek.checkpoint.save("{tmp_path}/saved", cut(data, 0), hosts=hosts).result()
        got = ek.checkpoint.restore("{tmp_path}/saved", cut(data * 0, 1), hosts=hosts)
        assert isinstance(got, torch.nn.Parameter) and got.placements == (Shard(1),)
        assert torch.equal(got.full_tensor(), data)
        dist.destroy_process_group()
    """
    ranks = [subprocess.Popen([*scripts.command(script), str(rank)]) for rank in range(2)]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
