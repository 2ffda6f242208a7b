"""Rows of arrays as a source."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from support.comparing import plain

import einkorn as ek
from einkorn.sources import ArrayDataSource

ARRAYS = {
    "images": np.arange(240, dtype=np.uint8).reshape(20, 3, 4),
    "strided": np.arange(120.0).reshape(3, 40).T[::2],
    "labels": np.arange(20),
    "flags": np.arange(20) % 2 == 0,
    "half": np.ones((20, 2), ml_dtypes.bfloat16),
    "swapped": np.arange(20, dtype=">i4"),
    "names": np.array([f"n{i}" for i in range(20)]),
    "times": np.arange(20).astype("datetime64[D]"),
    "empty": np.zeros((20, 0)),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_shuffled_batches_equal_numpys(name):
    array = ARRAYS[name]
    order = list(ek.MapDataset.range(20).shuffle(1))
    source = pickle.loads(pickle.dumps(ArrayDataSource({"x": array, "i": np.arange(20)})))
    (batch,) = ek.MapDataset.source(source).shuffle(1).to_iter_dataset().batch(20)
    assert plain(batch) == plain({"x": np.stack([array[i] for i in order]), "i": np.array(order)})


def test_rows_are_read_only_views_of_a_memory_map(tmp_path):
    np.save(tmp_path / "a.npy", ARRAYS["images"])
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r+")
    row, label = ArrayDataSource((mapped, ARRAYS["labels"]))[-1]
    assert np.shares_memory(row, mapped[19]) and not row.flags.writeable and label == 19


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones(2), "b": np.ones(3)}, r"\['b'\] has shape \(3,\)"),
        (np.float32(1), r"shape \(\)"),
        ({}, "none"),
    ],
)
def test_arrays_without_equally_many_rows_are_refused(arrays, message):
    with pytest.raises(ValueError, match=message):
        ArrayDataSource(arrays)


def test_a_row_past_the_end_is_an_index_error():
    with pytest.raises(IndexError, match="no record 20 among 20"):
        ArrayDataSource(ARRAYS["labels"])[20]
