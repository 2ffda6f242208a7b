"""Turns Arrow's values into Python's without losing nanoseconds.

PyArrow drops those of a time of day, and without pandas it refuses any. Every other value stays as
PyArrow gives it.
"""

import contextlib
import datetime
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def _parts(time: datetime.time) -> tuple[int, int, int, int, int]:
    return time.hour, time.minute, time.second, time.microsecond, getattr(time, "nanosecond", 0)


def _by_parts(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: datetime.time, other: object) -> Any:
        if not isinstance(other, datetime.time) or other.tzinfo is not None:
            return NotImplemented
        return compare(_parts(self), _parts(other))

    return method


class NanosecondTime(datetime.time):
    """A time of day with a `nanosecond`, from 1 to 999, beyond its `microsecond`."""

    nanosecond = 0

    __eq__, __ne__ = _by_parts(operator.eq), _by_parts(operator.ne)
    __lt__, __le__ = _by_parts(operator.lt), _by_parts(operator.le)
    __gt__, __ge__ = _by_parts(operator.gt), _by_parts(operator.ge)
    __hash__ = datetime.time.__hash__

    def isoformat(self, timespec: str = "auto") -> str:
        if timespec != "auto":
            return super().isoformat(timespec)
        return f"{super().isoformat('microseconds')}{self.nanosecond:03}"

    def __repr__(self) -> str:
        return f"NanosecondTime({self})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), _parts(self)[:-1], vars(self)


def has_nanosecond_times(kind: Any) -> bool:
    """Whether an Arrow type is time64[ns], or has that inside."""
    import pyarrow as pa

    if isinstance(kind, pa.BaseExtensionType):
        return has_nanosecond_times(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return has_nanosecond_times(kind.value_type)
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return kind == pa.time64("ns") or any(map(has_nanosecond_times, inner))


def to_python(column: Any) -> Any:
    if not has_nanosecond_times(column.type):
        with contextlib.suppress(ValueError):
            return column.to_pylist()
    return list(map(exact_value, column))


def exact_value(scalar: Any) -> Any:
    import pyarrow as pa

    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.StructScalar):
        return {name: exact_value(field) for name, field in scalar.items()}
    if isinstance(scalar, pa.MapScalar):
        return [(exact_value(entry[0]), exact_value(entry[1])) for entry in scalar.values]
    if isinstance(scalar, pa.ListScalar):
        return to_python(scalar.values)
    is_wrapper = isinstance(scalar, pa.ExtensionScalar) and has_nanosecond_times(scalar.type)
    if is_wrapper or isinstance(scalar, pa.DictionaryScalar):
        return exact_value(scalar.value)
    if getattr(scalar.type, "unit", None) != "ns" or scalar.value % 1000 == 0:
        return scalar.as_py()
    if isinstance(scalar, pa.Time64Scalar):
        coarse = pa.scalar(scalar.value // 1000, pa.time64("us")).as_py()
        time = NanosecondTime(*_parts(coarse)[:-1])
        time.nanosecond = scalar.value % 1000
        return time
    try:
        return scalar.as_py()
    except ValueError:
        is_timestamp = isinstance(scalar, pa.TimestampScalar)
        return (np.datetime64 if is_timestamp else np.timedelta64)(scalar.value, "ns")
