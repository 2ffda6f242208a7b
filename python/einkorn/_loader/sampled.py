"""A source in a sampler's order."""

from __future__ import annotations

import bisect
import sys
from typing import Any

from einkorn import _core
from einkorn._dataset.iter_dataset import shard_arguments
from einkorn._dataset.map_dataset import MapStage
from einkorn._engine.readers import Reader, lower_source
from einkorn._engine.stage import Stage, builds
from einkorn.samplers import _native_shard, _NativeSampler
from einkorn.sharding import ShardOptions


class SampledMapDataset(MapStage[Any]):
    """What one shard of a DataLoader reads. Its elements carry their records' metadata."""

    def __init__(self, source: Any, sampler: Any, shard_options: ShardOptions) -> None:
        shards = shard_arguments(shard_options)
        super().__init__("sampled", source=source, sampler=sampler, shard_options=shards)


@builds("sampled")
def _build_sampled(stage: Stage, keep_alive: list[Any]) -> _core.MapStage:
    sampler = stage._arguments["sampler"]
    positions = len(sampler) if hasattr(sampler, "__len__") else _find_length(sampler)
    chooser: object
    if (
        isinstance(sampler, _NativeSampler)
        and type(sampler).__getitem__ is _NativeSampler.__getitem__
    ):
        chooser = sampler._lower()
    else:
        keep_alive.append(chooser := Reader(sampler, positions))
        # A repr with an address in it would differ from one run to the next.
        chooser.order = "custom sampler" if " at 0x" in repr(sampler) else repr(sampler)
    shard = _native_shard(ShardOptions(**stage._arguments["shard_options"]))
    return _core.sampled_stage(lower_source(stage, keep_alive), chooser, positions, shard)


def _find_length(sampler: Any) -> int:
    def is_past_end(position: int) -> bool:
        try:
            sampler[position]
        except IndexError:
            return True
        return False

    # Doubling first spares a short sampler from being asked for huge positions.
    end = 1
    while end < sys.maxsize and not is_past_end(end - 1):
        end = min(2 * end, sys.maxsize)
    return bisect.bisect_left(range(end), True, lo=end // 2, key=is_past_end)
