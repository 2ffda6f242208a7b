"""Two private classes of Grain's, which MaxText extends to read from a file object of its own.

Its subclasses do not call these constructors, and set `_reader` themselves.
"""

from __future__ import annotations

from typing import Any, BinaryIO

from einkorn import _core
from einkorn._dataset.file_streams import TFRecordIterDataset as TFRecordIterDataset
from einkorn._engine.iterator import DatasetIterator
from einkorn.errors import CorruptDataError

_HEADER_BYTES, _CRC_BYTES, _PIECE_BYTES = 12, 4, 64 << 20


class _TFRecordReader:
    _reader: BinaryIO

    def __init__(self, path: str) -> None:
        self._reader = open(path, "rb")  # noqa: SIM115

    def __next__(self) -> bytes:
        offset = self.tell()
        if not (header := self._read(_HEADER_BYTES)):
            raise StopIteration
        try:
            length = _core.tfrecord_length(header, offset)
            framed = self._read(length + _CRC_BYTES)
            _core.check_tfrecord_payload(framed, length, offset)
        except CorruptDataError as error:
            name = getattr(self._reader, "name", "a TFRecord file")
            raise CorruptDataError(f"{name}: {error}") from None
        return framed[:-_CRC_BYTES]

    def _read(self, count: int) -> bytes:
        """In pieces, since the count is only what the file claims."""
        pieces = []
        while count > 0 and (piece := self._reader.read(min(count, _PIECE_BYTES))):
            pieces.append(piece)
            count -= len(piece)
        return b"".join(pieces)

    def seek(self, offset: int) -> None:
        self._reader.seek(offset)

    def tell(self) -> int:
        return self._reader.tell()

    def __del__(self) -> None:
        if hasattr(self, "_reader"):
            self._reader.close()


class _TFRecordDatasetIterator(DatasetIterator[bytes]):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._reader = _TFRecordReader(path)

    def __next__(self) -> bytes:
        return next(self._reader)

    def get_state(self) -> dict[str, Any]:
        return {"reader_offset": self._reader.tell()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._reader.seek(state["reader_offset"])
