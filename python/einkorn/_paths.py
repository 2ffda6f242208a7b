"""The paths that sources take."""

import os
import re
from collections.abc import Iterable

from einkorn.errors import InvalidArgumentError, WrongTypeError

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


def without_range(path: str) -> str:
    """The path of "path[start:end]"."""
    return re.sub(r"\[\d+:\d+\]$", "", path)
