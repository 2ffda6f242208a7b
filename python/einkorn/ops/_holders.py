"""The transforms that hold others. Each runs in C++ if all its members do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from einkorn import _core
from einkorn._base.arguments import check_arguments
from einkorn._engine.defined import DEFINITIONS
from einkorn._engine.native_transform import NativeMap, NativeRandomMap, is_native
from einkorn.errors import InvalidArgumentError, MissingKeyError, WrongTypeError
from einkorn.transforms import Filter, Map, RandomMap

_Transform = Map | RandomMap | Filter
_Member = _Transform | Callable[[Any], Any]


def map_members(change: Callable[[Any], Any], held: Any) -> Any:
    """For one member, a list of them or a dict of them."""
    if isinstance(held, dict):
        return {name: change(member) for name, member in held.items()}
    return list(map(change, held)) if isinstance(held, list) else change(held)


class Holder:
    """Its class is one of four subclasses: native or not, and a `Map` or a `RandomMap`."""

    _name: ClassVar[str]
    # In the order of its definition's parameters. The first has the members.
    _given: tuple[Any, ...]

    @classmethod
    def _make(cls, held: Any, *others: Any, is_random: bool = False) -> Self:
        members: list[Any] = []
        map_members(members.append, held)
        for member in members:
            is_class = isinstance(member, type) and issubclass(member, _Transform)
            if is_class or not (isinstance(member, _Transform) or callable(member)):
                raise WrongTypeError(
                    f"{cls._name}: {member!r} is not a Map, RandomMap, Filter or function"
                )
        definition = DEFINITIONS[cls._name]
        names = [parameter.name for parameter in definition.parameters]
        checked = check_arguments(definition, dict(zip(names, (object(), *others), strict=True)))
        is_random |= any(isinstance(member, RandomMap) for member in members)
        base: type = cls
        self: Self = object.__new__(_subclass(base, all(map(is_native, members)), is_random))
        self._given = (held, *(checked[name] for name in names[1:]))
        return self

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def _arguments_with(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        held, *others = self._given
        names = (parameter.name for parameter in DEFINITIONS[self._name].parameters)
        return dict(zip(names, (map_members(change, held), *others), strict=True))

    def _make_op(self) -> _core.Op:
        return _core.make_op(self._name, self._arguments_with(lambda member: member._native))

    def _run(self, element: Any, rng: Any) -> Any:
        """Only one with a member that is Python's comes here."""
        raise NotImplementedError

    def __call__(self, element: Any, rng: np.random.Generator | None = None) -> Any:
        """Returns the result for one element. `rng` is needed if a member is random."""
        if rng is None and isinstance(self, RandomMap):
            raise InvalidArgumentError(
                f"{self._name}: a member is random, so pass rng, a Generator"
            )
        return _apply(self, element, rng)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__bases__[0], self._given

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self._given))})"


class _MixedMap(Map):
    def map(self: Any, element: Any) -> Any:
        return self._run(element, None)


class _MixedRandomMap(RandomMap):
    def random_map(self: Any, element: Any, rng: np.random.Generator) -> Any:
        return self._run(element, rng)


@functools.cache
def _subclass(holder: Any, are_native: bool, is_random: bool) -> Any:
    bases = ((_MixedMap, _MixedRandomMap), (NativeMap, NativeRandomMap))
    return type(holder.__name__, (holder, bases[are_native][is_random]), {"__module__": __name__})


def _apply(member: _Member, element: Any, rng: Any) -> Any:
    if isinstance(member, RandomMap):
        return member.random_map(element, rng)
    if isinstance(member, Map):
        return member.map(element)
    if isinstance(member, Filter):
        return element if member.filter(element) else None
    return member(element)


class Compose(Holder):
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

    _name = "Compose"

    def __new__(cls, transforms: Iterable[_Member]) -> Self:
        if not isinstance(transforms, Iterable):
            raise WrongTypeError(f"Compose: expected a list of transforms, not {transforms!r}")
        return cls._make(list(transforms))

    @functools.cached_property
    def _steps(self) -> list[_Member]:
        """The members, with each run of native ones fused."""
        steps: list[_Member] = []
        for are_native, run in itertools.groupby(self._given[0], is_native):
            members = list(run)
            steps += [Compose(members)] if are_native else members
        return steps

    def _run(self, element: Any, rng: Any) -> Any:
        for step in self._steps:
            labels = _core.LabelKeys(element)
            if (element := labels.mark(_apply(step, element, rng))) is None:
                break
        return element


class RandomApply(Holder):
    """Applies a transform, or a list of them, to that share of the elements.

    It draws one fraction, and the transform then draws from the same generator.

    >>> import numpy as np
    >>> from einkorn import ops
    >>> ops.RandomApply(ops.Solarize(0), 1)(np.uint8([[5]]), np.random.default_rng(0)).tolist()
    [[250]]
    """

    _name = "RandomApply"

    def __new__(cls, op: _Member | list[_Member], probability: float = 0.5) -> Self:
        member = Compose(op) if isinstance(op, list | tuple) else op
        return cls._make(member, probability, is_random=True)

    def _run(self, element: Any, rng: Any) -> Any:
        member, probability = self._given
        return _apply(member, element, rng) if rng.random() < probability else element


class Views(Holder):
    """Replaces the value of `key` by one result for each transform, under the transform's name.

    Decode the image first, and all views come from that one decoding. A transform, or a list of
    them, gets the value itself, unless it is an op that names `key`. They draw from one generator
    in turn.

    >>> import numpy as np
    >>> from einkorn import ops
    >>> views = ops.Views({"small": ops.Resize(2), "large": ops.Resize(4)}, key="image")
    >>> list(views({"image": np.zeros((8, 8, 3), np.uint8), "label": 7}))
    ['label', 'small', 'large']
    """

    _name = "Views"

    def __new__(cls, views: Mapping[str, _Member | list[_Member]], key: str | None = None) -> Self:
        if not (isinstance(views, Mapping) and views and all(isinstance(n, str) for n in views)):
            raise WrongTypeError(f"Views: expected a dict of transforms by name, not {views!r}")
        members = {
            n: Compose(it) if isinstance(it, list | tuple) else it for n, it in views.items()
        }
        return cls._make(members, key)

    def _run(self, element: Any, rng: Any) -> Any:
        views, key = self._given
        if key is not None and key not in element:
            raise MissingKeyError(f"Views: the element has no key {key!r}")
        result = {} if key is None else {name: it for name, it in element.items() if name != key}
        for name, member in views.items():
            if name in result:
                raise InvalidArgumentError(f'Views: the element has the key "{name}" already')
            takes_dict = key is not None and _names_key(member, key)
            view = _apply(member, element if takes_dict or key is None else element[key], rng)
            if view is None:
                return None
            result[name] = view[key] if takes_dict else view
        return result


def _names_key(member: Any, key: str) -> bool:
    if isinstance(member, Compose):
        return any(_names_key(inner, key) for inner in member._given[0])
    return is_native(member) and key in member._native.replaced_keys
