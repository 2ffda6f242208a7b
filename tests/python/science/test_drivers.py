"""The store of sharded ids, and the image drivers. TensorStore is the oracle."""

import numpy as np
import pytest
import tensorstore
import tifffile
from PIL import Image
from support.stored_arrays import files_in

import einkorn.arrays as ts
from einkorn import errors


def by_id(library, base, **sharding):
    metadata = {"@type": "neuroglancer_uint64_sharded_v1", "hash": "identity", "preshift_bits": 1}
    metadata |= {"minishard_bits": 2, "shard_bits": 2} | sharding
    base = base if "://" in str(base) else f"file://{base}"
    spec = {"driver": "neuroglancer_uint64_sharded", "base": base, "metadata": metadata}
    return library.KvStore.open(spec).result()


def key(number):
    return int(number).to_bytes(8, "big")


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize("hash", ["identity", "murmurhash3_x86_128"])
@pytest.mark.parametrize("order", [(ts, tensorstore), (tensorstore, ts)], ids=["ours", "theirs"])
def test_values_by_id_go_both_ways(tmp_path, order, hash, encoding):
    options = {"hash": hash, "data_encoding": encoding, "minishard_index_encoding": encoding}
    writer, reader = (by_id(library, tmp_path, **options) for library in order)
    rng = np.random.default_rng(0)
    values = {key(it): rng.bytes(int(it) % 50) for it in rng.integers(2**64, size=60, dtype="u8")}
    with order[0].Transaction() as transaction:
        for name, value in values.items():
            writer.with_transaction(transaction)[name] = value
    del writer[values.popitem()[0]]
    writer[key(7)] = values[key(7)] = b"axon"
    assert {name: reader[name] for name in reader.list().result()} == values
    assert reader.read(key(8)).result().state == "missing"
    assert writer.spec().to_json() == reader.spec().to_json()


def test_a_condition_is_about_one_id_and_a_failed_commit_writes_nothing(tmp_path):
    store = by_id(ts, tmp_path)
    first = store.write(key(0), "old").result().generation
    store[key(1)] = "neighbour"
    assert store.write(key(0), "new", if_equal=first).result().generation
    assert not store.write(key(0), "stale", if_equal=first).result().generation
    before = files_in(tmp_path)
    held = store.with_transaction(transaction := ts.Transaction(atomic=True, repeatable_read=True))
    held[key(8)], held[key(16)] = held[key(1)], "other"
    store[key(1)] = "changed"
    with pytest.raises(errors.ConflictError):
        transaction.commit_sync()
    assert files_in(tmp_path).keys() == before.keys()
    store.delete_range(ts.KvStore.KeyRange()).result()
    assert list(store) == []
    with pytest.raises(errors.InvalidArgumentError, match="8 big-endian bytes"):
        store["short"] = "value"


def test_a_transaction_writes_each_shard_once(gcs_url, gcs_server):
    store = by_id(ts, gcs_url, shard_bits=1)
    puts, put = [], gcs_server.put
    with pytest.MonkeyPatch.context() as patch, ts.Transaction() as transaction:
        patch.setattr(
            gcs_server,
            "put",
            lambda *given, **more: (puts.append(given[1]), put(*given, **more))[1],
        )
        for number in range(40):
            store.with_transaction(transaction)[key(number)] = str(number)
    assert (len(puts), len(list(store)), store[key(39)]) == (2, 40, b"39")


def test_a_damaged_shard_is_named_and_kept(tmp_path):
    (store := by_id(ts, tmp_path))[key(0)] = "value"
    (tmp_path / "0.shard").write_bytes(b"cut")
    for use in lambda: store[key(0)], lambda: store.write(key(1), "other").result():
        with pytest.raises(errors.CorruptDataError, match=r"0\.shard"):
            use()


@pytest.mark.parametrize(
    ("driver", "channels"),
    [
        ("png", 1),
        ("png", 2),
        ("png", 4),
        ("jpeg", 1),
        ("jpeg", 3),
        ("webp", 3),
        ("tiff", 1),
        ("tiff", 3),
    ],
)
def test_an_image_is_an_array(tmp_path, driver, channels):
    pixels = np.random.default_rng(0).integers(256, size=(9, 14, channels), dtype="u1")
    Image.fromarray(pixels.squeeze()).save(tmp_path / "image", driver)
    spec = {"driver": driver, "kvstore": f"file://{tmp_path}/image"}
    theirs = tensorstore.open(spec).result()
    for given in spec, theirs.url, spec["kvstore"]:
        ours = ts.open(given).result()
        np.testing.assert_array_equal(
            ours[2:, ::3].read().result(), theirs[2:, ::3].read().result()
        )
        assert (ours.spec().to_json(), ours.mode) == (theirs.spec().to_json(), "r")
        assert ours.schema.to_json() == theirs.schema.to_json()
    with pytest.raises(errors.UnsupportedError, match="only reads"):
        ts.open(spec, write=True).result()
    (tmp_path / "image").write_bytes((tmp_path / "image").read_bytes()[:60])
    with pytest.raises(errors.CorruptDataError, match="image"):
        ts.open(spec).result().read().result()


def test_a_tiff_of_several_pages_needs_one_named(tmp_path):
    pages = np.arange(5 * 3 * 6 * 7, dtype="f4").reshape(5, 3, 6, 7)
    tifffile.imwrite(tmp_path / "a.tif", pages, photometric="rgb", planarconfig="separate")
    spec = {"driver": "tiff", "kvstore": f"file://{tmp_path}/a.tif"}
    page = ts.open(spec | {"page": 3}).result()
    np.testing.assert_array_equal(page.read().result(), pages[3].transpose(1, 2, 0))
    with pytest.raises(errors.InvalidArgumentError, match="page"):
        ts.open(spec).result()
    with pytest.raises(errors.OutOfRangeError, match="no page 5"):
        ts.open(spec | {"page": 5}).result()
