import json
import subprocess

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from support.comparing import assert_resumes, plain, trace
from support.scripts import command
from support.source_checks import assert_is_a_full_stream

import einkorn as ek
import einkorn.arrays as ts


class Squares(torch.utils.data.IterableDataset):
    def __iter__(self):
        return ({"x": torch.full((2,), n * n)} for n in range(11))


def test_a_map_style_dataset_is_a_source_whose_tensors_batch():
    x = torch.arange(12.0, requires_grad=True).reshape(6, 2)
    whole = torch.utils.data.TensorDataset(x, x.detach().bfloat16(), torch.arange(6))
    first, second, labels = ek.MapDataset.source(torch.utils.data.Subset(whole, [5, 0])).batch(2)[0]
    assert plain(first) == ("float32", (2, 2), [[10, 11], [0, 1]])
    assert second.dtype == ml_dtypes.bfloat16 and second.tolist() == first.tolist()
    assert plain(labels) == ("int64", (2,), [5, 0])


def test_an_iterable_dataset_is_a_stream():
    batches = ek.IterDataset.source(Squares()).batch(4)
    expected = torch.utils.data.DataLoader(Squares(), batch_size=4)
    assert [batch["x"].tolist() for batch in batches] == [b["x"].tolist() for b in expected]
    assert_resumes(batches, *trace(batches))
    assert_is_a_full_stream(
        ek.IterDataset.source(Squares()).map(ek.ops.Cast("int8", key="x")), workers=False
    )
    with pytest.raises(TypeError, match=r"IterDataset\.source"):
        ek.MapDataset.source(Squares())


def test_to_torch_shares_the_batchs_memory():
    batch = {
        "x": np.ones((2, 3), np.float32),
        "y": (np.ones(2, ml_dtypes.bfloat16), np.int8(1)),
        "s": np.array(["a"]),
    }
    [tensors] = ek.MapDataset.source([batch]).to_torch()
    assert tensors["x"].data_ptr() == batch["x"].ctypes.data
    assert tensors["y"][0].data_ptr() == batch["y"][0].ctypes.data
    assert [tensor.dtype for tensor in tensors["y"]] == [torch.bfloat16, torch.int8]
    assert tensors["s"] is batch["s"]


def test_a_tensor_cannot_change_the_source():
    data = np.zeros((2, 3))
    for row in ek.MapDataset.source(ek.sources.ArrayDataSource(data)).to_torch():
        row += 1
    assert not data.any()


@pytest.mark.parametrize("options", [{}, {"device": "cpu", "pin_memory": True}])
def test_tensors_resume_with_or_without_a_device(options):
    def batches(**options):
        return ek.MapDataset.range(20).shuffle(0).to_iter_dataset().batch(4).to_torch(**options)

    first, resumed = iter(batches(**options)), iter(batches())
    next(first)
    resumed.set_state(json.loads(json.dumps(first.get_state())))
    assert torch.equal(torch.stack(list(first)), torch.stack(rest := list(resumed)))
    assert len(rest) == 4 and first.stats().stages


def test_tensors_move_to_the_device():
    assert [t.device.type for t in ek.MapDataset.range(4).batch(2).to_torch("meta")] == ["meta"] * 2


def test_two_ranks_get_equally_many_batches(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script = f"""
        import json, sys, torch, torch.distributed as dist
        meeting = "file://{tmp_path}/meeting"
        dist.init_process_group("gloo", meeting, rank=int(sys.argv[1]), world_size=2)
        shard = ek.sharding.ShardByTorchRank()
        numbers = ek.MapDataset.range(13).shuffle(0)
        results = []
        for batches in [
            numbers.shard(shard).batch(3),
            ek.IterDataset.source(range(13)).shard(shard).batch(3),
            ek.load(range(13), num_epochs=1, shuffle=True, seed=0, shard_options=shard,
                    batch_size=3),
        ]:
            results.append([])
            for batch in batches:
                # A rank with one more batch would wait here for ever.
                dist.all_reduce(torch.ones(1))
                results[-1].append(batch.tolist())
        dist.destroy_process_group()
        print(json.dumps(results))
    """
    ranks = [subprocess.Popen([*command(script), r], stdout=subprocess.PIPE) for r in "01"]
    try:
        results = [json.loads(rank.communicate(timeout=120)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for first, second in zip(*results, strict=True):
        assert len(first) == len(second) == 2
        assert len(np.unique([first, second])) == 12


def test_before_there_is_a_group_the_rank_is_torchruns(monkeypatch):
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert list(ek.MapDataset.range(7).shard(ek.sharding.ShardByTorchRank())) == [2, 5]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_sources_and_arrays_work_in_a_forking_data_loader(tmp_path):
    numbers = np.arange(24)
    pq.write_table(pa.table({"n": numbers}), tmp_path / "p", row_group_size=5)
    with ek.records.TFRecordWriter(tmp_path / "t") as writer:
        for n in numbers:
            writer.write(bytes([n]))
    layout = ts.ChunkLayout(chunk_shape=[4])
    array = ts.open(
        f"file://{tmp_path}/z/|zarr3:", create=True, dtype=ts.int64, shape=[24], chunk_layout=layout
    ).result()
    array[:] = numbers
    for dataset in [
        ek.sources.ParquetDataSource(tmp_path / "p"),
        ek.sources.TFRecordDataSource(tmp_path / "t"),
        ek.sources.ArrayDataSource(array),
        ek.patches({"a": array}, shape=[3], count=24, seed=0, cache_bytes=100),
    ]:
        # The parent's threads, files and caches are in use when it forks.
        running = iter(ek.MapDataset.source(dataset).repeat())
        expected = [plain(next(running)) for _ in numbers]
        loader = torch.utils.data.DataLoader(
            dataset, 4, num_workers=2, collate_fn=plain, multiprocessing_context="fork", timeout=60
        )
        assert [row for _, rows in loader for row in rows] == expected
        running.close()


@pytest.mark.parametrize("device", [None, torch.device("cpu")])
def test_to_torch_is_saved(device):
    text = ek.dumps(ek.MapDataset.range(4).batch(2).to_torch(device))
    loaded = ek.loads(text)
    assert [(type(b), b.tolist()) for b in loaded] == [
        (torch.Tensor, [0, 1]),
        (torch.Tensor, [2, 3]),
    ]
    assert ek.dumps(loaded) == text and ('"device": "cpu"' in text) == bool(device)
