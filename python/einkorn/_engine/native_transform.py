"""The bases of the transforms that run in C++."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from einkorn import _core, transforms
from einkorn._engine.defined import Defined
from einkorn.errors import WrongTypeError


class NativeTransform(Defined):
    def _define(self, definition: str, /, **arguments: Any) -> None:
        super()._define(definition, **arguments)
        # The op refuses at once what its parameters' types cannot.
        _ = self._native

    def _make_op(self) -> _core.Op:
        return _core.make_op(self._definition_name, self._arguments)

    @functools.cached_property
    def _native(self) -> _core.Op:
        return self._make_op()


class NativeMap(NativeTransform, transforms.Map):
    def map(self, element: Any) -> Any:
        """Applies the op to one element."""
        return self._native.apply(element)


class NativeRandomMap(NativeTransform, transforms.RandomMap):
    def random_map(self, element: Any, rng: np.random.Generator) -> Any:
        """Applies the op to one element, drawing from `rng`."""
        if not isinstance(rng, np.random.Generator):
            raise WrongTypeError(
                f"{self._native.name}: rng must be a np.random.Generator, not {rng!r}"
            )
        with rng.bit_generator.lock:
            return self._native.apply(element, rng.bit_generator.capsule)


class NativeFilter(NativeTransform, transforms.Filter):
    def filter(self, element: Any) -> bool:
        """Returns whether the op keeps this element."""
        return self._native.apply(element) is not None


class NativeFlatMap(NativeTransform, transforms.FlatMap):
    def flat_map(self, element: Any) -> list[Any]:
        """Applies the op to one element."""
        return self._native.apply(element)  # type: ignore[return-value]


# By the name of the method that applies them.
NATIVE_BASES: dict[str, type] = {
    "map": NativeMap,
    "random_map": NativeRandomMap,
    "filter": NativeFilter,
    "flat_map": NativeFlatMap,
}


def is_native(transform: object) -> bool:
    """True for an op, unless it is of a user's subclass that overrides what it does."""
    return any(
        isinstance(transform, base) and getattr(type(transform), method) is getattr(base, method)
        for method, base in NATIVE_BASES.items()
    )
