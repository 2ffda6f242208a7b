"""Random-access data sources."""

import importlib
from typing import TYPE_CHECKING, Any

from einkorn.sources import _classes
from einkorn.sources._array import ArrayDataSource as ArrayDataSource
from einkorn.sources._array_record import ArrayRecordDataSource as ArrayRecordDataSource
from einkorn.sources._classes import *  # noqa: F403
from einkorn.sources._folder import FolderDataSource as FolderDataSource
from einkorn.sources._protocol import RandomAccessDataSource as RandomAccessDataSource
from einkorn.sources._tfds import TFDSDataSource as TFDSDataSource

if TYPE_CHECKING:
    from einkorn.sources._hugging_face import HuggingFaceDataSource as HuggingFaceDataSource
    from einkorn.sources._parquet import ParquetDataSource as ParquetDataSource
    from einkorn.sources._shared_memory import SharedMemoryDataSource as SharedMemoryDataSource

# These are imported on first use, since every worker process pays for `import einkorn`.
_MODULES = {
    "HuggingFaceDataSource": "_hugging_face",
    "ParquetDataSource": "_parquet",
    "SharedMemoryDataSource": "_shared_memory",
}

__all__ = ["ArrayDataSource", "ArrayRecordDataSource", "RandomAccessDataSource", "TFDSDataSource"]
__all__ += ["FolderDataSource", *_classes.__all__, *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
