"""Servers that are healthy, but do not behave as Amazon's and Google's do."""

import dataclasses
import gzip

import numpy as np
import pytest
from support.servers import quirks
from support.servers.http import Response, Server
from support.servers.proxy import s3_error

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors

DATA = np.arange(1, 17, dtype="i4")


def test_a_condition_that_always_fails_ends_within_the_deadline(s3):
    s3.put_array(DATA)
    array = s3.array(deadline="300ms")
    s3.proxy.inject(
        s3_error(412, "PreconditionFailed"),
        lambda it: it.method == "PUT" and "if-match" in it.headers,
    )
    assert isinstance(array[2].write(0).exception(timeout=20), errors.Error)
    np.testing.assert_array_equal(array, DATA)


@pytest.mark.parametrize("driver", ["zarr", "zarr3", "n5"])
@pytest.mark.parametrize("server", ["s3", "http"])
def test_a_format_is_detected_where_a_missing_key_is_403(server, driver, request):
    remote = request.getfixturevalue(server)
    remote.put_array(DATA, driver=driver)
    remote.proxy.inject(quirks.hides_missing_keys)
    np.testing.assert_array_equal(ts.open(remote.url, read=True).result(), DATA)


def test_a_chunk_that_is_403_is_not_taken_for_a_missing_one(s3):
    s3.put_array(DATA * 0)
    s3.proxy.inject(quirks.hides_missing_keys)
    with pytest.raises(errors.PermissionDeniedError):
        ts.open(s3.url, read=True).result().read().result()


def test_an_escaped_slash_is_sent_as_it_is(tmp_path):
    with ek.records.TFRecordWriter(tmp_path / "a") as writer:
        writer.write(b"rye")
    files = {"/refs%2Fconvert/a%20b": Response(200, (tmp_path / "a").read_bytes())}
    with Server(lambda request: files.get(request.target, Response(404))) as server:
        assert list(ek.experimental.TFRecordIterDataset(f"{server.url}/refs%2Fconvert/a%20b")) == [
            b"rye"
        ]


def test_a_redirect_is_remembered_until_its_target_expires(http, tmp_path):
    records = [np.random.default_rng(i).bytes(70_000) for i in range(64)]
    with ek.records.ArrayRecordWriter(tmp_path / "a", "uncompressed") as writer:
        for record in records:
            writer.write(record)
    http.put("a", (tmp_path / "a").read_bytes())
    expiry = http.proxy.inject(s3_error(403, "Expired"), lambda it: "/copy/" in it.path, times=0)
    http.proxy.inject(quirks.redirects_to_a_copy)
    source = ek.sources.ArrayRecordDataSource(http.url + "a")
    assert [source[i] for i in range(0, 32, 2)] == records[:32:2]
    expiry.times = 1
    assert [source[i] for i in range(32, 64, 2)] == records[32::2]
    assert expiry.hits == 1 and sum("/copy/" not in it.path for it in http.proxy.requests) <= 4


def test_gzip_beside_a_label_is_undone(s3):
    s3.put("a", gzip.compress(b"value"))
    s3.proxy.inject(quirks.labelled("gzip, aws-chunked"))
    assert s3.kvstore()["a"] == b"value"


def test_an_unknown_compression_is_refused(http):
    http.put("a", b"value")
    http.proxy.inject(quirks.labelled("compress"))
    with pytest.raises(errors.UnsupportedError, match="compress"):
        http.kvstore()["a"]


def test_gcs_is_offered_gzip(gcs):
    gcs.put("a", bytes(1 << 20))
    gcs.proxy.inject(quirks.stored_as_gzip)
    assert gcs.kvstore()["a"] == bytes(1 << 20)
    assert all("gzip" in it.headers["accept-encoding"] for it in gcs.proxy.requests)


def test_the_spaces_that_keep_a_join_alive_are_no_stall(s3):
    s3.proxy.inject(quirks.joins_parts_slowly(0.1))
    s3.kvstore(stall_timeout="1s").write("a", bytes(33 << 20)).result()
    assert sum(it.method == "POST" and "uploadId" in it.query for it in s3.proxy.requests) == 1
    assert s3.get("a") == bytes(33 << 20)


def test_a_steady_transfer_does_not_use_up_the_deadline(http):
    async def slow_and_cut(request, forward):
        return dataclasses.replace(await forward(request), pace=(10_000, 0.05, 20), cut_at=-1)

    http.put("a", bytes(300_000))
    http.proxy.inject(slow_and_cut, times=1)
    assert http.kvstore(deadline="500ms")["a"] == bytes(300_000)
