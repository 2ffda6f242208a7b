"""Transactions behave as TensorStore's do, on every kind of array and store."""

import asyncio
import gc
import os
import pickle

import numpy as np
import pytest
import tensorstore
from support.stored_arrays import create, files_in, values

import einkorn.arrays as ts
from einkorn import errors

STORIES = {
    "states": """
        note(txn.open, txn.aborted, txn.commit_started, txn.atomic, b.transaction is txn)
        b[0, :2] = 5
        note(values(b[0]), values(a[0]), a.transaction)
        txn.commit_sync()
        note(txn.open, txn.aborted, txn.commit_started, values(a[0]), txn.future.done())
        note(values(b.with_transaction(None)[0]))
        b.read().result()
    """,
    "abort": """
        b[0] = 5
        txn.abort()
        note(txn.open, txn.aborted, txn.commit_started, values(a[0]))
        txn.future.result()
    """,
    "write after an abort": "txn.abort(); b[0] = 1",
    "bound twice": "b.with_transaction(ts.Transaction())",
    "waiting commits": "b[0] = 2; txn.future.result(); note(values(a[0]), txn.commit_started)",
    "an exception aborts": """
        try:
            with txn:
                b[0] = 1
                raise KeyError
        finally:
            note(txn.aborted, values(a[0]))
    """,
    "resize": """
        b = b.resize(exclusive_max=[10, None]).result()
        b[9] = 3
        note(b.shape, a.resolve().result().shape)
        txn.commit_sync()
        note(values(a.resolve().result()[9]))
    """,
    "others' writes stay": "b[0, 0] = 1; a[0, 1] = 2; txn.commit_sync(); note(values(a[0]))",
    "store": """
        store = a.kvstore.with_transaction(txn)
        store["x"], store["y"] = "1", "2"
        del store["y"]
        note(store["x"], store.read("y").result().state, a.kvstore.read("x").result().state)
        txn.commit_sync()
        note(sorted(a.kvstore.list().result()))
    """,
    "deleted range": """
        a.kvstore["k1"] = a.kvstore["k2"] = "old"
        store = a.kvstore.with_transaction(txn)
        store.delete_range(ts.KvStore.KeyRange("k", "l")).result()
        store["m"] = "new"
        note(store.read("k1").result().state, a.kvstore["k1"])
        txn.commit_sync()
        note(sorted(a.kvstore.list().result()))
    """,
    "a condition fails at the commit": """
        generation = a.kvstore.write("x", "1").result().generation
        a.kvstore.with_transaction(txn).write("x", "2", if_equal=generation).result()
        a.kvstore["x"] = "3"
        try:
            txn.commit_sync()
        finally:
            note(a.kvstore["x"])
    """,
    "pickled transaction": "pickle.dumps(txn)",
    "pickled array": "pickle.dumps(b)",
    "mixed layers": "ts.stack([a, b])",
}


@pytest.mark.parametrize("name", STORIES)
def test_as_tensorstore(tmp_path, name):
    def tell(module):
        notes, txn = [], module.Transaction()
        a = create(tmp_path / module.__name__, ts=module)
        names = {"ts": module, "a": a, "b": a.with_transaction(txn), "txn": txn}
        names |= {"note": lambda *seen: notes.append(seen), "values": values, "pickle": pickle}
        try:
            exec(STORIES[name].replace("\n        ", "\n").strip(), names)
        except (ValueError, TypeError, KeyError) as error:
            return notes, type(error)
        return notes, type(None)

    (notes, error), (their_notes, their_error) = tell(ts), tell(tensorstore)
    assert notes == their_notes and issubclass(error, their_error)


def test_what_is_removed_and_made_again_has_nothing_of_the_old(place):
    array = create(place)
    array.write(1).result()
    array.kvstore["k1"] = array.kvstore["k2"] = "old"
    with ts.Transaction() as txn:
        view = array.with_transaction(txn).resize(exclusive_max=[4, None]).result()
        assert np.sum(view.resize(exclusive_max=[8, None]).result()) == 32
        view.kvstore.delete_range(ts.KvStore.KeyRange("k", "l")).result()
        view.kvstore["k2"] = "new"
    assert list(array.kvstore) == [b"c/0/0", b"c/0/1", b"k2", b"zarr.json"]
    assert array.kvstore["k2"] == b"new"


SHARDED = {"read_chunk_shape": [2, 2, 2, 1], "write_chunk_shape": [4, 4, 4, 1]}
PLAIN = {"chunk_shape": [4, 4, 4, 1]}


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(
    ("driver", "layout"),
    [
        *((name, PLAIN) for name in ["zarr", "zarr3", "n5", "neuroglancer_precomputed"]),
        *((name, SHARDED) for name in ["zarr3", "neuroglancer_precomputed"]),
    ],
)
def test_random_writes_are_held_merged_and_read_back(place, driver, layout, atomic):
    rng = np.random.default_rng(0)
    options = {"driver": driver, "dtype": "uint32", "chunk_layout": ts.ChunkLayout(**layout)}
    array = create(place, [7, 8, 5, 1], **options)
    stored = np.zeros(array.shape, np.uint32)
    for commits in [True, False, True]:
        # The budget is so small that most of what is held goes to a file.
        txn, held = ts.Transaction(atomic, memory_bytes=500), stored.copy()
        for _ in range(12):
            region = tuple(slice(*sorted(rng.choice(n + 1, 2, False))) for n in held.shape)
            region = ([5, 0], *region[1:]) if rng.random() < 0.3 else region
            data = rng.integers(0, 2, held[region].shape, np.uint32) * np.uint32(rng.integers(3))
            array.with_transaction(txn)[region] = held[region] = data
            data += 1  # The transaction has its own copy.
            np.testing.assert_array_equal(array.with_transaction(txn), held)
        np.testing.assert_array_equal(array, stored)
        txn.commit_sync() if commits else txn.abort()
        stored = held if commits else stored
        np.testing.assert_array_equal(array, stored)
    if place.startswith("file"):
        np.testing.assert_array_equal(tensorstore.open(array.spec().to_json()).result(), stored)


def test_each_chunk_is_stored_once_through_views():
    stored, writes = np.zeros([4, 4], np.int32), []

    def read(domain, chunk, _):
        chunk[...] = stored[domain.index_exp]

    def write(domain, chunk, _):
        writes.append(domain.origin)
        stored[domain.index_exp] = chunk

    layout = ts.ChunkLayout(chunk_shape=[2, 4])
    base = ts.virtual_chunked(read, write, dtype="int32", shape=[4, 4], chunk_layout=layout)
    view = ts.concat([base[:, :1], base[:, 1:]], 1).astype("float64")
    with ts.Transaction() as txn:
        for i in range(16):
            view.with_transaction(txn)[i // 4, i % 4] = 2.0 * (i // 4)
        small = ts.downsample(base, [2, 4], "mean")
        assert values(small.with_transaction(txn)) == [[1], [5]] and values(small) == [[0], [0]]
    assert sorted(writes) == [(0, 0), (2, 0)] and stored[:, 3].tolist() == [0, 2, 4, 6]


def test_creating_and_attributes_take_part(place):
    context = ts.Context()
    group = ts.open_group(place, create=True, context=context)
    old = create(place + "old/", context=context)
    old.write(1).result()
    before = {key: group.kvstore[key] for key in group.kvstore}
    for commits in [False, True]:
        txn = ts.Transaction(atomic=True)
        inside = group.with_transaction(txn)
        new = inside.create_array("sub/new", dtype="uint8", shape=[3])
        new[1] = 4
        new.attrs["units"] = inside.attrs["title"] = "K"
        create(place + "old/", [2, 2], delete_existing=True, context=context, transaction=txn)
        assert list(inside) == ["old", "sub"] and values(inside["sub/new"]) == [0, 4, 0]
        assert {key: group.kvstore[key] for key in group.kvstore} == before
        txn.commit_sync() if commits else txn.abort()
    assert values(group["sub/new"]) == [0, 4, 0] and values(group["old"]) == [[0, 0], [0, 0]]
    assert (group.attrs["title"], dict(group["sub/new"].attrs)) == ("K", {"units": "K"})


def test_a_commit_keeps_other_attributes_and_refuses_an_array_made_meanwhile(place):
    context = ts.Context()
    array = create(place + "a/", context=context)
    with ts.Transaction(atomic=True) as txn:
        array.with_transaction(txn).attrs["ours"] = 1
        array.attrs["theirs"] = 2
    assert dict(array.attrs) == {"ours": 1, "theirs": 2}

    txn = ts.Transaction(atomic=True)
    create(place + "b/", context=context, transaction=txn).write(1).result()
    other = create(place + "b/", dtype="int8", context=context)
    with pytest.raises(ValueError, match=r"zarr\.json"):
        txn.commit_sync()
    assert list(other.kvstore) == [b"zarr.json"] and not np.any(other)


def test_an_aborted_or_dropped_transaction_leaves_no_trace(tmp_path):
    array = create(tmp_path)
    array.write(1).result()
    before = files_in(tmp_path), sorted(os.listdir(tmp_path))
    txn = ts.Transaction(atomic=True, memory_bytes=0)
    array.with_transaction(txn).write(2).result()
    txn.abort()
    array.with_transaction(ts.Transaction()).write(3).result()
    gc.collect()
    assert (files_in(tmp_path), sorted(os.listdir(tmp_path))) == before


def test_async_use_and_copies_between_arrays(place):
    source, target = create(place + "a/"), create(place + "b/", chunk=(3, 5))

    async def copy():
        async with ts.Transaction(atomic=True) as txn:
            await source.with_transaction(txn).write(np.arange(8))
            # The commit waits for it.
            target.with_transaction(txn).write(source.with_transaction(txn))

    asyncio.run(copy())
    assert values(target) == values(source) == [list(range(8))] * 8


def test_a_write_that_fails_halfway_fails_the_commit(tmp_path):
    source, target = create(tmp_path / "a"), create(tmp_path / "b")
    source.write(1).result()
    (tmp_path / "a/c/1/1").write_bytes(b"cut")
    txn = ts.Transaction(atomic=True)
    for step in [target.with_transaction(txn).write(source), txn.commit_async()]:
        with pytest.raises(errors.CorruptDataError, match="a/c/1/1"):
            step.result()
    assert not np.any(target)


def test_files_and_memory_cannot_be_in_one_atomic_transaction(tmp_path):
    on_disk, in_memory = create(tmp_path), create("memory://")
    with pytest.raises(errors.UnsupportedError, match="atomic"), ts.Transaction(True) as txn:
        on_disk.with_transaction(txn).write(1).result()
        in_memory.with_transaction(txn).write(1).result()
    assert not np.any(on_disk) and not np.any(in_memory)


@pytest.mark.filterwarnings("error::zarr.errors.ZarrUserWarning", "ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_other_libraries_see_an_appended_step_and_are_not_disturbed(tmp_path, version):
    import xarray
    import zarr

    data = xarray.Dataset({name: (("time", "x"), np.ones([2, 3])) for name in ["heat", "rain"]})
    data.to_zarr(tmp_path, zarr_format=version, consolidated=True)
    assert not list(tmp_path.rglob("*.__lock"))

    def append(txn):
        for array in ts.open_group(tmp_path, transaction=txn).values():
            array.resize(exclusive_max=[array.shape[0] + 1, None]).result()[array.shape[0]] = 5

    ts.transact(append)
    for consolidated in [True, False]:
        seen = xarray.open_zarr(tmp_path, consolidated=consolidated)
        assert seen.heat[:, 0].values.tolist() == seen.rain[:, 0].values.tolist() == [1, 1, 5]
    assert sorted(zarr.open_group(tmp_path, use_consolidated=False)) == ["heat", "rain"]
    theirs = tensorstore.KvStore.open(f"file://{tmp_path}/").result()
    assert sorted(theirs.list().result()) == list(ts.open_group(tmp_path).kvstore)


@pytest.mark.parametrize("seed", range(6))
def test_thousands_of_small_writes_to_one_chunk_are_all_seen(seed):
    rng = np.random.default_rng(seed)
    expected = rng.integers(100, size=(9, 14))
    layout = ts.ChunkLayout(read_chunk_shape=[6, 7], write_chunk_shape=[12, 14], inner_order=[1, 0])
    array = ts.open(
        "memory://|zarr3:", create=True, dtype="int64", shape=[9, 14], chunk_layout=layout
    ).result()
    array[...] = expected
    with ts.Transaction() as transaction:
        held = array.with_transaction(transaction).np
        for step in range(1500):
            y, x = rng.integers(9), rng.integers(14)
            keys = (y, x), (y, slice(x, None, -3)), ([y, 0], [1, x]), (slice(y, y + 2), x)
            key = ... if step == 700 and seed % 2 else keys[rng.integers(4)]
            np.testing.assert_array_equal(held[key], expected[key])
            held[key] = expected[key] = step
    np.testing.assert_array_equal(array.read().result(), expected)
