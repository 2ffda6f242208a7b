import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support.images import FILES, PNGS, encode, noise, opened, write_png

import einkorn as ek
from einkorn import errors, ops


@pytest.mark.parametrize("name", [*PNGS, "jpeg-L", "jpeg-RGB", "webp-lossless"])
def test_a_mask_equals_pillows_array(name):
    expected = np.asarray(opened(FILES[name]))
    assert_array_equal(ops.DecodeMask().map(FILES[name]), expected, strict=True)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("depth", "indexed"), [*((d, i) for d in (1, 2, 4, 8) for i in (False, True)), (16, False)]
)
def test_so_does_one_of_every_depth(depth, indexed, interlaced):
    for width in (1, 7, 8, 19):
        values = np.random.default_rng(width).integers(2**depth, size=(11, width, 1))
        data = write_png(values, depth, indexed=indexed, interlaced=interlaced)
        assert_array_equal(ops.DecodeMask().map(data), np.asarray(opened(data)), strict=True)


def test_inks_are_no_labels():
    with pytest.raises(errors.UnsupportedError, match=r"DecodeMask: .*CMYK"):
        ops.DecodeMask().map(FILES["jpeg-CMYK"])


LABELS = np.asarray(noise("L")) % 3 * np.uint8(100)
RECORD = {"image": FILES["png-RGB"], "mask": encode(Image.fromarray(LABELS), "PNG")}
DECODE = [ops.DecodeImage(key="image"), ops.DecodeMask("mask")]
RESIZE = ops.Resize((20, 50), key=["image", "mask"])
EXPECTED = {
    "image": ops.Resize((20, 50)).map(noise("RGB")),
    "mask": np.asarray(Image.fromarray(LABELS).resize((50, 20), Image.NEAREST)),
}


def look_up_in_place(element):
    element["mask"] = np.arange(256, dtype=np.uint8)[element["mask"]]
    return element


def look_up(element, *_):
    return look_up_in_place(dict(element))


def assert_is_resized_rightly(element):
    for key, expected in EXPECTED.items():
        assert_array_equal(element[key], expected)


BETWEEN = {
    "nothing": [],
    "a cast": [ops.Cast("int64", key="mask")],
    "normalizing": [ops.Normalize(0, 1, key="mask")],
    "renaming": [ops.Rename({"mask": "labels"}), ops.Rename({"labels": "mask"})],
    "flips": [ops.RandomFlip("mask", probability=1), ops.RandomFlip("mask", axes=1, probability=1)],
    "padding": [ops.CenterCrop((41, 49), key="mask"), ops.CenterCrop((37, 45), key="mask")],
    "a function": [look_up],
    "a function that changes its argument": [look_up_in_place, look_up],
    "pickling": [pickle.dumps, pickle.loads],
}


@pytest.mark.parametrize("name", BETWEEN)
def test_a_mask_takes_the_nearest_pixel_untold_whatever_comes_between(name):
    chain = [*DECODE, *BETWEEN[name], RESIZE]
    assert_is_resized_rightly(ops.Compose(chain)(RECORD, np.random.default_rng(0)))
    dataset = ek.MapDataset.source([RECORD]).seed(0)
    for step in chain:
        is_random = isinstance(step, ek.transforms.RandomMap)
        dataset = dataset.random_map(step) if is_random else dataset.map(step)
    assert_is_resized_rightly(dataset[0])


def test_so_it_does_by_hand_and_after_each_kind_of_function_and_workers():
    assert_is_resized_rightly(RESIZE.map(DECODE[1].map(DECODE[0].map(RECORD))))
    decoded = ek.MapDataset.source([RECORD]).apply(DECODE)
    stream = decoded.to_iter_dataset()
    for dataset in (
        decoded.filter(bool),
        decoded.random_map(look_up, seed=0),
        decoded.map_with_index(lambda _, element: look_up(element)),
        stream.flat_map(lambda element: [look_up(element)]),
        stream.mp_prefetch(ek.MultiprocessingOptions(1)).map(look_up),
    ):
        (element,) = dataset.map(RESIZE)
        assert_is_resized_rightly(element)


def test_a_mask_that_is_the_whole_element_keeps_its_classes_unless_told_to_blend():
    def classes(*steps):
        chain = ops.Compose([ops.DecodeMask(), *steps])
        return set(chain(RECORD["mask"], np.random.default_rng(0)).flat)

    assert classes(np.array, ops.Resize(30), ops.RandomResizedCrop(40)) == {0, 100, 200}
    assert classes(lambda mask: np.arange(256)[mask], ops.Resize(30)) == {0, 100, 200}
    assert len(classes(ops.Resize(30, nearest=False))) > 3


def test_a_batch_of_masks_is_a_plain_array():
    (batch,) = ek.MapDataset.source([RECORD] * 2).apply([*DECODE, RESIZE]).batch(2)
    assert batch["mask"].dtype.metadata is None
