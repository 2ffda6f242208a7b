"""Domains, transforms, and the ways to index them and everything else that has one."""

import enum
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from einkorn import _core, errors
from einkorn.arrays._json import without_none

inf: int = _core.infinite_index

_T = TypeVar("_T")
_Bounds = Iterable[int] | None
_Flags = Iterable[bool] | None
_DimTuple = tuple[int, int, bool, bool, str]
_DimSpec = int | str | tuple[int | None, int | None, int]


def index_array(term: Any) -> tuple[bool, np.ndarray]:
    """Whether the term is a mask, and then its true positions by dimension, or else its values."""
    try:
        array = np.asarray(term)
    except ValueError:
        array = np.asarray(None)
    if array.dtype == bool:
        return True, np.ascontiguousarray(np.argwhere(array).T, np.int64)
    if array.dtype.kind not in "iu" and (array.size > 0 or isinstance(term, np.ndarray)):
        raise errors.OutOfRangeError(
            "only integers, slices, `...`, `None` and integer or boolean arrays are valid indices"
        )
    if array.dtype == np.uint64 and (array > inf).any():
        raise errors.OutOfRangeError("an index array holds a value past the range of indices")
    return False, np.asarray(array, np.int64, order="C")


class Brackets(Generic[_T]):
    """What `x.label` is in `x.label["a"]`."""

    __slots__ = ("_function",)
    __iter__: ClassVar[None] = None

    def __init__(self, function: Callable[[Any], _T]) -> None:
        self._function = function

    def __getitem__(self, key: Any) -> _T:
        return self._function(key)

    def __setitem__(self, key: Any, source: Any) -> None:
        view: Any = self._function(key)
        view[...] = source


class Dim:
    """One dimension: an interval, whether each of its bounds is implicit, and a label.

    >>> import einkorn.arrays as ts
    >>> print(ts.Dim(5, "x"), ts.Dim(inclusive_min=1, exclusive_max=4))
    "x": [0, 5) [1, 4)
    """

    label: str = ""
    implicit_lower: bool = True
    implicit_upper: bool = True

    def __init__(
        self,
        *arguments: Any,
        size: int | None = None,
        label: str | None = None,
        inclusive_min: int | None = None,
        exclusive_max: int | None = None,
        inclusive_max: int | None = None,
        implicit_lower: bool | None = None,
        implicit_upper: bool | None = None,
    ) -> None:
        if arguments and isinstance(arguments[-1], str):
            arguments, label = arguments[:-1], arguments[-1]
        if len(arguments) == 1 and exclusive_max is None and inclusive_max is None:
            size = arguments[0]
        elif len(arguments) == 1:
            inclusive_min = arguments[0]
        elif arguments:
            inclusive_min, exclusive_max = arguments
        if size is not None:
            inclusive_min = inclusive_min or 0
            exclusive_max = inf + 1 if size == inf else inclusive_min + size
        if exclusive_max is not None:
            inclusive_max = exclusive_max - 1
        self._min = -inf if inclusive_min is None else operator.index(inclusive_min)
        self._max = inf if inclusive_max is None else operator.index(inclusive_max)
        self.implicit_lower = inclusive_min is None if implicit_lower is None else implicit_lower
        self.implicit_upper = inclusive_max is None if implicit_upper is None else implicit_upper
        self.label = label or ""
        _core.dim_text(self._parts())

    @classmethod
    def _of(cls, parts: _DimTuple) -> Self:
        dim = cls.__new__(cls)
        dim._min, dim._max, dim.implicit_lower, dim.implicit_upper, dim.label = parts
        return dim

    def _parts(self) -> _DimTuple:
        return (
            self._min,
            self._max,
            bool(self.implicit_lower),
            bool(self.implicit_upper),
            self.label,
        )

    @property
    def inclusive_min(self) -> int:
        return self._min

    @property
    def inclusive_max(self) -> int:
        return self._max

    @property
    def exclusive_min(self) -> int:
        return self._min - 1

    @property
    def exclusive_max(self) -> int:
        return self._max + 1

    @property
    def size(self) -> int:
        return self._max - self._min + 1

    @property
    def empty(self) -> bool:
        return self.size == 0

    @property
    def finite(self) -> bool:
        return self._min != -inf and self._max != inf

    def intersect(self, other: "Dim") -> "Dim":
        return Dim._of(_core.intersect_dims(self._parts(), other._parts()))

    def hull(self, other: "Dim") -> "Dim":
        return Dim._of(_core.hull_of_dims(self._parts(), other._parts()))

    def __len__(self) -> int:
        return self.size

    def __contains__(self, other: "int | Dim") -> bool:
        if isinstance(other, Dim):
            return other.empty or (self._min <= other._min and other._max <= self._max)
        return self._min <= other <= self._max and abs(other) < inf

    def __iter__(self) -> Iterator[int]:
        if not self.finite:
            raise errors.InvalidArgumentError("cannot iterate over an infinite interval")
        return iter(range(self._min, self._max + 1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._parts() == other._parts()

    def __str__(self) -> str:
        return _core.dim_text(self._parts())

    def __repr__(self) -> str:
        has_min, has_max = self._min != -inf, self._max != inf
        members = without_none(
            inclusive_min=self._min if has_min else None,
            implicit_lower=self.implicit_lower if self.implicit_lower == has_min else None,
            exclusive_max=self._max + 1 if has_max else None,
            implicit_upper=self.implicit_upper if self.implicit_upper == has_max else None,
            label=str(self).rpartition(": ")[0] or None,
        )
        return f"Dim({', '.join(f'{name}={value}' for name, value in members.items())})"


def _dim_specs(selection: Any) -> list[_DimSpec]:
    if isinstance(selection, DimSelection):
        return selection._dims
    if isinstance(selection, str | bytes):
        return [selection if isinstance(selection, str) else selection.decode()]
    if isinstance(selection, slice):
        return [(selection.start, selection.stop, 1 if selection.step is None else selection.step)]
    if isinstance(selection, Iterable):
        return [spec for part in selection for spec in _dim_specs(part)]
    return [operator.index(selection)]


def _key_text(key: Any, *, nested: bool = False) -> str:
    if isinstance(key, tuple) and not nested:
        return ",".join(_key_text(part, nested=True) for part in key)
    if isinstance(key, slice):
        parts = [key.start, key.stop] + ([] if key.step in (None, 1) else [key.step])
        return ":".join("" if part is None else _key_text(part, nested=True) for part in parts)
    if isinstance(key, list | tuple | bool):
        return repr(np.asarray(key))
    return "..." if key is ... else repr(key)


def _values(key: Any) -> Any:
    return list(key) if isinstance(key, Iterable) else key


class DimExpression:
    """Operations on some dimensions, chosen by `d[...]`, to be applied by indexing with it.

    >>> import einkorn.arrays as ts
    >>> ts.IndexDomain(shape=[4, 5], labels=["x", "y"])[ts.d["y"][1:3].translate_by[10]]
    { "x": [0, 4), "y": [11, 13) }
    """

    __iter__: ClassVar[None] = None

    def __init__(self, dims: list[_DimSpec], steps: tuple[tuple[str, Any], ...] = ()) -> None:
        self._dims = dims
        self._steps = steps

    def _then(self, name: str) -> "Brackets[DimExpression]":
        return Brackets(lambda key: DimExpression(self._dims, (*self._steps, (name, key))))

    def __getitem__(self, indices: Any) -> "DimExpression":
        return self._then("")[indices]

    oindex = property(lambda self: self._then("oindex"))
    vindex = property(lambda self: self._then("vindex"))
    translate_to = property(lambda self: self._then("translate_to"))
    translate_by = property(lambda self: self._then("translate_by"))
    translate_backward_by = property(lambda self: self._then("translate_backward_by"))
    stride = property(lambda self: self._then("stride"))
    transpose = property(lambda self: self._then("transpose"))
    label = property(lambda self: self._then("label"))
    mark_bounds_implicit = property(lambda self: self._then("mark_bounds_implicit"))
    diagonal = property(lambda self: self._then("diagonal")[()])

    def _apply(self, transform: _core.IndexTransform) -> _core.IndexTransform:
        if not self._steps:
            raise errors.OutOfRangeError("a dimension expression needs at least one operation")
        (name, key), *rest = self._steps
        if name in _INDEX_MODES:
            selected = transform.select_and_index(self._dims, key, _INDEX_MODES[name])
        else:
            selected = _run_step(transform.select(self._dims), name, key)
        for name, key in rest:
            selected = _run_step(selected, name, key)
        return selected.transform()

    def __eq__(self, other: object) -> bool:
        with np.printoptions(threshold=inf):
            return isinstance(other, DimExpression) and repr(self) == repr(other)

    def __repr__(self) -> str:
        dims = tuple(slice(*dim) if isinstance(dim, tuple) else dim for dim in self._dims)
        text = f"d[{_key_text(dims) or '()'}]"
        for name, key in self._steps:
            text += f".{name}" if name else ""
            key = tuple(key) if isinstance(key, list) and name not in _INDEX_MODES else key
            shown = repr(key) if isinstance(key, bool) and name not in _INDEX_MODES else None
            text += "" if name == "diagonal" else f"[{shown or _key_text(key)}]"
        return text


class DimSelection(DimExpression):
    """Dimensions by number, label or range, with no operation yet: what `d[...]` gives.

    >>> import einkorn.arrays as ts
    >>> ts.d["x", 1:3]
    d['x',1:3]
    """


d: Brackets[DimSelection] = Brackets(lambda selection: DimSelection(_dim_specs(selection)))

_INDEX_MODES = {
    "": _core.IndexMode.numpy,
    "oindex": _core.IndexMode.outer,
    "vindex": _core.IndexMode.vectorized,
}


def _run_step(selected: _core.SelectedDims, name: str, key: Any) -> _core.SelectedDims:
    if name in _INDEX_MODES:
        return selected.index(key, _INDEX_MODES[name])
    if name.startswith("translate_"):
        return selected.translate(_values(key), _core.Translation[name.removeprefix("translate_")])
    if name == "stride":
        return selected.stride(_values(key))
    if name == "transpose":
        return selected.move(_dim_specs(key))
    if name == "label":
        return selected.label([key] if isinstance(key, str) else list(key))
    if name == "diagonal":
        return selected.diagonal()
    lower, upper = (key.start, key.stop) if isinstance(key, slice) else (key, key)
    return selected.mark_bounds_implicit(lower, upper)


class HasDomain:
    """The operations that work on every dimension of a domain at once."""

    __slots__ = ()

    def _transform(self) -> _core.IndexTransform:
        raise NotImplementedError

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        raise NotImplementedError

    def _on_all(self, name: str) -> Brackets[Self]:
        every = d[:]._then(name)
        return Brackets(lambda key: self._with_transform(every[key]._apply(self._transform())))

    @property
    def translate_to(self) -> Brackets[Self]:
        """Moves the origin: `x.translate_to[0]`."""
        return self._on_all("translate_to")

    @property
    def translate_by(self) -> Brackets[Self]:
        return self._on_all("translate_by")

    @property
    def translate_backward_by(self) -> Brackets[Self]:
        return self._on_all("translate_backward_by")

    @property
    def label(self) -> Brackets[Self]:
        """Names the dimensions: `x.label["y", "x"]`."""
        return self._on_all("label")

    @property
    def mark_bounds_implicit(self) -> Brackets[Self]:
        return self._on_all("mark_bounds_implicit")

    def transpose(self, axes: Any = None) -> Self:
        """Puts the dimensions in the order given, by default the reverse one."""
        order = _dim_specs(slice(None, None, -1) if axes is None else axes)
        return self._with_transform(self._transform().permute(order))

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def origin(self) -> tuple[int, ...]:
        return tuple(dim[0] for dim in self._transform().dims())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._transform().shape())

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Indexable(HasDomain):
    """The base of arrays, specs, schemas and transforms, which are all indexed alike.

    A slice keeps its origin and does not clip, and a negative number is a coordinate.

    >>> import einkorn.arrays as ts
    >>> ts.array([5, 6, 7])[1:][2].read().result()
    array(7)
    """

    __slots__ = ()
    __iter__: ClassVar[None] = None

    def __getitem__(self, key: Any) -> Self:
        transform = self._transform()
        if isinstance(key, DimExpression):
            return self._with_transform(key._apply(transform))
        if isinstance(key, IndexTransform):
            return self._with_transform(transform.compose(key._native))
        if isinstance(key, IndexDomain):
            return self._with_transform(transform.slice_by(key._native))
        return self._index(_core.IndexMode.numpy)[key]

    def _index(self, mode: _core.IndexMode) -> Brackets[Self]:
        return Brackets(lambda key: self._with_transform(self._transform().index(key, mode)))

    @property
    def oindex(self) -> Brackets[Self]:
        """Indexing in which each array picks along its own dimension."""
        return self._index(_core.IndexMode.outer)

    @property
    def vindex(self) -> Brackets[Self]:
        """Indexing in which the arrays' joint dimensions come first."""
        return self._index(_core.IndexMode.vectorized)


def _make_dims(rank: int | None, **given: Iterable[Any] | None) -> list[_DimTuple]:
    columns = {name: list(values) for name, values in without_none(**given).items()}
    ranks = {len(values) for values in columns.values()} | ({rank} - {None})
    if len(ranks) != 1 or not 0 <= (count := ranks.pop() or 0) <= 32:
        raise errors.InvalidArgumentError("the arguments must agree on one rank, from 0 to 32")
    if len(columns.keys() & {"size", "exclusive_max", "inclusive_max"}) > 1:
        raise errors.InvalidArgumentError("give only one of shape, exclusive_max and inclusive_max")
    return [
        Dim(**{name: column[i] for name, column in columns.items()})._parts() for i in range(count)
    ]


class IndexDomain(HasDomain):
    """A box of coordinates.

    >>> import einkorn.arrays as ts
    >>> ts.IndexDomain(inclusive_min=[1, 2], shape=[3, 4], labels=["x", "y"])
    { "x": [1, 4), "y": [2, 6) }
    """

    __slots__ = ("_native",)

    def __init__(
        self,
        rank: int | Iterable[Dim] | None = None,
        *,
        inclusive_min: _Bounds = None,
        implicit_lower_bounds: _Flags = None,
        exclusive_max: _Bounds = None,
        inclusive_max: _Bounds = None,
        shape: _Bounds = None,
        implicit_upper_bounds: _Flags = None,
        labels: Iterable[str | None] | None = None,
        dimensions: Iterable[Dim] | None = None,
        json: Any = None,
    ) -> None:
        if json is not None:
            self._native = _core.IndexTransform.from_domain_json(json)
            return
        if isinstance(rank, Iterable):
            rank, dimensions = None, rank
        if dimensions is not None:
            dims = [dim._parts() for dim in dimensions]
        else:
            dims = _make_dims(
                rank,
                inclusive_min=inclusive_min,
                implicit_lower=implicit_lower_bounds,
                exclusive_max=exclusive_max,
                inclusive_max=inclusive_max,
                size=shape,
                implicit_upper=implicit_upper_bounds,
                label=labels,
            )
        self._native = _core.IndexTransform.make(dims)

    @classmethod
    def _of(cls, transform: _core.IndexTransform) -> Self:
        domain = cls.__new__(cls)
        domain._native = _core.IndexTransform.make(transform.dims())
        return domain

    def _transform(self) -> _core.IndexTransform:
        return self._native

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        return self._of(transform)

    @property
    def rank(self) -> int:
        return self._native.rank()

    ndim = rank
    inclusive_min = HasDomain.origin

    @property
    def inclusive_max(self) -> tuple[int, ...]:
        return tuple(dim.inclusive_max for dim in self)

    @property
    def exclusive_max(self) -> tuple[int, ...]:
        return tuple(dim.exclusive_max for dim in self)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dim.label for dim in self)

    @property
    def implicit_lower_bounds(self) -> tuple[bool, ...]:
        return tuple(dim.implicit_lower for dim in self)

    @property
    def implicit_upper_bounds(self) -> tuple[bool, ...]:
        return tuple(dim.implicit_upper for dim in self)

    @property
    def index_exp(self) -> tuple[slice, ...]:
        """The slices that pick this domain out of a NumPy array."""
        if any(-inf < dim.inclusive_min < 0 or dim.exclusive_max < 0 for dim in self):
            raise errors.InvalidArgumentError(f"{self} has a negative bound, which no slice can")
        bounds = zip(self.inclusive_min, self.exclusive_max, strict=True)
        return tuple(slice(None if a == -inf else a, None if b > inf else b) for a, b in bounds)

    def intersect(self, other: "IndexDomain") -> "IndexDomain":
        return IndexDomain(a.intersect(b) for a, b in zip(self, other, strict=True))

    def hull(self, other: "IndexDomain") -> "IndexDomain":
        return IndexDomain(a.hull(b) for a, b in zip(self, other, strict=True))

    def to_json(self) -> Any:
        return self._native.domain_json()

    def __len__(self) -> int:
        return self.rank

    def __iter__(self) -> Iterator[Dim]:
        return map(Dim._of, self._native.dims())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, IndexDomain | IndexTransform) or type(key) is DimExpression:
            return IndexTransform(self)[key].domain
        dims = list(self)
        chosen = [dims[i] for i in self._native.select(_dim_specs(key)).dims()]
        return chosen[0] if isinstance(key, str | int | np.integer) else IndexDomain(chosen)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IndexDomain) and self._native.equals(other._native)

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexDomain, (list(self),)

    def __repr__(self) -> str:
        return "{ " + ", ".join(map(str, self)) + " }"


class OutputIndexMethod(enum.IntEnum):
    """What an output coordinate is computed from."""

    constant = 0
    single_input_dimension = 1
    array = 2


class OutputIndexMap:
    """One output of a transform: offset + stride * (nothing, an input, or an array's value).

    >>> import einkorn.arrays as ts
    >>> ts.OutputIndexMap(input_dimension=0, stride=2)
    OutputIndexMap(offset=0, stride=2, input_dimension=0)
    """

    # These do not apply to every kind of map.
    offset: int = 0
    stride: int | None = None
    input_dimension: int | None = None
    index_array: np.ndarray | None = None
    index_range: Dim | None = None

    def __init__(
        self,
        *arguments: Any,
        offset: int = 0,
        stride: int = 1,
        input_dimension: int | None = None,
        index_array: Any = None,
        index_range: Dim | None = None,
    ) -> None:
        if len(arguments) == 1 and np.ndim(arguments[0]) == 0 and (offset, stride) == (0, 1):
            offset = arguments[0]
        elif arguments:
            defaults: list[Any] = [None, offset, stride, index_range]
            source, offset, stride, index_range = list(arguments) + defaults[len(arguments) :]
            input_dimension, index_array = (None, source) if np.ndim(source) else (source, None)
        is_constant = input_dimension is None and index_array is None
        self.offset = offset
        self.stride = None if is_constant else stride
        self.input_dimension = input_dimension
        self.index_array = None if index_array is None else np.array(index_array, np.int64)
        self.index_range = (
            None if index_array is None else Dim() if index_range is None else index_range
        )

    @property
    def method(self) -> OutputIndexMethod:
        if self.index_array is not None:
            return OutputIndexMethod.array
        return OutputIndexMethod(int(self.input_dimension is not None))

    def _parts(self) -> Any:
        array, limits = self.index_array, Dim() if self.index_range is None else self.index_range
        values = None if array is None else (list(array.shape), array.ravel().tolist())
        return self.offset, self.stride or 0, self.input_dimension, values, limits._parts()[:2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OutputIndexMap) and self._parts() == other._parts()

    def __repr__(self) -> str:
        members = without_none(
            offset=self.offset, stride=self.stride, input_dimension=self.input_dimension
        )
        if self.index_array is not None:
            braces = str.maketrans("[]", "{}")
            members["index_array"] = str(self.index_array.tolist()).translate(braces)
            members["index_range"] = str(self.index_range).replace("*", "")
        return f"OutputIndexMap({', '.join(f'{k}={v}' for k, v in members.items())})"


class OutputIndexMaps(list[OutputIndexMap]):
    """A transform's output maps."""

    @property
    def rank(self) -> int:
        return len(self)


class IndexTransform(Indexable):
    """A map from the coordinates of a view to those of the array under it.

    >>> import einkorn.arrays as ts
    >>> ts.IndexTransform(input_shape=[10, 10])[2, 1::3]([2])
    (2, 7)
    """

    __slots__ = ("_native",)

    def __init__(
        self,
        input_rank: int | IndexDomain | Sequence[Dim] | None = None,
        output: Iterable[OutputIndexMap] | None = None,
        *,
        input_inclusive_min: _Bounds = None,
        implicit_lower_bounds: _Flags = None,
        input_exclusive_max: _Bounds = None,
        input_inclusive_max: _Bounds = None,
        input_shape: _Bounds = None,
        implicit_upper_bounds: _Flags = None,
        input_labels: Iterable[str | None] | None = None,
        domain: IndexDomain | Sequence[Dim] | None = None,
        json: Any = None,
    ) -> None:
        if json is not None:
            self._native = _core.IndexTransform.from_json(json)
            return
        inputs = IndexDomain(
            input_rank if domain is None else domain,
            inclusive_min=input_inclusive_min,
            implicit_lower_bounds=implicit_lower_bounds,
            exclusive_max=input_exclusive_max,
            inclusive_max=input_inclusive_max,
            shape=input_shape,
            implicit_upper_bounds=implicit_upper_bounds,
            labels=input_labels,
        )
        outputs = None if output is None else [each._parts() for each in output]
        self._native = _core.IndexTransform.make(inputs._native.dims(), outputs)

    @classmethod
    def _of(cls, native: _core.IndexTransform) -> Self:
        transform = cls.__new__(cls)
        transform._native = native
        return transform

    def _transform(self) -> _core.IndexTransform:
        return self._native

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        return self._of(transform)

    @property
    def domain(self) -> IndexDomain:
        return IndexDomain._of(self._native)

    @property
    def input_rank(self) -> int:
        return self._native.rank()

    @property
    def output_rank(self) -> int:
        return len(self._native.outputs())

    ndim = input_rank
    input_origin = input_inclusive_min = HasDomain.origin
    input_shape = HasDomain.shape
    input_exclusive_max = property(lambda self: self.domain.exclusive_max)
    input_inclusive_max = property(lambda self: self.domain.inclusive_max)
    input_labels = property(lambda self: self.domain.labels)
    implicit_lower_bounds = property(lambda self: self.domain.implicit_lower_bounds)
    implicit_upper_bounds = property(lambda self: self.domain.implicit_upper_bounds)

    @property
    def output(self) -> OutputIndexMaps:
        return OutputIndexMaps(
            OutputIndexMap(
                offset=offset,
                stride=stride,
                input_dimension=dim,
                index_array=None if array is None else np.reshape(array[1], array[0]),
                index_range=Dim(inclusive_min=least, inclusive_max=most),
            )
            for offset, stride, dim, array, (least, most) in self._native.outputs()
        )

    def to_json(self) -> Any:
        return self._native.to_json()

    def __call__(self, indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(self._native.apply(list(indices)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IndexTransform) and self._native.equals(other._native)

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexTransform, (self.domain, self.output)

    def __repr__(self) -> str:
        return self._native.text()
