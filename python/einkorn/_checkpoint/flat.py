"""Tensors whose names are their keys joined with dots, as in safetensors."""

import bisect
from typing import Any

from einkorn._checkpoint import structure
from einkorn._checkpoint.structure import Path
from einkorn.errors import InvalidArgumentError, LimitExceededError


def is_flat(node: Any) -> bool:
    return isinstance(node, dict) and bool(node.get("flat"))


def joined(path: Path) -> str:
    return ".".join(map(str, path))


class Names:
    """The nodes of a flat dict."""

    def __init__(self, tree: dict[str, Any]) -> None:
        self.nodes: dict[str, Any] = structure.children_of(tree)
        self._sorted = sorted(self.nodes)

    def under(self, path: Path) -> dict[str, Any]:
        """The names that go on from the path, by what follows it."""
        if not path:
            return self.nodes
        prefix = joined(path)
        begin, end = (bisect.bisect_left(self._sorted, prefix + after) for after in "./")
        return {name[len(prefix) + 1 :]: self.nodes[name] for name in self._sorted[begin:end]}


def flat_node(nodes: dict[str, Any]) -> dict[str, Any]:
    return {"type": "dict", "flat": True, "keys": list(nodes), "children": list(nodes.values())}


def nest(tree: dict[str, Any], like: Any, partial: bool) -> tuple[Any, list[int]]:
    """Returns a tree of the form of `like`, and the numbers of the arrays in it."""
    names, numbers = Names(tree), set[int]()

    def take(node: Any) -> Any:
        if structure.kind_of(node) == "array":
            numbers.add(node["number"])
        return node

    def visit(like: Any, path: Path) -> Any:
        if len(path) > structure.DEEPEST:
            raise LimitExceededError(f"`like` is over {structure.DEEPEST} levels deep")
        container, is_blank = structure.open_container(like), isinstance(like, dict) and not like
        if container is not None and not is_blank:
            pairs = zip(container.keys, container.children, strict=True)
            children = [visit(child, (*path, key)) for key, child in pairs]
            return structure.encode_container(container, type(like).__name__, children)
        if path and not is_blank and joined(path) in names.nodes:
            return take(names.nodes[joined(path)])
        if is_blank or (like is ... and names.under(path)):
            return flat_node({name: take(node) for name, node in names.under(path).items()})
        if like is None:
            return None
        raise InvalidArgumentError(
            f"cannot restore {structure.leaf_name(path)}: the checkpoint has no tensor "
            f"{joined(path)!r}; {_nearest(joined(path), list(names.nodes))}"
        )

    nested = visit(like, ())
    if not partial:
        arrays = {n: node for n, node in names.nodes.items() if structure.kind_of(node) == "array"}
        structure.check_left_out(
            {n: a for n, a in arrays.items() if a["number"] not in numbers}, ()
        )
    return nested, sorted(numbers)


def _nearest(name: str, names: list[str]) -> str:
    """Models are often saved with a prefix more or less."""
    for other in names:
        if other.endswith("." + name) or name.endswith("." + other):
            return f"it has {other!r}"
    return f"its {len(names)} names begin with {names[:5]!r:.300}"
