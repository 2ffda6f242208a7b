"""Users' own C++ transforms, from shared libraries."""

import functools
import os
import types
from typing import Any, ClassVar

from einkorn import _core
from einkorn._base.arguments import plain
from einkorn._engine.native_transform import NATIVE_BASES, NativeFlatMap, NativeTransform

# It tells a plug-in's op from a built-in one of the same name.
PREFIX = "plugin."
# The transforms of all the plug-ins that are loaded.
plugin_classes: dict[str, type["PluginTransform"]] = {}


class PluginTransform(NativeTransform):
    """Takes the C++ class's parameters as keywords."""

    _library: ClassVar[str]

    def __init__(self, /, **parameters: Any) -> None:
        self._arguments = _with_lists(plain(parameters))
        op = self._native
        if isinstance(self, NativeFlatMap) and (most := _core.max_fan_out(op)) is not None:
            self.max_fan_out = most

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_again, (
            self._library,
            self._definition_name.removeprefix(PREFIX),
            self._arguments,
        )

    def __repr__(self) -> str:
        words = (f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{self._definition_name.removeprefix(PREFIX)}({', '.join(words)})"


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(child) for key, child in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, list | tuple) else value


def _make_again(library: str, name: str, parameters: dict[str, Any]) -> Any:
    return getattr(_load_once(library), name)(**parameters)


def load_plugin(path: str | os.PathLike[str]) -> types.SimpleNamespace:
    """Loads a shared library of C++ transforms, and returns their classes as attributes.

    They run without the GIL, in workers too, and `dumps` saves them by name. docs/cpp.md shows how
    to write one. A library that was built for another version of einkorn is refused.
    """
    return types.SimpleNamespace(**vars(_load_once(os.path.abspath(os.fsdecode(path)))))


@functools.cache
def _load_once(library: str) -> types.SimpleNamespace:
    classes = {}
    for name, role in _core.load_plugin(os.fsencode(library)):
        bases = PluginTransform, NATIVE_BASES[role.name]
        made = type(
            name,
            bases,
            {"_library": library, "_definition_name": PREFIX + name, "__module__": __name__},
        )
        classes[name] = plugin_classes.setdefault(name, made)
    return types.SimpleNamespace(**classes)
