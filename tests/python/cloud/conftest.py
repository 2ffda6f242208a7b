"""A place on each kind of server, reached through a proxy that can spoil requests."""

import itertools
import os
import uuid

import pytest
from support.servers import programs
from support.servers.proxy import Proxy

import einkorn.arrays as ts


class Remote:
    """`url` leads through `proxy`. `put` and `get` go around both it and einkorn."""

    def __init__(self, driver, url, proxy, put, get):
        self.driver, self.url, self.proxy, self.put, self.get = driver, url, proxy, put, get

    def context(self, limit=None, cache=0, **retries):
        return ts.Context(
            {
                f"{self.driver}_request_retries": retries,
                f"{self.driver}_request_concurrency": {"limit": limit} if limit else {},
                "cache_pool": {"total_bytes_limit": cache},
            }
        )

    def kvstore(self, **options):
        return ts.KvStore.open(self.url, context=self.context(**options)).result()

    def put_array(self, data, *, driver="zarr3", **options):
        """Stores what a local array holds."""
        made = ts.open(
            {"driver": driver, "kvstore": "memory://", **options.pop("spec", {})},
            create=True,
            shape=data.shape,
            dtype=data.dtype,
            **options,
        ).result()
        made.write(data).result()
        for key in made.kvstore:
            self.put(key.decode(), made.kvstore[key])

    def array(self, **options):
        array = ts.open(self.url, context=self.context(**options)).result()
        self.proxy.clear()
        return array


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setenv("EINKORN_RETRY_DELAY", "0.002")
    monkeypatch.setenv("EINKORN_REQUEST_DEADLINE", "20")


@pytest.fixture
def http(http_folder, web_root):
    times = itertools.count(1_000_000_000)

    def put(key, data):
        path = http_folder.path / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        # The ETag of nginx tells only whole seconds apart.
        os.utime(path, (0, next(times)))

    with Proxy(web_root.url) as proxy:
        url = f"{proxy.url}/{http_folder.path.name}/"
        yield Remote("http", url, proxy, put, lambda key: (http_folder.path / key).read_bytes())


@pytest.fixture
def gcs(gcs_url, gcs_server, monkeypatch):
    prefix = gcs_url.removeprefix("gs://test/")
    with Proxy(gcs_server.url) as proxy:
        monkeypatch.setenv("TENSORSTORE_GCS_HTTP_URL", proxy.url)
        yield Remote(
            "gcs",
            gcs_url,
            proxy,
            lambda key, data: gcs_server.put("test", prefix + key, data),
            lambda key: gcs_server.buckets["test"][prefix + key].data,
        )
    gcs_server.buckets["test"].clear()
    gcs_server.sessions.clear()
    gcs_server.tokens, gcs_server.page_size = None, 1000


def in_s3(endpoint, monkeypatch):
    client, prefix = programs.s3_client(endpoint), uuid.uuid4().hex + "/"
    with Proxy(endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", programs.KEY_ID)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", programs.SECRET)
        # The trial of the server's conditions would take the faults that are meant for a write.
        ts.KvStore.open("s3://test/").result().write("absent", None, if_equal=b"\1old").result()
        proxy.clear()
        yield Remote(
            "s3",
            f"s3://test/{prefix}",
            proxy,
            lambda key, data: client.put_object(Bucket="test", Key=prefix + key, Body=data),
            lambda key: client.get_object(Bucket="test", Key=prefix + key)["Body"].read(),
        )


@pytest.fixture
def s3(minio_endpoint, monkeypatch):
    yield from in_s3(minio_endpoint, monkeypatch)


@pytest.fixture
def moto(moto_endpoint, monkeypatch):
    yield from in_s3(moto_endpoint, monkeypatch)


@pytest.fixture(params=["http", "gcs", "s3"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["gcs", "s3"])
def bucket(request):
    return request.getfixturevalue(request.param)
