"""Keeps every test off the network, and finds the public test files."""

import os
import pathlib
import signal

import pytest
from hypothesis import HealthCheck, settings
from support.offline import OFFLINE
from support.servers.fixtures import *  # noqa: F403

# The developer's own accounts and proxies are none of the tests' business.
for name in list(os.environ):
    if name.startswith(("AWS_", "GOOGLE_")) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)

os.environ.update(
    OFFLINE,
    JAX_PLATFORMS="cpu",
    XLA_FLAGS="--xla_force_host_platform_device_count=8",
)

# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would too.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of other people's test files, which lies beside the checkout."""
    folder = pathlib.Path(__file__).resolve().parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public test files are not at {folder}")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Keeps the indices of TFRecord files out of the user's own cache."""
    os.environ["EINKORN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
