"""What all datasets share: their parents and their seeds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from einkorn import _core
from einkorn._engine.keras import KnownToKeras
from einkorn.errors import InvalidArgumentError

T = TypeVar("T")
S = TypeVar("S")


class StatsHooks:
    """Accepts the calls that stages written for Grain make on `_stats`. The engine times them."""

    def record_self_time(self, **_: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def record_output_spec(self, element: T) -> T:
        return element

    record_bytes_consumed = record_bytes_produced = record_output_spec_for_batch = (
        record_output_spec
    )


class Node:
    """A dataset or an iterator, which reads its parents."""

    _parents: Sequence[Any] = ()
    _stats = StatsHooks()

    @property
    def _parent(self) -> Any:
        if len(self._parents) != 1:
            raise InvalidArgumentError(
                f"{type(self).__name__} has {len(self._parents)} parents, not one"
            )
        return self._parents[0]


class Dataset(Node, KnownToKeras):
    """The base of MapDataset and IterDataset."""

    _is_random_access = False
    # Set on the nodes that `seed` makes.
    _seed_rng_seed: int | None = None
    # Stages that only say where work runs are invisible to seeds.
    _adds_depth = True

    def __init__(self, parents: Dataset | Sequence[Dataset] = ()) -> None:
        self._parents = (parents,) if isinstance(parents, Dataset) else tuple(parents)

    @property
    def parents(self) -> Sequence[Any]:
        """The datasets that this one reads."""
        return self._parents

    def pipe(self, func: Callable[..., S], /, *args: Any, **kwargs: Any) -> S:
        """Returns `func(self, *args, **kwargs)`, so that any function fits in a chain of calls."""
        return func(self, *args, **kwargs)

    def _repr_html_(self) -> str:
        from einkorn._engine.notebook import dataset_html

        return dataset_html(self)

    @property
    def _default_seed(self) -> int | None:
        """The hash of the nearest `seed` on each branch above, with its depth."""
        return _core.derive_seed(self)

    def _seed_or_default(self, seed: int | None, operation: str) -> int:
        if (chosen := self._default_seed if seed is None else seed) is None:
            raise InvalidArgumentError(
                f"`{operation}` requires a seed. Please provide it with `ds.seed(seed)` earlier in "
                f"the pipeline, or as `ds.{operation}(..., seed=seed)`."
            )
        return chosen

    @property
    def _element_spec(self) -> Any:
        raise NotImplementedError(
            f"`element_spec` inference is not implemented for {type(self).__name__}"
        )


def stage_name(node: Any) -> str:
    """Empty for a user's own dataset."""
    return str(vars(node).get("_stage", "")) if isinstance(node, Dataset) else ""


def walk(node: Any) -> Iterator[Any]:
    """The node and all above it, each once, nearest first."""
    nodes, seen = [node], {id(node)}
    for current in nodes:
        yield current
        for parent in getattr(current, "_parents", ()):
            if id(parent) not in seen:
                seen.add(id(parent))
                nodes.append(parent)
