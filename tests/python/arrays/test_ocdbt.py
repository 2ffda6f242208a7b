"""The OCDBT store, beside TensorStore's."""

import concurrent.futures
import os
import pickle
import random
import subprocess

import numpy as np
import pytest
import tensorstore
from support import scripts

import einkorn.arrays as ts
from einkorn import errors

DEEP = {"max_decoded_node_bytes": 200, "max_inline_value_bytes": 6, "version_tree_arity_log2": 1}


def open_store(library, folder, **members):
    base = folder if "://" in str(folder) else f"file://{folder}/"
    spec = {"driver": "ocdbt", "base": base, "context": {"file_io_sync": False}} | members
    return library.KvStore.open(spec).result()


def contents(store):
    return {key: store[key] for key in store.list().result()}


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize(
    "config",
    [
        {},
        DEEP,
        DEEP | {"compression": None, "manifest_kind": "numbered", "version_tree_arity_log2": 2},
    ],
    ids=["default", "deep", "numbered"],
)
def test_both_libraries_write_one_store_and_read_each_version(tmp_path, config):
    chance, history = random.Random(0), [{}]
    stores = {
        library: open_store(library, tmp_path, config=config) for library in (ts, tensorstore)
    }
    for _ in range(40):
        library, values = chance.choice([ts, ts, tensorstore]), dict(history[-1])
        changes = {
            b"k/%d/%d" % (chance.randrange(9), chance.randrange(30)): chance.randbytes(
                chance.choice([0, 3, 150])
            )
            for _ in range(12)
        }
        changes |= dict.fromkeys(
            chance.sample(sorted(values), min(len(values), chance.choice([2, 2, 60])))
        )
        changes[b"count"] = b"%d" % len(history)
        with library.Transaction(atomic=True) as transaction:
            for key, value in changes.items():
                stores[library].with_transaction(transaction).write(key, value).result()
        history.append(
            {key: value for key, value in (values | changes).items() if value is not None}
        )
    latest = tensorstore.ocdbt.dump(stores[tensorstore].base).result() if not config else None
    assert latest is None or latest["versions"][-1]["root"]["statistics"]["num_keys"] == len(
        history[-1]
    )
    for library in stores:
        assert contents(stores[library]) == history[-1]
        assert (stores[library] / "k/3/").list().result() == sorted(
            key[4:] for key in history[-1] if key.startswith(b"k/3/")
        )
    for version in range(2, 41):
        ours = contents(open_store(ts, tmp_path, version=version))
        assert ours == contents(open_store(tensorstore, tmp_path, version=version))
        assert ours == history[int(ours[b"count"])]


def test_a_version_is_named_by_its_number_or_its_time_and_is_read_only(tmp_path):
    store = open_store(ts, tmp_path)
    store["a"] = b"first"
    del store["a"]
    assert contents(open_store(tensorstore, tmp_path)) == {}
    for version in (1, "2200-01-01T00:00:00.5Z"):
        ours, theirs = (
            open_store(it, tmp_path, version=version, path="@a") for it in (ts, tensorstore)
        )
        assert ts.KvStore.Spec(ours.url).to_json() == ts.KvStore.Spec(theirs.url).to_json()
        assert tensorstore.KvStore.Spec(ours.url).to_json()["path"] == "@a"
    first = ts.KvStore.open(f"file://{tmp_path}/|ocdbt:@v1/").result()
    assert contents(first) == {b"a": b"first"}
    assert contents(open_store(ts, tmp_path, version="2200-01-01T00:00:00Z")) == {}
    with pytest.raises(errors.UnsupportedError, match="read only"):
        first["b"] = b""
    for version in (3, "1999-01-01T00:00:00Z"):
        with pytest.raises(errors.NotFoundError, match="no such version"):
            contents(open_store(ts, tmp_path, version=version))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"coordinator": {"address": "localhost:1"}}, "coordinator is not supported"),
        (
            {"context": {"ocdbt_coordinator": {"address": "localhost:1"}}},
            "coordinator is not supported",
        ),
        ({"config": {"uuid": "zz"}}, "uuid"),
        ({"config": {"other": 1}}, "other"),
        ({"config": {"max_inline_value_bytes": 7}}, "has 100 as its max_inline_value_bytes"),
        ({"value_data_prefix": "../"}, "within the store"),
        ({"version": 0}, "version"),
    ],
)
def test_a_wrong_spec_is_refused(tmp_path, members, message):
    open_store(ts, tmp_path)["a"] = b""
    with pytest.raises(errors.Error, match=message):
        open_store(ts, tmp_path, **members)["b"] = b""


def test_files_go_where_the_spec_says(tmp_path):
    members = {
        "manifest": f"file://{tmp_path}/m",
        "value_data_prefix": "v/",
        "target_data_file_size": 1000,
    }
    members |= {"experimental_read_coalescing_threshold_bytes": 1}
    with ts.Transaction() as transaction:
        store = open_store(ts, tmp_path / "data", **members).with_transaction(transaction)
        for number in range(6):
            store[str(number)] = bytes(500)
    assert [len(os.listdir(tmp_path / name)) for name in ("m", "data/v", "data/d")] == [1, 3, 1]
    assert len(contents(open_store(tensorstore, tmp_path / "data", **members))) == 6


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_copy_from_a_store_below_refers_to_its_values(tmp_path, in_transaction):
    values = {
        b"%d" % number: bytes([number]) * (10_000 if number % 2 else 1) for number in range(8)
    }
    children = [open_store(ts, tmp_path / f"process_{host}") for host in range(2)]
    for number, (key, value) in enumerate(values.items()):
        children[number // 4][key] = value
    transaction = ts.Transaction(atomic=True) if in_transaction else None
    parent = open_store(ts, tmp_path).with_transaction(transaction)
    for child in children:
        child.experimental_copy_range_to(parent).result()
    assert contents(parent) == values
    if transaction:
        assert not (tmp_path / "manifest.ocdbt").exists()
        transaction.commit_sync()
    assert contents(open_store(tensorstore, tmp_path)) == values and size_of(tmp_path / "d") < 1000
    children[0].experimental_copy_range_to(children[1]).result()
    assert contents(open_store(tensorstore, tmp_path / "process_1")) == values


@pytest.mark.parametrize("kind", ["file", "gcs"])
def test_a_transaction_over_many_chunks_is_one_version(kind, tmp_path, request):
    base = f"file://{tmp_path}/" if kind == "file" else request.getfixturevalue("gcs_url")
    layout = ts.ChunkLayout(chunk_shape=[100])
    array = ts.open(
        f"{base}|ocdbt:a/|zarr3:", create=True, dtype="int32", shape=[800], chunk_layout=layout
    ).result()

    def add(transaction):
        view = array.with_transaction(transaction)
        view.write(view.read().result() + np.arange(800, dtype="i4")).result()

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(ts.transact, [add] * 6))
    for version in range(1, 8):
        old = ts.open(f"{base}|ocdbt:@v{version}/a/|zarr3:").result()
        assert old[95:205].read().result().tolist() == [(version - 1) * i for i in range(95, 205)]
    assert np.array_equal(array, 6 * np.arange(800))


def test_a_stack_of_two_arrays_is_read_at_one_version(tmp_path):
    options = {
        "create": True,
        "dtype": "int32",
        "shape": [2],
        "context": ts.Context({"file_io_sync": False}),
    }
    arrays = [
        ts.open(f"file://{tmp_path}/|ocdbt:{name}/|zarr3:", **options).result() for name in "ab"
    ]

    def count_up():
        for number in range(60):
            with ts.Transaction(atomic=True) as transaction:
                for array in arrays:
                    array.with_transaction(transaction)[...] = number

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        writing, both = pool.submit(count_up), ts.stack(arrays)
        while not writing.done():
            assert np.ptp(both.read().result()) == 0
        writing.result()
    assert (pickle.loads(pickle.dumps(both)).read().result() == 59).all()


def test_an_atomic_transaction_cannot_span_two_stores(tmp_path):
    transaction = ts.Transaction(atomic=True)
    open_store(ts, tmp_path / "a").with_transaction(transaction)["key"] = b""
    with pytest.raises(errors.UnsupportedError, match="one OCDBT store"):
        open_store(ts, tmp_path / "b").with_transaction(transaction)["key"] = b""


def test_a_large_transaction_keeps_edits_that_raced_with_it(tmp_path):
    spec = {
        "driver": "zarr",
        "kvstore": f"file://{tmp_path}/|ocdbt:",
        "metadata": {"compressor": None, "chunks": [4 << 20]},
    }
    array = ts.open(spec, create=True, dtype="uint8", shape=[72 << 20]).result()
    with ts.Transaction(atomic=True) as transaction:
        array.with_transaction(transaction)[1:] = 7
        array[0] = 9
    got = tensorstore.open(spec).result().read().result()
    assert got[0] == 9 and (got[1:] == 7).all()


def test_handles_and_processes_that_race_lose_nothing(tmp_path):
    script = f"""
        import sys
        array = ek.arrays.open("file://{tmp_path}/|ocdbt:|zarr3:").result()
        for i in range(int(sys.argv[1]), 40, 4):
            array[i] = i + 1
        """
    url = f"file://{tmp_path}/|ocdbt:|zarr3:"
    ts.open(url, create=True, dtype="int32", shape=[40]).result()
    others = [subprocess.Popen([*scripts.command(script), str(first)]) for first in (0, 2)]
    writes = [ts.open(url).result()[i].write(i + 1) for i in range(1, 40, 2)]
    for write in writes:
        write.result()
    assert [other.wait() for other in others] == [0, 0]
    assert tensorstore.open(url).result().read().result().tolist() == list(range(1, 41))


def test_a_file_that_is_cut_or_changed_is_named(tmp_path):
    with tensorstore.Transaction(atomic=True) as transaction:
        store = open_store(tensorstore, tmp_path, config=DEEP).with_transaction(transaction)
        for number in range(50):
            store[str(number)] = b"a long value"
    for file in [tmp_path / "manifest.ocdbt", *tmp_path.glob("d/*")]:
        whole = file.read_bytes()
        for damaged in (whole[:-1], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
            file.write_bytes(damaged)
            with pytest.raises(errors.CorruptDataError, match=file.name):
                contents(open_store(ts, tmp_path))
        file.write_bytes(whole)
