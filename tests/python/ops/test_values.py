import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from einkorn import errors, ops

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype(d) for d in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@given(
    st.sampled_from([(28, 28), (9, 7, 1), (41, 53, 3), (5, 3, 4), (2, 6, 5, 3), (3, 2, 200)]),
    st.sampled_from([np.dtype("uint8"), *DTYPES]),
    st.sampled_from(FLOATS),
    st.sampled_from(["HWC", "CHW"]),
    st.booleans(),
)
def test_normalize_has_the_bits_of_numpy(shape, source, target, layout, per_channel):
    rng = np.random.default_rng(0)
    image = rng.uniform(0, 127, shape).astype(source)
    channels = shape[-1] if per_channel and len(shape) > 2 else ()
    mean, std = rng.uniform(1, 99, channels), rng.uniform(1, 99, channels)
    working = np.float64 if target == np.float64 else np.float32
    expected = ((image.astype(working) - working(mean)) / working(std)).astype(target)
    if layout == "CHW":
        expected = np.moveaxis(np.atleast_3d(expected), -1, -3)
    assert_same_bits(ops.Normalize(mean, std, target, layout).map(image), expected)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_cast_has_the_bits_of_numpy(source):
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(8 * 3000), np.uint8 if source.kind == "b" else source)
    small = rng.uniform(0, 127, 3000).astype(source)
    with np.errstate(all="ignore"):
        wide = np.concatenate([any_bits[any_bits == any_bits].astype(source), small])
        for target in DTYPES:
            values = small if source in FLOATS and target in INTEGERS else wide
            assert_same_bits(ops.Cast(target).map(values), values.astype(target))


def test_cast_rounds_a_double_to_a_half_only_once():
    just_over_a_tie = np.array([1 + 2.0**-11 + 2.0**-40])
    assert ops.Cast("float16").map(just_over_a_tie) == 1 + 2.0**-10


@pytest.mark.parametrize("target", INTEGERS, ids=str)
def test_cast_saturates_floats_that_do_not_fit(target):
    limits = np.iinfo(target)
    result = ops.Cast(target).map(np.float32([-np.inf, -1e30, np.nan, 2.0**64, np.inf]))
    assert result.tolist() == [limits.min, limits.min, 0, limits.max, limits.max]


def test_one_hot_adds_a_last_axis():
    labels = np.random.default_rng(0).integers(5, size=(30, 20))
    for source, target in itertools.product(INTEGERS, DTYPES):
        result = ops.OneHot(5, dtype=target).map(labels.astype(source))
        assert_same_bits(result, np.eye(5).astype(target)[labels])
    assert_same_bits(ops.OneHot(3).map(2), np.float32([0, 0, 1]))


@given(st.sampled_from(DTYPES[1:]), st.integers(0, 9), st.integers(0, 9), st.integers(-3, 2))
def test_pad_fills_or_cuts_one_axis(dtype, have, length, axis):
    shape = [2, 3, 4]
    shape[axis] = have
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    shape[axis] = length
    expected = np.concatenate([array, np.full(shape, 7, dtype)], axis).take(range(length), axis)
    assert_same_bits(ops.Pad(length, 7, axis=axis, truncate=have > length).map(array), expected)


def test_several_keys_are_each_transformed():
    result = ops.Pad(3, -1, key=["a", "b"]).map({"a": [1], "b": np.float32([2, 3]), "c": [4]})
    assert_array_equal(result["a"], [1, -1, -1])
    assert_array_equal(result["b"], np.float32([2, 3, -1]), strict=True)
    assert result["c"] == [4]


@pytest.mark.parametrize(
    ("op", "element", "error", "message"),
    [
        (ops.Normalize([1, 2, 3], 1), np.zeros((4, 4)), errors.InvalidArgumentError, "3 channels"),
        (ops.Normalize(0, 1, layout="CHW"), np.zeros(4), errors.InvalidArgumentError, "CHW"),
        (ops.Normalize(0, 1), {"image": 1}, errors.WrongTypeError, 'Normalize: .*dict.*"image"'),
        (ops.Normalize(0, 1, key="a"), np.zeros(4), errors.WrongTypeError, "expected a dict"),
        (ops.Cast("int8"), np.ones(2, complex), errors.UnsupportedError, "Cast: complex128"),
        (ops.OneHot(3, key="y"), {"y": 3}, errors.OutOfRangeError, 'OneHot: key "y": the label 3'),
        (ops.OneHot(3), [0, -1], errors.OutOfRangeError, "label -1"),
        (ops.OneHot(3), 1.0, errors.WrongTypeError, "integer labels"),
        (ops.OneHot(2**40), 1, errors.LimitExceededError, "4 GiB"),
        (ops.Pad(2**62), [1], errors.LimitExceededError, "Pad: "),
        (ops.Pad(2), [1, 2, 3], errors.InvalidArgumentError, "truncate=True"),
        (ops.Pad(2), 1, errors.InvalidArgumentError, "no axis 0"),
        (ops.Pad(2, -1), np.uint8([1]), errors.InvalidArgumentError, "uint8 cannot hold .*-1"),
        (ops.Pad(2, 0.5), [1], errors.InvalidArgumentError, "int64 cannot hold .*0.5"),
    ],
)
def test_bad_values_get_typed_errors(op, element, error, message):
    with pytest.raises(error, match=message):
        op.map(element)
