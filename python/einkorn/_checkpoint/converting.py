"""Stores one checkpoint's leaves in another format, a few chunks at a time."""

import re
from typing import Any

from einkorn import _core
from einkorn._checkpoint import flat, saving, structure
from einkorn._checkpoint.stored import Stored
from einkorn._checkpoint.structure import Path
from einkorn.errors import InvalidArgumentError, UnsupportedError

# Those of einkorn's dtypes that TensorStore, and so Orbax, has no name for.
_NOT_IN_ORBAX = re.compile(r"uint[24]|float4_e2m1fn_x2|U\d+|datetime.*|timedelta.*")


def find_item(node: Any, name: str) -> Any:
    """`name` has the keys that lead to it, joined with dots."""
    rest = name
    while structure.kind_of(node) not in structure.LEAF_KINDS:
        children = {str(key): child for key, child in structure.children_of(node).items()}
        if rest in children:
            return children[rest]
        if flat.is_flat(node) and (below := flat.Names(node).under((rest,))):
            return flat.flat_node(below)
        key = max((key for key in children if rest.startswith(key + ".")), key=len, default=None)
        if key is None:
            raise InvalidArgumentError(
                f"the checkpoint has no item {name!r}; where {rest!r} would be, it has "
                f"{list(children)!r:.300}"
            )
        node, rest = children[key], rest[len(key) + 1 :]
    raise InvalidArgumentError(f"the checkpoint has a leaf on the way to {name!r}")


class Conversion:
    """Nothing is written before `start`. `losses` says what the target will go without."""

    def __init__(
        self,
        stored: Stored,
        tree: Any,
        target: _core.KvStore,
        format: str,
        memory_bytes: int,
        max_shard_bytes: int,
    ) -> None:
        self.losses: list[str] = []
        self.arrays = self.bytes = 0
        self._stored, self._target, self._format = stored, target, format
        self._origin = _core.CheckpointOrigin.of(stored.reader, min(memory_bytes, 2**60))
        self._snapshot = _core.Snapshot(0, 1)
        self._tensors = saving.tensor_snapshot(target, 0, 1, max_shard_bytes)
        self._has_iterators = False
        self._tree = self._add(tree, ())

    def start(self, overwrite: bool) -> _core.Future:
        reader = self._stored.reader
        description = {
            "tree": self._tree,
            "states": reader.read_states([0])[0] if self._has_iterators else {},
            "metadata": reader.metadata(),
        }
        if self._format == "orbax":
            return self._origin.save_for_orbax(self._target, description)
        if self._format == "safetensors":
            return self._tensors.save(self._target, description, overwrite, 1)
        return self._snapshot.save(self._target, description, overwrite, 1, None, None)

    def _add(self, node: Any, path: Path) -> Any:
        """Returns the target's node. What is lost becomes None."""
        kind = structure.kind_of(node)
        if kind not in structure.LEAF_KINDS:
            children = structure.children_of(node).items()
            if self._format == "orbax" and "keys" in node:
                node = node | {"keys": [str(key) for key, _ in children]}
            return node | {"children": [self._add(part, (*path, key)) for key, part in children]}
        leaf = structure.leaf_name(path)
        if not self._can_hold(node, kind):
            self.losses.append(f"{leaf}, which is {self._stored.in_words(node)}")
            return None
        if leaf in self._stored.differing:
            self.losses.append(f"the values of {leaf} on all hosts but host 0")
        self._has_iterators |= kind == "iterator"
        if kind != "array":
            return node
        with saving.naming("convert", path):
            return self._add_array(node, leaf, path)

    def _can_hold(self, node: Any, kind: str) -> bool:
        if kind == "array":
            if self._format == "orbax":
                return not _NOT_IN_ORBAX.fullmatch(self._stored.array_info(node).dtype)
            return self._format == "zarr" or "key" not in node
        if kind == "plain" and self._format == "orbax":
            return not isinstance(node, dict) or node["type"] == "float"
        if self._format == "zarr":
            return kind == "plain" or (kind == "iterator" and self._stored.hosts == 1)
        return node is None

    def _add_array(self, node: Any, leaf: str, path: Path) -> Any:
        info, number = self._stored.array_info(node), node["number"]
        if self._format == "safetensors":
            try:
                name = saving.tensor_name(path)
                self._tensors.add_stored(leaf, name, info.dtype, self._origin, number)
            except UnsupportedError:
                self.losses.append(f"{leaf}, which is {self._stored.in_words(node)}")
                return None
        if self._format == "zarr":
            self._snapshot.add_stored(leaf, saving.folder_name(path), self._origin, number)
            node = node | {"number": self.arrays}
        self.arrays += 1
        self.bytes += info.nbytes
        return node
