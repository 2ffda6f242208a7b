"""Brings Python's values into the plain forms that the library's definitions check.

A value that has no such form stays as it is, so that the library refuses it in its own words.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import re
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._base.paths import absolute, pin_paths, shown
from einkorn._base.random import narrow_seed
from einkorn._core import Holds
from einkorn.errors import WrongTypeError


def plain(value: Any) -> Any:
    """A copy made of dicts, lists, tuples, and Python's own numbers and strings."""
    if value is None or type(value) in (bool, float, bytes):
        return value
    if type(value) is str:
        return _text(value)
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, Mapping):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list | range | Set | Iterator):
        return list(map(plain, value))
    if hasattr(value, "tolist"):
        # NumPy's longdouble gives itself.
        return float(value) if type(items := value.tolist()) is type(value) else plain(items)
    if hasattr(value, "__index__"):
        return number if -(2**63) <= (number := operator.index(value)) < 2**63 else float(number)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return str.__str__(value)
    return float(value) if hasattr(value, "__float__") else value


def _text(value: str) -> str | bytes:
    """As bytes if it is a name that is not Unicode, as `os.listdir` gives it."""
    escapes = re.search("[\udc80-\udcff]", value)
    with contextlib.suppress(UnicodeEncodeError):
        return os.fsencode(value) if escapes else value
    return value


def dtype_name(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("bfloat", "float8_", "float4_")):
        return value  # NumPy knows these only once ml_dtypes is imported.
    try:
        dtype = np.dtype(value)
    except TypeError:
        return value
    return dtype.name if dtype.isnative else value


def _feature(spec: Any) -> Any:
    if isinstance(spec, tuple | list) and len(spec) == 2:
        return [_feature(spec[0]), plain(spec[1])]
    word = spec.__name__ if isinstance(spec, type) else spec
    return (
        word
        if spec is None or (isinstance(word, str) and word in ("bytes", "str"))
        else dtype_name(spec)
    )


def _features(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _feature(spec) for name, spec in value.items()}
    names = [value] if isinstance(value, str) else plain(value)
    is_names = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return dict.fromkeys(names) if is_names else value


def _wide_seed(value: Any) -> Any:
    """JSON's readers cannot be trusted with integers past 63 bits."""
    seed = int(value) if isinstance(value, str) and value.isdecimal() else operator.index(value)
    return str(seed) if seed >= 2**63 else plain(seed)


def _indices(value: Any) -> Any:
    indices = np.array(value)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise WrongTypeError(
            f"slice: expected a slice or a sequence of integers, but got {value!r:.80}"
        )
    return indices.astype(np.int64, copy=False)


def _path(value: Any) -> Any:
    """As bytes if it is not Unicode."""
    if not isinstance(value, str | bytes | os.PathLike):
        return value
    try:
        return os.fsencode(value).decode()
    except UnicodeDecodeError:
        return os.fsencode(value)


def _paths(value: Any) -> Any:
    is_one = isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable)
    return list(map(_path, [value] if is_one else value))


_CONVERSIONS: dict[Holds, Callable[[Any], Any]] = {
    Holds.plain: plain,
    Holds.dtype: dtype_name,
    Holds.features: _features,
    Holds.seed: narrow_seed,
    Holds.wide_seed: _wide_seed,
    Holds.indices: _indices,
    Holds.path: _path,
    Holds.paths: _paths,
    Holds.keywords: plain,
}


@functools.cache
def parameters_of(definition: _core.Definition) -> list[Any]:
    """Its parameters as plain objects, whose fields are far quicker to read."""
    fields = "name", "holds", "detail", "takes_none", "is_variadic", "is_derived"
    return [
        types.SimpleNamespace(**{field: getattr(parameter, field) for field in fields})
        for parameter in definition.parameters
    ]


def check_arguments(definition: _core.Definition, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns them in their checked forms, with the defaults. Objects stay as they are."""
    arguments = dict(given)
    for parameter in parameters_of(definition):
        if (value := arguments.get(name := parameter.name, ...)) is ...:
            continue
        if parameter.is_variadic:
            value = [item for part in plain(value) for item in _items(part)]
        if parameter.holds is Holds.flag and not (value is None and parameter.takes_none):
            value = bool(value)
        elif value is not None and parameter.holds in _CONVERSIONS:
            value = _CONVERSIONS[parameter.holds](value)
        arguments[name] = value
    checked: dict[str, Any] = definition.check(arguments)
    return checked


def _items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value]


def find_paths(definition: _core.Definition, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments that will lead to the files that these name now, also in another process."""
    found: dict[str, Any] = {}
    for parameter in parameters_of(definition):
        if not (
            value := parameter.holds in (Holds.path, Holds.paths) and arguments[parameter.name]
        ):
            continue
        if parameter.holds is Holds.path:
            found[parameter.name] = _path(absolute(os.fsdecode(value)))
        else:
            found[parameter.name] = _paths(pin_paths(map(os.fsdecode, value), definition.name))
    return found


def print_arguments(definition: _core.Definition, arguments: Mapping[str, Any]) -> str:
    """As they would be written in a call, but for the secrets of URLs."""
    words: list[str] = []
    for parameter in parameters_of(definition):
        value = arguments[parameter.name]
        if parameter.holds is Holds.paths:
            value = [shown(os.fsdecode(path)) for path in value]
        elif parameter.holds is Holds.path and value is not None:
            value = shown(os.fsdecode(value))
        elif isinstance(value, list):
            value = tuple(value)
        words += map(repr, value) if parameter.is_variadic else [f"{parameter.name}={value!r}"]
    return ", ".join(words)
