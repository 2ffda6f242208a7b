import os
import pathlib
import runpy

import dask.array
import distributed
import numpy as np
import pytest

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors
from einkorn.arrays import _blocks

EXAMPLE = pathlib.Path(__file__).resolve().parents[3] / "examples" / "pyramid_with_dask.py"
DATA = np.random.default_rng(0).integers(1, 1000, (40, 24)).astype(np.float32)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def stored(path, data=None, **layout):
    array = ts.open(
        f"file://{path}|zarr3:",
        create=True,
        shape=DATA.shape,
        dtype=DATA.dtype,
        chunk_layout=ts.ChunkLayout(**layout),
    ).result()
    if data is not None:
        array.write(data).result()
    return array


def test_blocks_are_whole_chunks_of_any_view(tmp_path):
    array = stored(tmp_path, DATA, chunk_shape=[8, 5])
    assert ek.dask.read(array).npartitions == 1
    assert ek.dask.read(array, [9, 1]).chunks == ((16, 16, 8), (5, 5, 5, 5, 4))
    blocks = ek.dask.read(array[3:30, 11:].T, [5, 16])
    assert blocks.chunks == ((4, 5, 4), (13, 14))
    np.testing.assert_array_equal(blocks, DATA[3:30, 11:].T)
    np.testing.assert_array_equal(blocks[::-2, -1], DATA[3:30, 11:].T[::-2, -1])
    assert ek.dask.read(array[2, 3]).compute() == DATA[2, 3]
    assert ek.dask.read(array[:0]).compute().shape == (0, 24)


def test_by_default_a_block_of_a_huge_array_has_64_mib(tmp_path):
    options = {"shape": [4096] * 3, "chunk_layout": ts.ChunkLayout(chunk_shape=[64] * 3)}
    array = ts.open(f"file://{tmp_path}|zarr3:", create=True, dtype="uint32", **options).result()
    assert ek.dask.read(array).chunksize == (256, 256, 256)


def test_no_two_tasks_write_one_shard(tmp_path, monkeypatch):
    target = stored(tmp_path, write_chunk_shape=[16, 12], read_chunk_shape=[4, 4])
    written, write_block = [], _blocks.write_block

    def note(array, origin, block):
        written.append((*origin, *block.shape))
        write_block(array, origin, block)

    monkeypatch.setattr(_blocks, "write_block", note)
    ek.dask.write(dask.array.from_array(DATA[10:], chunks=(7, 24)), target[10:])
    assert sorted(written) == [(0, 0, 6, 24), (6, 0, 16, 24), (22, 0, 8, 24)]
    np.testing.assert_array_equal(target, np.where(np.arange(40)[:, None] < 10, 0, DATA))


def test_wrong_arguments_are_refused_before_any_task_runs(tmp_path):
    array = stored(tmp_path)
    for source, target, message in [
        (DATA[1:], array, r"shape \(39, 24\).*shape \(40, 24\)"),
        (DATA.astype(np.float64), array, "float64.*float32"),
        (DATA, ts.array(DATA), "in files or in a bucket"),
        (DATA, array.with_transaction(ts.Transaction()), "transaction"),
        (DATA, ts.open(str(tmp_path), read=True).result(), "not opened for writing"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=message):
            ek.dask.write(source, target)
    with pytest.raises(errors.InvalidArgumentError, match="2 positive sizes"):
        ek.dask.read(array, [0, 1])


def test_a_job_survives_a_dead_worker_and_being_run_twice(client, tmp_path):
    source = stored(tmp_path / "source", DATA, chunk_shape=[8, 8])
    target, mark = stored(tmp_path / "target", chunk_shape=[10, 6]), tmp_path / "died"

    def double(block, block_id=None):
        if block_id == (2, 1) and not mark.exists():
            mark.touch()
            os._exit(1)
        return 2 * block

    for _ in range(2):
        doubled = ek.dask.read(source, [8, 8]).map_blocks(double, meta=DATA[:0, :0])
        client.compute(ek.dask.write(doubled, target, compute=False)).result()
        assert mark.exists()
        np.testing.assert_array_equal(target, 2 * DATA)


def test_the_pyramid_example_holds_the_means(client, tmp_path, monkeypatch, capsys):
    stored(tmp_path / "source", DATA, chunk_shape=[4, 4])
    arguments = [tmp_path / "source", tmp_path, f"--scheduler={client.scheduler.address}"]
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), *map(str, arguments)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "Level 1: shape (20, 12), in 6 blocks" in capsys.readouterr().out
    for level, side in enumerate([2, 4, 8], 1):
        means = DATA.reshape(40 // side, side, 24 // side, side).mean(axis=(1, 3))
        np.testing.assert_array_equal(ts.open(str(tmp_path / str(level))).result(), means)


@pytest.mark.parametrize(
    "read",
    [
        lambda array, path: ek.dask.read(array, [8, 8])[::-1],
        lambda array, path: ek.dask.read(ts.open(path / "link").result()) + 1,
        lambda array, path: ek.dask.read(ts.concat([array[20:], array[:20]], 0).astype("float16")),
        lambda array, path: dask.array.from_array(array, 8),
        lambda array, path: dask.array.from_array(array.np, 8),
        lambda array, path: dask.array.from_zarr(str(path / "a")),
        lambda array, path: dask.array.from_array(DATA).map_blocks(lambda it: it + array.np[0, 0]),
        lambda array, path: dask.array.from_delayed(
            dask.delayed(np.array)(array), DATA.shape, "f4"
        ),
    ],
)
def test_a_job_that_reads_its_own_target_is_refused(tmp_path, read):
    array, other = (stored(tmp_path / name, DATA, chunk_shape=[8, 8]) for name in "ab")
    os.symlink(tmp_path / "a", tmp_path / "link")
    source = read(array, tmp_path)
    with pytest.raises(errors.InvalidArgumentError, match="reads its own target"):
        ek.dask.write(source, array)
    np.testing.assert_array_equal(array, DATA)
    ek.dask.write(source, other)
    ek.dask.write(source.persist(), array)
    np.testing.assert_array_equal(array, other)


def test_a_job_may_read_one_part_of_an_array_and_write_another(tmp_path):
    array = stored(tmp_path, DATA, chunk_shape=[8, 8])
    ek.dask.write(ek.dask.read(array[:20]), array[20:])
    np.testing.assert_array_equal(array, np.tile(DATA[:20], [2, 1]))
