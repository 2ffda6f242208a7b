"""Element-wise work, as a dataset describes it."""

from __future__ import annotations

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable
from typing import Any

from einkorn import _core, transforms
from einkorn._base.random import seed_words
from einkorn._engine.graph import Dataset
from einkorn._native_transform import is_native
from einkorn.errors import WrongTypeError

# For each kind of step, the classes of transform that it takes, and their methods.
_METHODS: dict[str, dict[type, str]] = {
    "map": {transforms.Map: "map"},
    "map_with_index": {transforms.MapWithIndex: "map_with_index"},
    "random_map": {transforms.RandomMap: "random_map", transforms.TfRandomMap: "np_random_map"},
    "filter": {transforms.Filter: "filter"},
    "flat_map": {transforms.FlatMap: "flat_map"},
}


def kind_of(transform: object) -> str | None:
    """The dataset method that takes this transform, if it is an instance of a transform class."""
    return next(
        (kind for kind, classes in _METHODS.items() if isinstance(transform, tuple(classes))), None
    )


def name_of(transform: object) -> str:
    """A function's name, with its place if it has none; or an object's class."""
    while isinstance(transform, functools.partial):
        transform = transform.func
    name = getattr(transform, "__name__", None)
    code = getattr(transform, "__code__", None)
    if name == "<lambda>" and code is not None:
        return f"<lambda> at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    return name if isinstance(name, str) else type(transform).__name__


@dataclasses.dataclass(eq=False)
class Step:
    """One map, filter or the like.

    Attributes:
        kind: A key of _METHODS, or "ignore_errors".
        seed: Of a dataset's random map. A DataLoader's has none, and uses its record's generator.
        takes_none: Whether None is passed to the transform, and not past it.
    """

    kind: str
    transform: Any = None
    seed: int | None = None
    takes_none: bool = False
    function: Callable[..., Any] | None = dataclasses.field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.kind == "ignore_errors":
            return
        for kind, method in _METHODS[self.kind].items():
            if isinstance(self.transform, kind):
                self.function = getattr(self.transform, method)
                return
        self.function = (
            getattr(self.transform, "flat_map", self.transform)
            if self.kind == "flat_map"
            else self.transform
        )
        if not callable(self.function):
            other = kind_of(self.transform)
            hint = f"; it is a transform for `{other}`" if other else ""
            raise WrongTypeError(
                f"{self.kind}: {name_of(self.transform)!r} object is not callable{hint}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.kind, self.transform, self.seed, self.takes_none)

    @property
    def name(self) -> str:
        return f"{self.kind}({name_of(self.transform)})"

    def settle_seed(self, dataset: Dataset) -> None:
        """Checks a random map's seed, or derives one from its dataset's place in the graph."""
        if self.kind == "random_map":
            seed_words(seed := dataset._seed_or_default(self.seed, "random_map"))
            self.seed = int(seed)

    def dataset_name(self, suffix: str) -> str:
        kind = self.kind.title().replace("_", "") + suffix
        return kind if self.transform is None else f"{kind}(transform={name_of(self.transform)})"

    def lower(self) -> _core.Step:
        """The native step, which refers to this object weakly."""
        seed = None if self.seed is None else str(self.seed)
        return _core.make_step(self._make_op(), seed, self.takes_none, weakref.ref(self))

    def _make_op(self) -> _core.Op | None:
        if self.kind == "ignore_errors":
            return None
        if is_native(self.transform) and kind_of(self.transform) == self.kind:
            op: _core.Op = self.transform._native
            return op
        return _core.python_op(self, self.name, getattr(_core.Role, self.kind))

    def output_spec(self, spec: Any) -> Any:
        """The shapes and dtypes that come out, given those that go in."""
        if self.kind in ("filter", "ignore_errors"):
            return spec
        if not hasattr(self.transform, "output_spec"):
            name = name_of(self.transform)
            raise ValueError(
                f"Cannot infer element spec for transform {name} because it does not implement "
                f"`output_spec` method. Implement `{name}.output_spec(self, input_spec)`."
            )
        return self.transform.output_spec(spec)


def apply_transformations(ds: Any, transformations: Any) -> Any:
    """Applies one transform, or several in order, each by the method that its class calls for.

    >>> import einkorn as ek
    >>> list(ek.experimental.apply_transformations(ek.MapDataset.range(3), ek.transforms.Batch(2)))
    [array([0, 1]), array([2])]
    """
    for transform in (
        transformations if isinstance(transformations, list | tuple) else [transformations]
    ):
        if isinstance(transform, transforms.Batch):
            ds = ds.batch(
                transform.batch_size,
                drop_remainder=transform.drop_remainder,
                batch_fn=transform.batch_fn,
            )
        elif (kind := kind_of(transform)) is not None:
            ds = getattr(ds, kind)(transform)
        else:
            raise NotImplementedError(f"Transformation type: {transform} is not supported.")
    return ds
