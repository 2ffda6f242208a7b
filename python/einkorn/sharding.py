"""Which part of the data a host reads."""

import dataclasses
import os
from typing import Any

from einkorn._base.extras import import_extra
from einkorn.errors import InvalidArgumentError

__all__ = ["NoSharding", "ShardByJaxProcess", "ShardByTorchRank", "ShardOptions"]


@dataclasses.dataclass(frozen=True)
class ShardOptions:
    """One of `shard_count` shards. With `drop_remainder`, all are equally long.

    >>> import einkorn as ek
    >>> list(ek.load(range(6), num_epochs=1, shard_options=ek.sharding.ShardOptions(1, 2)))
    [3, 4, 5]
    """

    shard_index: int
    shard_count: int
    drop_remainder: bool = False

    def __post_init__(self) -> None:
        if self.shard_count <= 0:
            raise InvalidArgumentError(
                f"Number of shards must be a positive integer but got {self.shard_count}."
            )
        if not 0 <= self.shard_index < self.shard_count:
            raise InvalidArgumentError(
                f"Shard shard_index must be in [0, shard_count - 1], shard_count was "
                f"{self.shard_count} and shard_index was {self.shard_index}."
            )


class NoSharding(ShardOptions):
    """All of the data."""

    def __init__(self) -> None:
        super().__init__(shard_index=0, shard_count=1, drop_remainder=False)


class ShardByJaxProcess(ShardOptions):
    """A shard for each JAX process."""

    def __init__(self, drop_remainder: bool = False) -> None:
        try:
            import jax
        except ImportError:
            super().__init__(0, 1, drop_remainder)
        else:
            super().__init__(jax.process_index(), jax.process_count(), drop_remainder)


class ShardByTorchRank(ShardOptions):
    """A shard for each rank of a `torch.distributed` process group, by default the whole world.

    The shards are equally long, so that no rank waits for a batch that another does not have.
    Before `init_process_group`, it goes by the `RANK` and `WORLD_SIZE` that torchrun sets.

    >>> import einkorn as ek
    >>> list(ek.MapDataset.range(3).shard(ek.sharding.ShardByTorchRank()))
    [0, 1, 2]
    """

    def __init__(self, drop_remainder: bool = True, group: Any = None) -> None:
        distributed = import_extra("torch.distributed", "torch", "ShardByTorchRank")
        if distributed.is_available() and distributed.is_initialized():
            rank, count = distributed.get_rank(group), distributed.get_world_size(group)
        else:
            rank, count = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        super().__init__(rank, count, drop_remainder)
