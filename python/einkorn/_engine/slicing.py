"""Takes a shard of a dataset by slicing what it begins with."""

import copy
from typing import Any

from einkorn._engine.stage import Stage, inputs_of
from einkorn.errors import InvalidArgumentError


def sliced(dataset: Any, part: slice, is_sequential: bool = False) -> Any:
    """A copy of the pipeline, in which each MapDataset, or stage with `set_slice`, keeps `part`.

    A sequential shard is a run of each source's records, and not every nth element.
    """
    if getattr(dataset, "_is_random_access", False) and not is_sequential:
        return dataset[part]
    result = copy.copy(dataset)
    if not hasattr(result, "set_slice"):
        _slice_parents(result, part, is_sequential)
    elif is_sequential:
        result.set_slice(part, True)
    else:
        result.set_slice(part)
    return result


def slice_in_place(stage: Stage, part: slice, is_sequential: bool) -> None:
    if stage._is_random_access and not (stage._parents and is_sequential):
        whole: Any = copy.copy(stage)
        shard = whole[_run_of(part, len(whole)) if is_sequential else part]
        stage._replace()
        vars(stage).update(shard.__getstate__())
    elif "shards" in stage._arguments:
        _slice_source(stage, part)
    elif "datasets" in stage._arguments:
        name = "dataset_of_datasets" if stage._arguments["datasets"] is None else "datasets"
        stage._replace(**{name: inputs_of(stage)[part]})
    else:
        _slice_parents(stage, part, is_sequential)
        stage._replace()


def _run_of(part: slice, length: int) -> slice:
    """The first runs have one record more than the others."""
    index, count = part.start or 0, part.step or 1
    size, longer = divmod(length, count)
    start = index * size + min(index, longer)
    return slice(start, start + size + (index < longer))


def _slice_source(stage: Stage, part: slice) -> None:
    arguments, index, count = stage._arguments, part.start or 0, part.step or 1
    if part.stop is None and 0 <= index < count:
        stage._replace(shards=[*arguments["shards"], [int(index), int(count)]])
    elif "kept_files" in arguments and not arguments["shards"]:
        kept = arguments["kept_files"]
        numbers = range(len(stage._found_paths["paths"])) if kept is None else kept
        stage._replace(kept_files=list(numbers[part]))
    else:
        raise InvalidArgumentError(f"{stage}: a shard is slice(index, None, count), not {part}")


def _slice_parents(dataset: Any, part: slice, is_sequential: bool) -> None:
    if not dataset._parents:
        raise InvalidArgumentError(
            f"{type(dataset).__name__} cannot be sharded: it has no `set_slice` and no parents"
        )
    dataset._parents = tuple(sliced(parent, part, is_sequential) for parent in dataset._parents)
