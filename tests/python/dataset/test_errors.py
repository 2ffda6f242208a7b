"""An error belongs to its element."""

import traceback

import numpy as np
import pytest
from support.comparing import assert_resumes, outcomes, trace

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x

OPTIONS = [ek.ReadOptions(0, 0), ek.ReadOptions()]


def fail_at_three(i):
    if i == 3:
        raise ZeroDivisionError("three")
    return i


FAILED = ("ZeroDivisionError", "three")


def summary(dataset):
    return [o if not isinstance(o, tuple) or len(o) == 2 else o[2] for o in outcomes(iter(dataset))]


@pytest.mark.parametrize("options", OPTIONS)
def test_an_exception_arrives_at_its_place_with_its_traceback_and_a_note(options):
    iterator = iter(MapDataset.range(5).map(fail_at_three).to_iter_dataset(options))
    assert [next(iterator) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(ZeroDivisionError) as caught:
        next(iterator)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "fail_at_three"
    assert caught.value.__notes__ == ["einkorn: raised by map(fail_at_three) at index 3"]
    assert iterator.get_state()["next_index"] == 4
    assert list(iterator) == [4]


@pytest.mark.parametrize("options", OPTIONS)
def test_a_stream_batch_fills_on_a_map_batch_fails_whole_and_a_mix_goes_on(options):
    ds = MapDataset.range(7).map(fail_at_three)
    stream = ds.to_iter_dataset(options)
    assert summary(stream.batch(2)) == [[0, 1], FAILED, [2, 4], [5, 6]]
    assert summary(ds.batch(2).to_iter_dataset(options)) == [[0, 1], FAILED, [4, 5], [6]]
    assert summary(ek.IterDataset.mix([stream, MapDataset.source("abcde")])) == [
        0,
        "a",
        1,
        "b",
        2,
        "c",
        FAILED,
        "d",
        4,
        "e",
        5,
    ]
    assert_resumes(stream.batch(2), *trace(stream.batch(2)))


def test_a_failing_source_is_named_with_its_record():
    class Flaky:
        def __len__(self):
            return 5

        def __getitem__(self, i):
            return fail_at_three(i)

    with pytest.raises(ZeroDivisionError, match="Flaky at index 3"):
        list(MapDataset.source(Flaky()).shuffle(0))
    with pytest.raises(ZeroDivisionError, match="record 1 of list"):
        list(
            MapDataset.source([0, 3])
            .to_iter_dataset()
            .random_map(lambda i, _: fail_at_three(i), seed=0)
        )


@pytest.mark.parametrize("on_stream", [False, True])
def test_ignore_errors_skips_and_counts(on_stream):
    ds = MapDataset.range(5).map(fail_at_three).repeat(2)
    iterator = iter((ds.to_iter_dataset() if on_stream else ds).ignore_errors())
    assert list(iterator) == [0, 1, 2, 4] * 2
    assert iterator.stats().ignored_errors == 2


def test_ignore_errors_does_not_swallow_an_exit():
    def leave(_):
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        list(MapDataset.range(2).map(leave).ignore_errors())


@pytest.mark.parametrize("stage", [lambda ds: ds, lambda ds: ds.random_map(lambda i, _: i, seed=0)])
def test_ctrl_c_inside_a_function_loses_no_element(stage):
    interrupts = [KeyboardInterrupt()]

    def interrupted_once(i):
        if i == 4 and interrupts:
            raise interrupts.pop()
        return i

    ds = (
        stage(MapDataset.range(9).to_iter_dataset(ek.ReadOptions(0, 0)))
        .map(interrupted_once)
        .batch(3)
    )
    iterator, restored = iter(ds), iter(ds)
    next(iterator)
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    restored.set_state(iterator.get_state())
    assert (
        [b.tolist() for b in iterator] == [b.tolist() for b in restored] == [[3, 4, 5], [6, 7, 8]]
    )


def test_a_flat_map_that_gives_too_many_is_an_error():
    with pytest.raises(ValueError, match="gave 2 outputs, which exceeds the max_fan_out of 1"):
        list(MapDataset.range(3).flat_map(range, max_fan_out=1))


def test_a_strict_zip_of_unlike_lengths_is_an_error():
    with pytest.raises(ValueError, match="argument 2 is longer than argument 1"):
        list(x.ZipIterDataset([MapDataset.range(2), MapDataset.range(3)]))


def test_an_input_of_interleave_that_cannot_be_made_fails_at_its_turn():
    inputs = MapDataset.range(2, 5).map(lambda i: MapDataset.source([fail_at_three(i)]))
    assert summary(x.InterleaveIterDataset(inputs, cycle_length=1)) == [2, FAILED, 4]


def test_a_filter_that_drops_nearly_everything_is_logged_or_raises(caplog):
    ds = MapDataset.range(3000).to_iter_dataset().filter(lambda i: i % 100 == 0)
    assert len(list(ds)) == 30
    assert "skipped 99.00 %" in caplog.text
    with pytest.raises(ValueError, match=r"skipped 99\.00 %"):
        list(x.WithOptionsIterDataset(ds, x.DatasetOptions(filter_raise_threshold_ratio=0.5)))


def test_a_state_taken_after_a_filters_error_loses_no_element():
    ds = MapDataset.range(1500).to_iter_dataset().filter(lambda i: i % 100 == 0).batch(4)
    ds = x.WithOptionsIterDataset(ds, x.DatasetOptions(filter_raise_threshold_ratio=0.5))
    iterator, resumed = iter(ds), iter(ds)
    with pytest.raises(ValueError, match="skipped"):
        list(iterator)
    resumed.set_state(iterator.get_state())
    expected = [[800, 900, 1000, 1100], [1200, 1300, 1400]]
    assert [b.tolist() for b in resumed] == [b.tolist() for b in iterator] == expected


def test_ctrl_c_while_an_op_makes_an_array_of_an_object_loses_no_element():
    interrupts = [KeyboardInterrupt]

    class Number:
        def __init__(self, value):
            self.value = value

        def __array__(self, dtype=None, copy=None):
            if self.value == 2 and interrupts:
                raise interrupts.pop()
            return np.array([self.value])

    numbers = ek.IterDataset.source([Number(i) for i in range(9)])
    iterator, seen = iter(numbers.map(ek.ops.Cast("int8"))), []
    with pytest.raises(KeyboardInterrupt):
        seen.extend(iterator)
    assert np.concatenate([*seen, *iterator]).tolist() == list(range(9))


def test_repeating_an_empty_stream_for_ever_ends():
    assert list(MapDataset.range(0).to_iter_dataset().repeat()) == []
