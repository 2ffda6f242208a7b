"""Writing record files."""

from einkorn.records._example import encode_example
from einkorn.records._writers import ArrayRecordWriter, TFRecordWriter, TokenFileWriter

__all__ = ["ArrayRecordWriter", "TFRecordWriter", "TokenFileWriter", "encode_example"]
