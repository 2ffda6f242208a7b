"""Geometric ops refuse what is plainly not a picture, and do not blend what may be labels."""

import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import einkorn as ek
from einkorn import errors, ops

BOTH = ["image", "other"]
OPS = {
    "Resize": lambda **options: ops.Resize((9, 5), **options),
    "Resize to a side": lambda **options: ops.Resize(7, **options),
    "CenterCrop": lambda **options: ops.CenterCrop(2, **options),
    "RandomCrop": lambda **options: ops.RandomCrop(2, **options),
    "RandomResizedCrop": lambda **options: ops.RandomResizedCrop(7, **options),
    "RandomFlip": lambda **options: ops.RandomFlip(probability=1, **options),
}
FLIPS = {
    "one axis": lambda **options: ops.RandomFlip(axes=1, probability=1, **options),
    "two axes": lambda **options: ops.RandomFlip(axes=(0, 1), probability=1, **options),
}
RESIZES = ["Resize", "Resize to a side", "RandomResizedCrop"]


def noise(*shape, dtype="uint8"):
    return (np.random.default_rng(0).integers(3, size=shape) * 50).astype(dtype)


def run(element, *steps):
    return ops.Compose(steps)(element, np.random.default_rng(0))


@pytest.mark.parametrize("name", OPS | FLIPS)
@pytest.mark.parametrize("keys", [BOTH, BOTH[::-1]])
def test_boxes_and_points_are_refused_however_many_they_are(name, keys):
    op = (OPS | FLIPS)[name](key=keys)
    for columns in (2, 3, 4, 5, 8):
        for rows in range(1, 14):
            element = {"image": noise(120, 160, 3), "other": noise(rows, columns, dtype="float32")}
            with pytest.raises(errors.InvalidArgumentError, match='"other"'):
                run(element, op)


@pytest.mark.parametrize("name", [*OPS, "two axes"])
def test_keys_of_another_aspect_ratio_are_refused(name):
    element = {"image": noise(120, 160, 3), "other": noise(160, 120)}
    with pytest.raises(errors.InvalidArgumentError, match=r'160 x 120 .*"image" has 120 x 160'):
        run(element, (OPS | FLIPS)[name](key=BOTH))


@given(
    st.integers(150, 400),
    st.integers(150, 400),
    st.sampled_from([2, 3, 4, 16]),
    st.sampled_from([math.floor, math.ceil]),
)
def test_a_smaller_picture_of_the_scene_is_flipped_and_resized_but_not_cropped(
    height, width, factor, rounded
):
    small = noise(rounded(height / factor), rounded(width / factor))
    element = {"image": noise(height, width, 1), "other": small}
    for flip in (OPS["RandomFlip"], FLIPS["one axis"]):
        assert_array_equal(run(element, flip(key=BOTH))["other"], small[:, ::-1])
    resized = run(element, ops.Resize(64, key=BOTH[::-1]))
    assert_array_equal(resized["image"], ops.Resize(64).map(element["image"]))
    assert resized["other"].shape == resized["image"].shape[:2]
    with pytest.raises(errors.InvalidArgumentError, match="pixels"):
        run(element, ops.CenterCrop(4, key=BOTH))


def test_volumes_are_compared_only_along_the_axes_that_flip():
    element = {"image": noise(4, 10, 20, 30), "other": noise(1, 10, 20, 30)}
    flipped = run(element, ops.RandomFlip(BOTH, axes=(1, 2, 3), probability=1))
    assert_array_equal(flipped["other"], element["other"][:, ::-1, ::-1, ::-1])


@pytest.mark.parametrize("name", OPS)
def test_an_op_after_the_layout_chw_is_refused(name):
    planar = ops.Normalize(0, 255, layout="CHW")
    for between in ([], [ops.Cast("float16")], [FLIPS["one axis"]()], [ops.Normalize(0, 2)]):
        with pytest.raises(errors.InvalidArgumentError, match=r"\(3, 4, 4\).*CHW"):
            run(noise(6, 6, 3), ops.CenterCrop(4), planar, *between, OPS[name]())
    for image in (noise(28, 28), noise(32, 40, 3)):
        with pytest.raises(errors.InvalidArgumentError, match="CHW"):
            run(image, planar, np.copy, OPS[name]())
    assert run(noise(32, 40, 3), planar, lambda x: x.transpose(1, 2, 0), OPS[name]()).shape[2] == 3


@pytest.mark.parametrize("second", [ops.Normalize([1, 2, 3], 1), ops.Normalize(0, 1, layout="CHW")])
def test_so_is_a_normalize_that_goes_by_channels(second):
    with pytest.raises(errors.InvalidArgumentError, match="channels first"):
        run(noise(3, 3, 3), ops.Normalize(0, 255, layout="CHW"), second)


def test_planes_may_still_be_normalized_by_their_columns():
    result = run(noise(4, 2), ops.Normalize(0, 1, layout="CHW"), ops.Normalize([1, 2], 1))
    assert_array_equal(result, noise(1, 4, 2) - np.float32([1, 2]))


@pytest.mark.parametrize("name", RESIZES)
@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_a_wide_integer_beside_an_image_must_be_named(name, dtype):
    element = {"image": noise(20, 20, 3), "other": noise(20, 20, dtype=dtype)}
    for nearest in (None, [], {"image": False}):
        with pytest.raises(errors.InvalidArgumentError, match=f'"other": its {dtype} .*nearest'):
            run(element, OPS[name](key=BOTH, nearest=nearest))
    alone = {told: run(element["other"], OPS[name](nearest=told)) for told in (None, True)}
    assert set(alone[True].flat) == {0, 50, 100} < set(alone[None].flat) | {0, 50, 100}
    for nearest, told in [
        ("other", True),
        ({"other": True, "image": False}, True),
        ({"other": False}, None),
        ({"other": False, "image": True}, None),
        (False, None),
    ]:
        op = OPS[name](key=BOTH, nearest=nearest)
        for copy in (op, ek.loads(ek.dumps(op)), pickle.loads(pickle.dumps(op))):
            assert_array_equal(run(element, copy)["other"], alone[told], strict=True)


def test_naming_one_mask_does_not_excuse_another():
    element = {"image": noise(9, 9), "a": noise(9, 9), "b": noise(9, 9, dtype="int32")}
    with pytest.raises(errors.InvalidArgumentError, match='key "b"'):
        run(element, ops.Resize(5, key=list(element), nearest="a"))


@pytest.mark.parametrize(("dtype", "nearest"), [("uint16", None), ("uint8", "other")])
def test_a_16_bit_picture_is_blended_beside_its_like_or_its_mask(dtype, nearest):
    element = {"image": noise(20, 20, dtype="uint16"), "other": noise(20, 20, dtype=dtype)}
    resized = run(element, ops.Resize(7, key=BOTH, nearest=nearest))
    assert_array_equal(resized["image"], ops.Resize(7).map(element["image"]))


def from_version_1(op):
    def without_checks(members):
        return {name: value for name, value in members.items() if name != "check_shapes"}

    tree = json.loads(ek.dumps(op), object_hook=without_checks)
    return ek.loads(json.dumps(tree | {"einkorn": 1}))


@pytest.mark.parametrize("name", ["Resize", "Resize to a side", "CenterCrop", "RandomFlip", *FLIPS])
def test_unchecked_and_in_version_1_each_array_is_taken_as_it_is(name):
    make = (OPS | FLIPS)[name]
    element = {"image": noise(3, 50, 40), "other": noise(12, 4)}
    for op in (make(key=BOTH, check_shapes=False), from_version_1(make(key=BOTH))):
        result = run(element, ek.loads(ek.dumps(op)))
        for key, value in element.items():
            planes = [run(plane, make()) for plane in np.atleast_3d(value).transpose(2, 0, 1)]
            assert_array_equal(np.atleast_3d(result[key]), np.dstack(planes))


@pytest.mark.parametrize("name", OPS)
def test_version_1_goes_on_taking_planes_for_rows(name):
    planar = ops.Normalize(0, 255, layout="CHW")
    result = run(noise(6, 7, 3), from_version_1(ops.Compose([planar, OPS[name]()])))
    assert_array_equal(result, run(planar.map(noise(6, 7, 3)), OPS[name]()))


@pytest.mark.parametrize("name", RESIZES)
@pytest.mark.parametrize("nearest", [(), ("a",), ("a", "b")])
def test_version_1_blends_all_that_it_did_not_name(name, nearest):
    element = dict.fromkeys("ab", noise(20, 20, dtype="int32"))
    result = run(element, from_version_1(OPS[name](key=["a", "b"], nearest=nearest)))
    for key, value in element.items():
        assert_array_equal(result[key], run(value, OPS[name](nearest=key in nearest)))


@pytest.mark.parametrize("more", [[], [ops.FilterBoxes("boxes")]], ids=["fused", "apart"])
@pytest.mark.parametrize("probability", [0, 1])
def test_coordinates_have_one_form_whatever_is_drawn_and_however_many(more, probability):
    flip = ops.RandomFlip(key="image", boxes="boxes", points="points", probability=0)
    op = ops.RandomApply([flip, *more], probability)
    for boxes, points in ([], []), ([[1, 2, 5, 6]], [[3, 4]]):
        element = {"image": noise(8, 8, 3), "boxes": boxes, "points": points}
        result = op(element, np.random.default_rng(0))
        for key, length in ("boxes", 4), ("points", 2):
            expected = np.float32(element[key]).reshape(-1, length)
            np.testing.assert_array_equal(result[key], expected, strict=True)
