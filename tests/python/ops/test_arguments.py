import pickle

import numpy as np
import pytest

from einkorn import errors, ops

WRONG = [
    (ops.ParseExample, {"features": {"a": "int65"}}),
    (ops.ParseExample, {"features": {"a": (bytes, (2, 2))}}),
    (ops.ParseExample, {"features": ["a", 1]}),
    (ops.DecodeRaw, {"dtype": ">i4"}),
    (ops.DecodeRaw, {"dtype": None}),
    (ops.DecodeRaw, {"dtype": "uint8", "shape": (-1, -1)}),
    (ops.DecodeRaw, {"dtype": "uint8", "shape": (2**40, 2**40)}),
    (ops.DecodeImage, {"channels": 5}),
    (ops.DecodeImage, {"dtype": "float32"}),
    (ops.DecodeMask, {"key": 0}),
    (ops.DecodeImage, {"key": 0}),
    (ops.DecodeImage, {"key": []}),
    (ops.DecodeImage, {"key": ""}),
    (ops.DecodeImage, {"key": ["a", "a"]}),
    (ops.Resize, {"size": 0}),
    (ops.Resize, {"size": 2.5}),
    (ops.Resize, {"size": (1, 2, 3)}),
    (ops.Resize, {"size": 10**6}),
    (ops.Resize, {"size": 10**30}),
    (ops.Resize, {"size": 4, "key": "a", "nearest": "b"}),
    (ops.Resize, {"size": 4, "key": "a", "nearest": {"b": False}}),
    (ops.CenterCrop, {"size": (4, -1)}),
    (ops.RandomCrop, {"size": 4, "padding": -1}),
    (ops.RandomCrop, {"size": 4, "padding": (1, 2, 3)}),
    (ops.RandomResizedCrop, {"size": 4, "scale": (1, 0.5)}),
    (ops.RandomResizedCrop, {"size": 4, "ratio": (0, 1)}),
    (ops.RandomResizedCrop, {"size": 4, "ratio": (np.nan, 1)}),
    (ops.RandomFlip, {"probability": 2}),
    (ops.Normalize, {"mean": 0, "std": 0}),
    (ops.Normalize, {"mean": [0, 0], "std": [1, 1, 1]}),
    (ops.Normalize, {"mean": [], "std": 1}),
    (ops.Normalize, {"mean": "0", "std": 1}),
    (ops.Normalize, {"mean": 0, "std": 1, "dtype": "uint8"}),
    (ops.Normalize, {"mean": 0, "std": 1, "layout": "NCHW"}),
    (ops.Cast, {"dtype": "complex64"}),
    (ops.OneHot, {"depth": 0}),
    (ops.Pad, {"length": -1}),
    (ops.Pad, {"length": 1, "value": "x"}),
    (ops.Wrap, {"name": 1}),
    (ops.Select, {}),
    (ops.Rename, {"mapping": {"a": "c", "b": "c"}}),
    (ops.Compose, {"transforms": [3]}),
    (ops.Compose, {"transforms": [ops.DecodeImage]}),
]


@pytest.mark.parametrize(("op", "arguments"), WRONG)
def test_wrong_arguments_are_refused_at_once_in_the_name_of_the_op(op, arguments):
    with pytest.raises(errors.Error, match=f"^{op.__name__}: "):
        op(**arguments)


def test_equal_arguments_give_an_equal_repr_also_after_pickling():
    op = ops.Normalize(np.float32([1, 2]), np.float64(3), np.float16, key=["a", "b"])
    expected = (
        "Normalize(mean=(1.0, 2.0), std=(3.0,), dtype='float16', layout='HWC', key=('a', 'b'))"
    )
    assert repr(op) == repr(pickle.loads(pickle.dumps(op))) == expected
