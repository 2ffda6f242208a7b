"""Works out what is at a path or URL."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import zlib
from collections.abc import Sequence
from typing import Any

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._base.paths import check_shards, pin_paths, select_paths, without_range
from einkorn._base.unfinished import MARKER
from einkorn._cli import records
from einkorn._cli.checkpoints import Checkpoints
from einkorn._cli.image_folder import ImageFolder
from einkorn._cli.json_lines import JsonLines
from einkorn._cli.media import MEDIA_NAME, MediaFiles, is_media
from einkorn.arrays._images.tiff import natural_order
from einkorn.arrays._kvstore import open_folder


@dataclasses.dataclass
class SavedPipeline:
    url: str
    text: bytes


# The formats that need more than their source.
_OWN_READERS: dict[str, type[records.RecordFiles]] = {
    "JSON Lines": JsonLines,
    "Parquet": records.ParquetRows,
    "TFRecord": records.TFRecords,
    "tokens": records.TokenFiles,
    "WebDataset": records.TarSamples,
}
[_TOKENS] = (format for format in _core.RecordFormat.all() if format.name == "tokens")


def find(urls: Sequence[str]) -> Any:
    """Returns an array, a group, `Records`, `Checkpoints` or a `SavedPipeline`.

    Several URLs must all be record files, or all TIFF.
    """
    if len(urls) > 1 and all(map(_is_tiff, urls)):
        return ts.open_tiff(
            [it for url in urls for it in sorted(pin_paths([url], ""), key=natural_order)]
        )
    found = [_find_one(url) for url in urls]
    if len(found) == 1:
        return found[0]
    for url, thing in zip(urls, found, strict=True):
        if not isinstance(thing, records.RecordFiles) or thing.format.name != found[0].format.name:
            raise errors.InvalidArgumentError(
                f"several inputs must be record files of one format, and {url} is not like the rest"
            )
    paths = [path for thing in found for path in thing.paths]
    return _open_records(found[0].format, paths, [path for thing in found for path in thing.given])


def _find_one(url: str) -> Any:
    if url.lstrip().startswith("{"):
        spec = json.loads(url)
        return ts.open(spec, read=True).result()
    if "://" in url and "|" in url and not re.search(r"\|(zip|ocdbt)(:[^|]*)?$", url):
        return ts.open(url, read=True).result()
    if url.endswith("/") or os.path.isdir(url):
        return _find_in_folder(url)
    if checkpoint := Checkpoints.find_named(url):
        return checkpoint
    try:
        return _find_files(url)
    except errors.Error:
        # On a server, a folder's URL need not end with "/".
        if "://" in url:
            with contextlib.suppress(errors.NotFoundError, errors.PermissionDeniedError):
                return _find_in_folder(url)
        raise


def _open_records(
    format: _core.RecordFormat, paths: list[str], given: list[str]
) -> records.RecordFiles:
    return _OWN_READERS.get(format.name, records.RecordFiles)(format, paths, given)


def _format_by_content(head: bytes) -> _core.RecordFormat | None:
    """It looks inside zlib's streams, which only TFRecord has."""
    if format := _core.RecordFormat.by_start(head):
        return format
    with contextlib.suppress(zlib.error):
        if inner := zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(head, 512):
            return _format_by_content(inner)
    return None


def _first_file(pattern: str) -> _core.StoredFile:
    return _core.find_stored_files(os.fsencode(pattern))[0]


def _read_start(file: _core.StoredFile, most: int) -> bytes:
    count = min(file.size(), most)
    return bytes(file.read([(0, count)])[0]) if count else b""


def _is_tiff(url: str) -> bool:
    with contextlib.suppress(errors.Error):
        return _core.image_format(_read_start(_first_file(url), 16)) == "TIFF"
    return False


def _is_megatrons(index: str) -> bool:
    with contextlib.suppress(errors.NotFoundError, errors.PermissionDeniedError):
        return _read_start(_first_file(index), 7) == b"MMIDIDX"
    return False


def _find_files(url: str) -> Any:
    try:
        return _find_by_contents(url)
    except errors.NotFoundError:
        if "?" in url or not _is_megatrons(url + ".idx"):
            raise
        return _find_by_contents(url + ".idx")


def _find_by_contents(url: str) -> Any:
    pattern = without_range(url)
    first = _first_file(pattern)
    head = _read_start(first, 4096)
    by_name = _core.RecordFormat.by_name(first.name())
    if _core.image_format(head) == "TIFF":
        return ts.open_tiff(url)
    if head.startswith(b"PK\3\4") and (node := open_node(open_folder(url))) is not None:
        return node
    if _core.RecordFormat.by_start(head) is None and not is_media(head):
        with contextlib.suppress(errors.CorruptDataError):
            head = _core.plain_start(os.fsencode(pin_paths([pattern], "")[0]))
    stem = (
        pin_paths([pattern], "")[0].removesuffix(".bin") if first.name().endswith(b".bin") else ""
    )
    is_tokens = head.startswith(b"\x93NUMPY") or (stem and _is_megatrons(stem + ".idx"))
    format = _TOKENS if is_tokens else _format_by_content(head) or by_name
    if format is None and (is_media(head) or MEDIA_NAME.search(os.fsdecode(first.name()))):
        return MediaFiles(pin_paths([url], ""))
    if format is None:
        with contextlib.suppress(errors.Error):
            if checkpoint := Checkpoints.find(ts.KvStore.open(url).result()):
                return checkpoint
        raise errors.UnsupportedError(
            f"{os.fsdecode(first.name())} is in no format that is read here: "
            f"{_core.guess_format(head)}"
        )
    if format.name == "JSON Lines" and by_name is None and _is_pipeline(first, head):
        return SavedPipeline(url, read_pipeline(url))
    return _open_records(format, [url] if pattern != url else pin_paths([url], ""), [url])


def _is_pipeline(file: _core.StoredFile, head: bytes) -> bool:
    """Its keys may have any order. One that is damaged is known by its first."""
    if re.match(rb'[^{]*\{\s*"einkorn"\s*:\s*\d', head):
        return True
    if file.size() > _core.max_saved_bytes:
        return False
    try:
        tree = json.loads(_read_start(file, file.size()))
    except (ValueError, RecursionError):
        return False
    return "einkorn" in tree and bool(tree.keys() & {"dataset", "data_loader", "transform"})


def read_pipeline(url: str) -> bytes:
    file = _first_file(url)
    if file.size() > _core.max_saved_bytes:
        raise errors.LimitExceededError(f"{url} is too large for a saved pipeline")
    return _read_start(file, file.size())


def open_node(folder: ts.KvStore) -> Any:
    """Returns the array or the group that is there, or None."""
    try:
        return ts.open({"driver": "auto"}, kvstore=folder, read=True).result()
    except (errors.NotFoundError, errors.InvalidArgumentError) as error:
        with contextlib.suppress(errors.NotFoundError, errors.InvalidArgumentError):
            return ts.open_group(folder)
        if isinstance(error, errors.NotFoundError):
            return None
        raise


def is_whole_volume(url: str, found: Any) -> bool:
    """Whether `url` names a precomputed volume, and not one scale or a view of it."""
    spec = json.loads(url) if url.lstrip().startswith("{") else {}
    return (
        isinstance(found, ts.TensorStore)
        and not spec.keys() & {"scale_index", "scale_metadata", "transform", "schema"}
        and "scale_index" in found.spec()._json
    )


def _walk(root: str, inner: str = "", above: tuple[str, ...] = ()) -> list[str]:
    """Like a store's listing, but it follows links to folders."""
    if (real := os.path.realpath(root + inner)) in above or not os.path.isdir(real):
        return []
    keys = []
    for entry in list(os.scandir(real)):
        if not entry.name.startswith("."):
            key = inner + entry.name
            keys += _walk(root, key + "/", (*above, real)) if entry.is_dir() else [key]
    return sorted(keys)


def _paths_in(folder: ts.KvStore, url: str, keys: list[str]) -> list[str]:
    return [(folder + key).url if "://" in url else os.path.join(url, key) for key in keys]


def _find_in_folder(url: str) -> Any:
    folder = open_folder(url)
    if (node := open_node(folder)) is not None:
        return node
    if checkpoints := Checkpoints.find(folder) or Checkpoints.find_steps(folder):
        return checkpoints
    if MARKER in folder:
        raise errors.CorruptDataError(
            f"{url} is a conversion that was stopped; run it again to finish it"
        )
    try:
        if images := ImageFolder.find(folder, url):
            return images
        is_local = folder._native.is_local()
        keys = _walk(folder.path) if is_local else list(map(os.fsdecode, folder.list().result()))
    except errors.UnsupportedError:
        raise errors.NotFoundError(f"there is no file, array or group at {url}") from None
    keys = [key for key in keys if not re.search(r"(^|/)(\.|__MACOSX/)", key)]
    kinds = {
        key: format
        for key in select_paths(keys, "", "**")
        if (format := _core.RecordFormat.by_name(os.fsencode(key)))
    }
    if not kinds:
        pairs = {*keys} & {
            key.removesuffix(".idx") + ".bin" for key in keys if key.endswith(".idx")
        }
        kinds = dict.fromkeys(sorted(pairs), _TOKENS)
    if not kinds and (clips := list(filter(MEDIA_NAME.search, keys))):
        return MediaFiles(_paths_in(folder, url, clips))
    if len({format.name for format in kinds.values()}) != 1:
        what = (
            "record files of several formats"
            if kinds
            else "no array, group, checkpoint, records or images"
        )
        raise (errors.InvalidArgumentError if kinds else errors.NotFoundError)(
            f"{url} holds {what}"
        )
    paths = _paths_in(folder, url, list(kinds))
    check_shards(paths)
    found = _open_records(next(iter(kinds.values())), paths, [url.rstrip("/") + "/"])
    found.has_splits = any(key.endswith("dataset_info.json") for key in keys)
    return found
