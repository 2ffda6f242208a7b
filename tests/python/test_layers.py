"""The checks of tools/check_layers.py find what they are for."""

import importlib
import pathlib
import subprocess

import pytest


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).resolve().parents[2] / "tools")
    return importlib.import_module("check_layers")


@pytest.fixture
def faults_of(tool, tmp_path):
    def find(files):
        for name, text in ({"__init__": ""} | files).items():
            file = tmp_path / "einkorn" / f"{name}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return tool.check_python_layers.find_faults(tmp_path / "einkorn")

    return find


@pytest.mark.parametrize(
    "back",
    [
        "import einkorn.ops.a",
        "from einkorn.ops import a",
        "from einkorn.ops.a import name",
        "from . import a",
        "from .a import name",
        "def f():\n    from einkorn.ops import a",
        "if TYPE_CHECKING:\n    from einkorn.ops.a import name",
    ],
)
def test_a_circle_is_found_however_it_is_imported(faults_of, back):
    files = {"ops/__init__": "", "ops/a": "from einkorn.ops import b"}
    assert faults_of(files | {"ops/b": "from einkorn import _core"}) == []
    [fault] = faults_of(files | {"ops/b": back})
    assert "circle" in fault and "einkorn.ops.a -> einkorn.ops.b" in fault


def test_a_name_of_the_package_makes_a_circle_and_a_module_of_it_does_not(faults_of):
    files = {"__init__": "from einkorn.dask import read", "errors": ""}
    assert faults_of(files | {"dask": "from einkorn import errors"}) == []
    [fault] = faults_of(files | {"dask": "from einkorn import read"})
    assert "circle" in fault


def test_a_folder_imports_only_those_before_it(faults_of):
    assert faults_of({"_base/a": "", "sources/b": "import einkorn._base.a"}) == []
    assert faults_of({"_base/a": "import einkorn.sources.b", "sources/b": "", "_loose": ""}) == [
        "einkorn._base.a must not import einkorn.sources.b",
        "einkorn._loose has no place in tools/check_python_layers.py",
    ]


def test_a_folder_has_at_most_32_files(tool, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    for folder, count in {"cpp/full": 32, "cpp/full/inner": 1, "python/crowded": 33}.items():
        (tmp_path / folder).mkdir(parents=True)
        for number in range(count):
            (tmp_path / folder / f"{number}.txt").touch()
    assert tool.find_crowded_folders(tmp_path) == [
        "python/crowded has 33 files, and the most is 32"
    ]
