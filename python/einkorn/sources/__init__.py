"""Random-access data sources."""

from typing import TYPE_CHECKING, Any

from einkorn.sources._array import ArrayDataSource
from einkorn.sources._array_record import ArrayRecordDataSource
from einkorn.sources._simple import RandomAccessDataSource, RangeDataSource

if TYPE_CHECKING:
    from einkorn.sources._shared_memory import SharedMemoryDataSource

__all__ = [
    "ArrayDataSource",
    "ArrayRecordDataSource",
    "RandomAccessDataSource",
    "RangeDataSource",
    "SharedMemoryDataSource",
]


# `multiprocessing` is slow to import, and few programs use this source.
def __getattr__(name: str) -> Any:
    if name != "SharedMemoryDataSource":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from einkorn.sources._shared_memory import SharedMemoryDataSource

    return SharedMemoryDataSource
