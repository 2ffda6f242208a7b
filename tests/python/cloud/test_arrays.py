"""Chunked arrays on servers."""

import asyncio
import concurrent.futures
import gzip
import pickle
import subprocess
import zlib

import numpy as np
import pytest
from support.scripts import command, wait_for
from support.servers import proxy as faults

import einkorn.arrays as ts
from einkorn import errors


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(1, 256, shape, np.uint8)


def layout(read, write=None):
    return {"chunk_layout": ts.ChunkLayout(read_chunk_shape=read, write_chunk_shape=write or read)}


def minishards(**more):
    sharding = {
        "@type": "neuroglancer_uint64_sharded_v1",
        "hash": "murmurhash3_x86_128",
        "preshift_bits": 0,
        "minishard_bits": 2,
        "shard_bits": 1,
        "minishard_index_encoding": "gzip",
    }
    scale = {"sharding": sharding, "chunk_size": [32, 32, 32], **more}
    return {"driver": "neuroglancer_precomputed", "spec": {"scale_metadata": scale}}


def gather(proxy, count, when=lambda request: True):
    """Answers none of the next `count` requests until all of them have come."""
    all_here = asyncio.Event()

    async def hold(request, forward):
        if rule.hits == count:
            all_here.set()
        await all_here.wait()
        return await forward(request)

    rule = proxy.inject(hold, when, times=count)
    return rule


def is_inner_range(request):
    """For chunks of a Zarr shard, whose index is asked for from the end."""
    return not request.headers.get("range", "bytes=-").startswith("bytes=-")


FORMATS = {
    "zarr3": layout([32, 64, 64, 1]),
    "shards": layout([32, 32, 32, 1], [64, 128, 128, 1]),
    "zarr": {"driver": "zarr", **layout([32, 64, 64, 1])},
    "n5": {"driver": "n5", **layout([32, 64, 64, 1])},
    "precomputed": {"driver": "neuroglancer_precomputed", **layout([32, 64, 64, 1])},
    "minishards": minishards(),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_as_it_was_written(remote, name):
    data = noise(100, 128, 128, 1)
    data[32:64, :64] = 0
    remote.put_array(data, **FORMATS[name])
    for array in [remote.array(), remote.array(cache=1 << 24)]:
        for part in [np.s_[5:6, 70:71, 3:4], np.s_[20:70, 30:40], np.s_[::33, ::90], np.s_[...]]:
            np.testing.assert_array_equal(array[part], data[part])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array))[3], data[3])


@pytest.mark.parametrize("name", ["zarr3", "shards"])
def test_tensorstore_shares_an_array_in_a_bucket(bucket, name):
    data = noise(64, 128, 128, 1)
    bucket.put_array(data, **FORMATS[name])
    ours = bucket.array(cache=1 << 24)
    ours[10:40, 60:70] = data[10:40, 60:70] = 7
    np.testing.assert_array_equal(ours, data)
    kvstore = ts.KvStore.Spec(bucket.url).to_json()
    if bucket.driver == "s3":
        kvstore |= {"endpoint": bucket.proxy.url, "aws_region": "us-east-1"}
        kvstore |= {"use_conditional_write": True, "aws_credentials": {"type": "environment"}}
    # TensorStore reads the address of GCS once for each process.
    script = f"""
        import tensorstore, zlib

        array = tensorstore.open({{"driver": "zarr3", "kvstore": {kvstore}}}).result()
        print(zlib.crc32(array.read().result()))
        array[30:50, 5] = 9
        array.kvstore["extra"] = "first"
        first = array.kvstore.read("extra").result().stamp.generation
        for value in ["second", "stale"]:
            array.kvstore.write("extra", value, if_equal=first).result()
        print(array.kvstore.list().result())
    """
    checksum, keys = subprocess.check_output(command(script), text=True, timeout=90).splitlines()
    assert (int(checksum), keys) == (zlib.crc32(data), str(list(ours.kvstore)))
    assert ours.kvstore["extra"] == b"second"
    data[30:50, 5] = 9
    np.testing.assert_array_equal(ours, data)


def test_hundreds_of_chunks_are_read_and_written_at_once(gcs):
    gcs.put_array(np.zeros((200, 4), np.uint8), **layout([1, 4]))
    array, data = gcs.array(), noise(200, 4)
    rule = gather(gcs.proxy, 200)
    array.write(data).result(timeout=30)
    assert rule.hits == len(gcs.proxy.requests) == 200
    gcs.proxy.clear()
    rule = gather(gcs.proxy, 200)
    np.testing.assert_array_equal(array.read().result(timeout=30), data)
    assert rule.hits == len(gcs.proxy.requests) == 200


def test_separate_reads_and_queries_wait_together(gcs):
    data = noise(108, 4)
    gcs.put_array(data, **layout([1, 4]))
    array = gcs.array()
    gather(gcs.proxy, 108)
    reads = [array[i].read() for i in range(108)]
    np.testing.assert_array_equal([read.result(timeout=30) for read in reads], data)
    gcs.proxy.clear()
    gather(gcs.proxy, 100, lambda request: int(request.path.split("/")[-2]) >= 8)
    assert array.storage_statistics(query_fully_stored=True).result(timeout=30).fully_stored
    array[77] = 0
    assert not array.storage_statistics(query_fully_stored=True).result().fully_stored


def test_the_indices_of_many_shards_and_then_their_chunks_travel_together(gcs):
    data = noise(100, 16)
    gcs.put_array(data, **layout([1, 2], [1, 16]))
    array = gcs.array()
    rules = [gather(gcs.proxy, 100, is_inner_range), gather(gcs.proxy, 100)]
    np.testing.assert_array_equal(array[:, 2:6].read().result(timeout=30), data[:, 2:6])
    assert [rule.hits for rule in rules] == [100, 100] and len(gcs.proxy.requests) == 200


def test_a_shards_near_chunks_take_one_request_and_all_of_it_no_index(gcs):
    data = noise(64, 20_000)
    gcs.put_array(data, **layout([1, 20_000], [64, 20_000]))
    array = gcs.array()
    for part, requests in [(np.s_[4:20:2], 2), (np.s_[::20], 5), (np.s_[:], 1)]:
        gcs.proxy.clear()
        np.testing.assert_array_equal(array[part], data[part])
        assert len(gcs.proxy.requests) == requests


def test_the_limit_on_requests_holds(gcs):
    gcs.put_array(noise(40, 4), **layout([1, 4]))
    array = gcs.array(limit=3)
    gcs.proxy.delay = 0.01
    array[:, :2] = array[:, 2:].read().result()
    assert gcs.proxy.most_in_flight == 3


def test_a_cached_chunk_is_checked_and_not_sent_again(remote):
    statuses = []

    async def watch(request, forward):
        statuses.append((response := await forward(request)).status)
        return response

    remote.put_array(noise(8), **layout([8]))
    array = remote.array(cache=1 << 20)
    remote.proxy.inject(watch)
    assert array.read().result().tolist() == array.read().result().tolist() == noise(8).tolist()
    remote.put("c/0", b"\5" * 8)
    assert array.read().result().tolist() == [5] * 8
    assert statuses == [200, 304, 200]


def test_with_a_cached_index_a_chunk_takes_one_request_and_a_trusted_one_none(gcs):
    data = noise(64, 100)
    gcs.put_array(data, **layout([1, 100], [64, 100]))
    spec = {"driver": "zarr3", "kvstore": gcs.url, "recheck_cached_data": False}
    array = ts.open(spec, context=gcs.context(cache=1 << 20)).result()
    for row, requests in [(3, 2), (40, 1), (40, 0)]:
        gcs.proxy.clear()
        np.testing.assert_array_equal(array[row], data[row])
        assert len(gcs.proxy.requests) == requests


def shard_of(data):
    options = layout([1, data.shape[1]], data.shape)
    spec = {"driver": "zarr3", "kvstore": "memory://"}
    made = ts.open(spec, create=True, dtype=data.dtype, shape=data.shape, **options).result()
    made.write(data).result()
    return made.kvstore["c/0/0"]


@pytest.mark.parametrize("cache", [0, 1 << 24])
def test_a_shard_that_is_replaced_between_two_ranges_is_read_again(remote, cache):
    old, new = noise(16, 40_000), noise(16, 40_000, seed=1)
    new[1] = 0
    remote.put_array(old, **layout([1, 40_000], [16, 40_000]))
    array = remote.array(cache=cache, limit=1)

    def is_far(request):
        return request.headers.get("range", "").startswith("bytes=400000")

    replace = faults.before(lambda: remote.put("c/0/0", shard_of(new)))
    rule = remote.proxy.inject(replace, is_far, times=1)
    np.testing.assert_array_equal(array[::5], new[::5])
    assert rule.hits == 1


def test_a_read_gets_through_though_a_shard_is_replaced_before_every_request(gcs):
    versions = iter(range(1, 100))
    gcs.put_array(noise(16, 100), **layout([1, 100], [16, 100]))
    array = gcs.array()

    def replace():
        gcs.put("c/0/0", shard_of(np.full((16, 100), next(versions), np.uint8)))

    gcs.proxy.inject(faults.before(replace))
    assert np.unique(array[::5]).tolist() == [next(versions) - 1]


@pytest.mark.parametrize(
    "fault",
    [faults.ignore_range, faults.change_etag(lambda _: None), faults.change_etag("W/{}".format)],
)
def test_a_server_without_ranges_or_versions_still_gives_current_chunks(http, fault):
    old, new = noise(16, 40_000), noise(16, 40_000, seed=1)
    http.put_array(old, **layout([1, 40_000], [16, 40_000]))
    array = http.array(cache=1 << 24)
    http.proxy.inject(fault)
    np.testing.assert_array_equal(array[::5], old[::5])
    http.put("c/0/0", shard_of(new))
    np.testing.assert_array_equal(array[::4], new[::4])


def test_a_damaged_shard_is_named(gcs):
    gcs.put_array(noise(16, 100), **layout([1, 100], [16, 100]))
    array, whole = gcs.array(), gcs.get("c/0/0")
    for damaged in [b"", whole[:20], whole[:-1], whole[-16 * 16 - 4 :]]:
        gcs.put("c/0/0", damaged)
        for part in [array[3], array]:
            with pytest.raises(errors.CorruptDataError, match=f"{gcs.url}c/0/0"):
                part.read().result()


def test_a_chunk_that_is_stored_gzipped_is_found(http, http_folder):
    data = noise(4, 4, 4, 1)
    http.put_array(0 * data, driver="neuroglancer_precomputed", **layout([4, 4, 4, 1]))
    http.put("1_1_1/0-4_0-4_0-4.gz", gzip.compress(data.tobytes("F")))
    for path in http_folder.path.glob("1_1_1/*4"):
        path.unlink()
    np.testing.assert_array_equal(http.array(), data)


def test_a_cancelled_read_gives_up_its_requests(gcs):
    gcs.put_array(noise(50), **layout([1]))
    array = gcs.array(limit=2)
    gcs.proxy.inject(faults.stall, times=2)
    read = array.read()
    wait_for(lambda: len(gcs.proxy.requests) == 2)
    assert read.cancel()
    assert array[7].read().result(timeout=10) == noise(50)[7]


@pytest.mark.parametrize("chunks", [layout([32]), layout([4], [32])], ids=["chunk", "shard"])
def test_writers_of_one_value_lose_nothing(bucket, chunks):
    bucket.put_array(np.zeros(32, np.uint8), **chunks)

    def write(number):
        array = ts.open(bucket.url).result()
        for i in range(number, 32, 4):
            array[i] = i + 1

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert bucket.array().read().result().tolist() == list(range(1, 33))


def test_s3_keeps_a_chunk_that_a_partial_write_has_emptied(s3):
    s3.put_array(np.array([0, 5], np.uint8), **layout([2]))
    s3.array()[1] = 0
    assert s3.get("c/0") == b"\0\0"
    assert "DELETE" not in [request.method for request in s3.proxy.requests]


def test_attributes_are_listed_with_one_request(gcs):
    attributes = ts.open_group(gcs.url, create=True).attrs
    attributes.update(a=1, b=2)
    gcs.proxy.clear()
    assert dict(attributes.items()) == {"a": 1, "b": 2} and len(gcs.proxy.requests) == 1


def test_a_group_is_created_resized_listed_and_replaced(bucket):
    group = ts.open_group(bucket.url + "a b+%25é/", create=True)
    heat = group.create_array("heat", dtype=ts.uint8, shape=[6], **layout([2]))
    heat[:] = 3
    heat.attrs["units"] = "K"
    assert bucket.get("a b+%é/heat/c/2") == b"\3\3"
    heat.resize(exclusive_max=[2]).result()
    assert list(group) == ["heat"] and group["heat"].attrs["units"] == "K"
    assert list(heat.kvstore) == [b"c/0", b"zarr.json"]
    ts.open(heat.spec(), create=True, delete_existing=True).result()
    assert list(heat.kvstore) == [b"zarr.json"]


def test_a_value_or_a_range_of_it_takes_one_request(remote):
    value = noise(300_000).tobytes()
    remote.put("a", value)
    store = remote.kvstore()
    for part in [None, slice(200_000, 200_010), slice(-7, None), slice(299_000, None)]:
        remote.proxy.clear()
        assert store.read("a", byte_range=part).result().value == value[part or slice(None)]
        assert len(remote.proxy.requests) == 1
