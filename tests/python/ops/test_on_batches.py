"""Ops that work on a whole batch give what they do for its members, one by one."""

import numpy as np
import pytest
from support.comparing import outcomes, plain

import einkorn as ek
from einkorn import ops

ROWS = 23
RNG = np.random.default_rng(0)
ARRAYS = {
    "grey": RNG.integers(256, size=(ROWS, 5, 3), dtype="u1"),
    "colour": RNG.integers(256, size=(ROWS, 4, 2, 3), dtype="u1"),
    "number": RNG.random(ROWS, "f4"),
    "label": np.arange(ROWS),
    "nothing": np.zeros((ROWS, 0), "i2"),
    "pair": (RNG.random((ROWS, 3)), RNG.random((ROWS, 3))),
    "deep": np.ones((ROWS,) + (1,) * 7, "u1"),
}
MOMENTS = [1, 2, 3], [3, 5, 7]
CHAINS = {
    "none": [],
    "grey": [ops.Normalize(0, 255, key="grey")],
    "columns": [ops.Normalize(*MOMENTS, "float16", key=["grey", "colour"])],
    "planes": [ops.Normalize(*MOMENTS, layout="CHW", key="colour")],
    "one plane": [ops.Normalize(1, 2, layout="CHW", key="grey")],
    "cast": [ops.Cast("int8", key=["grey", "nothing", "number"]), ops.Cast("int64", key="label")],
    "labels": [ops.OneHot(ROWS, key="label"), ops.Select("label"), ops.Rename({"label": "y"})],
    "composed": [ops.Compose([ops.Select("grey"), ops.Cast("f4", key="grey")]), ops.Wrap("x")],
    "a tuple": [ops.Cast("float32", key="pair")],
    "past the rank": [ops.OneHot(2, key="deep")],
    "some labels are refused": [ops.OneHot(ROWS - 2, key="label")],
    "no image": [ops.Normalize(0, 1, layout="CHW", key="nothing")],
    "no channels": [ops.Normalize(*MOMENTS, key="number")],
    "no planes": [ops.Normalize(*MOMENTS, layout="CHW", key="grey")],
    "planes twice": [ops.Normalize(0, 1, layout="CHW", key="colour")] * 2,
    "no key": [ops.Cast("int8", key="absent")],
}


def batches(elements, how):
    if how == "map":
        return elements.batch(3)
    if how == "stream":
        return elements.to_iter_dataset().batch(3)
    return elements.to_iter_dataset(ek.ReadOptions(0, 0)).batch(3, drop_remainder=True)


@pytest.mark.parametrize("how", ["map", "stream", "no threads"])
@pytest.mark.parametrize("chain", CHAINS)
def test_batches_and_errors_are_those_of_the_members(chain, how):
    rows = ek.MapDataset.source(ek.sources.ArrayDataSource(ARRAYS)).shuffle(1).repeat(2)[2:]
    one_by_one = rows.map(lambda row: row)
    whole, members = (batches(ds.apply(CHAINS[chain]), how) for ds in (rows, one_by_one))
    assert list(outcomes(iter(whole))) == list(outcomes(iter(members)))


def test_a_batch_has_no_channels_first_for_the_ops_after_it():
    rows = ek.MapDataset.source(ek.sources.ArrayDataSource(ARRAYS["colour"]))
    planes = ops.Normalize(0, 1, layout="CHW")
    assert plain(rows.map(planes).batch(2).map(planes)[0]) == plain(
        planes.map(np.stack([planes.map(row) for row in ARRAYS["colour"][:2]]))
    )


def test_a_range_is_batched_as_its_numbers_are():
    numbers = ek.MapDataset.range(2**62, -(2**62), -(2**58)).shuffle(0)
    assert np.concatenate(list(numbers.batch(5))).tolist() == list(numbers)


@pytest.mark.parametrize("depth", [ROWS, ROWS - 1])
def test_each_element_is_counted_once_whether_its_batch_fails_or_not(depth):
    rows = ek.MapDataset.source(ek.sources.ArrayDataSource(ARRAYS["label"])).shuffle(0)
    iterator = iter(rows.map(ops.OneHot(depth)).to_iter_dataset().batch(4))
    assert len(list(outcomes(iterator))) == 6 + ROWS - depth
    counts = {stage.name: stage.count for stage in iterator.stats().stages}
    assert (counts["ArrayDataSource"], counts["OneHot"]) == (ROWS, depth)
