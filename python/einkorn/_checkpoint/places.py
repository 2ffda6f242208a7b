"""Where a checkpoint is, and which host this is."""

import os
import sys
from typing import Any

from einkorn import _core
from einkorn._stores import is_python_store
from einkorn.arrays import KvStore
from einkorn.errors import InvalidArgumentError, WrongTypeError
from einkorn.sharding import ShardOptions

# A store that is written in Python will do too.
Place = str | os.PathLike[str] | KvStore


def open_place(place: Place) -> _core.KvStore:
    if is_python_store(place):
        place = KvStore.from_python(place)
    if isinstance(place, KvStore):
        return place._native.with_transaction(None)
    if not isinstance(place, str | os.PathLike):
        raise WrongTypeError(
            f"a checkpoint's place is a path, a URL or a store, not {type(place).__name__}"
        )
    text = os.fsdecode(place)
    if text.startswith("memory://"):
        raise InvalidArgumentError(
            f"{text} would be a new, empty store at each call; pass an open KvStore instead"
        )
    spec: Any = text if "://" in text else {"driver": "file", "path": text}
    return _core.KvStore.open(spec, None)


def find_host(hosts: ShardOptions | None) -> tuple[int, int]:
    """This host's index, and the count."""
    if hosts is not None:
        if not isinstance(hosts, ShardOptions):
            raise WrongTypeError(f"`hosts` must be a ShardOptions, not {type(hosts).__name__}")
        return hosts.shard_index, hosts.shard_count
    jax = sys.modules.get("jax")
    # Asking JAX for its processes would otherwise make it take the accelerators.
    if jax is not None and (jax.distributed.is_initialized() or _has_started_jax()):
        return jax.process_index(), jax.process_count()
    return 0, 1


def _has_started_jax() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bool(getattr(bridge, "backends_are_initialized", lambda: True)())
