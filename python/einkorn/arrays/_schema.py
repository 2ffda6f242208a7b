"""What is known or asked of an array, whatever its format."""

import copy
import marshal
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from einkorn import _core, errors
from einkorn.arrays import _dtype
from einkorn.arrays._index import Indexable, IndexDomain
from einkorn.arrays._json import pretty, without_none
from einkorn.arrays._layout import ChunkLayout
from einkorn.arrays._memory import view_memory

SCHEMA_KEYWORDS = (
    "rank",
    "dtype",
    "domain",
    "shape",
    "chunk_layout",
    "codec",
    "fill_value",
    "dimension_units",
    "schema",
)


class Unit:
    """The physical size of one step along a dimension.

    >>> import einkorn.arrays as ts
    >>> ts.Unit("4 nm") * 2
    Unit(8, "nm")
    """

    def __init__(
        self,
        multiplier: Any = 1,
        base_unit: str | None = None,
        *,
        unit: Any = None,
        json: Any = None,
    ) -> None:
        given = next(value for value in (json, unit, multiplier) if value is not None)
        parsed = _core.parse_unit(given if base_unit is None else [given, base_unit])
        self._multiplier, self._base_unit, self._text = parsed

    @property
    def multiplier(self) -> float:
        return self._multiplier

    @property
    def base_unit(self) -> str:
        return self._base_unit

    def to_json(self) -> Any:
        return [self._multiplier, self._base_unit]

    def __mul__(self, factor: float) -> "Unit":
        return Unit(self._multiplier * factor, self._base_unit)

    def __truediv__(self, divisor: float) -> "Unit":
        return Unit(self._multiplier / divisor, self._base_unit)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unit) and self.to_json() == other.to_json()

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f'Unit({Unit(self._multiplier)}, "{self._base_unit}")'


class CodecSpec:
    """A format's way of encoding chunks.

    >>> import einkorn.arrays as ts
    >>> ts.CodecSpec({"driver": "zarr", "compressor": None})
    CodecSpec({'compressor': None, 'driver': 'zarr', 'filters': None})
    """

    def __init__(self, json: Any) -> None:
        self._json = _core.merge_schemas({"codec": json}, {})["codec"]
        if self._json["driver"] == "zarr":
            self._json = dict(sorted({"filters": None, **self._json}.items()))

    def to_json(self, include_defaults: bool = False) -> Any:
        return copy.deepcopy(self._json)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodecSpec) and self._json == other._json

    def __repr__(self) -> str:
        return pretty("CodecSpec", self._json)


class HasSchema(Indexable):
    """The properties that arrays, specs and schemas share."""

    __slots__ = ()

    def _schema_json(self) -> Any:
        raise NotImplementedError

    @property
    def chunk_layout(self) -> ChunkLayout:
        json = self._schema_json()
        return ChunkLayout(json.get("chunk_layout"), rank=json.get("rank"))

    @property
    def codec(self) -> CodecSpec | None:
        json = self._schema_json().get("codec")
        return None if json is None else CodecSpec(json)

    @property
    def fill_value(self) -> np.ndarray | None:
        """What a chunk that is not stored reads as."""
        json = self._schema_json()
        if "fill_value" not in json or "dtype" not in json:
            return np.array(json["fill_value"]) if "fill_value" in json else None
        array: np.ndarray = _core.Memory.from_json(json["dtype"], json["fill_value"]).to_numpy()
        return array

    @property
    def dimension_units(self) -> tuple[Unit | None, ...] | None:
        json = self._schema_json()
        if "rank" not in json:
            return None
        units = json.get("dimension_units", [None] * json["rank"])
        return tuple(None if unit is None else Unit(unit) for unit in units)


class Unopened(HasSchema):
    """Specs and schemas, in which anything may still be unknown."""

    _json: Any

    @property
    def rank(self) -> int | None:
        rank: int | None = self._schema_json().get("rank")
        return rank

    ndim = rank

    @property
    def dtype(self) -> _dtype.dtype | None:
        name = self._schema_json().get("dtype")
        return None if name is None else _dtype.dtype(name)

    @property
    def domain(self) -> IndexDomain | None:
        json = self._schema_json().get("domain")
        return None if json is None else IndexDomain(json=json)

    def to_json(self, include_defaults: bool = False) -> Any:
        # A deep copy, in a tenth of the time.
        return marshal.loads(marshal.dumps(self._json, 2))

    def copy(self) -> Self:
        # The JSON is only ever replaced, so the two can share it.
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._json == other._json

    def __repr__(self) -> str:
        return pretty(type(self).__name__, self._json)


class Schema(Unopened):
    """A rank, dtype, domain, chunk layout, codec, fill value and units, each of them optional.

    >>> import einkorn.arrays as ts
    >>> ts.Schema(dtype=ts.uint8, shape=[4, 5])[0].domain
    { [0, 5) }
    """

    def __init__(self, json: Any = None, **constraints: Any) -> None:
        self._json = _core.merge_schemas(json or {}, {})
        self.update(**constraints)

    def update(
        self,
        *,
        rank: int | None = None,
        dtype: Any = None,
        domain: IndexDomain | None = None,
        shape: Iterable[int] | None = None,
        chunk_layout: ChunkLayout | None = None,
        codec: CodecSpec | None = None,
        fill_value: Any = None,
        dimension_units: Iterable[Any] | None = None,
        schema: "Schema | None" = None,
    ) -> None:
        """Adds constraints. Raises an error if they disagree with those that it has."""
        if fill_value is not None:
            fill_value = _fill_json(fill_value, self._json.get("dtype") if dtype is None else dtype)
        added = without_none(
            rank=rank,
            dtype=None if dtype is None else _dtype.dtype(dtype),
            domain=domain,
            chunk_layout=chunk_layout,
            codec=codec,
            fill_value=fill_value,
            dimension_units=None if dimension_units is None else list(dimension_units),
        )
        kind = self._json.get("dtype") if dtype is None else added["dtype"].name
        if isinstance(codec, CodecSpec) and kind in ("string", "ustring"):
            # Zarr v2 stores strings through a filter, which nobody has to name.
            added["codec"] = {k: v for k, v in codec._json.items() if (k, v) != ("filters", None)}
        json = _core.merge_schemas(self._json, added)
        if shape is not None:
            json = _core.merge_schemas(json, {"domain": IndexDomain(shape=shape)})
        self._json = json if schema is None else _core.merge_schemas(json, schema)

    def _schema_json(self) -> Any:
        return self._json

    def _transform(self) -> _core.IndexTransform:
        if self.rank is None:
            raise errors.InvalidArgumentError("a schema of unknown rank cannot be indexed")
        return _core.IndexTransform.from_domain_json(self._json.get("domain", {"rank": self.rank}))

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        return type(self)(_core.transform_schema(self._json, transform))


def _fill_json(value: Any, dtype: Any) -> Any:
    array = np.asarray(value)
    if dtype is None and isinstance(value, np.ndarray) and array.dtype == "S1":
        dtype = "char"
    if dtype is not None and _dtype.dtype(dtype).name in ("char", "byte"):
        # Each byte is an element, and JSON has it as a number.
        if isinstance(value, bytes) and len(value) > 1:
            return list(value)
        if array.dtype == "S1":
            return array.view(np.uint8).tolist()
    if array.dtype.kind in "SUO":
        return array.tolist()
    if array.dtype.kind in "mM" and dtype is not None:
        array = array.astype(_dtype.dtype(dtype).numpy_dtype)
    name = _dtype.dtype(array.dtype).name
    return view_memory(array.astype(_dtype.numpy_dtype(name)), name).to_json()
