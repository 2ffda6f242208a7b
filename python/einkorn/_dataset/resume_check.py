"""A test for users' own iterators."""

from typing import Any

import numpy as np

from einkorn._elements.trees import take_apart


def _form(leaf: Any) -> str:
    return f"{getattr(leaf, 'dtype', type(leaf).__name__)}{getattr(leaf, 'shape', '')}"


def _assert_same(actual: Any, expected: Any, where: str) -> None:
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        actual = {key: actual[key] for key in expected}
    parts, expected_parts = take_apart(actual), take_apart(expected)
    if parts is None or expected_parts is None:
        # NumPy's comparison broadcasts a scalar, and ignores dtypes.
        if (form := _form(actual)) != _form(expected):
            raise AssertionError(f"{where}: got {form}, but expected {_form(expected)}")
        np.testing.assert_equal(actual, expected, err_msg=where)
    elif len(parts[1]) != len(expected_parts[1]) or (
        isinstance(actual, dict) and list(actual) != list(expected)
    ):
        raise AssertionError(f"{where}: got {actual!r}, but expected {expected!r}")
    else:
        for child, expected_child in zip(parts[1], expected_parts[1], strict=True):
            _assert_same(child, expected_child, where)


def assert_equal_output_after_checkpoint(ds: Any) -> None:
    """Restores a new iterator at each position of a small dataset, and checks all that follows.

    >>> import einkorn as ek
    >>> ek.experimental.assert_equal_output_after_checkpoint(ek.MapDataset.range(5).shuffle(1))
    """
    iterator = iter(ds)
    states, elements = [iterator.get_state()], []
    for element in iterator:
        elements.append(element)
        states.append(iterator.get_state())
    if not elements:
        raise AssertionError("the dataset is empty, so there is nothing to check")
    for position, state in enumerate(states):
        restored = iter(ds)
        restored.set_state(state)
        _assert_same(list(restored), elements[position:], f"after a restore at element {position}")
