"""Writes the type stub of the extension module: write_stub.py MODULE_FILE STUB_FILE."""

import importlib.util
import pathlib
import sys

from nanobind.stubgen import StubGen

spec = importlib.util.spec_from_file_location("_core", sys.argv[1])
assert spec is not None and spec.loader is not None
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
generator = StubGen(module)
generator.put(module)
pathlib.Path(sys.argv[2]).write_text(generator.get())
