"""Settings that change how a pipeline runs, and never its data."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

from einkorn.errors import InvalidArgumentError


def _require_not_negative(options: object, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None and value < 0:
            raise InvalidArgumentError(f"{name} must be non-negative, got {value}")


@dataclasses.dataclass(slots=True)
class ReadOptions:
    """How far a pipeline reads ahead, and on how many threads.

    Attributes:
        num_threads: The most calls of Python functions at once; fewer are used where that is
            faster. Native work takes every core, unless this is below 16. At 0, everything runs on
            the caller's thread.
        prefetch_buffer_size: How many elements to read ahead, rounded up to whole batches.
        prefetch_buffer_bytes: The most memory for the elements that are read ahead. By default it
            grows with the cores that the process has, from 256 MiB.

    >>> import einkorn as ek
    >>> list(ek.MapDataset.range(3).to_iter_dataset(ek.ReadOptions(num_threads=2)))
    [0, 1, 2]
    """

    num_threads: int = 16
    prefetch_buffer_size: int = 500
    prefetch_buffer_bytes: int | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        _require_not_negative(self, "num_threads", "prefetch_buffer_size", "prefetch_buffer_bytes")


@dataclasses.dataclass(slots=True)
class MultiprocessingOptions:
    """How many worker processes run a pipeline's Python functions.

    Attributes:
        num_workers: At 0, everything runs in this process.
        per_worker_buffer_size: How many results to keep ready for each worker.
        enable_profiling: Accepted and unused: `iterator.stats()` always covers the workers.
        allow_accelerators: Lets the workers see GPUs and TPUs. By default they see only the CPU.
    """

    num_workers: int = 0
    per_worker_buffer_size: int = 1
    enable_profiling: bool = False
    allow_accelerators: bool = dataclasses.field(default=False, repr=False)

    def __post_init__(self) -> None:
        _require_not_negative(self, "num_workers", "per_worker_buffer_size")


class ExecutionTrackingMode(enum.Flag):
    """Accepted in `DatasetOptions`. Stages are always timed: see `iterator.stats()`."""

    DISABLED = enum.auto()
    STAGE_TIMING = enum.auto()


_UNSET: Any = object()
_DATASET_DEFAULTS = {
    "filter_warn_threshold_ratio": 0.9,
    "filter_raise_threshold_ratio": None,
    "execution_tracking_mode": ExecutionTrackingMode.DISABLED,
    "min_shm_size": 0,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    """Settings for a whole pipeline, which `WithOptionsIterDataset` attaches.

    Attributes:
        filter_warn_threshold_ratio: Warn if a filter drops over this share of 1,000 elements in a
            row. The default is 0.9, and None turns it off.
        filter_raise_threshold_ratio: The same, as an error. The default is None.
        execution_tracking_mode: Accepted and unused.
        min_shm_size: Accepted and unused.
    """

    filter_warn_threshold_ratio: float | None = _UNSET
    filter_raise_threshold_ratio: float | None = _UNSET
    execution_tracking_mode: ExecutionTrackingMode = _UNSET
    min_shm_size: int = _UNSET
    _given: tuple[str, ...] = dataclasses.field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        given = tuple(name for name in _DATASET_DEFAULTS if getattr(self, name) is not _UNSET)
        object.__setattr__(self, "_given", given)
        for name, default in _DATASET_DEFAULTS.items():
            if name not in given:
                object.__setattr__(self, name, default)

    def merge(self, other: DatasetOptions | None) -> DatasetOptions:
        """Returns these options, with those that they leave unset taken from `other`."""
        layers = [self] if other is None else [other, self]
        return DatasetOptions(**{n: getattr(layer, n) for layer in layers for n in layer._given})
