"""Flattens a nested record to the named lists that a tf.train.Example holds."""

import datetime
import decimal
import itertools
import uuid
from typing import Any

import numpy as np

from einkorn import errors

_AS_TEXT = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    uuid.UUID,
    np.datetime64,
    np.timedelta64,
)


def flatten(record: Any) -> dict[str, Any]:
    """Nested names are joined by "/", as in TFDS, and a list of dicts gives a list for each key."""
    features: dict[str, Any] = {}
    _add_value(record, "", features)
    return features


def _add_value(value: Any, name: str, features: dict[str, Any]) -> None:
    if isinstance(value, dict):
        for key, child in value.items():
            _add_value(child, f"{name}/{key}" if name else key, features)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 1):
        _add_list(list(value), name, features)
    elif value is not None:
        _add_feature(_plain(value), name, features)


def _add_list(items: list[Any], name: str, features: dict[str, Any]) -> None:
    """The lengths of inner lists and the places of nulls are kept, so that nothing is lost."""
    for level in itertools.count():
        present = [item for item in items if item is not None]
        if not present or not all(isinstance(item, list | np.ndarray) for item in present):
            break
        lengths = [-1 if row is None else len(row) for row in items]
        _add_feature(lengths, f"{name}/row_lengths_{level}", features)
        if all(isinstance(row, np.ndarray) and row.ndim == 1 for row in present):
            return _add_feature(np.concatenate(present), name, features)
        items = [item for row in present for item in row]
    if len(present) < len(items):
        places = [place for place, item in enumerate(items) if item is None]
        _add_feature(places, f"{name}/nulls", features)
    if present and isinstance(present[0], tuple):  # A map of Parquet's.
        present = [{"key": key, "value": value} for key, value in present]
    if present and all(isinstance(item, dict) for item in present):
        for key in dict.fromkeys(key for item in present for key in item):
            _add_list([item.get(key) for item in present], f"{name}/{key}", features)
    else:
        _add_feature(list(map(_plain, present)), name, features)


def _add_feature(values: Any, name: str, features: dict[str, Any]) -> None:
    if name in features:
        raise errors.InvalidArgumentError(f"two features are named {name!r}")
    features[name] = values


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, _AS_TEXT) else value
