"""Runs the C++ suite that every store must pass, on the servers."""

import os
import pathlib
import re
import subprocess

import pytest
from support.servers import quirks

TESTS = pathlib.Path(__file__).resolve().parents[3] / "build" / "dev" / "einkorn_tests"


def run_suite(url, names="*", **variables):
    """Returns the number of cases that passed."""
    if not TESTS.exists():
        pytest.skip(f"{TESTS} has not been built")
    result = subprocess.run(
        [TESTS, f"--test-case={names}AtUrl*"],
        env=os.environ | variables | {"EINKORN_TEST_STORE": url},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    return int(re.search(r"test cases: +(\d+)", result.stdout)[1])


@pytest.mark.parametrize("server", ["gcs", "s3", "moto"])
def test_a_bucket_passes_the_suite(server, request):
    bucket = request.getfixturevalue(server)
    # moto does not check and write in one step.
    assert run_suite(bucket.url, "a*" if server == "moto" else "*") >= 8
    assert bucket.proxy.requests


def test_a_web_server_passes_the_part_that_reads(http_folder):
    folder = f"{http_folder.path}/"
    assert run_suite(http_folder.url, "a store reads*", EINKORN_TEST_FOLDER=folder) >= 4


@pytest.mark.parametrize(
    ("server", "quirk", "names"),
    [
        ("moto", quirks.wants_no_quotes, "a*"),
        ("moto", quirks.not_implemented, "a store reads*"),
        ("s3", quirks.labelled("aws-chunked"), "a*"),
        ("s3", quirks.labelled("UTF-8"), "a store reads*"),
        ("s3", quirks.joins_parts_slowly(0), "a*"),
    ],
)
def test_a_bucket_with_a_quirk_passes_the_suite(server, quirk, names, request):
    bucket = request.getfixturevalue(server)
    rule = bucket.proxy.inject(quirk)
    assert run_suite(bucket.url, names) >= 4
    assert rule.hits


def test_objects_stored_as_gzip_pass_the_part_that_reads_one_version(gcs):
    gcs.proxy.inject(quirks.stored_as_gzip)
    assert run_suite(gcs.url, "a store reads the same*AtUrl*,a store reads ranges*") == 2


def test_a_web_server_that_redirects_passes_the_part_that_reads(http, http_folder):
    http.proxy.inject(quirks.redirects_to_a_copy)
    assert run_suite(http.url, "a store reads*", EINKORN_TEST_FOLDER=f"{http_folder.path}/") >= 4
