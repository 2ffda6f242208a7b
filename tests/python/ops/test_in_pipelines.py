"""Ops give the same in a pipeline, where they are fused and write into the batch, as by hand."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import einkorn as ek
from einkorn import ops


def make_record(number):
    rng = np.random.default_rng(number)
    pixels = rng.integers(256, size=(*rng.integers(30, 90, size=2), 3), dtype=np.uint8)
    Image.fromarray(pixels).save(image := io.BytesIO(), "JPEG")
    Image.fromarray(pixels[..., 0] % 5).save(mask := io.BytesIO(), "PNG")
    return ek.records.encode_example(
        {"image": image.getvalue(), "mask": mask.getvalue(), "label": number % 4}
    )


RECORDS = [make_record(number) for number in range(23)]
BOTH = {"key": ("image", "mask"), "nearest": "mask"}
DECODE = [ops.ParseExample(), ops.DecodeImage(key="image"), ops.DecodeImage(1, key="mask")]
CHAINS = {
    "training": [
        *DECODE,
        ops.RandomResizedCrop(24, **BOTH),
        ops.RandomFlip(**BOTH),
        ops.Normalize([1, 2, 3], 50, key="image"),
        ops.OneHot(4, key="label"),
    ],
    "evaluation": [
        *DECODE,
        ops.Resize(28, **BOTH),
        ops.CenterCrop(24, **BOTH),
        ops.Normalize(0, 255, "bfloat16", "CHW", key="image"),
        ops.Select("image", "label"),
    ],
    # Results of one dtype and shape could be mistaken for each other's place in the batch.
    "look-alikes": [
        ops.ParseExample(),
        ops.DecodeImage(key=("mask", "image")),
        ops.RandomCrop(32, 4, **BOTH),
        ops.Rename({"image": "mask", "mask": "image"}),
        ops.RandomFlip(key="image", axes=(0, 1)),
        ops.Normalize(1, 2, key=("mask", "image")),
        ops.Normalize(3, 4, key="image"),
    ],
}
CHAINS["composed"] = [ops.Compose(CHAINS["look-alikes"])]
CHAINS["partly python"] = [ops.Compose([*CHAINS["training"], dict]), ops.Cast("int8", key="mask")]


def by_hand(dataset, chain):
    for op in chain:
        if isinstance(op, ek.transforms.RandomMap):
            dataset = dataset.random_map(lambda element, rng, op=op: op.random_map(element, rng))
        else:
            dataset = dataset.map(lambda element, op=op: op.map(element))
    return dataset


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("threads", [0, 3])
def test_a_pipeline_of_ops_equals_calling_them_by_hand(name, threads):
    records = ek.MapDataset.source(RECORDS).seed(1).shuffle().repeat(2)
    expected = list(by_hand(records, CHAINS[name]))
    examples = records.apply(CHAINS[name])
    for batches in (
        list(examples.batch(4).to_iter_dataset(ek.ReadOptions(threads, 8))),
        list(examples.to_iter_dataset(ek.ReadOptions(threads, 8)).batch(4)),
    ):
        for key in expected[0]:
            values = np.concatenate([batch[key] for batch in batches])
            assert_array_equal(values, np.stack([e[key] for e in expected]), strict=True)


def test_a_broken_image_names_the_op_the_file_and_the_record_and_iteration_goes_on(tmp_path):
    path = tmp_path / "photos.array_record"
    jpeg = ops.ParseExample().map(RECORDS[0])["image"]
    with ek.records.ArrayRecordWriter(path) as writer:
        for record in (jpeg, jpeg, jpeg[:-9], jpeg):
            writer.write(record)
    images = ek.MapDataset.source(ek.sources.ArrayRecordDataSource(path))
    iterator = iter(images.apply([ops.DecodeImage(), ops.CenterCrop(2)]))
    first = [next(iterator), next(iterator)]
    with pytest.raises(ek.errors.CorruptDataError) as raised:
        next(iterator)
    for part in ("DecodeImage", "cut short", "record 2", "photos.array_record"):
        assert part in str(raised.value)
    assert_array_equal(list(iterator), first[:1])
