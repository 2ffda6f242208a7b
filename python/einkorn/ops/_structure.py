"""Ops that rearrange a dict, and leave its values alone."""

from collections.abc import Mapping

from einkorn import _core
from einkorn._native_transform import NativeMap
from einkorn.ops._arguments import Op


class Wrap(Op, NativeMap):
    """Puts the element in a dict, under `name`.

    >>> from einkorn import ops
    >>> ops.Wrap("label").map(3)
    {'label': 3}
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise self._refuse("name", "a string", name)
        self._name = name

    def _make_op(self) -> _core.Op:
        return _core.wrap_op(self._name)


class Select(Op, NativeMap):
    """Keeps these keys, in this order.

    >>> from einkorn import ops
    >>> ops.Select("c", "a").map({"a": 1, "b": 2, "c": 3})
    {'c': 3, 'a': 1}
    """

    def __init__(self, *keys: str) -> None:
        self._keys = tuple(name for key in keys for name in self._read_names("a key", key))
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.select_op(self._keys)


class Rename(Op, NativeMap):
    """Renames keys, all at once, by a dict from old names to new ones.

    >>> from einkorn import ops
    >>> ops.Rename({"img": "image"}).map({"img": 1, "label": 2})
    {'image': 1, 'label': 2}
    """

    def __init__(self, mapping: Mapping[str, str]) -> None:
        if not isinstance(mapping, Mapping) or not all(
            isinstance(name, str) for name in (*mapping, *mapping.values())
        ):
            raise self._refuse("mapping", "a dict of strings", mapping)
        self._mapping = dict(mapping)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.rename_op(list(self._mapping.items()))
