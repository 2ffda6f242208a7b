"""What a checkpoint of any format holds."""

import copy
import dataclasses
import math
from typing import Any

from einkorn import _core
from einkorn._checkpoint import flat, structure
from einkorn.arrays._dtype import numpy_dtype
from einkorn.errors import CorruptDataError


@dataclasses.dataclass(frozen=True)
class ArrayInfo:
    """A stored array. `path` is its Zarr folder or its safetensors file.

    For PRNG keys, that holds their words. If uneven shards have made it several Zarr arrays, `path`
    is None, and `pieces` has the origin, the shape and the path of each.
    """

    shape: tuple[int, ...]
    dtype: str
    chunk_shape: tuple[int, ...]
    nbytes: int
    path: str | None
    pieces: tuple[tuple[tuple[int, ...], tuple[int, ...], str], ...] = ()


@dataclasses.dataclass(frozen=True)
class IteratorInfo:
    """A data iterator, whose state each of `hosts` hosts has saved."""

    hosts: int


@dataclasses.dataclass(frozen=True)
class ForeignInfo:
    """An item that only the library which saved it can read."""

    why: str


class Stored:
    """The leaves that a reader of any format lists, in the terms of the tree.

    Tensors with flat names are nested as `like` is, and those that it lacks are left out.
    """

    def __init__(
        self, place: _core.KvStore, step: int | None, like: Any = ..., partial: bool = False
    ) -> None:
        reader = _core.CheckpointReader.open(place, step)
        self.tree, numbers = reader.tree(), None
        if like is not ... and flat.is_flat(self.tree):
            self.tree, numbers = flat.nest(self.tree, like, partial)
        self.reader = reader.describing(numbers)
        self.arrays = self.reader.arrays()
        self.hosts, self.differing = self.reader.hosts(), self.reader.differing()
        self.own_values: dict[str, Any] = {}
        try:
            self.description = self._describe(self.tree)
        except (LookupError, TypeError, ValueError) as error:
            name = _core.checkpoint_place(place, step)
            raise CorruptDataError(
                f"the tree of the checkpoint {name} is malformed: {error!r}"
            ) from None

    def of_host(self, host: int) -> "Stored":
        """With that host's arrays and `own_values`, where they differ from host 0's."""
        if host == 0 or not self.differing:
            return self
        view = copy.copy(self)
        view.reader = self.reader.of_host(host)
        view.arrays, view.own_values = view.reader.arrays(), view.reader.own_values()
        return view

    def array_info(self, node: dict[str, Any]) -> ArrayInfo:
        entry = self.arrays[node["number"]]
        shape, dtype = tuple(entry.shape), entry.dtype
        size = numpy_dtype(dtype).itemsize * math.prod(shape)
        dtype = node.get("dtype", dtype)
        if key := node.get("key"):
            shape, dtype = shape[: key["rank"]], key["dtype"]
        pieces = tuple((tuple(it.origin), tuple(it.shape), it.path) for it in entry.pieces)
        chunk_shape = tuple(entry.chunk_shape)[: len(shape)]
        return ArrayInfo(shape, dtype, chunk_shape, size, None if pieces else entry.path, pieces)

    def _describe(self, node: Any) -> Any:
        kind = structure.kind_of(node)
        if kind == "plain":
            return structure.decode_plain(node)
        if kind == "array":
            return self.array_info(node)
        if kind == "iterator":
            return IteratorInfo(self.hosts)
        if kind == "foreign":
            return ForeignInfo(node["why"])
        children = structure.children_of(node).items()
        return structure.build_container(
            node, {key: self._describe(part) for key, part in children}
        )

    def in_words(self, node: Any) -> str:
        kind = structure.kind_of(node)
        if kind == "plain":
            return f"{structure.decode_plain(node)!r:.80}"
        if kind == "array":
            info = self.array_info(node)
            return f"an array of {info.dtype} and shape {info.shape}"
        if kind in ("iterator", "foreign"):
            return "a data iterator" if kind == "iterator" else "an item of another library's"
        return container_in_words(node.get("name", kind), kind, list(structure.children_of(node)))


def container_in_words(name: str, kind: str, keys: list[Any]) -> str:
    if kind in ("list", "tuple"):
        return f"a {name} of length {len(keys)}"
    return f"a {name} with the keys {keys!r:.300}"
