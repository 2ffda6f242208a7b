import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from einkorn import errors, ops

sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))
seeds = st.integers(0, 2**32)


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def numbered(height, width):
    return np.arange(1, height * width + 1, dtype=np.int32).reshape(height, width)


def generator(seed):
    return np.random.Generator(np.random.Philox(seed))


def below(rng, bound):
    return int(rng.bit_generator.random_raw()) * bound >> 64


def pillow_resize(image, size, method=Image.BILINEAR):
    if image.ndim == 3:
        return np.dstack([pillow_resize(plane, size, method) for plane in image.transpose(2, 0, 1)])
    return np.asarray(Image.fromarray(image).resize(size[::-1], method))


def assert_within_a_level(pixels, expected):
    assert (pixels.dtype, pixels.shape) == (expected.dtype, expected.shape)
    assert np.abs(pixels.astype(int) - expected).max() <= 1


@given(sizes, sizes, st.sampled_from([(), (1,), (2,), (3,), (4,), (7,)]), st.booleans())
def test_resize_is_within_a_level_of_pillow(source, target, channels, is_black_and_white):
    image = noise(*source, *channels)
    image = image // 128 * 255 if is_black_and_white else image
    assert_within_a_level(ops.Resize(target).map(image), pillow_resize(image, target))


@pytest.mark.parametrize("target", [(224, 224), (100, 125), (20, 30), (1600, 7), (1, 1)])
def test_a_large_photo_is_within_a_level_of_pillow(target):
    image = noise(1500, 2000, 3)
    assert_within_a_level(ops.Resize(target).map(image), pillow_resize(image, target))


@given(sizes, sizes)
def test_nearest_picks_the_pixels_that_pillow_picks(source, target):
    image = numbered(*source)
    expected = pillow_resize(image, target, Image.NEAREST)
    assert_array_equal(ops.Resize(target, nearest=True).map(image), expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        *[(dtype, 0.501) for dtype in ("int8", "int16", "uint16", "int32", "int64")],
        *[("float16", 0.04), (ml_dtypes.bfloat16, 0.26), ("float32", 1e-4), ("float64", 1e-4)],
    ],
)
def test_resize_keeps_other_dtypes(dtype, tolerance):
    image = noise(40, 50, 4) // 2
    resized = ops.Resize((17, 64)).map(image.astype(dtype))
    assert resized.dtype == dtype
    expected = pillow_resize(image.astype(np.float32), (17, 64))
    assert_allclose(resized.astype(np.float64), expected, atol=tolerance, rtol=0)


@given(sizes, st.integers(1, 30))
def test_an_integer_size_is_the_shorter_side(source, side):
    longer = int(side * max(source) / min(source))
    expected = (side, longer) if source[0] < source[1] else (longer, side)
    assert ops.Resize(side).map(noise(*source)).shape == expected


@given(sizes, sizes)
def test_center_crop_follows_torchvision(source, target):
    image = numbered(*source)
    missing = np.maximum(np.subtract(target, source), 0)
    padded = np.pad(image, [(m // 2, (m + 1) // 2) for m in missing])
    top, left = (round((have - want) / 2) for have, want in zip(padded.shape, target, strict=True))
    expected = padded[top : top + target[0], left : left + target[1]]
    assert_array_equal(ops.CenterCrop(target).map(image), expected, strict=True)


@given(sizes, st.sampled_from([(0,), (4,), (1, 30), (3, 0, 9, 2)]), seeds, st.data())
def test_random_crop_follows_torchvision(source, padding, seed, data):
    image = numbered(*source)
    left, top, right, bottom = (padding * 4)[:4]
    padded = np.pad(image, [(top, bottom), (left, right)])
    height, width = (data.draw(st.integers(1, side)) for side in padded.shape)
    rng = generator(seed)
    y, x = below(rng, padded.shape[0] - height + 1), below(rng, padded.shape[1] - width + 1)
    cropped = ops.RandomCrop((height, width), padding).random_map(image, generator(seed))
    assert_array_equal(cropped, padded[y : y + height, x : x + width], strict=True)


def torchvision_region(height, width, scale, ratio, rng):
    for _ in range(10):
        area = height * width * rng.uniform(*scale)
        aspect = math.exp(rng.uniform(math.log(ratio[0]), math.log(ratio[1])))
        h, w = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < w <= width and 0 < h <= height:
            return below(rng, height - h + 1), below(rng, width - w + 1), h, w
    h, w = height, width
    if width / height < ratio[0]:
        h = max(round(width / ratio[0]), 1)
    elif width / height > ratio[1]:
        w = max(round(height * ratio[1]), 1)
    return (height - h) // 2, (width - w) // 2, h, w


@given(
    sizes,
    sizes,
    st.sampled_from([(0.08, 1.0), (0.9, 1.0), (2, 3)]),
    st.sampled_from([(3 / 4, 4 / 3), (1, 1), (4, 5)]),
    seeds,
)
def test_random_resized_crop_follows_torchvision_for_an_image_and_its_mask(
    source, target, scale, ratio, seed
):
    image, mask = noise(*source, 3), numbered(*source)
    crop = ops.RandomResizedCrop(target, scale, ratio, key=["image", "mask"], nearest=["mask"])
    result = crop.random_map({"image": image, "mask": mask}, used := generator(seed))
    y, x, h, w = torchvision_region(*source, scale, ratio, rng := generator(seed))
    region = np.s_[y : y + h, x : x + w]
    assert_within_a_level(result["image"], pillow_resize(image[region], target))
    assert_array_equal(result["mask"], pillow_resize(mask[region], target, Image.NEAREST))
    assert used.random() == rng.random()


@given(sizes, st.sampled_from(["uint8", "int16", "float32", "complex128"]), seeds)
def test_random_flip_mirrors_all_keys_on_one_draw(size, dtype, seed):
    element = {"image": noise(*size, 3).astype(dtype), "mask": noise(*size) > 127}
    result = ops.RandomFlip(key=("image", "mask")).random_map(element, generator(seed))
    step = -1 if generator(seed).random() < 0.5 else 1
    for key, value in element.items():
        assert_array_equal(result[key], value[:, ::step], strict=True)


@given(st.lists(st.sampled_from([0, 1, 2, -1]), unique=True), seeds)
def test_random_flip_draws_once_for_each_axis_of_a_volume(axes, seed):
    volume = noise(4, 5, 6, 3).astype(np.uint16)
    rng = generator(seed)
    expected = np.flip(volume, [axis for axis in axes if rng.random() < 0.5])
    assert_array_equal(ops.RandomFlip(axes=axes).random_map(volume, generator(seed)), expected)


def test_views_and_pillow_images_are_taken_and_left_unchanged():
    image = noise(20, 30, 3)
    expected = ops.Resize(7).map(image[::2, ::-1].copy())
    assert_array_equal(ops.Resize(7).map(image[::2, ::-1]), expected)
    assert_array_equal(ops.Resize(7).map(Image.fromarray(image[::2, ::-1])), expected)
    element = {"image": image}
    ops.Resize(7, key="image").map(element)
    assert element["image"] is image
    assert_array_equal(image, noise(20, 30, 3))


@pytest.mark.parametrize(
    ("op", "element", "error", "message"),
    [
        (ops.Resize(4), noise(5), errors.InvalidArgumentError, r"Resize: .*\(5,\)"),
        (ops.CenterCrop(4), noise(0, 5), errors.InvalidArgumentError, r"CenterCrop: .*\(0, 5\)"),
        (ops.Resize(4), b"jpeg", errors.WrongTypeError, "Resize: .*4 bytes"),
        (ops.Resize(4), noise(5, 5) > 0, errors.WrongTypeError, "nearest"),
        (ops.Resize(1000), noise(1, 1000), errors.LimitExceededError, "1000 x 1000000"),
        (ops.CenterCrop(16000), noise(1, 1, 99), errors.LimitExceededError, "4 GiB"),
        (ops.RandomCrop(8, 1), noise(5, 9), errors.InvalidArgumentError, "8 x 8 .* 7 x 11"),
        (ops.RandomFlip(axes=2), noise(5, 9), errors.InvalidArgumentError, "no axis 2"),
        (ops.RandomFlip(axes=(1, -1)), noise(5, 9), errors.InvalidArgumentError, "twice"),
        (
            ops.RandomCrop(2, key=("a", "b")),
            {"a": noise(5, 9), "b": noise(9, 5)},
            errors.InvalidArgumentError,
            'RandomCrop: key "b": it has 9 x 5 pixels, but "a" has 5 x 9',
        ),
    ],
)
def test_bad_images_get_typed_errors(op, element, error, message):
    with pytest.raises(error, match=message):
        ops.Compose([op])(element, generator(0))
