"""A checkpoint's leaves, for `info` and `verify`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from einkorn import _core, errors
from einkorn._checkpoint.stored import ArrayInfo, ForeignInfo, IteratorInfo, Stored
from einkorn._cli import boxes
from einkorn.arrays import KvStore
from einkorn.arrays._facts import size_text


class Checkpoints:
    """One checkpoint, or those of a `Manager`'s steps."""

    def __init__(self, place: _core.KvStore, steps: list[int]) -> None:
        self._place, self.steps = place, steps

    @classmethod
    def find(cls, place: Any) -> Checkpoints | None:
        return cls(place._native, []) if _core.holds_checkpoint(place._native) else None

    @classmethod
    def find_named(cls, url: str) -> Checkpoints | None:
        """A file of tensors is known by its name, since its first bytes may be any."""
        is_named = re.search(r"\.safetensors(\.index[.\w]*\.json)?(\?.*)?$", url, re.IGNORECASE)
        return cls.find(KvStore.open(url).result()) if is_named else None

    @classmethod
    def find_steps(cls, folder: Any) -> Checkpoints | None:
        with contextlib.suppress(errors.UnsupportedError):
            if steps := _core.list_checkpoint_steps(folder._native):
                return cls(folder._native, steps)
        return None

    def open(self, step: int | None) -> Stored:
        return Stored(self._place, step)

    def facts(self) -> dict[str, Any]:
        """The tree is the latest step's."""
        stored = self.open(max(self.steps, default=None))
        size = sum(
            leaf.nbytes for _, leaf in _leaves(stored.description) if isinstance(leaf, ArrayInfo)
        )
        steps = {"steps": self.steps} if self.steps else {}
        tree = {name: _leaf_facts(leaf) for name, leaf in _leaves(stored.description)}
        facts = {"kind": "checkpoint", "format": stored.reader.format, **steps}
        metadata = {"attributes": texts} if (texts := stored.reader.metadata()) else {}
        return facts | {"hosts": stored.hosts, "bytes": size} | metadata | {"tree": tree}


def _leaves(node: Any, name: str = "tree") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list | tuple) and node:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(child, f"{name}[{key!r}]")
    else:
        yield name, node


def _leaf_facts(leaf: Any) -> dict[str, Any]:
    if isinstance(leaf, ArrayInfo):
        return {
            "dtype": leaf.dtype,
            "shape": list(leaf.shape),
            "bytes": leaf.nbytes,
            "path": leaf.path,
        } | ({"pieces": leaf.pieces} if leaf.pieces else {})
    if isinstance(leaf, ForeignInfo):
        return {"unreadable": leaf.why}
    return {"iterator": True} if isinstance(leaf, IteratorInfo) else {"value": repr(leaf)}


def leaf_text(facts: dict[str, Any]) -> str:
    if "dtype" in facts:
        return f"{facts['dtype']}{facts['shape']}, {size_text(facts['bytes'])}"
    return f"{facts.get('value', facts.get('unreadable', 'a data iterator')):.200}"


def chunks_of(stored: Stored) -> Iterator[tuple[Stored, tuple[int, list[tuple[int, int]]]]]:
    """Each chunk, as the view of its host, its array's number and its bounds."""
    for host in range(stored.hosts if stored.differing else 1):
        view = stored.of_host(host)
        for number, entry in enumerate(view.arrays):
            if entry.owner != host or 0 in entry.shape:
                continue
            pieces = [(it.origin, it.shape, it.chunk_shape) for it in entry.pieces]
            whole = [0] * len(entry.shape), entry.shape, entry.chunk_shape
            for origin, shape, chunk_shape in pieces or [whole]:
                for box in boxes.cut(tuple(slice(0, size) for size in shape), chunk_shape):
                    sides = zip(origin, box, strict=True)
                    yield view, (number, [(at + it.start, at + it.stop) for at, it in sides])
