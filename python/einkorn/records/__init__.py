"""Writing record files."""

from einkorn.records._array_record import ArrayRecordWriter

__all__ = ["ArrayRecordWriter"]
