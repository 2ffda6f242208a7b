"""Servers that speak S3's protocol, but do not check the conditions of a write as Amazon does."""

import numpy as np
import pytest
from support.servers import programs
from support.servers.proxy import Proxy
from support.servers.quirks import ignoring, not_implemented, wants_no_quotes

import einkorn.arrays as ts
from einkorn import errors


@pytest.fixture
def server(moto_endpoint, monkeypatch, tmp_path):
    """Gives a proxy that has the fault, and what opens an array there. moto checks no signature."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", programs.KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", programs.SECRET)
    with Proxy(moto_endpoint) as proxy:

        def open_array(**members):
            # What is learnt of this endpoint must not reach other tests, which may get its port.
            endpoint = f"http://localhost:{proxy.port}"
            store = {
                "driver": "s3",
                "bucket": "test",
                "path": f"{tmp_path}/"[1:],
                "endpoint": endpoint,
            }
            spec = {"driver": "zarr3", "kvstore": store | {"addressing_style": "path"} | members}
            layout = ts.ChunkLayout(chunk_shape=[4])
            return ts.open(
                spec, open=True, create=True, dtype="u1", shape=[10], chunk_layout=layout
            ).result()

        yield proxy, open_array


def is_put(request):
    return request.method == "PUT"


@pytest.mark.parametrize(
    ("fault", "checks_absence"),
    [
        (ignoring("if-match"), True),
        (ignoring("if-match", "if-none-match"), False),
        (not_implemented, False),
    ],
)
def test_only_a_write_that_merges_is_refused_where_it_could_undo_anothers(
    server, fault, checks_absence
):
    proxy, open_array = server
    proxy.inject(fault, is_put)
    array = open_array()
    assert (array[0].write(1).exception() is None) == checks_absence
    for value in (2, 3):
        array.write(value).result()
    generation = array.kvstore.read("c/0").result().stamp.generation
    proxy.clear(), proxy.inject(fault, is_put)
    for change in [
        lambda: array[1].write(4).result(),
        lambda: open_array()[1].write(4).result(),
        lambda: array.resize(exclusive_max=[20]).result(),
        lambda: array.attrs.update(unit="K"),
        lambda: array.kvstore.write("c/0", "", if_equal=generation).result(),
        lambda: ts.transact(lambda it: array.with_transaction(it)[1].write(4).result()),
    ]:
        with pytest.raises(errors.UnsupportedError, match='"use_conditional_write": false'):
            change()
    assert not any(map(is_put, proxy.requests))
    open_array(use_conditional_write=False)[1] = 4
    assert open_array().read().result().tolist() == [3, 4, *[3] * 8]
    assert list(array.kvstore) == [b"c/0", b"c/1", b"c/2", b"zarr.json"]


@pytest.mark.parametrize("fault", [ignoring(), wants_no_quotes])
def test_writers_of_one_chunk_lose_nothing_where_conditions_are_checked(server, fault):
    proxy, open_array = server
    proxy.inject(fault, is_put)
    array = open_array()
    array.write(9).result()
    for i in range(10):
        open_array()[i] = i
    np.testing.assert_array_equal(array, range(10))
    merges = [it for it in proxy.requests if is_put(it) and "/c/" in it.path and it.body][3:]
    assert len(merges) == 10 and all("if-match" in it.headers for it in merges)
