"""JSON from whatever users pass, and JSON as TensorStore prints it."""

import os
from collections.abc import Mapping
from typing import Any

from einkorn import errors

_WIDTH = 80


def simplify(value: Any) -> Any:
    """Turns a value that is not plain JSON into one that is nearer to it."""
    if hasattr(value, "_inner_json"):
        return value._inner_json()
    if hasattr(value, "to_json"):
        return value.to_json()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise errors.WrongTypeError(f"a {type(value).__name__} cannot be part of JSON")


def names_python_store(json: Any) -> bool:
    while isinstance(json, dict):
        if json.get("driver") == "python":
            return True
        json = json.get("kvstore") or json.get("base") or json.get("layers")
    return isinstance(json, list) and any(map(names_python_store, json))


def refuse_python_store(json: Any) -> None:
    if names_python_store(json):
        raise errors.UnsupportedError("a store that is written in Python has no JSON; pickle it")


def without_none(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def pretty(name: str, json: Any) -> str:
    return _lay_out(json, f"{name}(", ")", 0)


def _lay_out(json: Any, before: str, after: str, indent: int) -> str:
    line = f"{' ' * indent}{before}{json!r}{after}"
    if len(line) <= _WIDTH or not isinstance(json, dict | list) or not json:
        return line
    if isinstance(json, dict):
        brackets, items = "{}", [(f"{key!r}: ", value) for key, value in json.items()]
    else:
        brackets, items = "[]", [("", value) for value in json]
    lines = [_lay_out(value, key, ",", indent + 2) for key, value in items]
    margin = " " * indent
    return "\n".join([f"{margin}{before}{brackets[0]}", *lines, f"{margin}{brackets[1]}{after}"])
