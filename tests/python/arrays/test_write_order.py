"""Changes take effect in the order of their calls, and with the elements that they were given."""

import os
import threading

import numpy as np
import pytest
from support.scripts import run_script

import einkorn.arrays as ts


def create(place, shape, chunk, dtype="int32"):
    spec = {"driver": "zarr3", "kvstore": str(place), "context": {"file_io_sync": False}}
    layout = ts.ChunkLayout(chunk_shape=chunk)
    return ts.open(spec, create=True, dtype=dtype, shape=shape, chunk_layout=layout).result()


def held_back(shape, value):
    """An array whose reads wait until the event is set."""
    event = threading.Event()

    def read(_, chunk, __):
        assert event.wait(30)
        chunk[...] = value

    return ts.virtual_chunked(read, dtype="int32", shape=shape), event


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("in_transaction", [False, True])
def test_writes_copies_and_resizes_that_nobody_waits_for_equal_numpys(
    tmp_path, seed, in_transaction
):
    rng, size = np.random.default_rng(seed), 48
    stored = [create(place, [size], [4]) for place in (tmp_path, "memory://")]
    transaction = ts.Transaction() if in_transaction else None
    arrays = [array.with_transaction(transaction) for array in stored]
    models, buffer = np.zeros((2, size), "i4"), np.zeros(size, "i4")
    slow, event = held_back([size], -1)
    futures = [arrays[0].write(slow)]
    models[0] = -1
    for step in range(1, 60):
        to, of = rng.integers(2, size=2)
        length = rng.integers(1, size // 2)
        here, there = (slice(at, at + length) for at in rng.integers(size - length, size=2))
        target, buffer[:] = arrays[to][here].translate_to[0], step
        match rng.integers(5):
            case 0:
                futures.append(target.write(buffer[:length]))
            case 1:
                futures.append(target.write(ts.array(buffer, copy=False)[:length]))
            case 2:
                futures.append(ts.stack([target]).astype("int64").write(step))
            case 3:
                futures.append(target.write(arrays[of][there].translate_to[0]))
                models[to, here] = models[of, there].copy()
                continue
            case 4:
                end = 4 * int(rng.integers(size // 4))
                futures += [arrays[to].resize(exclusive_max=[it]) for it in (end, size)]
                models[to, end:] = 0
                continue
        models[to, here] = step
        if step > 30:
            event.set()
    event.set()
    if transaction:
        transaction.commit_sync()
    for future in futures:
        future.result()
    np.testing.assert_array_equal(stored, models)


def test_a_write_may_use_the_room_that_an_earlier_resize_makes(tmp_path):
    array = create(tmp_path, [0], [2])
    futures = [(array.resize(exclusive_max=[i + 1]), array[i].write(i)) for i in range(50)]
    futures[-1][1].result()
    assert array.resolve().result().read().result().tolist() == list(range(50))


def test_a_long_line_of_changes_keeps_its_order_though_some_are_cancelled():
    array = create("memory://", [3000], [100])
    slow, event = held_back([3000], 7)
    array.write(slow)
    futures = [array[i % 3000].write(i) for i in range(9000)]
    for future in futures[6000:][::2]:
        assert future.cancel()
    event.set()
    array.resize(exclusive_max=[3000]).result()
    expected = np.arange(3000) + np.tile([3000, 6000], 1500)
    np.testing.assert_array_equal(array, expected)


def test_changes_that_share_nothing_do_not_wait_for_each_other(tmp_path):
    array = create(tmp_path, [8], [4])
    slow, event = held_back([2], 1)
    first = array[:2].write(slow)
    array[2:4].write(2).result(timeout=20)
    array[4:].write(ts.array(np.int32([3] * 4))).result(timeout=20)
    event.set()
    first.result()
    assert array.read().result().tolist() == [1, 1, 2, 2, 3, 3, 3, 3]


def test_a_virtual_array_may_write_to_the_array_that_is_copied_into_it(tmp_path):
    array = create(tmp_path, [4], [4])

    def write(domain, chunk, _):
        array[domain] = chunk + 1

    ts.virtual_chunked(None, write, dtype="int32", shape=[4]).write(array).result(timeout=20)
    assert array.read().result().tolist() == [1] * 4


@pytest.mark.parametrize("seed", range(4))
def test_a_stores_changes_that_nobody_waits_for_equal_a_dicts(tmp_path, seed):
    rng, model, futures = np.random.default_rng(seed), {}, []
    spec = {"driver": "file", "path": f"{tmp_path}/", "context": {"file_io_sync": False}}
    store = ts.KvStore.open(spec).result()
    for step in range(300):
        folder, other = rng.permutation(["a/", "b/"])
        name, kind = str(rng.integers(3)), rng.integers(12)
        if kind == 0:
            futures.append(store.delete_range(ts.KvStore.KeyRange(folder, folder + "~")))
            model = {key: value for key, value in model.items() if not key.startswith(folder)}
        elif kind == 1:
            futures.append((store / folder).experimental_copy_range_to(store / other))
            model |= {other + key[2:]: it for key, it in model.items() if key.startswith(folder)}
        else:
            model[folder + name] = None if kind == 2 else str(step).encode() * rng.integers(9999)
            futures.append((store / folder).write(name, model[folder + name]))
            model = {key: value for key, value in model.items() if value is not None}
    for future in futures:
        future.result()
    assert {key.decode(): store[key] for key in store} == model


def test_a_range_is_not_copied_over_itself():
    store = ts.KvStore.open("memory://").result()
    store["key"], store["old/key"] = "new", "old"
    with pytest.raises(ValueError, match="old/key is both read and written"):
        store.experimental_copy_range_to(store / "old/").result()
    assert store["old/key"] == b"old"


@pytest.mark.parametrize(("planes", "mebibytes"), [(4, 0.01), (80, 4), (2, 65)])
@pytest.mark.parametrize("wrap", [np.asarray, lambda it: ts.array(it, copy=False)])
def test_a_buffer_may_be_reused_whatever_its_size(planes, mebibytes, wrap):
    size = int(mebibytes * 2**20)
    seen = {}

    def write(domain, chunk, _):
        event.wait(0.002)
        seen[domain.origin[0]] = chunk.min(), chunk.max()

    event, plane = threading.Event(), np.zeros(size, "u1")
    layout = ts.ChunkLayout(chunk_shape=[1, size])
    array = ts.virtual_chunked(None, write, dtype="u1", shape=[planes, size], chunk_layout=layout)
    for future in [plane.fill(i) or array[i].write(wrap(plane)) for i in range(planes)]:
        future.result()
    assert seen == {i: (i, i) for i in range(planes)}


def test_copies_of_sources_stay_within_their_budget():
    script = """
        import resource, einkorn.arrays as ts
        plane = np.ones(16 << 20, "u1")
        slow = lambda *_: time.sleep(0.02)
        array = ts.virtual_chunked(None, slow, dtype="u1", shape=plane.shape)
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        before = peak()
        for future in [array.write(plane) for _ in range(60)]:
            future.result()
        print(peak() - before)
    """
    assert int(run_script(script)) < 256 + 100


def test_a_source_that_may_be_referred_to_is_not_copied():
    event, seen, source = threading.Event(), [], np.zeros(4, "i4")
    array = ts.virtual_chunked(
        None, lambda _, chunk, __: event.wait(30) and seen.append(chunk[0]), dtype="i4", shape=[4]
    )
    slow, may_read = held_back([4], 1)
    array.write(slow)
    write = array.write(source, can_reference_source_data_indefinitely=True)
    assert not write.copy.done()
    source[0] = 5
    event.set(), may_read.set(), write.copy.result()
    assert seen == [1, 5]


def test_a_copy_knows_its_source_under_another_name(tmp_path):
    array = create(tmp_path / "a", [8], [2])
    os.symlink(tmp_path / "a", tmp_path / "link")
    linked = ts.open(tmp_path / "link").result()
    assert ts.concat([linked[:2], linked[2:]], 0)[3:]._native.may_overlap(array[:4]._native)
    assert not linked[4:]._native.may_overlap(array[:4]._native)
