"""The writers of record files."""

import math
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, Self

from einkorn import _core, errors
from einkorn._base.arguments import dtype_name


class _Writer:
    def __init__(self, path: str | os.PathLike[str], writer: Any) -> None:
        self._path, self._writer, self._process = path, writer, os.getpid()

    def close(self) -> None:
        """Finishes the file, and returns once it is on disk under its name."""
        self._writer.close()

    def is_open(self) -> bool:
        """Whether records can still be written."""
        return bool(self._writer.is_open())

    def ok(self) -> bool:
        """False once a failure or an exception has discarded the file."""
        return self.is_open() or bool(self._writer.is_closed())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._discard()

    def _discard(self) -> None:
        self._writer.discard()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # Another finalizer may yet close it. The report of failed writes comes after them all.
        if is_exiting():
            return
        # A forked child has only a copy, and its parent may yet close the file.
        if hasattr(self, "_writer") and self._process == os.getpid() and self.is_open():
            message = f"{self._path} was not written: its {type(self).__name__} was never closed"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class _RecordWriter(_Writer):
    def write(self, record: bytes | bytearray | memoryview | str) -> None:
        """Appends one record. A string is stored as UTF-8."""
        self._writer.write(record if isinstance(record, bytes) else _as_bytes(record, self))


class ArrayRecordWriter(_RecordWriter):
    """Writes an ArrayRecord file, which appears under its name only when it is whole.

    `options` is ArrayRecord's option string, such as "group_size:1,uncompressed". If an exception
    leaves the `with` block, no file is made. Nor is one if the writer is never closed, and the
    process then exits with 1.

        >>> import einkorn as ek
        >>> with ek.records.ArrayRecordWriter("memory://words.array_record") as writer:
        ...     writer.write(b"spelt")
        >>> ek.sources.ArrayRecordDataSource("memory://words.array_record")[0]
        b'spelt'
    """

    def __init__(self, path: str | os.PathLike[str], options: str = "") -> None:
        super().__init__(path, _core.ArrayRecordWriter(os.fsencode(path), options))


class TFRecordWriter(_RecordWriter):
    """Writes a TFRecord file, which appears under its name only when it is whole.

    With a `compression` of "gzip" or "zlib", the file can only be read in order. If an exception
    leaves the `with` block, no file is made. Nor is one if the writer is never closed, and the
    process then exits with 1.

        >>> import einkorn as ek
        >>> with ek.records.TFRecordWriter("memory://words.tfrecord") as writer:
        ...     writer.write(b"spelt")
        >>> ek.sources.TFRecordDataSource("memory://words.tfrecord")[0]
        b'spelt'
    """

    def __init__(self, path: str | os.PathLike[str], compression: str | None = None) -> None:
        super().__init__(path, _core.TFRecordWriter(os.fsencode(path), (compression or "").lower()))


class TokenFileWriter(_Writer):
    """Writes Megatron's .bin and .idx, which appear under their names only when both are whole.

    `path` is either of them, or their common start. If an exception leaves the `with` block, no
    files are made. Nor are they if the writer is never closed, and the process then exits with 1.

        >>> import einkorn as ek
        >>> with ek.records.TokenFileWriter("memory://words.bin", "uint16") as writer:
        ...     writer.write([4, 7, 9])
        >>> ek.sources.TokenFileDataSource("memory://words.idx")[0]
        {'tokens': array([4, 7, 9], dtype=uint16)}
    """

    def __init__(self, path: str | os.PathLike[str], dtype: Any) -> None:
        super().__init__(path, _core.TokenFileWriter(os.fsencode(path), str(dtype_name(dtype))))

    def write(self, ids: Any) -> None:
        """Appends one document. If an id does not fit the dtype, it raises and appends nothing."""
        # Ids that are not one block of memory are copied before the native writer counts them.
        if math.prod(getattr(ids, "shape", ())) >= 2**31:
            raise errors.LimitExceededError(
                "TokenFileWriter: a document must have under 2^31 tokens"
            )
        self._writer.write(ids)


def _as_bytes(record: bytearray | memoryview | str, writer: _RecordWriter) -> bytes:
    if isinstance(record, str):
        return record.encode()
    try:
        view = memoryview(record)
    except TypeError:
        view = None
    # The buffer of an array of objects holds their addresses.
    if view is None or view.format == "O":
        raise errors.WrongTypeError(
            f"{type(writer).__name__}: a record must be bytes, not {type(record).__name__}"
        )
    return view.tobytes()
