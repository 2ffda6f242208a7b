import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from einkorn import errors, ops, transforms

PIXELS = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
Image.fromarray(PIXELS).save(file := io.BytesIO(), "JPEG")
JPEG = file.getvalue()


class AddNoise(transforms.RandomMap):
    def random_map(self, element, rng):
        return element + rng.integers(2, size=element.shape, dtype=element.dtype)


class IsEven(transforms.Filter):
    def filter(self, element):
        return element % 2 == 0


class Inverted(ops.CenterCrop):
    def map(self, element):
        return 255 - super().map(element)


CHAINS = {
    "training": [
        ops.DecodeImage(),
        ops.RandomResizedCrop(32),
        ops.RandomFlip(),
        ops.Normalize([1, 2, 3], 50),
    ],
    "evaluation": [
        ops.DecodeImage(),
        ops.Resize(40),
        ops.CenterCrop(32),
        ops.Normalize(0, 255, "bfloat16", "CHW"),
    ],
    "nested": [ops.Compose([ops.DecodeImage(1), ops.RandomCrop(60, 4)]), ops.RandomFlip(axes=0)],
    "mixed": [ops.DecodeImage(), ops.RandomCrop(30), AddNoise(), np.flipud, ops.RandomFlip()],
    "subclass": [ops.DecodeImage(), Inverted(9), ops.Cast("int32")],
}


@pytest.mark.parametrize("name", CHAINS)
def test_compose_equals_its_members_in_turn_also_after_pickling(name):
    compose = ops.Compose(iter(CHAINS[name]))
    is_random = any(isinstance(member, transforms.RandomMap) for member in CHAINS[name])
    assert isinstance(compose, transforms.RandomMap) == is_random
    assert isinstance(compose, transforms.Map) != is_random
    for seed in range(10):
        expected, rng = JPEG, np.random.default_rng(seed)
        for member in CHAINS[name]:
            if isinstance(member, transforms.RandomMap):
                expected = member.random_map(expected, rng)
            else:
                expected = getattr(member, "map", member)(expected)
        assert_array_equal(compose(JPEG, np.random.default_rng(seed)), expected, strict=True)
        compose = pickle.loads(pickle.dumps(compose))


def test_a_filter_ends_the_chain():
    compose = ops.Compose([IsEven(), ops.Wrap("n")])
    assert [compose(n) for n in range(3)] == [{"n": 0}, None, {"n": 2}]


def test_nothing_composed_changes_nothing():
    assert ops.Compose([])({"a": 1}) == {"a": 1}


def test_a_random_member_needs_a_generator():
    with pytest.raises(errors.InvalidArgumentError, match="rng"):
        ops.Compose(CHAINS["training"])(JPEG)


def test_an_error_names_the_member():
    with pytest.raises(errors.InvalidArgumentError, match=r"^Normalize: .*2 channels"):
        ops.Compose([ops.DecodeImage(), ops.Resize(8), ops.Normalize([0, 0], 1)])(JPEG)
