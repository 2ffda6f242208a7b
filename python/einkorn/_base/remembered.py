"""Properties of objects that never change, for programs that ask for them in a loop."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

_numbers = itertools.count()


class _Missing:
    """Python asks it only while the instance's own dictionary lacks the name."""

    def __init__(self, name: str, find: Callable[[Any], Any]) -> None:
        self._name, self._find = name, find

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self._name] = self._find(instance)
        return value


class _Remembered(property):
    def __init__(self, find: Callable[[Any], Any]) -> None:
        self._name, self._find = f"_remembered_{next(_numbers)}", find
        super().__init__(operator.attrgetter(self._name), doc=find.__doc__ or "")

    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, self._name, _Missing(self._name, self._find))


def remembered(find: Callable[[Any], Any]) -> Any:
    """Like `functools.cached_property`, but it cannot be assigned to, and takes no lock."""
    return _Remembered(find)
