"""In a bucket, one object is atomic."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.servers import proxy
from support.servers.http import ResetConnection
from support.stored_arrays import create, values

import einkorn.arrays as ts
from einkorn import errors


def is_write(request):
    return request.method in ("PUT", "POST")


def increment(array):
    def function(txn):
        cell = array.with_transaction(txn)[0, 0]
        count = values(cell)
        cell.write(count + 1).result()
        return count

    return function


def test_a_whole_shard_is_atomic_and_a_second_object_is_refused(bucket):
    layout = ts.ChunkLayout(read_chunk_shape=[2, 2], write_chunk_shape=[4, 8])
    array = create(bucket.url, chunk_layout=layout)
    bucket.proxy.clear()
    with ts.Transaction(atomic=True) as txn:
        for column in range(8):
            array.with_transaction(txn)[:3, column] = 1
    assert sum(map(is_write, bucket.proxy.requests)) == 1

    def write_two(txn):
        array.with_transaction(txn).write(2).result()

    def read_one_write_another(txn):
        array.with_transaction(txn)[7] = array.with_transaction(txn)[0].read().result()

    bucket.proxy.clear()
    with pytest.raises(errors.UnsupportedError, match="atomic"), ts.Transaction(True) as txn:
        write_two(txn)
    for function in [write_two, read_one_write_another]:
        with pytest.raises(errors.UnsupportedError, match="atomic"):
            ts.transact(function)
    assert not any(map(is_write, bucket.proxy.requests)) and np.sum(array) == 24


def test_a_transaction_that_is_not_atomic_takes_many_objects(bucket):
    array = create(bucket.url)
    with ts.Transaction() as txn:
        array.with_transaction(txn)[::2] = 1
        array[1] = 2
        assert np.sum(array) == 16
    assert values(array[:, 7]) == [1, 2, 1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("read_chunk", [[4, 4], [2, 2]])
@pytest.mark.parametrize("fills", [True, False])
def test_a_transaction_reads_its_own_writes_over_what_is_stored(bucket, read_chunk, fills):
    layout = ts.ChunkLayout(read_chunk_shape=read_chunk, write_chunk_shape=[4, 4])
    expected = np.arange(1, 65).reshape(8, 8)
    create(bucket.url, chunk_layout=layout).write(expected).result()
    spec = {"driver": "zarr3", "kvstore": bucket.url, "fill_missing_data_reads": fills}
    array, txn = ts.open(spec).result(), ts.Transaction()
    held = array.with_transaction(txn)
    held[3:5, 1] = expected[3:5, 1] = -1
    held[4:, 4:] = expected[4:, 4:] = -2
    array[0, 0] = expected[0, 0] = -3
    assert values(held) == expected.tolist()
    assert values(held[[7, 3], ::-3]) == expected[[7, 3], ::-3].tolist()
    assert held.storage_statistics(query_fully_stored=True).result().fully_stored
    assert (values(array[3, 1]), values(array[7, 7])) == (26, 64)
    txn.commit_sync()
    assert values(array) == expected.tolist()


@pytest.mark.parametrize("read_chunk", [[4, 4], [2, 2]])
def test_a_repeatable_read_of_a_bucket_notices_another_writer(bucket, read_chunk):
    layout = ts.ChunkLayout(read_chunk_shape=read_chunk, write_chunk_shape=[4, 4])
    array = create(bucket.url, chunk_layout=layout)
    array[0, 0] = 1
    txn = ts.Transaction(repeatable_read=True)
    held = array.with_transaction(txn)
    assert values(held[0, 0]) == 1
    held[0, 1] = 2
    array[0, 0] = 5
    with pytest.raises(errors.ConflictError):
        txn.commit_sync()
    assert values(array[0, :2]) == [5, 0]


def test_a_transaction_reads_a_large_chunk_again_if_it_is_replaced_meanwhile(gcs):
    size = 17 << 20
    array = create(gcs.url, [2 * size], [size], dtype="uint8")
    gcs.put("c/0", b"\1" * size)
    held = array.with_transaction(ts.Transaction())
    held[size] = 3
    replace = proxy.before(lambda: gcs.put("c/0", b"\2" * size))
    rule = gcs.proxy.inject(replace, lambda request: "range" in request.headers, times=1)
    assert values(held[size - 1 : size + 1]) == [2, 3] and rule.hits == 1


def test_counters_end_exact(bucket):
    function = increment(create(bucket.url))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(ts.transact, [function] * 16)) == list(range(16))


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_a_commit_whose_reply_is_lost_is_never_made_twice(bucket, is_overwritten):
    array = create(bucket.url)

    async def lose_reply(request, forward):
        await forward(request)
        if is_overwritten:
            bucket.put("c/0/0", np.full(16, 50).tobytes())
        raise ResetConnection

    bucket.proxy.inject(lose_reply, is_write, times=1)
    if is_overwritten:
        with pytest.raises(errors.UnknownOutcomeError):
            ts.transact(increment(array))
    else:
        assert ts.transact(increment(array)) == 0
    assert values(array[0, 0]) == (50 if is_overwritten else 1)
