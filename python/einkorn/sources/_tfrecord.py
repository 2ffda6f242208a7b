"""The source of TFRecord files."""

import os
from collections.abc import Iterable

from einkorn import _core
from einkorn._base.paths import Path, list_paths, pin_paths
from einkorn.sources._native import NativeSource


class TFRecordDataSource(NativeSource):
    """The records of uncompressed TFRecord files, joined in the order given, as bytes.

    `paths` is one item or many: a path or URL, a glob, or "name@N". Each file is scanned once, and
    its index is kept in `index_dir`: by default under `$EINKORN_CACHE_DIR` or `~/.cache/einkorn`.

        >>> import einkorn as ek
        >>> with ek.records.TFRecordWriter("memory://grains.tfrecord") as writer:
        ...     for name in [b"einkorn", b"emmer", b"spelt"]:
        ...         writer.write(name)
        >>> ek.sources.TFRecordDataSource("memory://grains.tfrecord")[1]
        b'emmer'
    """

    def __init__(self, paths: Path | Iterable[Path], *, index_dir: Path | None = None) -> None:
        self._paths = list_paths(paths, "TFRecordDataSource")
        self._found_paths = pin_paths(self._paths, "TFRecordDataSource")
        self._index_dir = os.fsdecode(index_dir or "")
        # A missing or broken file is reported here, and not at the first read.
        len(self)

    def _make_source(self) -> _core.Source:
        paths = [os.fsencode(path) for path in self._found_paths]
        return _core.tfrecord_source(paths, os.fsencode(self._index_dir))
