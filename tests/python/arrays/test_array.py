"""Opening, resizing, caching, futures, groups, and writers in several processes."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensorstore

import einkorn.arrays as ts
from einkorn import errors


def create(path, chunk=(4, 4), shape=(10, 12), **options):
    options.setdefault("chunk_layout", ts.ChunkLayout(chunk_shape=chunk))
    return ts.open(
        f"file://{path}|zarr3:", create=True, dtype="int32", shape=shape, **options
    ).result()


def run(program, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)], stderr=subprocess.PIPE, text=True
    )


def test_the_programs_of_tensorstores_introduction(tmp_path):
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{tmp_path}/volume/"}
    scale = {"encoding": "compressed_segmentation", "chunk_size": [64] * 3}
    theirs = tensorstore.open(
        {**spec, "scale_metadata": scale},
        create=True,
        dtype="uint64",
        shape=[34432, 39552, 41408, 1],
    ).result()
    theirs[15000:15050, 15020:15100, 20000] = 2**40
    view = ts.open(spec, read=True).result()[ts.d["channel"][0]]
    assert str(view.domain) == '{ "x": [0, 34432), "y": [0, 39552), "z": [0, 41408) }'
    assert np.array(view[15000:15100, 15000:15100, 20000]).sum() == 50 * 80 * 2**40
    assert not view.storage_statistics(query_not_stored=True).result().not_stored
    assert view[:9000].storage_statistics(query_not_stored=True).result().not_stored

    spec = {"driver": "zarr", "kvstore": f"file://{tmp_path}/new/"}
    layout = ts.ChunkLayout(chunk_shape=[256, 256, 1])
    dataset = ts.open(
        spec, dtype=ts.uint32, chunk_layout=layout, create=True, shape=[5000, 6000, 7000]
    ).result()
    first = dataset[15:115, 20:220, 30:330].write(np.full([100, 200, 300], 1, np.uint32))
    second = dataset[100:300, 200:500, 300:700].write(np.full([200, 300, 400], 2, np.uint32))
    first.result(), second.result()
    stored = tensorstore.open(spec).result()[:300, :500, 310].read().result()
    assert np.bincount(stored.ravel())[1:].tolist() == [100 * 200 - 15 * 20, 200 * 300]


def test_open_modes_and_constraints(tmp_path):
    url = f"file://{tmp_path}|zarr3:"
    with pytest.raises(errors.NotFoundError):
        ts.open(url).result()
    with pytest.raises(errors.InvalidArgumentError, match="needs a path"):
        ts.open({"driver": "zarr3", "kvstore": {"driver": "file"}}).result()
    create(tmp_path).write(1).result()
    with pytest.raises(errors.AlreadyExistsError):
        create(tmp_path)
    for wrong in [{"dtype": "int8"}, {"shape": [10, 13]}, {"fill_value": 3}, {"rank": 3}]:
        with pytest.raises(errors.InvalidArgumentError):
            ts.open(url, **wrong).result()
    with pytest.raises(ValueError, match="writing"):
        ts.open(url, read=True).result().write(2).result()
    with pytest.raises(ValueError, match="rank"):
        create(tmp_path, chunk=[4], delete_existing=True)
    view = create(tmp_path, open=True)[2:5, [1, 3]]
    with pytest.raises(TypeError):
        view.write(np.array([1.5]))
    for again in [pickle.loads(pickle.dumps(view)), ts.open(view.spec()).result()]:
        assert again.domain == view.domain and np.all(np.array(again) == 1)
    assert not np.any(create(tmp_path, delete_existing=True))
    assert os.listdir(tmp_path) == ["zarr.json"]


def test_resize_and_fill_values(tmp_path):
    array = create(tmp_path, fill_value=7)
    array.write(1).result()
    array[:4, :4] = 7
    assert not (tmp_path / "c/0/0").exists()
    with pytest.raises(ValueError, match="resize_tied_bounds"):
        array[1:3].resize(exclusive_max=[None, 30]).result()
    with pytest.raises(ValueError, match="expand_only"):
        array.resize(exclusive_max=[4, None], expand_only=True).result()
    other = ts.open(tmp_path).result()
    assert (
        array.resize(exclusive_max=[4, None]).result().shape
        == other.resolve().result().shape
        == (4, 12)
    )
    grown = array.resize(exclusive_max=[6, 13]).result()
    expected = np.full([6, 13], 7)
    expected[:4, 4:12] = 1
    np.testing.assert_array_equal(grown, expected)
    assert grown[:4, 4:12].storage_statistics(query_fully_stored=True).result().fully_stored
    assert not grown.storage_statistics(query_fully_stored=True).result().fully_stored


@pytest.mark.parametrize("read_chunk", [[4, 4], [2, 2]])
def test_the_cache_is_revalidated_unless_told_not_to(tmp_path, read_chunk):
    writer = create(
        tmp_path, chunk_layout=ts.ChunkLayout(write_chunk_shape=[4, 4], read_chunk_shape=read_chunk)
    )
    context = ts.Context({"cache_pool": {"total_bytes_limit": 10**6}})
    careful = ts.open(tmp_path, context=context).result()
    trusting = ts.open(tmp_path, context=context, recheck_cached_data=False).result()
    writer.write(1).result()
    assert np.all(np.array(trusting) == 1)
    writer.write(2).result()
    assert np.all(np.array(trusting) == 1) and np.all(np.array(careful) == 2)
    careful.write(3).result()
    assert np.all(np.array(trusting) == 3)


def test_writes_land_in_order_and_large_copies_in_parts(tmp_path):
    array = create(tmp_path / "a")
    writes = [array[i % 10 :, : i % 12 + 1].write(i) for i in range(300)]
    expected = np.zeros([10, 12])
    for i, write in enumerate(writes):
        expected[i % 10 :, : i % 12 + 1] = i
        write.result()
    np.testing.assert_array_equal(array, expected)
    array[1:] = array[:9]
    np.testing.assert_array_equal(array[1:], expected[:9])

    rows = np.arange(9000, dtype=np.int32)
    source = ts.array(np.broadcast_to(rows[:, None], [9000, 5000]))
    target = create(
        tmp_path / "b",
        [1000, 700],
        [9001, 5000],
        codec=ts.CodecSpec({"driver": "zarr3", "codecs": ["zstd"]}),
    )
    target[1:].write(source).result()
    np.testing.assert_array_equal(target[1:, ::499], source[:, ::499])


WRITER = """
import os, sys, importlib
ts = importlib.import_module(sys.argv[1])
array = ts.open(f"file://{sys.argv[2]}").result()
row = int(sys.argv[3])
if sys.argv[1] != "tensorstore":
    array[row].read().result()
    array[row, 0].write(1)
    row += 1 if (child := os.fork()) else 0
for column in range(40):
    array[row, column].write(column + 1).result()
if sys.argv[1] != "tensorstore":
    assert os.waitpid(child, 0)[1] == 0 if child else os._exit(0) is None
"""


@pytest.mark.parametrize("read_chunk", [[6, 40], [2, 8]])
def test_processes_that_share_a_chunk_lose_nothing(tmp_path, read_chunk):
    layout = ts.ChunkLayout(write_chunk_shape=[6, 40], read_chunk_shape=read_chunk)
    array = create(tmp_path, shape=[6, 40], chunk_layout=layout)
    jobs = [("einkorn.arrays", 0), ("einkorn.arrays", 2), ("tensorstore", 4), ("tensorstore", 5)]
    for writer in [run(WRITER, name, tmp_path, row) for name, row in jobs]:
        said = writer.communicate()[1]
        assert writer.returncode == 0, said
    np.testing.assert_array_equal(array, np.tile(np.arange(1, 41), [6, 1]))
    assert os.listdir(tmp_path / "c/0") == ["0"]


def test_a_dropped_write_lands_and_a_failed_one_keeps_the_old_chunk(tmp_path):
    array = create(tmp_path, [100, 100], [1000, 100])
    prelude = "import resource, sys, time, einkorn.arrays as ts; a = ts.open(sys.argv[1]).result();"
    assert run(prelude + "a.write(1)", tmp_path).communicate()[1] == ""
    full = "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000));"
    full += "a.write(2); a[0].write(3).exception()"
    assert "cannot write the chunk" in run(prelude + full, tmp_path).communicate()[1]
    assert np.all(np.array(array) == 1) and os.listdir(tmp_path / "c/0") == ["0"]


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_kvstore(tmp_path, scheme):
    store = ts.KvStore.open(f"{scheme}://{tmp_path}/root/").result()
    absent = store.read("a/b").result()
    first = store.write("a/b", "0123", if_equal=absent.stamp.generation).result().generation
    assert absent.state == "missing" and first
    assert not store.write("a/b", "x", if_equal=absent.stamp.generation).result().generation
    assert store.read("a/b", if_not_equal=first).result().state == "unspecified"
    assert store.read("a/b", byte_range=slice(1, 3)).result().value == b"12"
    store["c"] = store["d"] = b""
    assert (store / "a/")["b"] == b"0123" and list(store) == [b"a/b", b"c", b"d"]
    store.delete_range(ts.KvStore.KeyRange("b", "d")).result()
    del store["a/b"]
    assert list(store) == [b"d"] and "d" in store and "c" not in store
    array = ts.open(
        {"driver": "n5"}, kvstore=store / "n5", create=True, dtype="uint8", shape=[1]
    ).result()
    assert "n5/attributes.json" in store and "attributes.json" in array.kvstore
    if scheme == "file":
        for key in ["../out", "a//b", "a.__lock"]:
            with pytest.raises(errors.InvalidArgumentError):
                store.write(key, "x").result()


def test_a_range_is_copied_between_stores(tmp_path):
    source, target = (ts.KvStore.open(url).result() for url in ["memory://", f"file://{tmp_path}/"])
    for key in ["a", "b/1", "b/2", "c"]:
        source[key] = key
    source.experimental_copy_range_to(target, ts.KvStore.KeyRange("b", "c")).result()
    assert {key: target[key] for key in target} == {b"b/1": b"b/1", b"b/2": b"b/2"}


def test_a_lock_file_keeps_a_writer_waiting(tmp_path):
    array = create(tmp_path, context=ts.Context({"file_io_locking": {"mode": "lockfile"}}))
    array.write(1).result()
    (tmp_path / "c/0/0.__lock").touch()
    write = array[0, 0].write(2)
    with pytest.raises(TimeoutError):
        write.result(timeout=0.05)
    (tmp_path / "c/0/0.__lock").unlink()
    write.result()
    assert np.sum(array) == 121 and not list(tmp_path.rglob("*.__lock"))


def test_futures():
    promise, future = ts.Promise.new()
    with pytest.raises(TimeoutError):
        future.result(timeout=0.01)
    called, removed = threading.Event(), []
    future.add_done_callback(removed.append)
    future.add_done_callback(lambda _: called.set())
    assert future.remove_done_callback(removed.append) == 1

    async def wait():
        asyncio.get_running_loop().call_later(0.01, promise.set_result, 5)
        return await future

    assert asyncio.run(wait()) == 5 and called.wait(10) and not removed
    promise, future = ts.Promise.new()
    assert future.cancel() and future.cancelled()
    with pytest.raises(asyncio.CancelledError):
        future.result()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_xarray_sees_a_time_step_appended_through_a_group(tmp_path, version):
    import xarray

    times = np.array(["2020-01-01", "2020-01-02"], "M8[ns]")
    data = xarray.Dataset({"heat": (("time", "x"), np.ones([2, 3]))}, {"time": times})
    data.to_zarr(tmp_path, zarr_format=version, consolidated=True)
    group = ts.open_group(tmp_path)
    assert list(group) == ["heat", "time"] and group["heat"].domain.labels == ("time", "x")
    group["heat"].resize(exclusive_max=[3, None]).result()[2] = 5
    group["time"].resize(exclusive_max=[3]).result()[2] = 2
    group.create_array(
        "mask", dtype="float32", domain=ts.IndexDomain(shape=[3], labels=["x"])
    ).write(1).result()
    group.attrs["title"] = group["heat"].attrs["units"] = "K"
    group.create_group("a/b")
    for _ in range(2):
        seen = xarray.open_zarr(tmp_path, consolidated=True)
        assert seen.heat.sel(time="2020-01-03").values.tolist() == [5, 5, 5]
        assert (seen.title, seen.heat.units, seen.mask.dims) == ("K", "K", ("x",))
        group.consolidate()
    with pytest.raises(errors.InvalidArgumentError):
        group["../other"]


def test_dask(tmp_path):
    import dask.array

    source, target = create(tmp_path / "a"), create(tmp_path / "b", [3, 5])
    source.write(np.arange(12, dtype=np.int32)).result()
    dask.array.store(dask.array.from_array(source, chunks=4) * 2, target, lock=False)
    np.testing.assert_array_equal(target, np.tile(np.arange(12) * 2, [10, 1]))
    assert dask.array.from_array(target).sum().compute() == 1320
