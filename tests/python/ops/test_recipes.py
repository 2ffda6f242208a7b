"""Bicubic resizing, padding, clips, boxes, and the ops that erase, mix and hold others."""

import pickle

import numpy as np
import pytest
import scipy.stats
from PIL import Image
from support.draws import Draws, rng
from support.images import distance, encode, noise, photo

import einkorn as ek
from einkorn import errors, ops


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_bicubic_is_pillows_even_where_it_overshoots(mode):
    for seed in range(120):
        draw = rng(seed)
        height, width = draw.integers(8, 700 if seed % 4 == 0 else 90, 2)
        size = tuple(draw.integers(1, 6 if seed % 8 == 0 else 150, 2))
        image = noise(mode, height, width).point(
            lambda level, hard=seed % 2: level // 128 * 255 if hard else level
        )
        resized = ops.Resize(size, interpolation="bicubic").map(image)
        assert distance(resized, image.resize(size[::-1], Image.BICUBIC)) <= 1, seed


def test_floats_and_nearest_are_pillows():
    values = rng().normal(size=(30, 41)).astype(np.float32)
    for word in "bicubic", "nearest":
        expected = Image.fromarray(values).resize((17, 50), getattr(Image, word.upper()))
        assert distance(ops.Resize((50, 17), interpolation=word).map(values), expected) < 1e-5


def test_sizes_follow_torchvisions_rules():
    image = np.zeros((100, 333), np.uint8)
    assert ops.Resize(50, max_size=120).map(image).shape == (36, 120)
    assert ops.Resize(50, max_size=170).map(image.T).shape == (166, 50)
    for seed in range(20):
        factor = min(64 / 100, 80 / 333) * Draws(seed).between(0.1, 2)
        assert ops.ScaleJitter((64, 80)).random_map(image, rng(seed)).shape == (
            int(100 * factor),
            int(333 * factor),
        )
    assert ops.PadTo((101, 340), multiple=32).map(image).shape == (128, 352)
    with pytest.raises(errors.InvalidArgumentError, match="do not fit in 200 x 200"):
        ops.PadTo(200).map(image)


def test_each_key_is_padded_with_its_own_fill():
    element = {"image": np.ones((2, 2, 3), np.uint8), "mask": np.ones((2, 2), np.int16)}
    both = {"key": ["image", "mask"], "fill": {"image": (7, 8, 9), "mask": -1}}
    chain = ops.Compose([ops.CenterCrop(4, **both), ops.PadTo(5, key=["image", "mask"], fill=3)])
    result = chain(element)
    expected = np.pad(np.pad(element["mask"], 1, constant_values=-1), (0, 1), constant_values=3)
    np.testing.assert_array_equal(result["mask"], expected)
    np.testing.assert_array_equal(
        result["image"], np.where(expected[..., None] < 0, [7, 8, 9], expected[..., None])
    )
    with pytest.raises(errors.InvalidArgumentError, match="-1, which uint8 cannot hold"):
        ops.PadTo(5, fill=-1).map(element["image"])


def geometric_ops(**options):
    return [
        ops.Resize(40, interpolation="bicubic", **options),
        ops.Resize((90, 30), **options),
        ops.CenterCrop((70, 41), **options),
        ops.RandomCrop(48, padding=3, pad_if_needed=True, **options),
        ops.RandomResizedCrop(70, **options),
        ops.RandomFlip(**options),
        ops.PadTo(multiple=32, **options),
        ops.ScaleJitter(90, (0.7, 1.5), **options),
        ops.RandomRotation(50, **options),
    ]


@pytest.mark.parametrize("op", geometric_ops(), ids=repr)
def test_a_clip_gets_one_draw_for_all_its_frames(op):
    clip = rng().integers(256, size=(3, 50, 60, 3), dtype=np.uint8)
    for seed in range(5):
        frames = [ops.Compose([op])(frame, rng(seed)) for frame in clip]
        np.testing.assert_array_equal(ops.Compose([op])(clip, rng(seed)), frames)


FOLLOWING = {"key": "mask", "nearest": True, "boxes": "boxes", "points": "points"}


@pytest.mark.parametrize(
    "op",
    [*geometric_ops(**FOLLOWING), ops.TrivialAugment(**FOLLOWING)],
    ids=lambda op: repr(op)[:30],
)
def test_boxes_and_points_are_where_their_paint_went(op):
    found = 0
    for seed in range(60):
        left, top = rng(seed).integers(18, 36, 2)
        mask = np.zeros((64, 80), np.uint8)
        mask[top : top + 12, left : left + 20] = 1
        element = {
            "mask": mask,
            "boxes": [[left, top, left + 20, top + 12]],
            "points": np.float32([[left + 10, top + 6, 2]]),
        }
        result = ops.Compose([op])(element, rng(seed))
        (box,), (point,), size = result["boxes"], result["points"], result["mask"].shape[::-1] * 2
        assert (box >= 0).all() and (box <= size).all() and point[2] == 2
        rows, columns = np.nonzero(result["mask"])
        is_whole = (box > 0).all() and (box < size).all()
        if is_whole or (len(rows) and not isinstance(op, ops.RandomRotation | ops.TrivialAugment)):
            assert (
                distance(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) <= 1.3
            )
            found += 1
        if is_whole:
            assert distance(point[:2], [columns.mean() + 0.5, rows.mean() + 0.5]) <= 0.6
    assert found > 25


def test_empty_boxes_go_with_their_rows():
    chain = ops.Compose(
        [ops.CenterCrop(4, key="image", boxes="boxes"), ops.FilterBoxes("boxes", ["ids", "names"])]
    )
    image, boxes = np.zeros((10, 10)), np.int64([[0, 0, 2, 2], [2, 4, 5, 9], [0, 0, 9, 3]])
    result = chain({"image": image, "boxes": boxes, "ids": np.arange(3), "names": ["a", "b", "c"]})
    assert (result["boxes"].tolist(), result["ids"].tolist(), result["names"]) == (
        [[0, 1, 2, 4]],
        [1],
        ["b"],
    )
    assert chain({"image": image, "boxes": [], "ids": [], "names": []})["boxes"].shape == (0, 4)
    with pytest.raises(errors.InvalidArgumentError, match=r'"ids".* 3 boxes'):
        chain({"image": image, "boxes": boxes, "ids": [1], "names": []})
    with pytest.raises(errors.InvalidArgumentError, match=r'"boxes": box 0 is \(5, 5, 2, 2\)'):
        chain({"image": image, "boxes": [[5, 5, 2, 2]]})


def erased(image, draws, value):
    height, width = image.shape[:2]
    for _ in range(10 if draws.fraction() < 0.8 else 0):
        area, ratio = (
            height * width * draws.between(0.02, 0.33),
            np.exp(draws.between(np.log(0.3), np.log(3.3))),
        )
        rows, columns = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
        if rows < height and columns < width:
            top, left = draws.below(height - rows + 1), draws.below(width - columns + 1)
            image = image.copy()
            image[top : top + rows, left : left + columns] = value
            break
    return image


def test_erasing_follows_torchvisions_rules_in_either_layout():
    image = np.asarray(photo(20, 45), np.float32)
    before, op = image.copy(), ops.RandomErasing(0.8, value=(1, 2, 3))
    for seed in range(50):
        expected = erased(image, Draws(seed), (1, 2, 3))
        np.testing.assert_array_equal(op.random_map(image, rng(seed)), expected)
        np.testing.assert_array_equal(
            op.random_map(image.transpose(2, 0, 1), rng(seed)), expected.transpose(2, 0, 1)
        )
        np.testing.assert_array_equal(
            ops.Compose([ops.Cast("float32"), op])(image, rng(seed)), expected
        )
    np.testing.assert_array_equal(image, before)


def test_random_values_are_normal():
    op = ops.RandomErasing(1, (0.5, 0.5), (1, 1), "random")
    noises = [
        op.random_map(np.full((100, 100, 3), np.nan, np.float32), rng(seed)) for seed in (0, 1)
    ]
    first, second = (values[~np.isnan(values)] for values in noises)
    assert scipy.stats.kstest(first, "norm").statistic < 0.02
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.03


@pytest.mark.parametrize("shape", [(5, 20, 30, 3), (5, 3, 20, 30), (5, 20, 30), (5, 2, 20, 30, 3)])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "float16"])
def test_soft_labels_are_the_shares_of_the_pixels(shape, dtype):
    labels = np.array([0, 1, 2, 2, 4])
    images = np.broadcast_to(labels.reshape(-1, *[1] * (len(shape) - 1)) * 50, shape).astype(dtype)
    kinds = set()
    for seed in range(20):
        mixed = ops.MixBatch(5).random_map({"image": images, "label": labels}, rng(seed))
        means = mixed["image"].reshape(5, -1).mean(1, dtype=float)
        assert mixed["image"].dtype == dtype and distance(mixed["label"].sum(1), np.ones(5)) < 1e-6
        assert distance(mixed["label"] @ np.arange(5) * 50, means) <= (
            1e-3 if dtype == "float32" else 0.5
        )
        kinds.add(len(np.unique(mixed["image"][0])))
    assert kinds == {1, 2}


@pytest.mark.parametrize("alpha", [0.2, 1, 5])
def test_the_share_has_a_beta_distribution(alpha):
    op, batch, generator = ops.MixBatch(2, alpha, 0), {"image": np.eye(2), "label": [0, 1]}, rng()
    shares = [op.random_map(batch, generator)["label"][0, 0] for _ in range(3000)]
    assert scipy.stats.kstest(shares, "beta", (alpha, alpha)).statistic < 0.03


def test_labels_are_smoothed_and_checked():
    batch = {"image": np.zeros((2, 8, 8)), "label": np.array([[0], [3]])}
    smooth = ops.MixBatch(4, 0, 0, 0.2).random_map(batch, rng())["label"]
    assert distance(smooth, np.eye(4)[[0, 3]] * 0.8 + 0.05) < 1e-6
    with pytest.raises(errors.OutOfRangeError, match="label 3"):
        ops.MixBatch(3).random_map(batch, rng())
    with pytest.raises(errors.InvalidArgumentError, match="after `batch`"):
        ops.MixBatch(4).random_map(batch | {"label": 1}, rng())


def same(value):
    return value


ek.register_transform("tests.same", same)


def simclr(*more, **key):
    view = [
        ops.RandomResizedCrop(16, **key),
        ops.RandomApply([ops.ColorJitter(1, 1, **key), *more], 0.8),
    ]
    view += [
        ops.RandomApply(ops.Grayscale(**key), 0.2),
        ops.Normalize(0, 1, **key),
        ops.RandomErasing(**key),
    ]
    return ops.Views({"a": view, "b": view}, key="image")


def test_views_are_the_same_in_python_in_a_file_and_in_a_batch():
    element = {"image": encode(photo(), "JPEG"), "label": 3}
    rows = ek.MapDataset.source([element] * 12).map(ops.DecodeImage(key="image"))
    expected = list(rows.random_map(simclr(), seed=1))
    assert (
        list(expected[0]) == ["label", "a", "b"]
        and distance(expected[0]["a"], expected[0]["b"]) > 0
    )
    for views in simclr(), simclr(same), simclr(key="image"), simclr(same, key="image"):
        for copy in (
            views,
            pickle.loads(pickle.dumps(views)),
            ek.loads(ek.dumps(views)),
            eval(repr(simclr()), vars(ops)),
        ):
            [batch] = rows.random_map(copy, seed=1).to_iter_dataset().batch(12)
            for name in "ab":
                np.testing.assert_array_equal(batch[name], [row[name] for row in expected])


@pytest.mark.parametrize("member", [ops.Solarize(0), ops.Cast("int8"), np.negative], ids=repr)
def test_a_member_is_applied_by_the_first_fraction(member):
    image = np.full((2, 2), 200, np.uint8)
    for seed in range(20):
        result = ops.RandomApply(member, 0.3)(image, rng(seed))
        assert (result[0, 0] != 200) == (Draws(seed).fraction() < 0.3)


def test_a_recipe_is_one_fused_run_with_the_bits_of_its_members():
    recipe = [
        ops.DecodeImage(),
        ops.RandomResizedCrop(24, interpolation="bicubic"),
        ops.RandomFlip(),
    ]
    recipe += [
        ops.TrivialAugment(),
        ops.RandomApply(ops.Solarize()),
        ops.Normalize(9, 2, layout="CHW"),
        ops.RandomErasing(),
    ]
    files = ek.MapDataset.source([encode(photo(), "JPEG")] * 64).seed(0)
    with iter(files.apply(recipe).batch(64).to_iter_dataset()) as iterator:
        batch = next(iterator)
        assert "TrivialAugment + RandomApply + Normalize + RandomErasing" in str(iterator.stats())
    whole = ops.Compose(recipe)
    for seed in range(64):
        generator, value = rng(seed), files[0]
        for op in recipe:
            value = ops.Compose([op])(value, generator)
        np.testing.assert_array_equal(whole(files[0], rng(seed)), value)
    np.testing.assert_array_equal(batch, list(files.apply(recipe)))
