"""The types of an array's elements."""

import functools
import json
from typing import Any

import numpy as np

from einkorn import _core
from einkorn.arrays._json import simplify

_NUMPY_NAMES = {"char": "S1", "byte": "V1", "string": "O", "ustring": "O", "json": "O"}
_FROM_ML_DTYPES = ("bfloat", "float8_", "float4_", "int2", "int4")


class dtype:
    """An element type. It equals the NumPy dtype of the same name, and converts to it.

    >>> import numpy as np, einkorn.arrays as ts
    >>> ts.dtype(np.int32) == ts.int32 == np.dtype(ts.int32)
    True
    """

    __slots__ = ("_name",)

    def __init__(self, dtype: Any) -> None:
        self._name: str = _name_of(dtype)
        _core.check_dtype_name(self._name)

    @property
    def name(self) -> str:
        return self._name

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._name)

    # NumPy takes any object with this attribute as a dtype.
    dtype = numpy_dtype

    @property
    def type(self) -> Any:
        return {"string": bytes, "ustring": str}.get(self._name, self.numpy_dtype.type)

    def __getattr__(self, name: str) -> Any:
        # Code that was written for NumPy asks for `itemsize`, `kind` and the like.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.numpy_dtype, name)

    def to_json(self) -> str:
        return self._name

    def __call__(self, value: Any) -> Any:
        if self._name == "json":
            return json.loads(json.dumps(value, default=simplify))
        return np.array(value, self.numpy_dtype)[()]

    def __eq__(self, other: object) -> bool:
        try:
            return other is not None and self._name == _name_of(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name,)

    def __repr__(self) -> str:
        return f'dtype("{self._name}")'


@functools.cache
def named(name: str) -> dtype:
    return dtype(name)


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(_FROM_ML_DTYPES):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]
    return np.dtype(_NUMPY_NAMES.get(name, name))


def _name_of(like: Any) -> str:
    if isinstance(like, dtype):
        return like.name
    if isinstance(like, str) and (like in _NUMPY_NAMES or like.startswith(_FROM_ML_DTYPES)):
        return like
    if like is str or like is bytes:
        return "ustring" if like is str else "string"
    found = np.dtype(like)
    if found.kind == "U":
        return f"U{found.itemsize // 4}" if found.itemsize else "ustring"
    if found.kind == "S":
        return "char" if found.itemsize == 1 else "string"
    return "ustring" if found.kind == "T" else {"void8": "byte"}.get(found.name, str(found.name))
