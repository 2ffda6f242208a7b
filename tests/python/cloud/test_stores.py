"""Specs, listings, large uploads, and where S3's requests go."""

import pickle
import time

import numpy as np
import pytest
import tensorstore
from support.scripts import wait_for
from support.servers import programs
from support.servers import proxy as faults

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors

LARGE = np.random.default_rng(0).bytes(33 << 20)


@pytest.mark.parametrize(
    "spec",
    [
        "gs://bucket/a%20b/c",
        "s3://bucket/a b",
        "s3://bucket",
        "http://127.0.0.1:9",
        "https://127.0.0.1:9/a%20b/c?x=1",
        {
            "driver": "http",
            "base_url": "http://127.0.0.1:9/a?x=1",
            "path": "b/",
            "headers": ["A: b"],
        },
        {"driver": "s3", "bucket": "bucket", "aws_region": "x", "requester_pays": True},
    ],
)
def test_specs_and_urls_are_tensorstores(spec):
    ours, theirs = ts.KvStore.Spec(spec), tensorstore.KvStore.Spec(spec)
    assert (ours.to_json(), ours.url, ours.path) == (theirs.to_json(), theirs.url, theirs.path)
    store = ts.KvStore.open(spec).result()
    assert pickle.loads(pickle.dumps(store)).spec().to_json() == ours.to_json()
    ours.update(strip_context=True)
    assert ours.to_json() == theirs.to_json()


@pytest.mark.parametrize(
    "spec",
    [
        "gs:///key",
        "s3://a b/key",
        {"driver": "gcs"},
        {"driver": "http", "base_url": "gs://bucket"},
        {"driver": "http", "base_url": "http://127.0.0.1:9", "headers": ["A: b\r\nC: d"]},
        {"driver": "s3", "bucket": "bucket", "endpoint": "ftp://127.0.0.1:9"},
        {"driver": "s3", "bucket": "bucket", "aws_region": "a/b"},
        {"driver": "s3", "bucket": "bucket", "s3_request_retries": {"max_delay": "soon"}},
        {"driver": "s3", "bucket": "bucket", "s3_request_concurrency": {"limit": 0}},
        {"driver": "s3", "bucket": "bucket", "aws_credentials": {"type": "guess"}},
    ],
)
def test_a_wrong_spec_is_refused(spec):
    with pytest.raises(errors.InvalidArgumentError):
        ts.KvStore.open(spec).result()


@pytest.mark.parametrize("key", [b"\xff", b"k" * 1025])
def test_a_key_that_no_bucket_can_hold_is_refused(bucket, key):
    with pytest.raises(errors.InvalidArgumentError, match="not a valid key"):
        bucket.kvstore()[key] = "value"


def test_gcs_lists_page_by_page(gcs, gcs_server):
    gcs_server.page_size = 2
    for key in "edcba":
        gcs.put(key, b"")
    assert list(gcs.kvstore()) == [b"a", b"b", b"c", b"d", b"e"]
    assert len(gcs.proxy.requests) == 3


def test_s3_lists_page_by_page(moto):
    async def shorten(request, forward):
        request.target += "&max-keys=2"
        return await forward(request)

    for key in ["a b", "a+b", "c", "d", "é"]:
        moto.put(key, b"")
    rule = moto.proxy.inject(shorten)
    assert list(moto.kvstore()) == [b"a b", b"a+b", b"c", b"d", "é".encode()]
    assert rule.hits == 3


def test_a_rate_limit_spaces_requests_out(gcs):
    context = ts.Context({"experimental_gcs_rate_limiter": {"read_rate": 50}})
    store, started = ts.KvStore.open(gcs.url, context=context).result(), time.monotonic()
    assert {read.result().state for read in [store.read("a") for _ in range(11)]} == {"missing"}
    assert time.monotonic() - started >= 0.2


def test_the_payer_is_named(gcs, s3):
    context = ts.Context({"gcs_user_project": {"project_id": "mine"}})
    ts.KvStore.open(gcs.url, context=context).result().read("a").result()
    assert gcs.proxy.requests[0].query["userProject"] == "mine"
    s3_store(s3, requester_pays=True).read("a").result()
    assert s3.proxy.requests[0].headers["x-amz-request-payer"] == "requester"


def s3_store(s3, **members):
    return ts.KvStore.open({**ts.KvStore.Spec(s3.url).to_json(), **members}).result()


@pytest.mark.parametrize(
    ("setting", "methods"), [(None, ["GET", "PUT"]), (True, ["PUT"]), (False, ["GET", "PUT"])]
)
def test_s3_checks_a_condition_first_unless_the_server_is_known_to(s3, setting, methods):
    store = s3_store(s3, use_conditional_write=setting)
    assert store.write("a", "value", if_equal=b"\x02").result().generation
    assert [request.method for request in s3.proxy.requests] == methods
    assert ("if-none-match" in s3.proxy.requests[-1].headers) == (setting is not False)
    assert not store.write("a", "other", if_equal=b"\x02").result().generation


def test_s3_can_name_the_bucket_in_the_host(s3):
    s3.proxy.inject(faults.answer(200, "value", etag='"1"'))
    store = s3_store(s3, endpoint=f"http://localhost:{s3.proxy.port}", addressing_style="virtual")
    assert store["a"] == b"value"
    assert s3.proxy.requests[0].headers["host"] == f"test.localhost:{s3.proxy.port}"
    assert s3.proxy.requests[0].path == f"/{store.path}a"


@pytest.mark.parametrize("status", [301, 400])
def test_s3_learns_the_buckets_region(s3, status):
    s3.put("a", b"value")
    rule = s3.proxy.inject(
        faults.answer(status, x_amz_bucket_region="us-east-1"),
        lambda request: "/eu-west-3/" in request.headers["authorization"],
    )
    store = s3_store(s3, aws_region="eu-west-3")
    assert store["a"] == store["a"] == b"value"
    assert rule.hits == 1


def test_s3_follows_the_servers_clock(s3):
    skewed = "<Error><Code>RequestTimeTooSkewed</Code></Error>"
    s3.proxy.inject(faults.answer(403, skewed, date="Tue, 01 Jan 2002 00:00:00 GMT"), times=1)
    s3.proxy.inject(faults.answer(200, "value", etag='"1"'))
    assert s3.kvstore()["a"] == b"value"
    assert s3.proxy.requests[1].headers["x-amz-date"].startswith("20020101")


@pytest.fixture
def open_uploads(bucket, request):
    if bucket.driver == "gcs":
        sessions = request.getfixturevalue("gcs_server").sessions
        return lambda: [session for session in sessions.values() if not session.result]
    client = programs.s3_client(request.getfixturevalue("minio_endpoint"))
    key = bucket.url.removeprefix("s3://test/") + "a"
    return lambda: client.list_multipart_uploads(Bucket="test", Prefix=key).get("Uploads")


def is_part(request):
    return request.method == "PUT"


def is_last(request):
    total = request.headers.get("content-range", "/*")
    return not total.endswith("/*") or (request.method == "POST" and "uploadId" in request.query)


def test_a_large_value_goes_in_parts_through_faults(bucket, open_uploads):
    rules = [
        bucket.proxy.inject(faults.lose_reply, is_last, times=1),
        bucket.proxy.inject(faults.reset, is_part, times=1),
        bucket.proxy.inject(faults.lose_reply, is_part, times=1),
    ]
    if bucket.driver == "s3":
        rules.append(bucket.proxy.inject(faults.s3_error(200, "InternalError"), is_last, times=1))
    store = bucket.kvstore()
    stamp = store.write("a", LARGE, if_equal=b"\x02").result()
    assert all(rule.hits == 1 for rule in rules)
    assert max(len(request.body) for request in bucket.proxy.requests) == 8 << 20
    read = store.read("a").result()
    assert read.value == LARGE and read.stamp.generation == stamp.generation
    assert not open_uploads()


def test_gcs_sends_the_rest_of_a_part_that_was_kept_in_part(gcs):
    async def keep_little(request, forward):
        request.body = request.body[: 256 << 10]
        return await forward(request)

    gcs.proxy.inject(keep_little, is_part, times=2)
    gcs.kvstore()["a"] = LARGE
    assert gcs.get("a") == LARGE


def test_a_large_write_checks_its_condition_at_the_end(bucket, open_uploads):
    bucket.proxy.inject(faults.before(lambda: bucket.put("a", b"theirs")), is_last, times=1)
    assert not bucket.kvstore().write("a", LARGE, if_equal=b"\x02").result().generation
    assert bucket.get("a") == b"theirs"
    wait_for(lambda: not open_uploads())


@pytest.mark.parametrize("rival_lands", [True, False])
def test_a_race_at_the_end_of_an_upload_fails_its_condition_if_it_is_lost(s3, rival_lands):
    conflict = faults.s3_error(409, "ConditionalRequestConflict")
    race = faults.before(lambda: rival_lands and s3.put("a", b"rival"), conflict)
    rule = s3.proxy.inject(race, is_last, times=1)
    stamp = s3.kvstore().write("a", LARGE, if_equal=b"\x02").result()
    assert (rule.hits, bool(stamp.generation)) == (1, not rival_lands)
    assert s3.get("a") == (b"rival" if rival_lands else LARGE)


def test_an_error_inside_a_200_fails_the_upload(s3):
    s3.proxy.inject(faults.s3_error(200, "InvalidPart"), is_last)
    with pytest.raises(errors.IoError, match=r"200.*InvalidPart"):
        s3.kvstore()["a"] = LARGE


def test_an_upload_that_fails_or_is_dropped_is_aborted(bucket, open_uploads):
    with (
        pytest.raises(KeyError),
        ek.records.ArrayRecordWriter(bucket.url + "a", "uncompressed,group_size:1") as writer,
    ):
        # A record is encoded in the background, and sent when the next one comes.
        for _ in range(2):
            writer.write(LARGE[: 9 << 20])
        assert open_uploads()
        raise KeyError
    wait_for(lambda: not open_uploads())
    bucket.proxy.inject(faults.answer(403), is_part)
    with pytest.raises(errors.PermissionDeniedError):
        bucket.kvstore()["a"] = LARGE
    wait_for(lambda: not open_uploads())
    assert list(bucket.kvstore()) == []
