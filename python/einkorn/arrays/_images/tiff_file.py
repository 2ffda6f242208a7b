"""One series of one TIFF file as an array. tifffile finds the pixels, and decodes packed ones."""

import contextlib
import io
import json
import math
import os
from collections.abc import Iterator
from typing import Any

from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._stores.adapter import Answer, Span
from einkorn._stores.for_zarr import ZarrAdapter
from einkorn.arrays._array import TensorStore, open_now
from einkorn.arrays._kvstore import KvStore, kvstore_over
from einkorn.arrays._spec import Spec
from einkorn.arrays._views import array

# A larger plane is read in bands of rows.
_BAND_BYTES = 4 << 20
# A smaller strip or tile is decoded faster than it is handed to a thread.
_THREAD_BYTES = 32 << 10


def version_of_file(file: KvStore) -> bytes:
    version: bytes = file._native.read(b"", None, 0, 0)[0]
    if not version:
        raise errors.NotFoundError(f"{file._name()} does not exist")
    return version


class _StoredFile(io.RawIOBase):
    def __init__(self, file: KvStore) -> None:
        self._file, self._size, self._position = file, file._native.size() or 0, 0
        self.name = file.path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        begin = min(self._position, self._size)
        end = min(begin + len(buffer), self._size)
        data = self._file._native.read(b"", None, begin, end)[1] or b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextlib.contextmanager
def _blaming(file: KvStore) -> Iterator[None]:
    """tifffile and its codecs raise errors of many kinds for damage."""
    try:
        yield
    except (errors.Error, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and (error.errno or not file._native.is_local()):
            raise
        kind = errors.UnsupportedError if "imagecodecs" in str(error) else errors.CorruptDataError
        raise kind(f"cannot read {file._name()}: {error}") from error


@contextlib.contextmanager
def open_tiff_file(file: KvStore) -> Iterator[Any]:
    tifffile = import_extra("tifffile", "tiff", "reading TIFF")
    version_of_file(file)
    # With a path, tifffile finds the other files of an OME series, and opens each only when needed.
    given = file.path if file._native.is_local() else io.BufferedReader(_StoredFile(file), 64 << 10)
    with _blaming(file), tifffile.TiffFile(given) as tiff:
        yield tiff


class _DecodingAdapter(ZarrAdapter):
    # tifffile gives None for a tile that is not stored, and a KeyError for damage.
    absences = ()

    def __init__(self, store: Any, file: KvStore) -> None:
        super().__init__(store, False)
        self.read_only, self.name, self._file = True, file._name(), file
        self._stamp = self._look()

    def _look(self) -> Any:
        if not self._file._native.is_local():
            return None
        status = os.stat(self._file.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    async def open(self, key: str, wants_whole: bool, wants_small: bool) -> Answer | None:
        return await self.read(key, None, "")

    async def read(self, key: str, span: Span, version: str) -> Answer | None:
        if self._look() != self._stamp:
            raise errors.ConflictError(f"{self.name} has changed since it was opened")
        with _blaming(self._file):
            return await super().read(key, span, version)


def _open_chunks(store: KvStore, metadata: dict[str, Any]) -> TensorStore:
    driver = "zarr3" if metadata.get("zarr_format") == 3 else "zarr"
    spec = Spec({"driver": driver, "kvstore": store, "metadata": metadata, "assume_metadata": True})
    return open_now(spec, True, False)


def check_whole(file: KvStore, tiff: Any, series: Any) -> None:
    """tifffile only logs that a stack is cut short, and gives the planes that are left."""
    if (
        series.dataoffset is not None
        and series.size > series.keyframe.size
        and series.kind != "generic"
    ):
        return
    promised = tiff.imagej_metadata.get("images", 1) if tiff.is_imagej else 1
    is_cut = series.kind != "imagej" and promised > len(tiff.pages)
    # These formats have offsets that do not fit their fields.
    if not (tiff.is_scanimage or tiff.is_ndpi or tiff.is_lsm):
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        is_cut = is_cut or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
    if is_cut:
        raise errors.CorruptDataError(f"{file._name()} is cut short: some of its pages are missing")


def files_of(file: KvStore, series: int) -> list[KvStore]:
    """The file, and any others that have planes of its OME series."""
    if not file._native.is_local():
        return [file]
    with open_tiff_file(file) as tiff:
        pages = tiff.series[series] if tiff.is_ome and tiff.series[series].is_multifile else ()
        paths = {page.parent.filehandle.path for page in pages if page is not None}
        others = sorted(paths - {tiff.filehandle.path})
    return [file, *(KvStore.open({"driver": "file", "path": path}).result() for path in others)]


def _find_planes(series: Any) -> tuple[list[int], int] | None:
    """The offsets of runs of plain pixels, which follow each other in C order, and their size."""
    first = series.keyframe
    if series.is_multifile or first.parent is not series.parent or series.transform is not None:
        return None
    # A large ImageJ stack has only one page.
    if series.dataoffset is not None:
        return [series.dataoffset], series.size
    if not first.is_final or series.is_truncated:
        return None
    pages = list(series)
    if not all(page is not None and page.is_contiguous for page in pages):
        return None
    for page in pages:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if list(ends)[:-1] != list(page.dataoffsets[1:]):
            return None
    return [page.dataoffsets[0] for page in pages], first.size


def _open_plain(file: KvStore, series: Any) -> TensorStore | None:
    planes, shape = _find_planes(series), list(series.shape)
    if planes is None or len(planes[0]) * planes[1] != series.size:
        return None
    (offsets, run), item = planes, series.dtype.itemsize
    if series.size * item > (file._native.size() or 0):
        raise errors.CorruptDataError(f"{file._name()} is cut short")
    # A chunk is a band along `axis`, with all of the dimensions after that.
    most = max(min(_BAND_BYTES // item, series.keyframe.size, run), 1)
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= most)
    row = math.prod(shape[axis + 1 :])
    rows = min(most // row, shape[axis])
    plane = row * shape[axis]
    if rows == 1 and run % plane:
        plane = row
    if run % plane:
        return None
    chunks = [1] * axis + [rows, *shape[axis + 1 :]]
    starts = [first + at * item for first in offsets for at in range(0, run, plane)]
    grid = [-(-size // chunk) for size, chunk in zip(shape, chunks, strict=True)]
    store = _core.plane_store(file._native, starts, plane * item, rows * row * item, grid)
    dtype = series.dtype.newbyteorder(series.parent.byteorder).str
    metadata = {"shape": shape, "chunks": chunks, "dtype": dtype, "compressor": None}
    return _open_chunks(kvstore_over(store), metadata)


def open_pixels(file: KvStore, series: Any) -> TensorStore:
    """Uncompressed planes are read without Python."""
    if not series.shape or not series.size:
        return array(series.asarray().reshape(series.shape), write=False)
    if (plain := _open_plain(file, series)) is not None:
        return plain
    import_extra("zarr", "tiff", "reading compressed TIFF")
    is_worth_threads = math.prod(series.keyframe.chunks) * series.dtype.itemsize >= _THREAD_BYTES
    decoded = import_extra("tifffile.zarr", "tiff", "reading TIFF").ZarrTiffStore(
        series, multiscales=False, maxworkers=_core.core_count() if is_worth_threads else 1
    )
    store = kvstore_over(_core.python_store(_DecodingAdapter(decoded, file)))
    # The last tifffile for Python 3.11 describes its chunks in Zarr v2, and later ones in v3.
    metadata = json.loads(store[".zarray" if ".zarray" in store else "zarr.json"])
    metadata.pop("dimension_names", None)
    return _open_chunks(store, metadata)
