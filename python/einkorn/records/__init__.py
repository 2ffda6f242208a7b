"""Writing record files."""

from einkorn.records._array_record import ArrayRecordWriter
from einkorn.records._example import encode_example

__all__ = ["ArrayRecordWriter", "encode_example"]
