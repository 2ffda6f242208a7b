"""Saves a training job's state: a tree of arrays, scalars and data iterators, on many hosts.

    >>> import numpy as np, einkorn as ek
    >>> iterator = iter(ek.MapDataset.range(5))
    >>> manager = ek.checkpoint.Manager("run")
    >>> _ = manager.save(1, {"weights": np.ones(2), "data": iterator})
    >>> first = next(iterator)
    >>> manager.restore(like={"weights": np.zeros(2), "data": iterator})["weights"]
    array([1., 1.])
    >>> next(iterator) == first
    True

To save an iterator with Orbax instead, use `CheckpointSave` and `CheckpointRestore`, which exist if
`orbax-checkpoint` is installed.

    >>> import tempfile, einkorn as ek, orbax.checkpoint as ocp
    >>> iterator = iter(ek.MapDataset.range(5))
    >>> with tempfile.TemporaryDirectory() as folder, ocp.CheckpointManager(folder) as manager:
    ...     _ = manager.save(1, args=ek.checkpoint.CheckpointSave(iterator))
    ...     manager.wait_until_finished()
    ...     first = next(iterator)
    ...     _ = manager.restore(1, args=ek.checkpoint.CheckpointRestore(iterator))
    >>> next(iterator) == first
    True
"""

from __future__ import annotations

import importlib
from typing import Any

from einkorn._checkpoint.manager import Manager
from einkorn._checkpoint.restoring import ArrayInfo, IteratorInfo, describe, restore
from einkorn._checkpoint.saving import save
from einkorn._engine import state_files
from einkorn.errors import InvalidArgumentError

__all__ = [
    "ArrayInfo",
    "CheckpointHandler",
    "IteratorInfo",
    "Manager",
    "describe",
    "restore",
    "save",
]


def _iterator_in(item: Any, args: Any) -> Any:
    if item is None and args is None:
        raise InvalidArgumentError("CheckpointHandler needs the iterator, as `item` or in `args`")
    return args.item if item is None else item


class CheckpointHandler:
    """Orbax's handler for dataset and DataLoader iterators. Each host writes one JSON file."""

    def save(self, directory: Any, item: Any = None, args: Any = None) -> None:
        """Writes the iterator's state."""
        state_files.write_files(state_files.take_files(_iterator_in(item, args)), directory)

    def restore(self, directory: Any, item: Any = None, args: Any = None) -> Any:
        """Moves the iterator to the saved state, and returns it."""
        iterator = _iterator_in(item, args)
        state_files.restore(iterator, directory)
        return iterator

    def structure(self, directory: Any) -> None:
        """Part of Orbax's interface. A state has no structure to report."""

    def metadata(self, directory: Any) -> None:
        """Part of Orbax's interface. A state has no metadata."""

    def finalize(self, directory: Any) -> None:
        """Part of Orbax's interface. Nothing is left to do after `save`."""

    def close(self) -> None:
        """Part of Orbax's interface. The handler holds nothing."""

    @classmethod
    def typestr(cls) -> str:
        """The name under which Orbax records the handler."""
        return f"{cls.__module__}.{cls.__qualname__}"


# Importing Orbax takes seconds, so it waits until these are asked for.
def __getattr__(name: str) -> Any:
    if name not in ("CheckpointSave", "CheckpointRestore"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module("einkorn._orbax"), name)
    except ImportError as error:
        raise AttributeError(f"{name} needs Orbax: pip install orbax-checkpoint") from error
