"""Several transforms as one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from einkorn import _core
from einkorn._engine.native_transform import NativeMap, NativeRandomMap, NativeTransform, is_native
from einkorn.errors import InvalidArgumentError, WrongTypeError
from einkorn.transforms import Filter, Map, RandomMap

_Transform = Map | RandomMap | Filter
_Member = _Transform | Callable[[Any], Any]


class Compose:
    """Applies transforms in order, in a pipeline or by hand: one definition also serves a model.

    Members are ops, any `Map`, `RandomMap` or `Filter`, and functions of one element. If one is
    random, the whole is a `RandomMap`, whose members draw from one generator in turn; otherwise it
    is a `Map`. The result is None as soon as a filter rejects the element.

        >>> import numpy as np
        >>> from einkorn import ops
        >>> prepare = ops.Compose([ops.Resize(8), ops.Normalize(0, 255), np.mean])
        >>> prepare(np.full((20, 30, 3), 255, np.uint8))
        np.float32(1.0)
    """

    _transforms: tuple[_Member, ...]

    def __new__(cls, transforms: Iterable[_Member]) -> Compose:
        if not isinstance(transforms, Iterable):
            raise WrongTypeError(f"Compose: expected a list of transforms, not {transforms!r}")
        members = tuple(transforms)
        for member in members:
            is_class = isinstance(member, type) and issubclass(member, _Transform)
            if is_class or not (isinstance(member, _Transform) or callable(member)):
                raise WrongTypeError(
                    f"Compose: {member!r} is not a Map, RandomMap, Filter or function"
                )
        is_random = any(isinstance(member, RandomMap) for member in members)
        kind: type[Compose]
        if all(map(is_native, members)):
            kind = _NativeRandomCompose if is_random else _NativeCompose
        else:
            kind = _MixedRandomCompose if is_random else _MixedCompose
        self = object.__new__(kind)
        self._transforms = members
        return self

    def __init__(self, transforms: Iterable[_Member]) -> None:
        pass

    def __call__(self, element: Any, rng: np.random.Generator | None = None) -> Any:
        """Returns the result for one element. `rng` is needed if a member is random."""
        if rng is None and isinstance(self, RandomMap):
            raise InvalidArgumentError("Compose: a member is random, so pass rng, a Generator")
        return _apply(self, element, rng)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compose, (self._transforms,)

    def __repr__(self) -> str:
        return f"Compose({list(self._transforms)})"


class _Native(Compose):
    def _make_op(self) -> _core.Op:
        members = cast(Iterable[NativeTransform], self._transforms)
        return _core.make_op("Compose", {"transforms": [member._native for member in members]})


class _NativeCompose(_Native, NativeMap):
    pass


class _NativeRandomCompose(_Native, NativeRandomMap):
    pass


class _Mixed(Compose):
    @functools.cached_property
    def _steps(self) -> list[_Member]:
        """The members, with each run of native ones fused."""
        steps: list[_Member] = []
        for are_native, run in itertools.groupby(self._transforms, is_native):
            members = list(run)
            steps += [Compose(members)] if are_native else members
        return steps

    def _run(self, element: Any, rng: np.random.Generator | None) -> Any:
        for step in self._steps:
            labels = _core.LabelKeys(element)
            if (element := labels.mark(_apply(step, element, rng))) is None:
                break
        return element


class _MixedCompose(_Mixed, Map):
    def map(self, element: Any) -> Any:
        return self._run(element, None)


class _MixedRandomCompose(_Mixed, RandomMap):
    def random_map(self, element: Any, rng: np.random.Generator) -> Any:
        return self._run(element, rng)


def _apply(member: _Member, element: Any, rng: Any) -> Any:
    if isinstance(member, RandomMap):
        return member.random_map(element, rng)
    if isinstance(member, Map):
        return member.map(element)
    if isinstance(member, Filter):
        return element if member.filter(element) else None
    return member(element)
