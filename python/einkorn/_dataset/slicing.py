"""Takes a shard of a stream by slicing what it begins with."""

import copy
from typing import Any

from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.graph import Lowerable
from einkorn.errors import InvalidArgumentError


def sliced(dataset: Any, part: slice) -> Any:
    """A copy of the pipeline, in which each MapDataset, or stage with `set_slice`, keeps `part`."""
    if isinstance(dataset, MapDataset):
        return dataset[part]
    result = copy.copy(dataset)
    if hasattr(result, "set_slice"):
        result.set_slice(part)
    elif result._parents:
        result._parents = tuple(sliced(parent, part) for parent in result._parents)
    else:
        raise InvalidArgumentError(
            f"{type(dataset).__name__} cannot be sharded: it has no `set_slice` and no parents"
        )
    if isinstance(result, Lowerable):
        result._forget_stage()
    return result
