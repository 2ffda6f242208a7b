"""A tree's containers and plain values, and the JSON that stands for them.

None, bools, and most integers and strings are themselves. The rest are objects with a "type".
"""

import base64
import copy
import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import Any

from einkorn.errors import InvalidArgumentError

DEEPEST = 60
LEAF_KINDS = ("plain", "array", "iterator", "foreign")

Path = tuple[Any, ...]


def leaf_name(path: Path) -> str:
    """Such as tree['layers'][0]."""
    return "tree" + "".join(f"[{key!r}]" for key in path)


@dataclasses.dataclass
class Container:
    kind: str  # "dict", "list", "tuple" or "class".
    keys: list[Any]
    children: list[Any]
    rebuild: Callable[[list[Any]], Any]


def open_container(node: Any) -> Container | None:
    """None for a leaf."""
    kind = type(node)
    if kind is list or kind is tuple:
        return Container(kind.__name__, list(range(len(node))), list(node), kind)
    if isinstance(node, dict):
        keys = list(node)
        return Container("dict", keys, list(node.values()), lambda new: _refill(node, keys, new))
    if isinstance(node, tuple) and hasattr(kind, "_fields"):
        return Container("class", list(kind._fields), list(node), kind._make)
    if (registered := _open_registered(node)) is not None:
        return registered
    if isinstance(node, list | tuple):
        name = "list" if isinstance(node, list) else "tuple"
        return Container(name, list(range(len(node))), list(node), kind)
    return None


def _refill(old: dict[Any, Any], keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    # A copy keeps what a subclass adds, such as the versions in a PyTorch state dict.
    new = copy.copy(old)
    for key, value in zip(keys, values, strict=True):
        new[key] = value
    return new


def _open_registered(node: Any) -> Container | None:
    if (jax := sys.modules.get("jax")) is None or node is None:
        return None
    # Newer versions of JAX warn when they are asked to flatten an iterable leaf.
    if not getattr(jax.tree_util, "is_tree_node", bool)(type(node)):
        return None
    pairs, definition = jax.tree_util.tree_flatten_with_path(node, lambda part: part is not node)
    if pairs and not pairs[0][0]:
        return None
    keys = [_plain_key(path[0]) for path, _ in pairs]
    if len(set(keys)) < len(keys):
        keys = list(range(len(keys)))
    kind = "dict" if isinstance(node, Mapping) else "class"
    return Container(kind, keys, [child for _, child in pairs], definition.unflatten)


def _plain_key(entry: Any) -> Any:
    found = (getattr(entry, field) for field in ("name", "key", "idx") if hasattr(entry, field))
    key = next(found, entry)
    return key if is_plain(key) else str(key)


def is_plain(value: Any) -> bool:
    return value is None or isinstance(value, bool | int | float | complex | str | bytes)


def encode_plain(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        number = int(value)
        return number if abs(number) < 2**63 else {"type": "int", "value": hex(number)}
    if isinstance(value, float):
        return {"type": "float", "value": repr(float(value))}
    if isinstance(value, complex):
        return {"type": "complex", "value": repr(complex(value))}
    if isinstance(value, bytes):
        return {"type": "bytes", "value": base64.b64encode(value).decode()}
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        escaped = base64.b64encode(value.encode(errors="surrogatepass"))
        return {"type": "str", "value": escaped.decode()}


_DECODERS: dict[str, Callable[[str], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "complex": complex,
    "bytes": base64.b64decode,
    "str": lambda text: base64.b64decode(text).decode(errors="surrogatepass"),
}


def decode_plain(node: Any) -> Any:
    return _DECODERS[node["type"]](node["value"]) if isinstance(node, dict) else node


def kind_of(node: Any) -> str:
    """A container's kind, or one of LEAF_KINDS."""
    return node["type"] if isinstance(node, dict) and node["type"] not in _DECODERS else "plain"


def encode_container(container: Container, name: str, children: list[Any]) -> dict[str, Any]:
    node: dict[str, Any] = {"type": container.kind, "children": children}
    if container.kind in ("dict", "class"):
        node["keys"] = [encode_plain(key) for key in container.keys]
    if container.kind == "class":
        node["name"] = name
    return node


def children_of(node: dict[str, Any]) -> dict[Any, Any]:
    """A stored container's nodes, by their keys."""
    if node["type"] in ("list", "tuple"):
        return dict(enumerate(node["children"]))
    return dict(zip(map(decode_plain, node["keys"]), node["children"], strict=True))


def build_container(node: dict[str, Any], values: dict[Any, Any]) -> Any:
    """A class comes back as a dict."""
    if node["type"] in ("list", "tuple"):
        return (list if node["type"] == "list" else tuple)(values.values())
    return values


def has_no_leaves(tree: Any) -> bool:
    """As in JAX, None is no leaf."""
    if (container := open_container(tree)) is None:
        return tree is None
    return all(map(has_no_leaves, container.children))


def check_left_out(left_out: dict[Any, Any], path: Path) -> None:
    """A whole item may be left out, but not a piece of one, as a layer is of a model."""
    pieces = [
        key
        for key, node in left_out.items()
        if path or (isinstance(key, str) and "." in key and kind_of(node) == "array")
    ]
    if pieces:
        more = f" and {len(pieces) - 1} more" if pieces[1:] else ""
        raise InvalidArgumentError(
            f"cannot restore {leaf_name(path)}: the checkpoint has "
            f"{leaf_name((*path, pieces[0]))}{more}, which `like` lacks; to restore only "
            "a part, pass partial=True"
        )
