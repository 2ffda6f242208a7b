"""The paths that sources take."""

import os
import re
from collections.abc import Iterable

from einkorn import _core
from einkorn.errors import Error

Path = str | os.PathLike[str]


def absolute(path: str) -> str:
    """The same place, whatever the current folder becomes, and also in another process."""
    if "://" in path:
        return os.fsdecode(_core.reveal_path(os.fsencode(path))) if is_web_url(path) else path
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def shown(path: str) -> str:
    """Without the secrets of a URL."""
    return os.fsdecode(_core.public_path(os.fsencode(path))) if "://" in path else path


def pin_files(files: Iterable[_core.StoredFile]) -> list[str]:
    """Paths that will lead to these files of a folder or a bucket, also in another process."""
    names = [os.fsdecode(file.name()) for file in files]
    return [name if name[0] == "/" else name.replace("%", "%25") for name in names]


def pin_paths(paths: Iterable[str], user: str) -> list[str]:
    """The same, for the files that these stand for now. A web server has no globs."""
    pinned = []
    try:
        for path in paths:
            if is_web_url(path) or without_range(path) != path:
                pinned.append(absolute(path))
            else:
                pinned += pin_files(_core.find_stored_files(os.fsencode(path)))
    except Error as error:
        raise type(error)(f"{user}: {error}" if user else str(error)) from None
    return pinned


def folder_of_pattern(pattern: str) -> str:
    """The folders before the first wildcard, with their "/"."""
    literal = re.split(r"[*?[{]", pattern)[0]
    return literal[: literal.rfind("/") + 1]


def select_paths(paths: Iterable[str], folder: str, pattern: str) -> list[str]:
    """Those that the glob `pattern` matches after `folder`."""
    names = list(map(os.fsencode, paths))
    return list(map(os.fsdecode, _core.select_paths(names, *map(os.fsencode, (folder, pattern)))))


def check_shards(paths: Iterable[str], pattern: str = "*") -> None:
    """Raises if a shard that `pattern` would have matched is missing."""
    _core.check_shards(list(map(os.fsencode, paths)), os.fsencode(pattern))


def is_web_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def without_range(path: str) -> str:
    """The path of "path[start:end]"."""
    return re.sub(r"\[\d+:\d+\]$", "", path)
