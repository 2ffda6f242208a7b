"""The paths that sources take."""

import os
import re
from collections.abc import Callable, Iterable

from einkorn import _core
from einkorn.errors import Error, InvalidArgumentError, WrongTypeError

Path = str | os.PathLike[str]


def list_paths(paths: Path | Iterable[Path], user: str) -> list[str]:
    """One path or many, as a list that is not empty."""
    is_one = isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)
    items: list[object] = [paths] if is_one else list(paths)  # type: ignore[arg-type]
    names = []
    for item in items:
        if not isinstance(item, str | bytes | os.PathLike):
            raise WrongTypeError(
                f"{user}: a path must be a string or an os.PathLike, not {type(item).__name__}"
            )
        names.append(os.fsdecode(item))
    if not names:
        raise InvalidArgumentError(f"{user}: the list of paths is empty")
    return names


def absolute(path: str) -> str:
    """The same place, whatever the current folder becomes."""
    return path if "://" in path or os.path.isabs(path) else os.path.join(os.getcwd(), path)


def pin_paths(
    paths: Iterable[str],
    user: str,
    find: Callable[[bytes], list[_core.StoredFile]] = _core.find_stored_files,
) -> list[str]:
    """Paths that will lead to the files which these stand for now, also in another process."""
    pinned = []
    for path in paths:
        # Such a URL has no glob, and its files' names have stand-ins for its secrets.
        if is_web_url(path):
            pinned.append(path)
            continue
        try:
            names = [os.fsdecode(file.name()) for file in find(os.fsencode(path))]
        except Error as error:
            raise type(error)(f"{user}: {error}") from None
        pinned += [name if name[0] == "/" else name.replace("%", "%25") for name in names]
    return pinned


def is_web_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def without_range(path: str) -> str:
    """The path of "path[start:end]"."""
    return re.sub(r"\[\d+:\d+\]$", "", path)
