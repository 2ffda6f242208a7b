"""Stores that are written in Python. zarr-python on the same store is the oracle."""

import asyncio
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import icechunk
import numpy as np
import obstore.store
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from support.scripts import run_script

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STORES = {
    "zarr memory": lambda _: zarr.storage.MemoryStore(),
    "zarr local": zarr.storage.LocalStore,
    "zarr over obstore": lambda _: zarr.storage.ObjectStore(obstore.store.MemoryStore()),
    "obstore memory": lambda _: obstore.store.MemoryStore(),
    "obstore local": obstore.store.LocalStore,
    "fsspec memory": lambda _: fsspec.get_mapper(f"memory://{uuid.uuid4().hex}"),
    "fsspec local": lambda path: fsspec.get_mapper(str(path), auto_mkdir=True),
}


def session_store(_=None):
    return icechunk.Repository.create(icechunk.in_memory_storage()).writable_session("main").store


def for_zarr(store):
    return (
        zarr.storage.ObjectStore(store) if isinstance(store, obstore.store.ObjectStore) else store
    )


@pytest.fixture(params=STORES)
def store(request, tmp_path):
    return STORES[request.param](tmp_path)


@pytest.fixture
def kvstore(store):
    return ts.KvStore.from_python(store, single_writer=True)


@pytest.mark.parametrize("size", [0, 10, 3 << 20])
def test_ranges_of_what_was_written_are_read(kvstore, size):
    value = np.random.default_rng(0).bytes(size)
    assert kvstore.read("a/b").result().state == "missing"
    kvstore["a/b"] = value
    assert kvstore["a/b"] == value
    for span in slice(size // 3, size // 2), slice(size, size), slice(size - size // 5, None):
        assert kvstore.read("a/b", byte_range=span).result().value == value[span]
    assert "a" not in kvstore


def test_keys_with_any_characters_are_listed_and_removed(kvstore):
    keys = ["a b", "a+b", "b/x", "b/y/0", "b/y/1", "gr\u00fc\u00df/\u9ea6"]
    for key in keys:
        kvstore[key] = key
    assert [key.decode() for key in kvstore] == keys
    assert [kvstore[key].decode() for key in keys] == keys
    assert (kvstore / "b/")._native.members() == [b"x", b"y/"]
    assert list(kvstore / "c/") == []
    (kvstore / "b/y/").delete_range(ts.KvStore.KeyRange()).result()
    del kvstore["absent"], kvstore["a b"]
    assert list(kvstore / "b/") == [b"x"] and "a b" not in kvstore
    with pytest.raises(errors.InvalidArgumentError, match="not a valid key"):
        kvstore["../outside"] = "value"


@pytest.mark.parametrize("padding", [0, 2 << 20])
def test_racing_conditional_writes_lose_nothing(kvstore, padding):
    kvstore["count"] = "0".ljust(padding)

    def add(_):
        while True:
            old = kvstore.read("count").result()
            new = str(int(old.value) + 1).ljust(padding)
            if kvstore.write("count", new, if_equal=old.stamp.generation).result().generation:
                return

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, range(9)))
    assert int(kvstore["count"]) == 9


@pytest.mark.parametrize("make", [*STORES.values(), session_store], ids=[*STORES, "icechunk"])
def test_arrays_go_both_ways(make, tmp_path):
    store = make(tmp_path)
    data = np.random.default_rng(0).random((600, 600))
    theirs = zarr.open_group(for_zarr(store), mode="w")
    theirs.create_array("a/heat", data=data, chunks=(50, 50), shards=(600, 300))
    group = ts.open_group(ts.KvStore.from_python(store, single_writer=True))
    assert (list(group), list(group["a"])) == (["a"], ["heat"])
    np.testing.assert_array_equal(group["a/heat"][40:60, 7].read().result(), data[40:60, 7])
    group["a/heat"][5:70, 3] = data[5:70, 3] = -1
    group.create_array("c", dtype="int8", shape=[5], chunk_layout=ts.ChunkLayout(chunk_shape=[2]))[
        1:
    ] = 4
    group["c"].attrs["unit"] = "K"
    group["c"].resize(exclusive_max=[2]).result()
    np.testing.assert_array_equal(theirs["a/heat"][:], data)
    assert (theirs["c"][:].tolist(), dict(theirs["c"].attrs)) == ([0, 4], {"unit": "K"})
    with pytest.raises(errors.NotFoundError):
        ts.open(group.kvstore / "absent").result()


@pytest.mark.parametrize("name", ["zarr local", "obstore local", "fsspec local"])
def test_a_merge_needs_conditions_or_one_writer(name, tmp_path):
    store = STORES[name](tmp_path)
    layout = ts.ChunkLayout(chunk_shape=[2])
    spec = {"driver": "zarr3", "kvstore": store}
    array = ts.open(spec, create=True, dtype="int8", shape=[5], chunk_layout=layout).result()
    array[...] = 3
    for change in (
        lambda: array[1].write(4).result(),
        lambda: array.attrs.update(unit="K"),
        lambda: array.resize(exclusive_max=[9]).result(),
    ):
        with pytest.raises(errors.UnsupportedError, match="single_writer"):
            change()
    assert zarr.open_array(tmp_path)[:].tolist() == [3] * 5


def test_a_cache_sees_what_another_library_wrote():
    theirs = zarr.create_array(store := zarr.storage.MemoryStore(), data=np.arange(4))
    context = ts.Context({"cache_pool": {"total_bytes_limit": 1 << 20}})
    ours = ts.open(store, context=context).result()
    assert ours[0].read().result() == 0
    theirs[0] = 9
    assert ours[0].read().result() == 9


class Outage(Exception):
    pass


class Failing(zarr.storage.MemoryStore):
    async def get(self, key, prototype=None, byte_range=None):
        if key.startswith("c/"):
            raise Outage(key)
        return await super().get(key, prototype, byte_range)


class FailingFiles(MemoryFileSystem):
    def info(self, path, **options):
        raise FileNotFoundError(path)  # As fsspec's HTTP filesystem does for any error.

    def cat_file(self, path, **options):
        if "/c/" in path:
            raise Outage(path)
        return super().cat_file(path, **options)


@pytest.mark.parametrize("shards", [None, (4096,)])
def test_a_failure_keeps_its_type_and_is_no_missing_chunk(shards):
    plain = fsspec.get_mapper(f"memory://{uuid.uuid4().hex}")
    zarr.create_array(plain, data=np.arange(4096), chunks=(4,), shards=shards)
    values = {key: zarr.core.buffer.cpu.Buffer.from_bytes(it) for key, it in plain.items()}
    for store in Failing(values), FailingFiles().get_mapper(plain.root):
        with pytest.raises(Outage):
            ts.open(store).result()[:2].read().result()


def test_a_caller_in_an_event_loop_does_not_deadlock():
    zarr.create_array(store := zarr.storage.MemoryStore(), data=np.arange(4))

    async def read():
        return ts.open(store).result().read().result(), await (await ts.open(store)).read()

    assert [it.tolist() for it in asyncio.run(read())] == [[0, 1, 2, 3]] * 2


def test_many_requests_are_in_flight():
    class Slow(zarr.storage.MemoryStore):
        waiting, is_armed = 0, False

        async def get(self, key, prototype=None, byte_range=None):
            self.waiting += self.is_armed
            while self.is_armed and self.waiting < 50:
                await asyncio.sleep(0.001)
            return await super().get(key, prototype, byte_range)

    zarr.create_array(store := Slow(), data=np.arange(1, 51), chunks=(1,))
    array, store.is_armed = ts.open(store).result(), True
    assert array.read().result(timeout=60).sum() == 1275


def test_it_pickles_and_has_no_json(tmp_path):
    zarr.create_array(store := zarr.storage.LocalStore(tmp_path), data=np.arange(4))
    array = ts.open(store).result()
    assert pickle.loads(pickle.dumps(array[1:])).read().result().tolist() == [1, 2, 3]
    assert "zarr.json" in pickle.loads(pickle.dumps(array.kvstore))
    assert "python" in repr(array)
    for spec in array.spec(), array.kvstore.spec():
        with pytest.raises(errors.UnsupportedError, match="no JSON"):
            spec.to_json()


def test_a_read_only_store_refuses_changes(tmp_path):
    with pytest.raises(errors.UnsupportedError, match="read only"):
        ts.KvStore.open(zarr.storage.LocalStore(tmp_path, read_only=True)).result()["a"] = "b"
    with pytest.raises(errors.WrongTypeError, match="a list is no"):
        ts.KvStore.from_python([])


def test_a_checkpoint_is_saved_and_restored(store):
    ek.checkpoint.save(store, {"w": np.arange(6.0)}).result()
    assert ek.checkpoint.restore(store)["w"].tolist() == [0, 1, 2, 3, 4, 5]


def test_a_url_of_another_scheme_goes_to_fsspec(tmp_path):
    folder = f"local://{tmp_path}"
    for shard in range(2):
        with ek.records.ArrayRecordWriter(f"{folder}/data-{shard}", "group_size:1") as writer:
            writer.write(bytes([shard]) * (2 << 20))
    source = pickle.loads(pickle.dumps(ek.sources.ArrayRecordDataSource(f"{folder}/data-*")))
    assert [record[0] for record in source] == [0, 1]
    array = ts.open(f"{folder}/a b/|zarr3:", create=True, dtype="int8", shape=[2]).result()
    array[...] = 5
    assert ts.open(array.spec().to_json()).result().read().result().tolist() == [5, 5]
    assert zarr.open_array(tmp_path / "a b")[:].tolist() == [5, 5]


def test_a_missing_package_is_named():
    with pytest.raises(errors.UnsupportedError, match="adlfs"):
        ts.open("az://container/heat.zarr").result()


def test_pending_writes_land_at_exit_and_a_forked_child_reads(tmp_path):
    run_script(f"""
        import warnings, zarr, einkorn.arrays as ts
        warnings.simplefilter("ignore")
        spec = dict(driver="zarr3", kvstore=zarr.storage.LocalStore("{tmp_path}"))
        layout = ts.ChunkLayout(chunk_shape=[1])
        array = ts.open(spec, create=True, dtype="int8", shape=[300], chunk_layout=layout).result()
        if os.fork() == 0:
            os._exit(int(array[0].read().result()))
        assert os.wait()[1] == 0
        array.write(7)
    """)
    assert zarr.open_array(tmp_path)[:].tolist() == [7] * 300
