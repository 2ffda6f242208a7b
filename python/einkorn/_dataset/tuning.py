"""Chooses worker and buffer counts that fit a budget of memory."""

from __future__ import annotations

import dataclasses
import itertools
import os
from typing import Any

from einkorn import _core
from einkorn._base.options import MultiprocessingOptions, ReadOptions
from einkorn._engine.graph import stage_name, walk

_DEFAULT_BUFFER_SIZE = 1000


@dataclasses.dataclass(slots=True)
class PerformanceConfig:
    """Options for `mp_prefetch` and for `to_iter_dataset`."""

    multiprocessing_options: MultiprocessingOptions | None = None
    read_options: ReadOptions | None = None


def _mean_bytes(dataset: Any, samples: int) -> float:
    with iter(dataset) as iterator:
        sizes = [_core.estimate_bytes(element) for element in itertools.islice(iterator, samples)]
    return sum(sizes) / max(len(sizes), 1)


def pick_performance_config(
    ds: Any,
    *,
    ram_budget_mb: int | None,
    max_workers: int | None,
    max_buffer_size: int | None,
    samples_to_check: int = 5,
) -> PerformanceConfig:
    """Measures a few elements, and returns as many workers and as long a buffer as fit the budget.

    The defaults are the free memory, a worker for each core, and a buffer of 1,000 elements.

    >>> import einkorn as ek, numpy as np
    >>> ds = ek.MapDataset.source([np.zeros(2**20, np.uint8)] * 9).to_iter_dataset().batch(2)
    >>> config = ek.experimental.pick_performance_config(
    ...     ds, ram_budget_mb=7, max_workers=8, max_buffer_size=99
    ... )
    >>> config.multiprocessing_options.num_workers, config.read_options.prefetch_buffer_size
    (3, 7)
    """
    budget = (
        os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if ram_budget_mb is None
        else ram_budget_mb * 2**20
    )
    workers = _core.core_count() if max_workers is None else max_workers
    buffer = _DEFAULT_BUFFER_SIZE if max_buffer_size is None else max_buffer_size
    prefetched = sum(
        _mean_bytes(node, samples_to_check)
        for node in walk(ds)
        if stage_name(node) == "to_iter_dataset"
    )
    return PerformanceConfig(
        MultiprocessingOptions(
            min(workers, int(budget / max(_mean_bytes(ds, samples_to_check), 1)))
        ),
        ReadOptions(prefetch_buffer_size=min(buffer, int(budget / max(prefetched, 1)))),
    )
