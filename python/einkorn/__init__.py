"""Deterministic, resumable input pipelines and chunked arrays, at native speed.

>>> import einkorn as ek
>>> list(ek.MapDataset.range(6).shuffle(seed=0).batch(3))
[array([0, 4, 1]), array([2, 5, 3])]
"""

import importlib
from typing import TYPE_CHECKING, Any

from einkorn import _core, errors, transforms
from einkorn._base import exit as _exit  # noqa: F401
from einkorn._base.config import config
from einkorn._base.options import MultiprocessingOptions, ReadOptions
from einkorn._base.record import Record, RecordMetadata
from einkorn._dataset.iter_dataset import IterDataset
from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.iterator import DatasetIterator

if TYPE_CHECKING:
    from einkorn import (
        checkpoint,
        constants,
        experimental,
        multiprocessing,
        ops,
        records,
        samplers,
        sharding,
        sources,
    )
    from einkorn._base.replacing import replace_grain, replace_tensorstore
    from einkorn._dataset.patches import patches
    from einkorn._loader.data_loader import DataLoader, DataLoaderIterator, load
    from einkorn._saving.dumping import dumps
    from einkorn._saving.loading import loads
    from einkorn._saving.registered import register_transform
    from einkorn.ops._plugins import load_plugin

__version__: str = _core.version
__version_info__ = tuple(int(part) for part in __version__.split("."))

__all__ = [
    "DataLoader",
    "DataLoaderIterator",
    "DatasetIterator",
    "IterDataset",
    "MapDataset",
    "MultiprocessingOptions",
    "ReadOptions",
    "Record",
    "RecordMetadata",
    "checkpoint",
    "config",
    "constants",
    "dumps",
    "errors",
    "experimental",
    "load",
    "load_plugin",
    "loads",
    "multiprocessing",
    "ops",
    "patches",
    "python",
    "records",
    "register_transform",
    "replace_grain",
    "replace_tensorstore",
    "samplers",
    "sharding",
    "sources",
    "transforms",
]


# The rest is imported on first use, since every worker process pays for `import einkorn`.
_MODULES = {
    "DataLoader": "_loader.data_loader",
    "DataLoaderIterator": "_loader.data_loader",
    "dumps": "_saving.dumping",
    "load": "_loader.data_loader",
    "load_plugin": "ops._plugins",
    "loads": "_saving.loading",
    "patches": "_dataset.patches",
    "register_transform": "_saving.registered",
    "replace_grain": "_base.replacing",
    "replace_tensorstore": "_base.replacing",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"einkorn.{_MODULES[name]}"), name)
    if name in __all__ or name in ("arrays", "beam", "dask"):
        return importlib.import_module(f"einkorn.{name}")
    raise AttributeError(f"module 'einkorn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
