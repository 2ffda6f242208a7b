"""The builders of the stages that run the work before them in other processes."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from einkorn import _core
from einkorn._base.options import MultiprocessingOptions
from einkorn._engine.readers import Reader
from einkorn._engine.stage import Stage, builds

if TYPE_CHECKING:
    from einkorn._workers.pool import WorkerPool

# The options of Ray's actors that a saved pipeline can hold.
ACTOR_AMOUNTS = ("num_cpus", "num_gpus", "memory", "resources")


class _PoolOwner:
    """A dataset's workers serve all its iterators, and stop when it goes or the last is closed."""

    def __init__(self, make_pool: Callable[[], WorkerPool]) -> None:
        self._make_pool = make_pool
        self.started: WorkerPool | None = None

    @property
    def pool(self) -> WorkerPool:
        if self.started is None or self.started.process != os.getpid():
            self.started = self._make_pool()
        return self.started


def _make_pool(stage: str, arguments: dict[str, Any]) -> WorkerPool:
    options = MultiprocessingOptions(
        arguments["num_workers"],
        arguments["per_worker_buffer_size"],
        allow_accelerators=arguments.get("allow_accelerators", False),
    )
    if stage == "mp_prefetch":
        from einkorn._workers.pool import WorkerPool

        return WorkerPool(options, arguments["worker_init_fn"])
    from einkorn._workers.ray_pool import RayPool

    amounts = {name: arguments[name] for name in ACTOR_AMOUNTS if arguments[name] is not None}
    actor_options = amounts | (arguments["actor_options"] or {})
    return RayPool(options, arguments["worker_init_fn"], arguments["start_timeout"], actor_options)


@builds("mp_prefetch")
@builds("ray_prefetch")
def _build_workers(stage: Stage, keep_alive: list[Any]) -> Any:
    [parent], arguments = stage._lower_parents(keep_alive), stage._arguments
    # A worker starts none of its own.
    if Reader.in_worker:
        return parent
    owner = _PoolOwner(functools.partial(_make_pool, stage._stage, arguments))
    buffer_size = arguments["num_workers"] * max(arguments["per_worker_buffer_size"], 1)
    return _core.workers_stream(
        parent, buffer_size, vars(stage).setdefault("_einkorn_workers", owner)
    )
