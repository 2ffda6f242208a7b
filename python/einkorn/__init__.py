"""Deterministic, resumable input pipelines and chunked arrays, at native speed."""

import importlib
from typing import Any

from einkorn import _core, errors, transforms

__version__: str = _core.version

_LAZY_MODULES = ("arrays", "ops", "records", "sources")

__all__ = ["errors", "transforms"]


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"einkorn.{name}")
    raise AttributeError(f"module 'einkorn' has no attribute {name!r}")
