"""The part of batching that needs Python: objects that the native stacker cannot look into."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._elements.torch import to_numpy
from einkorn._elements.trees import Parts, map_leaves, take_apart
from einkorn.errors import InvalidArgumentError


def column_array(values: Sequence[Any]) -> np.ndarray:
    """A batch of leaves that are not numbers. Bytes stay objects, so trailing NULs survive."""
    kinds = set(map(type, values))
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return np.array(values)
    if kinds and all(issubclass(kind, np.ndarray | np.generic) for kind in kinds):
        return np.stack(values)
    return np.fromiter(values, object, len(values))


def stack_foreign(values: list[Any]) -> Any:
    """Stacks one level of containers, or leaves as np.stack would."""
    first = take_apart(values[0])
    if first is None and _are_array_likes(values):
        return _core.stack([np.asanyarray(to_numpy(value)) for value in values])
    rows = [_children_like(first, value, i, values[0]) for i, value in enumerate(values)]
    if first is not None:
        return first[2]([_core.stack(list(column)) for column in zip(*rows, strict=True)])
    if all(isinstance(value, bytes) for value in values):
        return column_array([bytes(value) for value in values])
    values = [to_numpy(value) for value in values]
    try:
        return np.stack(values)
    except (TypeError, ValueError) as error:
        forms = dict.fromkeys(f"{type(v).__name__}{getattr(v, 'shape', '')}" for v in values)
        raise InvalidArgumentError(
            "batch: elements must have the same structure and shapes, "
            f"but one leaf holds {', '.join(forms)}: {error}"
        ) from error


def _are_array_likes(values: list[Any]) -> bool:
    """Of one class that is not NumPy's own, such as Pillow's images or PyTorch's tensors."""
    kind, *others = set(map(type, values))
    is_array_like = hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")
    return is_array_like and not others and not issubclass(kind, np.ndarray | np.generic)


def _children_like(first: Parts | None, value: Any, member: int, model: Any) -> list[Any]:
    parts = take_apart(value)
    if first is None and parts is None and (value is None) == (model is None):
        return []
    if first is not None and parts is not None:
        if parts[0] == first[0]:
            return parts[1]
        if isinstance(model, dict) and type(value) is type(model) and value.keys() == model.keys():
            return [value[key] for key in model]
    raise InvalidArgumentError(
        "batch: elements must have the same structure and shapes, but element 0 has "
        f"{_outline(model)} where element {member} has {_outline(value)}"
    )


def _outline(value: Any) -> str:
    return f"a {type(value).__name__}" + (f" of {list(value)}" if isinstance(value, dict) else "")


def foreign_rows(batch: Any) -> list[Any]:
    """The rows of a batch that has containers or arrays of other kinds than the native ones."""
    sizes: set[int] = set()
    map_leaves(lambda leaf: sizes.add(len(leaf) if np.ndim(leaf) else -1), batch)
    if len(sizes) != 1 or -1 in sizes:
        raise InvalidArgumentError(
            "every leaf of a batch must be an array with a first axis, and these must be equally "
            "long"
        )
    return [map_leaves(operator.itemgetter(row), batch) for row in range(sizes.pop())]


def batch_and_pad(values: Sequence[Any], *, batch_size: int, pad_value: Any = 0) -> Any:
    """Stacks `values`, and pads the batch to `batch_size`. Use it as a `batch_fn`.

    >>> import einkorn as ek
    >>> ek.experimental.batch_and_pad([1, 2], batch_size=4, pad_value=-1)
    array([ 1,  2, -1, -1])
    """
    if not 0 < len(values) <= batch_size:
        raise InvalidArgumentError(f"Cannot batch {len(values)} values to {batch_size}.")

    def pad(leaf: np.ndarray) -> np.ndarray:
        widths = [(0, batch_size - len(leaf))] + [(0, 0)] * (leaf.ndim - 1)
        return np.pad(leaf, widths, constant_values=pad_value)

    return map_leaves(pad, _core.stack(list(values)))
