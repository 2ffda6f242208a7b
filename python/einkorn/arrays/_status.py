"""TensorStore raises plain ValueErrors, so its users tell them apart by a word in the text."""

import re
from typing import Any

from einkorn import errors

_WORDS: dict[type, str] = {
    errors.InvalidArgumentError: "INVALID_ARGUMENT",
    errors.OutOfRangeError: "OUT_OF_RANGE",
    errors.NotFoundError: "NOT_FOUND",
    errors.AlreadyExistsError: "ALREADY_EXISTS",
    errors.PermissionDeniedError: "PERMISSION_DENIED",
    errors.CorruptDataError: "DATA_LOSS",
    errors.UnsupportedError: "UNIMPLEMENTED",
    errors.ConflictError: "ABORTED",
}
# The library itself marks metadata that differs from what was asked for.
_MISMATCH = "FAILED_PRECONDITION"
_PREFIX = re.compile(f"^({'|'.join([*_WORDS.values(), _MISMATCH])}): ")


def name_status(error: Any) -> Any:
    """Puts the word at the start of the message of one of einkorn's errors, and returns it."""
    word, message = _WORDS.get(type(error)), str(error)
    if word and not _PREFIX.match(message):
        before, mark, after = message.partition(f"{_MISMATCH}: ")
        error.args = (f"{_MISMATCH if mark else word}: {before}{after}",)
    return error


def without_status(message: str) -> str:
    return _PREFIX.sub("", message)
