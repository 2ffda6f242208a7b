"""How an array is cut into chunks."""

import copy
from collections.abc import Iterable
from typing import Any, Self

from einkorn import _core, errors
from einkorn.arrays._dim import inf
from einkorn.arrays._index import IndexDomain
from einkorn.arrays._json import pretty, without_none

_SOFT = "_soft_constraint"
_GRIDS = ("chunk", "write_chunk", "read_chunk", "codec_chunk")


def _soften(json: dict[str, Any]) -> dict[str, Any]:
    """The same constraints, as wishes."""
    soft: dict[str, Any] = {}
    for name, value in json.items():
        if name in _GRIDS or name == "rank":
            soft[name] = _soften(value) if name in _GRIDS else value
        else:
            soft[name.removesuffix(_SOFT) + _SOFT] = _merged(json, name.removesuffix(_SOFT))
    return soft


def _merged(json: dict[str, Any], name: str) -> Any:
    hard, soft = json.get(name), json.get(name + _SOFT)
    if isinstance(hard, list) and isinstance(soft, list):
        return [b if a is None else a for a, b in zip(hard, soft, strict=True)]
    return soft if hard is None else hard


class _Constraints:
    _json: dict[str, Any]
    _rank: int | None

    @classmethod
    def _of(cls, json: dict[str, Any], rank: int | None) -> Self:
        """The JSON is only ever replaced, so several can share it."""
        made = cls.__new__(cls)
        made._json, made._rank = json, rank
        return made

    def _per_dim(self, name: str) -> tuple[Any, ...] | None:
        return None if self._rank is None else tuple(self._json.get(name) or (None,) * self._rank)

    @property
    def rank(self) -> int | None:
        return self._rank

    ndim = rank

    def to_json(self, include_defaults: bool = False) -> Any:
        return copy.deepcopy(self._json)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)


class ChunkLayout(_Constraints):
    """What is known or asked of an array's chunks.

    The keywords are `rank`, `inner_order` and `grid_origin`; `chunk`, `write_chunk`, `read_chunk`
    and `codec_chunk`; and those four with `_shape`, `_aspect_ratio` or `_elements` after them. With
    `_soft_constraint` at its end, a keyword states a wish and not a demand.

    >>> import einkorn.arrays as ts
    >>> ts.ChunkLayout(chunk_shape=[64, 64]).read_chunk.shape
    (64, 64)
    """

    class Grid(_Constraints):
        """The `shape`, `aspect_ratio` and number of `elements` of one kind of chunk."""

        def __init__(self, json: Any = None, **constraints: Any) -> None:
            self._json, self._rank = {}, None
            self._merge(json or {})
            self.update(**constraints)

        def _merge(self, json: dict[str, Any]) -> None:
            known = {"read_chunk": self._json, **without_none(rank=self._rank)}
            merged, self._rank = _core.merge_layouts(known, {"read_chunk": json})
            self._json = merged.get("read_chunk", {})

        def update(
            self, *, grid: Any = None, grid_soft_constraint: Any = None, **constraints: Any
        ) -> None:
            """Adds constraints. Raises an error if two demands differ."""
            self._merge(_listed(constraints))
            self._merge(grid._json if grid else {})
            self._merge(_soften(grid_soft_constraint._json) if grid_soft_constraint else {})

        shape = property(lambda self: self._per_dim("shape"))
        shape_soft_constraint = property(lambda self: self._per_dim("shape" + _SOFT))
        aspect_ratio = property(lambda self: self._per_dim("aspect_ratio"))
        aspect_ratio_soft_constraint = property(lambda self: self._per_dim("aspect_ratio" + _SOFT))
        elements = property(lambda self: self._json.get("elements"))
        elements_soft_constraint = property(lambda self: self._json.get("elements" + _SOFT))

        def __repr__(self) -> str:
            return pretty("ChunkLayout.Grid", self._json)

    def __init__(self, json: Any = None, **constraints: Any) -> None:
        self._json, self._rank = _core.merge_layouts(json, {}) if json else ({}, None)
        self.update(**constraints)

    def update(self, *, finalize: bool = False, **constraints: Any) -> None:
        """Adds constraints. Raises an error if two demands differ."""
        for name, value in _listed(constraints).items():
            grid = next((grid for grid in _GRIDS if name.startswith(grid + "_")), None)
            if name in ("layout", "layout" + _SOFT):
                added = value._json if name == "layout" else _soften(value._json)
            elif grid is not None:
                added = {grid: {name.removeprefix(grid + "_"): value}}
            else:
                added = {name: value}
            self._json, self._rank = _core.merge_layouts(self._json, added)
        if finalize:
            self._finalize()

    def _finalize(self) -> None:
        if self.grid_origin is None or None in self.grid_origin:
            raise errors.InvalidArgumentError("a final layout needs a rank and a grid origin")
        sizes = list(zip(self.read_chunk.shape, self.write_chunk.shape, strict=True))
        if any(read and write and write % read for read, write in sizes):
            raise errors.InvalidArgumentError("the write chunk is no multiple of the read chunk")
        self.update(read_chunk_shape=[read or write for read, write in sizes])

    def _grid(self, name: str) -> Grid:
        return self.Grid._of(self._json.get(name, {}), self._rank)

    def _template(self, name: str) -> IndexDomain:
        """It is unbounded where the origin or the size is not known."""
        if self._rank is None:
            raise errors.InvalidArgumentError("the rank of the chunk layout is not known")
        spans = [
            (-inf, inf) if origin is None or not size else (origin, origin + size - 1)
            for origin, size in zip(self.grid_origin, self._grid(name).shape, strict=True)
        ]
        return IndexDomain(inclusive_min=[a for a, _ in spans], inclusive_max=[b for _, b in spans])

    def _order(self, name: str) -> tuple[int, ...] | None:
        return tuple(self._json[name]) if name in self._json else None

    inner_order = property(lambda self: self._order("inner_order"))
    inner_order_soft_constraint = property(lambda self: self._order("inner_order" + _SOFT))
    grid_origin = property(lambda self: self._per_dim("grid_origin"))
    grid_origin_soft_constraint = property(lambda self: self._per_dim("grid_origin" + _SOFT))
    write_chunk = property(lambda self: self._grid("write_chunk"))
    read_chunk = property(lambda self: self._grid("read_chunk"))
    codec_chunk = property(lambda self: self._grid("codec_chunk"))
    write_chunk_template = property(lambda self: self._template("write_chunk"))
    read_chunk_template = property(lambda self: self._template("read_chunk"))

    def __repr__(self) -> str:
        return pretty("ChunkLayout", self._json)


def _listed(constraints: dict[str, Any]) -> dict[str, Any]:
    given = without_none(**constraints)
    return {name: list(v) if isinstance(v, Iterable) else v for name, v in given.items()}
