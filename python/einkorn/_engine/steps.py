"""Element-wise work, as a dataset describes it."""

from __future__ import annotations

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable
from typing import Any

from einkorn import _core, transforms
from einkorn._engine.native_transform import is_native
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

    `kind` is a key of _METHODS. A step is what goes to a worker: its dataset would take all its
    parents along.
    """

    kind: str
    transform: Any
    function: Callable[..., Any] | None = dataclasses.field(init=False, default=None)

    def __post_init__(self) -> None:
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
        return Step, (self.kind, self.transform)

    def __str__(self) -> str:
        return name_of(self.transform)

    @property
    def name(self) -> str:
        return f"{self.kind}({self})"

    def lower(self) -> _core.Step:
        """The native step, which refers to this object weakly."""
        return _core.make_step(self._make_op(), weakref.ref(self))

    def _make_op(self) -> _core.Op:
        if is_native(self.transform) and kind_of(self.transform) == self.kind:
            op: _core.Op = self.transform._native
            return op
        return _core.python_op(self, self.name, getattr(_core.Role, self.kind))

    def output_spec(self, spec: Any) -> Any:
        """The shapes and dtypes that come out, given those that go in."""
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
