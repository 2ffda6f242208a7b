"""Containers of any kind that Python or JAX knows, taken apart and put together."""

import collections
import sys
from collections.abc import Callable
from typing import Any

# A container's form, its children, and the function that makes one of that form from children.
Parts = tuple[object, list[Any], Callable[[list[Any]], Any]]


def take_apart(value: Any) -> Parts | None:
    """Splits one level of a container. Returns None for a leaf."""
    kind = type(value)
    if kind in (dict, collections.OrderedDict):
        keys = list(value)
        return (kind, keys), list(value.values()), lambda new: kind(zip(keys, new, strict=True))
    if kind is collections.defaultdict:
        keys, factory = list(value), value.default_factory
        return (
            (kind, keys),
            list(value.values()),
            lambda new: kind(factory, zip(keys, new, strict=True)),
        )
    if kind in (list, tuple):
        return (kind, len(value)), list(value), kind
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return kind, list(value), lambda new: kind(*new)
    trees = sys.modules.get("jax.tree_util")
    if value is not None and trees is not None and not trees.all_leaves([value]):
        children, form = trees.tree_flatten(value, is_leaf=lambda child: child is not value)
        return form, children, form.unflatten
    return None


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuilds `tree` with `function` applied to each leaf. None stays None."""
    parts = take_apart(tree)
    if parts is None:
        return None if tree is None else function(tree)
    return parts[2]([map_leaves(function, child) for child in parts[1]])
