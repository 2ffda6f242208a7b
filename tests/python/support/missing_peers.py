"""A pytest plug-in that skips each test which uses a peer that is not installed.

The other tests of its file still run. It is for interpreters that the peers have no wheels for.
"""

import builtins
import importlib.util
import pathlib
import re

import pytest

TESTS = str(pathlib.Path(__file__).resolve().parents[1])
PEERS = """apache_beam array_record cloudvolume cv2 datasets distributed gigatoken grain keras moto
    optax orbax ray safetensors soxr tensorflow tensorflow_datasets tensorstore torch
    webdataset"""
MISSING = {name for name in PEERS.split() if importlib.util.find_spec(name) is None}
# How Python and einkorn say so.
COMPLAINT = re.compile(r"No module named \W*(\w+)|needs (\w+)[;:] (?:install it with: )?pip")


def skip(peer):
    pytest.skip(f"{peer} is not installed", allow_module_level=True)


class Missing:
    """Stands for a peer, or for a name in it, in a file that has imported it."""

    is_collecting = False

    def __init__(self, peer):
        self.__name__ = peer

    def __call__(self, *_, **__):
        skip(self.__name__)

    def __getattr__(self, name):
        # pytest looks for its own marks on everything in a file.
        if name.startswith(("__", "_pytest", "pytest")):
            raise AttributeError(name)
        return self if Missing.is_collecting else self()

    __dir__ = __getitem__ = __iter__ = __mro_entries__ = __call__


def skip_if_for_a_peer(report, text, path):
    named = {"".join(found).lower() for found in COMPLAINT.findall(text)}
    if peers := named & MISSING:
        report.outcome, report.longrepr = "skipped", (path, 0, f"{min(peers)} is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    plain_import = builtins.__import__

    def import_or_stand_in(name, globals=None, locals=None, fromlist=(), level=0):
        if str((globals or {}).get("__file__")).startswith(TESTS):
            if (peer := name.partition(".")[0]) in MISSING:
                return Missing(peer)
            if "orbax" in MISSING and "CheckpointRestore" in (fromlist or ()):
                skip("orbax")
        return plain_import(name, globals, locals, fromlist, level)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "__import__", import_or_stand_in)
        patch.setattr(Missing, "is_collecting", True)
        report = yield
    if report.failed:
        skip_if_for_a_peer(report, str(report.longrepr), str(collector.path))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The import may also fail inside the test, or in a program or an example that it runs."""
    report = yield
    if report.failed:
        printed = report.capstdout + report.capstderr
        skip_if_for_a_peer(report, f"{call.excinfo.value}\n{printed}", str(item.path))
    return report
