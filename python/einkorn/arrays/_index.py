"""Domains, transforms, and the ways to index them and everything else that has one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from einkorn import _core, errors
from einkorn._base.remembered import remembered
from einkorn.arrays._dim import Dim, inf
from einkorn.arrays._dim_expression import Brackets, DimExpression, d, dim_specs
from einkorn.arrays._output_map import OutputIndexMap, OutputIndexMaps

_Bounds = Iterable[int] | None
_Flags = Iterable[bool] | None


def index_array(term: Any) -> tuple[tuple[int, ...] | None, np.ndarray]:
    """A mask's shape and its true positions in C order, or else None and the term's values."""
    try:
        array = np.asarray(term)
    except ValueError:
        array = np.asarray(None)
    if array.dtype == bool:
        return array.shape, np.flatnonzero(array)
    if array.dtype.kind not in "iu" and (array.size > 0 or isinstance(term, np.ndarray)):
        raise errors.OutOfRangeError(
            "only integers, slices, `...`, `None` and integer or boolean arrays are valid indices"
        )
    if array.dtype == np.uint64 and (array > inf).any():
        raise errors.OutOfRangeError("an index array holds a value past the range of indices")
    return None, np.asarray(array, np.int64, order="C")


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
        order = [(None, None, -1)] if axes is None else dim_specs(axes)
        return self._with_transform(self._transform().permute(order))

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def origin(self) -> tuple[int, ...]:
        origin: tuple[int, ...] = self._transform().origin()
        return origin

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._transform().shape()
        return shape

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


class IndexDomain(HasDomain):
    """A box of coordinates.

    >>> import einkorn.arrays as ts
    >>> ts.IndexDomain(inclusive_min=[1, 2], shape=[3, 4], labels=["x", "y"])
    { "x": [1, 4), "y": [2, 6) }
    """

    __slots__ = ("__dict__", "_native")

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
        if rank is not None and isinstance(rank, Iterable):
            rank, dimensions = None, rank
        if dimensions is not None:
            self._native = _core.IndexTransform.make([dim._parts() for dim in dimensions])
            return
        bounds = inclusive_min, exclusive_max, inclusive_max, shape
        self._native = _core.IndexTransform.of_columns(
            rank, *bounds, implicit_lower_bounds, implicit_upper_bounds, labels
        )

    @classmethod
    def _of(cls, transform: _core.IndexTransform) -> Self:
        domain = cls.__new__(cls)
        domain._native = transform.domain()
        return domain

    def _transform(self) -> _core.IndexTransform:
        return self._native

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        return self._of(transform)

    @property
    def rank(self) -> int:
        return self._native.rank()

    ndim = rank
    inclusive_min = origin = remembered(lambda self: self._native.origin())
    shape = remembered(lambda self: self._native.shape())
    inclusive_max = property(lambda self: self._native.inclusive_max())
    exclusive_max = property(lambda self: self._native.exclusive_max())
    labels = property(lambda self: self._native.labels())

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
        return IndexDomain._of(self._native.intersect(other._native))

    def hull(self, other: "IndexDomain") -> "IndexDomain":
        return IndexDomain._of(self._native.hull(other._native))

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
        chosen = [dims[i] for i in self._native.select(dim_specs(key)).dims()]
        return chosen[0] if isinstance(key, str | int | np.integer) else IndexDomain(chosen)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IndexDomain) and self._native.equals(other._native)

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexDomain, (list(self),)

    def __repr__(self) -> str:
        return "{ " + ", ".join(map(str, self)) + " }"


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
