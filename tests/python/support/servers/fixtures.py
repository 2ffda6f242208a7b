"""The servers as fixtures. Each starts on first use, and lasts for the session.

`s3_url`, `gcs_url` and `http_folder` give a test an empty place, and set the variables that lead
bare URLs to it.
"""

import dataclasses
import pathlib
import uuid

import pytest

from . import programs

GCS_VARIABLES = ["TENSORSTORE_GCS_HTTP_URL", "STORAGE_EMULATOR_HOST"]


@dataclasses.dataclass
class WebFolder:
    """What is put in `path` is served at `url`, which ends with "/"."""

    path: pathlib.Path
    url: str


def require_program(name):
    if programs.find_program(name) is None:
        pytest.skip(f"{name} is not installed; ./dev test installs it where it can")


@pytest.fixture(scope="session")
def minio_endpoint(tmp_path_factory):
    require_program("minio")
    with programs.minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture(scope="session")
def moto_endpoint():
    pytest.importorskip("moto")
    with programs.moto() as url:
        yield url


@pytest.fixture(scope="session")
def gcs_server():
    from .gcs import FakeGcs

    with FakeGcs() as server:
        yield server


@pytest.fixture(scope="session")
def web_root(tmp_path_factory):
    require_program("nginx")
    root = tmp_path_factory.mktemp("www")
    with programs.nginx(tmp_path_factory.mktemp("nginx"), root) as url:
        yield WebFolder(root, url + "/")


@pytest.fixture
def s3_url(minio_endpoint, monkeypatch):
    """Such as "s3://test/5f3a/"."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio_endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", programs.KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", programs.SECRET)
    return f"s3://test/{uuid.uuid4().hex}/"


@pytest.fixture
def gcs_url(gcs_server, monkeypatch):
    """Such as "gs://test/5f3a/"."""
    for name in GCS_VARIABLES:
        monkeypatch.setenv(name, gcs_server.url)
    return f"gs://test/{uuid.uuid4().hex}/"


@pytest.fixture
def http_folder(web_root):
    name = uuid.uuid4().hex
    (web_root.path / name).mkdir()
    return WebFolder(web_root.path / name, f"{web_root.url}{name}/")
