"""`d[...]`: operations on chosen dimensions."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from einkorn import _core, errors
from einkorn.arrays._dim import inf

_T = TypeVar("_T")
_DimSpec = int | str | tuple[int | None, int | None, int]

_PLAIN_BOUNDS = frozenset([int, type(None)])
_PLAIN_DIMS = frozenset([int, str])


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


def dim_specs(selection: Any) -> list[_DimSpec]:
    if type(selection) in _PLAIN_DIMS:
        return [selection]
    if type(selection) is tuple and _PLAIN_DIMS.issuperset(map(type, selection)):
        return list(selection)
    if isinstance(selection, DimSelection):
        return selection._dims
    if isinstance(selection, str | bytes):
        return [selection if isinstance(selection, str) else selection.decode()]
    if isinstance(selection, slice):
        return [(selection.start, selection.stop, 1 if selection.step is None else selection.step)]
    if isinstance(selection, Iterable):
        return [spec for part in selection for spec in dim_specs(part)]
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


def _split_slice(key: slice) -> slice | tuple[slice, ...]:
    """Its start, stop and step may each be a sequence, and then it stands for several slices."""
    if type(key.start) in _PLAIN_BOUNDS and type(key.stop) in _PLAIN_BOUNDS and key.step is None:
        return key
    parts = key.start, key.stop, key.step
    if _PLAIN_BOUNDS.issuperset(map(type, parts)):
        return key
    sequences = [isinstance(part, list | tuple | range) or np.ndim(part) > 0 for part in parts]
    lengths = {len(part) for part, is_sequence in zip(parts, sequences, strict=True) if is_sequence}
    if len(lengths) > 1:
        raise errors.OutOfRangeError(f"the start, stop and step of {key} differ in length")
    if not lengths:
        try:
            return slice(*(None if part is None else operator.index(part) for part in parts))
        except TypeError:
            raise errors.WrongTypeError(
                "slice indices must be integers or None or have an __index__ method"
            ) from None
    columns = [
        part if is_sequence else [part] * min(lengths)
        for part, is_sequence in zip(parts, sequences, strict=True)
    ]
    slices: tuple[slice, ...] = _split_slices(tuple(map(slice, *columns)))
    return slices


def _split_slices(key: Any) -> Any:
    if not isinstance(key, tuple):
        return _split_slice(key) if isinstance(key, slice) else key
    terms: list[Any] = []
    for term in key:
        if type(term) is slice and type(term := _split_slice(term)) is tuple:
            terms += term
        else:
            terms.append(term)
    return tuple(terms)


def _values(key: Any) -> Any:
    return list(key) if type(key) is not int and isinstance(key, Iterable) else key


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

    def _with_step(self, name: str, key: Any) -> "DimExpression":
        step = name, _split_slices(key) if name in _INDEX_MODES else key
        return DimExpression(self._dims, (*self._steps, step))

    def _then(self, name: str) -> "Brackets[DimExpression]":
        return Brackets(functools.partial(self._with_step, name))

    def __getitem__(self, indices: Any) -> "DimExpression":
        return self._with_step("", indices)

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
        selected = None
        for name, key in self._steps:
            if selected is None and name in _INDEX_MODES:
                selected = transform.select_and_index(self._dims, key, _INDEX_MODES[name])
            else:
                selected = _run_step(selected or transform.select(self._dims), name, key)
        if selected is None:
            raise errors.OutOfRangeError("a dimension expression needs at least one operation")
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
            is_lone = (
                isinstance(key, tuple) and len(key) == 1 and name not in ("label", "transpose")
            )
            if name != "diagonal":
                text += f"[{shown or _key_text(key) or '()'}{',' * is_lone}]"
        return text


class DimSelection(DimExpression):
    """Dimensions by number, label or range, with no operation yet: what `d[...]` gives.

    >>> import einkorn.arrays as ts
    >>> ts.d["x", 1:3]
    d['x',1:3]
    """


d: Brackets[DimSelection] = Brackets(lambda selection: DimSelection(dim_specs(selection)))

_INDEX_MODES = {
    "": _core.IndexMode.numpy,
    "oindex": _core.IndexMode.outer,
    "vindex": _core.IndexMode.vectorized,
}

_TRANSLATIONS = {f"translate_{kind.name}": kind for kind in _core.Translation}


def _run_step(selected: _core.SelectedDims, name: str, key: Any) -> _core.SelectedDims:
    if name in _INDEX_MODES:
        return selected.index(key, _INDEX_MODES[name])
    if name in _TRANSLATIONS:
        return selected.translate(_values(key), _TRANSLATIONS[name])
    if name == "stride":
        return selected.stride(_values(key))
    if name == "transpose":
        return selected.move(dim_specs(key))
    if name == "label":
        return selected.label([key] if isinstance(key, str) else list(key))
    if name == "diagonal":
        return selected.diagonal()
    lower, upper = (key.start, key.stop) if isinstance(key, slice) else (key, key)
    return selected.mark_bounds_implicit(lower, upper)
