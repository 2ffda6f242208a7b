"""Random-access data sources."""

from einkorn.sources._array import ArrayDataSource
from einkorn.sources._array_record import ArrayRecordDataSource

__all__ = ["ArrayDataSource", "ArrayRecordDataSource"]
