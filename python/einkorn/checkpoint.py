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

`restore` also reads safetensors and what Orbax has saved, and `save` also writes safetensors.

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

from typing import Any

from einkorn._checkpoint.manager import Manager
from einkorn._checkpoint.orbax_handler import CheckpointHandler
from einkorn._checkpoint.restoring import describe, read_metadata, restore
from einkorn._checkpoint.saving import save
from einkorn._checkpoint.stored import ArrayInfo, ForeignInfo, IteratorInfo

__all__ = [
    "ArrayInfo",
    "CheckpointHandler",
    "ForeignInfo",
    "IteratorInfo",
    "Manager",
    "describe",
    "read_metadata",
    "restore",
    "save",
]


# Importing Orbax takes seconds, so it waits until these are asked for.
def __getattr__(name: str) -> Any:
    if name not in ("CheckpointSave", "CheckpointRestore"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from einkorn._checkpoint import orbax_arguments
    except ImportError as error:
        raise AttributeError(f"{name} needs Orbax: pip install orbax-checkpoint") from error
    return getattr(orbax_arguments, name)
