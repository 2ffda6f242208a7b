"""Which Parquet files some paths stand for, and the columns that their folders' names hold."""

import contextlib
import itertools
import os
import re
import urllib.parse
from collections.abc import Sequence
from typing import Any, NamedTuple

from einkorn import _core, errors
from einkorn._base.paths import (
    absolute,
    check_shards,
    folder_of_pattern,
    is_web_url,
    pin_files,
    pin_paths,
    select_paths,
    shown,
)
from einkorn.sources._parquet_file import ParquetFile, Partition

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Found(NamedTuple):
    """A path as `pin_paths` gives it, or one on a filesystem."""

    path: str
    partition: Partition


def find_parquet(
    user: str, paths: Sequence[str], filesystem: Any, partition_columns: bool
) -> list[Found]:
    """A folder stands for each Parquet file under it."""
    names: list[str] = []
    roots = []
    try:
        for path in paths:
            own, root = _find_stored(path) if filesystem is None else _find_on(filesystem, path)
            names += own
            roots.append(root)
    except errors.Error as error:
        raise type(error)(f"{user}: {error}") from None
    if not partition_columns:
        return [Found(name, {}) for name in names]
    is_escaped = [filesystem is None and "://" in name and not is_web_url(name) for name in names]
    plain = [n.replace("%25", "%") if e else n for n, e in zip(names, is_escaped, strict=True)]
    return list(map(Found, names, read_partitions(plain, roots)))


def read_partitions(paths: Sequence[str], roots: Sequence[str]) -> list[Partition]:
    """The key=value folders of each path, below all that `roots` share, with PyArrow's types."""
    levels = zip(*(root.split("/")[:-1] for root in roots), strict=False)
    depth = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    texts = []
    for path in paths:
        folders = (path.partition("?")[0] if is_web_url(path) else path).split("/")[depth:-1]
        pairs = (map(urllib.parse.unquote, name.split("=", 1)) for name in folders if "=" in name)
        texts.append({key: text for key, text in pairs if key})
    columns: dict[str, Sequence[int | str | None]] = {}
    for key in dict.fromkeys(key for own in texts for key in own):
        values = [None if own.get(key) == _HIVE_NULL else own.get(key) for own in texts]
        is_number = all(value is None or _is_int32(value) for value in values)
        columns[key] = [value and int(value) for value in values] if is_number else values
    return [{key: values[i] for key, values in columns.items()} for i in range(len(paths))]


def _is_int32(text: str) -> bool:
    return re.fullmatch("-?[0-9]{1,20}", text) is not None and -(2**31) <= int(text) < 2**31


def one_for_each_file(found: Sequence[Found], filesystem: Any) -> list[Found]:
    """Also where a web server's "name@N" stands for several."""
    each = []
    for one in found:
        is_web = filesystem is None and is_web_url(one.path)
        files = _core.find_stored_files(os.fsencode(one.path)) if is_web else []
        if len(files) < 2:
            each.append(one)
            continue
        # A file's name has no user or password.
        server = "/".join(one.path.split("/")[:3])
        names = (os.fsdecode(file.name()).split("/", 3)[3] for file in files)
        each += [Found(absolute(f"{server}/{name}"), one.partition) for name in names]
    return each


def open_found(user: str, found: Sequence[Found], filesystem: Any) -> list[ParquetFile]:
    """It makes no request to a server."""
    if filesystem is not None:
        return [ParquetFile(user, one.path, one.partition, _as_arrow(filesystem)) for one in found]
    return [
        ParquetFile(user, file, one.partition, None)
        for one in found
        for file in _core.find_stored_files(os.fsencode(one.path))
    ]


def _as_arrow(filesystem: Any) -> Any:
    import pyarrow.fs

    if isinstance(filesystem, pyarrow.fs.FileSystem):
        return filesystem
    return pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))


def _parquet_among(names: list[str], folder: str) -> list[str]:
    chosen = [name for name in names if name.lower().endswith((".parquet", ".parq", ".pq"))]
    if not chosen:
        raise errors.NotFoundError(f"no file matches {shown(folder).rstrip('/')}/**/*.parquet")
    check_shards(chosen)
    return chosen


def _find_stored(path: str) -> tuple[list[str], str]:
    """The files, and the folder that they were looked for in."""

    def in_folder() -> tuple[list[str], str]:
        names = _parquet_among(pin_files(_core.list_stored_folder(os.fsencode(path))), path)
        return names, os.fsdecode(_core.describe_path(os.fsencode(path))).rstrip("/") + "/"

    if path.endswith("/") or os.path.isdir(path):
        return in_folder()
    if "://" in path and not is_web_url(path) and "*" not in path and not _has_bytes(path):
        with contextlib.suppress(errors.PermissionDeniedError):
            if _core.list_stored_folder(os.fsencode(path)):
                return in_folder()
    names = pin_paths([path], "")
    whole = path if is_web_url(path) else os.fsdecode(_core.describe_path(os.fsencode(path)))
    return names, whole.rpartition("/")[0] + "/" if names == [whole] else folder_of_pattern(whole)


def _has_bytes(path: str) -> bool:
    """In a bucket, an empty object may stand for a folder."""
    try:
        return _core.find_stored_files(os.fsencode(path))[0].size() > 0
    except (errors.NotFoundError, errors.InvalidArgumentError):
        return False


def _find_on(filesystem: Any, path: str) -> tuple[list[str], str]:
    from pyarrow.fs import FileSelector, FileType

    filesystem = _as_arrow(filesystem)
    kind = filesystem.get_file_info(path).type
    if kind == FileType.Directory:
        folder, pattern = path.rstrip("/") + "/" if path else "", "**"
    elif kind == FileType.NotFound and re.search(r"[*?[]", path):
        folder = folder_of_pattern(path)
        # A name that exists is no pattern.
        while (end := path.find("/", len(folder))) > 0:
            if filesystem.get_file_info(path[:end]).type != FileType.Directory:
                break
            folder = path[: end + 1]
        pattern = path[len(folder) :]
    else:
        return [path], path.rpartition("/")[0] + "/"
    selector = FileSelector(folder.removesuffix("/") or folder, True, recursive=True)
    names = sorted(entry.path for entry in filesystem.get_file_info(selector) if entry.is_file)
    if names:
        # The listing may spell the folder in another way, such as without "s3://".
        tail = folder.rpartition("://")[2].removeprefix("./")
        folder = names[0][: names[0].find(tail) + len(tail)]
        names = select_paths(names, folder, pattern)
    if kind == FileType.Directory:
        return _parquet_among(names, path), folder
    if not names:
        raise errors.NotFoundError(f"no file matches {shown(path)}")
    check_shards(names, pattern)
    return names, folder
