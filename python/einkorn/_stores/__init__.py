"""Stores that are written in Python: zarr-python's, obstore's and fsspec's.

The library has one store that calls an `Adapter`. No package is imported to recognise its objects.
"""

import sys

from einkorn import errors
from einkorn._stores.adapter import Adapter
from einkorn._stores.for_fsspec import FsspecAdapter, adapter_for_url
from einkorn._stores.for_obstore import ObstoreAdapter
from einkorn._stores.for_zarr import IcechunkAdapter, ZarrAdapter

__all__ = ["Adapter", "adapter_for", "adapter_for_url", "is_python_store"]

# The first that fits counts.
_ADAPTERS: tuple[tuple[str, str, type[Adapter]], ...] = (
    ("icechunk", "IcechunkStore", IcechunkAdapter),
    ("zarr.storage", "ObjectStore", ObstoreAdapter),
    ("zarr.abc.store", "Store", ZarrAdapter),
    ("obstore.store", "ObjectStore", ObstoreAdapter),
    ("fsspec", "FSMap", FsspecAdapter),
)


def _kind_for(store: object) -> type[Adapter] | None:
    for module, name, kind in _ADAPTERS:
        if isinstance(store, getattr(sys.modules.get(module), name, ())):
            return kind
    return None


def is_python_store(store: object) -> bool:
    return not isinstance(store, str | dict) and _kind_for(store) is not None


def adapter_for(store: object, single_writer: bool) -> Adapter:
    if (kind := _kind_for(store)) is None:
        raise errors.WrongTypeError(
            f"a {type(store).__name__} is no zarr Store, obstore store or fsspec mapper"
        )
    return kind(store, single_writer)
