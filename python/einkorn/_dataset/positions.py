"""An iterator's position as the number of an element, for pipelines that keep a fixed ratio."""

from __future__ import annotations

from typing import Any

from einkorn._dataset import prefetch, stream_stages
from einkorn.errors import OutOfRangeError, UnsupportedError

_TRANSPARENT = (
    stream_stages.SeedIterDataset,
    stream_stages.WithOptionsIterDataset,
    prefetch.ThreadPrefetchIterDataset,
    prefetch.MultithreadPrefetchIterDataset,
    prefetch.ProcessPrefetchIterDataset,
)
_COUNTERS = {"random_map": "index_for_rng", "map_with_index": "counter", "map": None}


def _counter_of(dataset: Any) -> str | None:
    """The key under which a stage counts its elements, or None if its state is its parent's."""
    if isinstance(dataset, stream_stages.LimitIterDataset):
        return "count_elements_read"
    if isinstance(dataset, stream_stages.StepIterDataset) and dataset._step.kind in _COUNTERS:
        return (
            None
            if dataset._step.kind == "random_map" and dataset._step.seed is None
            else _COUNTERS[dataset._step.kind]
        )
    if isinstance(dataset, _TRANSPARENT) or type(dataset) is stream_stages.BatchIterDataset:
        return None
    raise UnsupportedError(
        f"{dataset} has no fixed number of inputs for each element, so it has no index"
    )


def _index_in(dataset: Any, state: dict[str, Any]) -> int:
    if isinstance(dataset, stream_stages.PrefetchIterDataset):
        return int(state["next_index"])
    if (counter := _counter_of(dataset)) is not None:
        _index_in(dataset._parent, state["parent"])
        return int(state[counter])
    index = _index_in(dataset._parent, state.get("replay_from", state))
    return -(-index // int(getattr(dataset, "_batch_size", 1)))


def _state_at(dataset: Any, index: int, may_pass_end: int = 0) -> dict[str, Any]:
    if isinstance(dataset, stream_stages.PrefetchIterDataset):
        size = len(dataset._parent)
        return {"next_index": size if size < index <= size + may_pass_end else index}
    counter = _counter_of(dataset)
    ratio = getattr(dataset, "_batch_size", 1)
    parent = _state_at(dataset._parent, index * ratio, (may_pass_end + 1) * ratio - 1)
    return parent if counter is None else {"parent": parent, counter: index}


def get_next_index(ds_iter: Any) -> int:
    """Returns the number of the element that comes next.

    >>> import einkorn as ek
    >>> iterator = iter(ek.MapDataset.range(10).to_iter_dataset().batch(2))
    >>> ek.experimental.set_next_index(iterator, 3)
    >>> next(iterator), ek.experimental.get_next_index(iterator)
    (array([6, 7]), 4)
    """
    if hasattr(ds_iter, "_get_next_index"):
        return int(ds_iter._get_next_index())
    return _index_in(getattr(ds_iter, "_dataset", ds_iter), ds_iter.get_state())


def set_next_index(ds_iter: Any, index: int) -> None:
    """Moves to the element of this number, without reading those before it."""
    if index < 0:
        raise OutOfRangeError(f"set_next_index: the index must not be negative, but is {index}")
    if hasattr(ds_iter, "_set_next_index"):
        ds_iter._set_next_index(index)
    else:
        ds_iter.set_state(_state_at(getattr(ds_iter, "_dataset", ds_iter), int(index)))
