"""Takes a shard of a stream by slicing what it begins with."""

import copy
from typing import Any

from einkorn._engine.stage import Stage, inputs_of
from einkorn.errors import InvalidArgumentError


def sliced(dataset: Any, part: slice) -> Any:
    """A copy of the pipeline, in which each MapDataset, or stage with `set_slice`, keeps `part`."""
    if getattr(dataset, "_is_random_access", False):
        return dataset[part]
    result = copy.copy(dataset)
    if hasattr(result, "set_slice"):
        result.set_slice(part)
    else:
        _slice_parents(result, part)
    return result


def slice_in_place(stage: Stage, part: slice) -> None:
    if "shards" in stage._arguments:
        index, count = part.start or 0, part.step or 1
        if part.stop is not None or not 0 <= index < count:
            raise InvalidArgumentError(f"{stage}: a shard is slice(index, None, count), not {part}")
        stage._replace(shards=[*stage._arguments["shards"], [int(index), int(count)]])
    elif "datasets" in stage._arguments:
        name = "dataset_of_datasets" if stage._arguments["datasets"] is None else "datasets"
        stage._replace(**{name: inputs_of(stage)[part]})
    else:
        _slice_parents(stage, part)
        stage._replace()


def _slice_parents(dataset: Any, part: slice) -> None:
    if not dataset._parents:
        raise InvalidArgumentError(
            f"{type(dataset).__name__} cannot be sharded: it has no `set_slice` and no parents"
        )
    dataset._parents = tuple(sliced(parent, part) for parent in dataset._parents)
