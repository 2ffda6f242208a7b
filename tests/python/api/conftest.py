"""Builds C++ projects outside the source tree, as a user of the package would."""

import pathlib
import shutil
import subprocess
import sys

import pytest

import einkorn as ek

ROOT = pathlib.Path(__file__).resolve().parents[3]


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="session")
def build_project(tmp_path_factory):
    """Returns the build folder. Without a `prefix`, einkorn comes from the Python package."""
    package = output_of(sys.executable, "-m", "einkorn", "config", "--cmake-dir").strip()

    def build(project, prefix=None, options=()):
        folder = tmp_path_factory.mktemp("project") / "my project"
        shutil.copytree(ROOT / project, folder)
        place = f"-DCMAKE_PREFIX_PATH={prefix}" if prefix else f"-Deinkorn_DIR={package}"
        flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
        options = "-G", "Ninja", place, flags, *options
        output_of("cmake", "-S", folder, "-B", folder / "build", *options)
        output_of("cmake", "--build", folder / "build")
        return folder / "build"

    return build


@pytest.fixture(scope="session")
def plugin_path(build_project):
    return build_project("examples/plugin") / "libmy_ops.so"


@pytest.fixture(scope="session")
def plugin(plugin_path):
    return ek.load_plugin(plugin_path)
