"""Turns rows into tf.train.Examples, or refuses a field whose meaning one would not keep."""

from typing import Any

import numpy as np

import einkorn as ek
from einkorn import errors
from einkorn._cli import records as kinds
from einkorn._cli.convert.features import flatten

_EXACT_IN_FLOAT32 = 2**24


class _Field:
    """What the records so far have had under one name."""

    def __init__(self) -> None:
        # The first record with each of "text", "integers" and "floats".
        self.first: dict[str, int] = {}
        # The first number that a float32 would change, and its record.
        self.inexact: tuple[Any, int] | None = None


class Encoder:
    """It first reads whatever may not fit, so that a refusal comes before anything is written."""

    def __init__(self, records: kinds.Records, rounds_floats: bool) -> None:
        self._records, self._rounds_floats = records, rounds_floats
        self._fields: dict[str, _Field] = {}
        surveyed = 0
        for surveyed, record in enumerate(records.read_doubtful(), 1):
            for name, value in self._features(record, surveyed - 1).items():
                self._note(name, value, surveyed - 1)
        self.count = surveyed or records.count()

    def _refuse(self, number: int, cause: object) -> errors.InvalidArgumentError:
        return errors.InvalidArgumentError(f"{self._records.locate(number)}: {cause}")

    def _features(self, record: Any, number: int) -> dict[str, Any]:
        try:
            return flatten(record)
        except (errors.Error, RecursionError) as error:
            raise self._refuse(number, error) from None

    def _note(self, name: str, value: Any, number: int) -> None:
        field = self._fields.get(name) or self._fields.setdefault(name, _Field())
        if isinstance(value, np.ndarray | np.generic):
            value = value.ravel().tolist()
        items = value if isinstance(value, list) else [value]
        if not (types := set(map(type, items))):
            return
        if any(issubclass(kind, np.generic) for kind in types):
            return self._note(name, [np.asarray(item).item() for item in items], number)
        if types <= {int, bool, float}:
            field.first.setdefault("floats" if float in types else "integers", number)
            self._note_numbers(name, items, number)
        else:
            if types != {str}:
                self._encode({name: value}, number)  # It says what is wrong.
            field.first.setdefault("text", number)
        if "text" in field.first and len(field.first) > 1:
            found = " and ".join(f"{kind} in record {at}" for kind, at in field.first.items())
            raise self._refuse(
                number, f"{name!r} has {found}; give it one type, with null for a missing value"
            )
        if field.inexact and "floats" in field.first and not self._rounds_floats:
            raise self._refuse(
                field.inexact[1],
                f"{name!r} has {field.inexact[0]}, which the float32 of a tf.train.Example cannot "
                "hold; store the field as integers or text, or pass --round-floats",
            )

    def _note_numbers(self, name: str, items: list[Any], number: int) -> None:
        field = self._fields[name]
        for item in items if max(items) >= 2**63 or min(items) < -(2**63) else ():
            if isinstance(item, int) and not -(2**63) <= item < 2**63:
                raise self._refuse(
                    number,
                    f"{name!r} has {item}, which the int64 of a tf.train.Example cannot hold; "
                    "store the field as text",
                )
        if field.inexact is None and (item := _find_inexact(items)) is not None:
            field.inexact = item, number

    def encode(self, record: Any, number: int) -> bytes:
        if isinstance(record, bytes):
            return record
        features = self._features(record, number)
        for name, value in features.items():
            # JSON's 1 may stand for 1.0, and its [] for a list of any type.
            if (field := self._fields.get(name)) and "floats" in field.first:
                with np.errstate(over="ignore"):
                    features[name] = np.asarray(value, np.float32)
            elif field and "integers" in field.first:
                features[name] = np.asarray(value, np.int64)
        return self._encode(features, number)

    def _encode(self, features: dict[str, Any], number: int) -> bytes:
        try:
            return ek.records.encode_example(features)
        except ValueError as error:
            raise self._refuse(number, str(error).removeprefix("encode_example: ")) from None


def _find_inexact(items: list[Any]) -> Any:
    """A float32 holds a number if it equals it or, as with 0.1, is printed as it."""
    if float not in map(type, items) and max(map(abs, items)) <= _EXACT_IN_FLOAT32:
        return None
    with np.errstate(over="ignore"):
        narrow = np.array(items, np.float32)
    for place, (item, kept) in enumerate(zip(items, narrow.tolist(), strict=True)):
        is_same = item == kept or item != item
        if not is_same and (abs(item) > _EXACT_IN_FLOAT32 or float(str(narrow[place])) != item):
            return item
    return None
