"""Turns rows into tf.train.Examples, or refuses a field whose meaning one would not keep."""

import datetime
import decimal
import uuid
from typing import Any

import numpy as np

from einkorn import _core, errors
from einkorn._cli import records as kinds

_AS_TEXT = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    uuid.UUID,
    np.datetime64,
    np.timedelta64,
)


class Encoder:
    """It first reads whatever may not fit, so that a refusal comes before anything is written."""

    def __init__(self, records: kinds.Records, rounds_floats: bool) -> None:
        self._records, self._rows = records, _core.RowEncoder(rounds_floats, _simplify)
        number = -1
        for number, record in enumerate(records.read_doubtful()):
            try:
                fault = self._rows.survey(record, number)
            except (errors.Error, ValueError) as error:
                fault = number, str(error)
            if fault:
                raise self._refuse(*fault)
        self.count = number + 1 or records.count()

    def _refuse(self, number: int, cause: object) -> errors.InvalidArgumentError:
        return errors.InvalidArgumentError(f"{self._records.locate(number)}: {cause}")

    def encode(self, record: Any, number: int) -> bytes:
        try:
            return record if isinstance(record, bytes) else self._rows.encode(record)
        except (errors.Error, ValueError) as error:
            raise self._refuse(number, str(error).removeprefix("encode_example: ")) from None


def _as_utf8(text: str, subject: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{subject} {text!a:.80}, which is not valid Unicode") from None


def _simplify(value: Any, name: str) -> Any:
    """For a value of a type that the library does not have."""
    if isinstance(value, (str, *_AS_TEXT)):
        return _as_utf8(str(value), f"'{name}' has the text")
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, np.ndarray):
        return list(value)
    if isinstance(value, dict):
        return {
            _as_utf8(str(key), "a field has the name").decode(): it for key, it in value.items()
        }
    if isinstance(value, int):
        raise ValueError(
            f"'{name}' has {value}, which the int64 of a tf.train.Example cannot hold; "
            "store the field as text"
        )
    return value
