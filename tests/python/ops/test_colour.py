"""Changes of colour and automatic augmentation, beside Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from support.draws import Draws, rng
from support.images import distance, noise, photo

from einkorn import errors, ops

PICTURES = {
    "photo": photo(61, 83),
    "noise": noise("RGB"),
    "grey": photo(50, 40).convert("L"),
    "flat": Image.new("RGB", (9, 5), (3, 200, 3)),
    "dim": photo(30, 70).point(lambda level: level // 9 + 40),
    "thin": noise("RGB", 2, 1),
}
CHANGES = "identity shear_x shear_y translate_x translate_y rotate brightness color contrast"
CHANGES = [*CHANGES.split(), "sharpness", "posterize", "solarize", "autocontrast", "equalize"]


@pytest.fixture(params=PICTURES)
def picture(request):
    return PICTURES[request.param]


def changed(image, name, amount, resample, *, shear, shifts, degrees, factor, bits):
    fill = {"fillcolor": 9 if image.mode == "L" else (9, 9, 9)}
    matrices = {
        "shear_x": (1, shear * amount, 0, 0, 1, 0),
        "shear_y": (1, 0, 0, shear * amount, 1, 0),
        "translate_x": (1, 0, -int(shifts[0] * amount), 0, 1, 0),
        "translate_y": (1, 0, 0, 0, 1, -int(shifts[1] * amount)),
    }
    if name in matrices:
        return image.transform(image.size, Image.AFFINE, matrices[name], resample, **fill)
    if name in ("brightness", "color", "contrast", "sharpness"):
        return getattr(ImageEnhance, name.title())(image).enhance(1 + factor * amount)
    return {
        "identity": lambda: image,
        "rotate": lambda: image.rotate(degrees * amount, resample, **fill),
        "posterize": lambda: ImageOps.posterize(image, 8 - round(bits * abs(amount))),
        "solarize": lambda: ImageOps.solarize(image, 255 * (1 - abs(amount))),
        "autocontrast": lambda: ImageOps.autocontrast(image),
        "equalize": lambda: ImageOps.equalize(image),
    }[name]()


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_trivial_augment_is_pillows(picture, interpolation):
    op, seen = ops.TrivialAugment(interpolation=interpolation, fill=9), set()
    wide = {"shear": 0.99, "shifts": (32, 32), "degrees": 135, "factor": 0.99, "bits": 6}
    for seed in range(500):
        draws = Draws(seed)
        name, strength = CHANGES[draws.below(14)], draws.below(31) / 30
        amount = strength if draws.fraction() < 0.5 else -strength
        expected = changed(picture, name, amount, getattr(Image, interpolation.upper()), **wide)
        is_blended = interpolation == "bilinear" and name in ("shear_x", "shear_y", "rotate")
        assert distance(op.random_map(picture, rng(seed)), expected) <= is_blended, (name, amount)
        seen.add(name)
    assert len(seen) == 14


def test_rand_augment_is_pillows(picture):
    shifts = [150 / 331 * side for side in picture.size]
    usual = {"shear": 0.3, "shifts": shifts, "degrees": 30, "factor": 0.9, "bits": 4}
    for seed in range(200):
        draws, expected, magnitude = Draws(seed), picture, seed % 31
        for _ in range(3):
            name, sign = CHANGES[draws.below(14)], 1 if draws.fraction() < 0.5 else -1
            expected = changed(expected, name, sign * magnitude / 30, Image.NEAREST, **usual)
        assert (
            distance(ops.RandAugment(3, magnitude, fill=9).random_map(picture, rng(seed)), expected)
            == 0
        )


def with_hue(image, share):
    if image.mode == "L":
        return image
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += np.uint8(int(share * 255) % 256)
    return Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")


def test_the_hue_of_every_colour_turns_as_in_pillow():
    colours = Image.fromarray(
        np.arange(1 << 24, dtype="<u4").view("u1").reshape(4096, 4096, 4)[..., :3]
    )
    turned = ops.ColorJitter(hue=(-0.21, -0.21)).random_map(colours, rng())
    expected = np.asarray(with_hue(colours, -0.21))
    wrong = turned != expected
    assert wrong.mean() < 1e-4
    assert (np.abs(turned[wrong].astype(int) - expected[wrong]) <= 1).all()


def test_color_jitter_is_pillows(picture):
    op = ops.ColorJitter(0.4, (0.5, 3), 1.5, 0.1)
    enhancers = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
    for seed in range(60):
        draws, order, expected = Draws(seed), [0, 1, 2, 3], picture
        for last in 3, 2, 1:
            other = draws.below(last + 1)
            order[last], order[other] = order[other], order[last]
        amounts = [
            draws.between(*bounds) for bounds in [(0.6, 1.4), (0.5, 3), (0, 2.5), (-0.1, 0.1)]
        ]
        for i in order:
            expected = (
                enhancers[i](expected).enhance(amounts[i])
                if i < 3
                else with_hue(expected, amounts[i])
            )
        assert distance(op.random_map(picture, rng(seed)), expected) <= 1
    assert distance(ops.ColorJitter().random_map(picture, rng()), picture) == 0


@pytest.mark.parametrize("sigma", [0, 0.1, 0.7, 1, 1.5, 2, 3.3, 25])
def test_the_blur_is_pillows(picture, sigma):
    assert (
        distance(
            ops.GaussianBlur(sigma).random_map(picture, rng()),
            picture.filter(ImageFilter.GaussianBlur(sigma)),
        )
        == 0
    )


def test_grey_and_solarize_are_pillows(picture):
    grey = picture.convert("L")
    assert distance(ops.Grayscale().map(picture), grey.convert(picture.mode)) == 0
    assert distance(ops.Grayscale(3).map(picture), grey.convert("RGB")) == 0
    assert distance(ops.Grayscale(1).map(picture).reshape(grey.size[::-1]), grey) == 0
    assert distance(ops.Solarize(99).map(picture), ImageOps.solarize(picture, 99)) == 0


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_rotation_is_pillows(picture, interpolation):
    resample = getattr(Image, interpolation.upper())
    for seed in range(40):
        turned = ops.RandomRotation(200, interpolation).random_map(picture, rng(seed))
        expected = picture.rotate(Draws(seed).between(-200, 200), resample)
        assert distance(turned, expected) <= (interpolation == "bilinear")


def test_floats_are_rotated_without_rounding():
    values = rng().normal(size=(30, 41)).astype(np.float32)
    turned = ops.RandomRotation((33, 33), "bilinear", fill=-5.5).random_map(values, rng())
    assert (
        distance(turned, Image.fromarray(values).rotate(33, Image.BILINEAR, fillcolor=-5.5)) < 1e-5
    )


def test_a_clip_is_changed_as_one_picture():
    clip = np.stack([photo(20, 30), np.asarray(noise("RGB", 20, 30)) // 4])
    jitter = ops.ColorJitter(0.5, 0.5, 0.5, 0.2)
    tall = jitter.random_map(clip.reshape(40, 30, 3), rng())
    np.testing.assert_array_equal(jitter.random_map(clip, rng()), tall.reshape(clip.shape))


def test_labels_follow_the_shape_and_keep_their_values():
    labels = np.asarray(noise("L", 40, 50)) // 64 * 7
    element = {"image": np.asarray(photo(40, 50)), "mask": labels}
    op = ops.TrivialAugment(
        interpolation="bilinear", fill={"mask": 255}, key=["image", "mask"], nearest="mask"
    )
    masks = [op.random_map(element, rng(seed))["mask"] for seed in range(100)]
    assert set(np.unique(masks)) == {0, 7, 14, 21, 255}
    with pytest.raises(
        errors.InvalidArgumentError, match='"mask": its one channel may hold labels'
    ):
        ops.TrivialAugment(key=["image", "mask"]).random_map(element, rng())


@pytest.mark.parametrize(
    "op", [ops.TrivialAugment(), ops.ColorJitter(1), ops.GaussianBlur()], ids=repr
)
def test_what_has_no_colours_is_refused_at_every_draw(op):
    for seed in range(20):
        with pytest.raises(errors.WrongTypeError, match="before Normalize"):
            op.random_map(np.zeros((9, 9, 3), np.float32), rng(seed))
        with pytest.raises(errors.InvalidArgumentError, match="channels"):
            op.random_map(np.zeros((3, 32, 32), np.uint8), rng(seed))
