"""The writer of ArrayRecord files."""

import os
import warnings
from typing import Self

from einkorn import _core, errors


class ArrayRecordWriter:
    """Writes an ArrayRecord file, which appears under its name only when it is whole.

    `options` is ArrayRecord's option string, such as "group_size:1,uncompressed". If an exception
    leaves the `with` block, or the writer is dropped without `close()`, no file is made.

        >>> import einkorn as ek
        >>> with ek.records.ArrayRecordWriter("memory://words.array_record") as writer:
        ...     writer.write(b"spelt")
        >>> ek.sources.ArrayRecordDataSource("memory://words.array_record")[0]
        b'spelt'
    """

    def __init__(self, path: str | os.PathLike[str], options: str = "") -> None:
        self._path = path
        self._writer = _core.ArrayRecordWriter(os.fsencode(path), options)

    def write(self, record: bytes | bytearray | memoryview | str) -> None:
        """Appends one record. A string is stored as UTF-8."""
        self._writer.write(record if isinstance(record, bytes) else _as_bytes(record))

    def close(self) -> None:
        """Finishes the file, and returns once it is on disk under its name."""
        self._writer.close()

    def is_open(self) -> bool:
        """Whether records can still be written."""
        return self._writer.is_open()

    def ok(self) -> bool:
        """False once a failure or an exception has discarded the file."""
        return self._writer.is_open() or self._writer.is_closed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._writer.discard()

    def __del__(self) -> None:
        if hasattr(self, "_writer") and self.is_open():
            message = f"{self._path} was not written: its ArrayRecordWriter was never closed"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _as_bytes(record: bytearray | memoryview | str) -> bytes:
    if isinstance(record, str):
        return record.encode()
    try:
        view = memoryview(record)
    except TypeError:
        view = None
    # The buffer of an array of objects holds their addresses.
    if view is None or view.format == "O":
        raise errors.WrongTypeError(
            f"ArrayRecordWriter: a record must be bytes, not {type(record).__name__}"
        )
    return view.tobytes()
