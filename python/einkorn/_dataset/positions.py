"""An iterator's position as the number of an element, for pipelines that keep a fixed ratio."""

from __future__ import annotations

from typing import Any

from einkorn import _core
from einkorn._engine.graph import walk
from einkorn._engine.stage import Stage, lower_stream
from einkorn.errors import OutOfRangeError, UnsupportedError


def _indexed_stage(iterator: Any) -> _core.StreamStage:
    """The native stage of an iterator that has an index. Any other is refused by its cause."""
    dataset = getattr(iterator, "_dataset", None)
    if not isinstance(dataset, Stage):
        raise UnsupportedError(f"{iterator} is not one of einkorn's iterators, so it has no index")
    for node in reversed([node for node in walk(dataset) if not node._is_random_access]):
        keep_alive: list[Any] = []
        try:
            _core.state_at(stage := lower_stream(node, keep_alive), 0)
        except UnsupportedError as error:
            raise UnsupportedError(f"{node}: {error}") from None
    return stage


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
    return _core.index_in(_indexed_stage(ds_iter), ds_iter.get_state())


def set_next_index(ds_iter: Any, index: int) -> None:
    """Moves to the element of this number, without reading those before it."""
    if index < 0:
        raise OutOfRangeError(f"set_next_index: the index must not be negative, but is {index}")
    if hasattr(ds_iter, "_set_next_index"):
        ds_iter._set_next_index(index)
    else:
        ds_iter.set_state(_core.state_at(_indexed_stage(ds_iter), min(int(index), 2**63 - 1)))
