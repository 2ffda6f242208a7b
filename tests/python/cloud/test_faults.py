"""A passing fault is retried unseen. A lasting one is a typed error."""

import dataclasses
import signal
import subprocess
import time

import numpy as np
import pytest
from support.scripts import command, run_script, wait_for
from support.servers import proxy as faults

import einkorn.arrays as ts
from einkorn import errors

PAGE = "<!DOCTYPE html><html><body><h1>Out of order</h1></body></html>"
PASSING = {
    "429": faults.answer(429),
    "500": faults.answer(500, PAGE),
    "503": faults.s3_error(503, "SlowDown"),
    "reset": faults.reset,
    "stall": faults.stall,
    "cut body": faults.cut_body,
    "cut headers": faults.cut_headers,
}
DATA = np.arange(1, 65, dtype=np.uint8)
CHUNKS = {"chunk_layout": ts.ChunkLayout(chunk_shape=[32])}


def test_passing_faults_of_reads_are_not_seen(remote):
    remote.put("a", b"value")
    store = remote.kvstore(stall_timeout="0.3s")
    rules = [remote.proxy.inject(fault, times=1) for fault in PASSING.values()]
    assert store["a"] == b"value"
    assert all(rule.hits == 1 for rule in rules)


def test_passing_faults_of_writes_listings_and_deletions_are_not_seen(bucket):
    store = bucket.kvstore(stall_timeout="0.3s")
    for change, keys in [(lambda: store.write("a", "value"), [b"a"]), (store.list, [b"a"])]:
        rules = [bucket.proxy.inject(fault, times=1) for fault in PASSING.values()]
        change().result()
        assert rules[-1].hits == 1
        assert list(store) == keys
    assert bucket.get("a") == b"value"
    for name in ["429", "500", "reset"]:
        bucket.proxy.inject(PASSING[name], times=1)
    del store["a"]
    assert list(store) == []


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (faults.answer(403, "not for you"), errors.PermissionDeniedError, "403.*not for you"),
        (faults.answer(400, "odd"), errors.IoError, "400.*odd"),
        (faults.answer(503, PAGE), errors.IoError, "503.*Out of order.*3 tries"),
        (faults.s3_error(404, "NoSuchBucket"), errors.NotFoundError, "404.*NoSuchBucket"),
        (faults.answer(200, PAGE), (errors.IoError, errors.CorruptDataError), ""),
        (faults.cut_body, errors.IoError, "3 tries"),
        (faults.cut_headers, errors.IoError, "3 tries"),
        (faults.reset, errors.IoError, "3 tries"),
        (faults.redirect_to(""), errors.IoError, "redirected more than"),
        (faults.redirect_to("file://"), errors.IoError, "not HTTP"),
    ],
)
def test_a_lasting_fault_is_an_error_and_never_the_fill_value(remote, fault, error, words):
    remote.put_array(DATA, **CHUNKS)
    array = remote.array(max_retries=2)
    remote.proxy.inject(fault)
    with pytest.raises(error, match=f"{remote.url}c/1.*{words}"):
        array[32:].read().result()
    remote.proxy.clear()
    np.testing.assert_array_equal(array, DATA)


def test_a_web_page_that_says_404_is_not_a_missing_object(bucket):
    bucket.proxy.inject(faults.answer(404, "<html>404 Not Found</html>"))
    with pytest.raises(errors.NotFoundError, match="404 Not Found"):
        bucket.kvstore().read("a").result()


def test_a_missing_bucket_is_an_error(bucket):
    store = ts.KvStore.open(bucket.url.replace("test", "no-such")).result()
    for operation in [store.read("a"), store.write("a", "b"), store.list()]:
        with pytest.raises(errors.NotFoundError, match=r"no-such.*404.*bucket does not exist"):
            operation.result()


def test_a_silent_server_fails_all_that_wait_within_the_deadline(gcs):
    gcs.put_array(np.ones(400, np.uint8), chunk_layout=ts.ChunkLayout(chunk_shape=[1]))
    array = gcs.array(limit=2, deadline="1s")
    gcs.proxy.inject(faults.stall)
    with pytest.raises(errors.TimeoutError, match=f"{gcs.url}.*silent"):
        array.read().result(timeout=30)


def test_a_request_that_a_busy_server_drops_outlasts_a_short_deadline(gcs):
    gcs.put_array(np.ones(8, np.uint8), chunk_layout=ts.ChunkLayout(chunk_shape=[1]))
    array = gcs.array(deadline="100ms", stall_timeout="10s")
    gcs.proxy.inject(faults.stall, times=1)
    assert array.read().result(timeout=30).all()


def test_a_dead_server_fails_a_large_write_within_the_deadline(gcs):
    gcs.put_array(np.zeros(4000, np.uint8), chunk_layout=ts.ChunkLayout(chunk_shape=[1]))
    array = gcs.array(limit=2, deadline="0.5s")
    gcs.proxy.inject(faults.answer(503))
    with pytest.raises(errors.IoError, match="503"):
        array.write(1).result(timeout=30)


def test_a_server_that_is_not_there_is_an_error():
    context = ts.Context({"http_request_retries": {"deadline": "100ms"}})
    with pytest.raises(errors.IoError, match=r"127.0.0.1:9/a.*connect"):
        ts.KvStore.open("http://127.0.0.1:9/", context=context).result()["a"]


def test_only_a_server_that_was_never_reached_is_given_up_early(gcs, monkeypatch):
    monkeypatch.delenv("EINKORN_REQUEST_DEADLINE")
    # With the tests' short delays, 32 retries would take minutes.
    with pytest.raises(errors.IoError, match=r"127.0.0.1:9/a.*connect"):
        ts.KvStore.open("http://127.0.0.1:9/").result().read("a").result(timeout=30)
    gcs.put("a", b"value")
    gcs.proxy.inject(faults.reset, times=9)
    assert gcs.kvstore()["a"] == b"value"


def test_retries_back_off_and_obey_the_server(http):
    http.put("a", b"value")
    http.proxy.inject(faults.answer(503), times=3)
    http.proxy.inject(faults.answer(429, retry_after=1), times=1)
    started = time.monotonic()
    assert http.kvstore(initial_delay="50ms")["a"] == b"value"
    assert time.monotonic() - started > 1 + (0.05 + 0.1 + 0.2) / 2


def test_gcs_fetches_a_damaged_body_again_and_sends_one_again(gcs):
    async def damage_reply(request, forward):
        return dataclasses.replace(await forward(request), body=b"vaLue")

    async def damage_request(request, forward):
        body = request.body.replace(b"value", b"vaLue")
        return await forward(dataclasses.replace(request, body=body))

    rules = [
        gcs.proxy.inject(damage_request, lambda request: request.method == "POST", times=1),
        gcs.proxy.inject(damage_reply, lambda request: request.method == "GET", times=1),
    ]
    store = gcs.kvstore()
    store["a"] = "value"
    assert store["a"] == gcs.get("a") == b"value"
    assert [rule.hits for rule in rules] == [1, 1]


def is_write(request):
    return request.method in ("PUT", "POST")


def test_s3_writes_again_after_a_race(s3):
    rule = s3.proxy.inject(faults.s3_error(409, "ConditionalRequestConflict"), is_write, times=2)
    assert s3.kvstore().write("a", "value", if_equal=b"\x02").result().generation
    assert (rule.hits, s3.get("a")) == (2, b"value")


@pytest.mark.parametrize("is_connected", [False, True])
def test_a_write_whose_reply_was_lost_is_recognised(bucket, is_connected):
    store = bucket.kvstore()
    known = store.write("a", "old").result().generation if is_connected else b"\x02"
    rule = bucket.proxy.inject(faults.lose_reply, is_write, times=1)
    stamp = store.write("a", "new", if_equal=known).result()
    assert rule.hits == 1
    assert stamp.generation == store.read("a").result().stamp.generation
    assert bucket.get("a") == b"new"


def test_a_deletion_whose_reply_was_lost_is_recognised(bucket):
    store = bucket.kvstore()
    known = store.write("a", "old").result().generation
    bucket.proxy.inject(faults.lose_reply, lambda request: request.method == "DELETE", times=1)
    assert store.write("a", None, if_equal=known).result().generation == b"\x02"


def test_a_lost_reply_and_then_another_write_is_an_unknown_outcome(bucket):
    store = bucket.kvstore()
    known = store.write("a", "old").result().generation
    bucket.proxy.inject(faults.lose_reply, is_write, times=1)
    bucket.proxy.inject(faults.before(lambda: bucket.put("a", b"theirs")), is_write, times=1)
    with pytest.raises(errors.UnknownOutcomeError, match=bucket.url):
        store.write("a", "new", if_equal=known).result()
    assert bucket.get("a") == b"theirs"


def test_an_array_merges_again_after_an_unknown_outcome(bucket):
    bucket.put_array(DATA, **CHUNKS)
    array = bucket.array()
    bucket.proxy.inject(faults.lose_reply, is_write, times=1)
    bucket.proxy.inject(faults.before(lambda: bucket.put("c/0", b"\7" * 32)), is_write, times=1)
    array[0] = 99
    assert bucket.get("c/0") == b"\x63" + b"\7" * 31


@pytest.mark.parametrize(
    "wait",
    [
        "ts.open(URL).result()",
        "ts.KvStore.open(URL).result()['a']",
        "ek.sources.ArrayRecordDataSource([URL + 'a', URL + 'b'])",
        "ek.sources.ParquetDataSource(URL + 'a@2')",
        "list(ek.experimental.TFRecordIterDataset(URL + 'a'))",
        "np.array(ts.open(SPEC).result())",
        "ek.patches({'x': ts.open(SPEC).result()}, shape=[4], count=9, seed=0, cache_bytes=999)[0]",
    ],
)
def test_ctrl_c_interrupts_a_wait(gcs, wait):
    gcs.put_array(DATA, chunk_layout=ts.ChunkLayout(chunk_shape=[2]))
    spec = {**gcs.array().spec().to_json(), "assume_metadata": True, "open": True}
    rule = gcs.proxy.inject(faults.stall, lambda request: "@" not in request.path)
    script = f"import einkorn.arrays as ts\nURL, SPEC = {gcs.url!r}, {spec}\n{wait}"
    with subprocess.Popen(command(script), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: rule.hits)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=10)[1]
        finally:
            process.kill()


def test_a_fork_reads_while_its_parent_has_requests_in_flight(s3):
    s3.put("a", b"value")
    script = f"""
        import warnings
        import einkorn.arrays as ts

        warnings.simplefilter("ignore", DeprecationWarning)
        store = ts.KvStore.open({s3.url!r}).result()
        for _ in range(5):
            reads = [store.read("a") for _ in range(20)]
            if (child := os.fork()) == 0:
                os._exit(store["a"] != b"value")
            print(os.waitpid(child, 0)[1], {{read.result().value for read in reads}})
    """
    assert run_script(script) == "0 {b'value'}\n" * 5
