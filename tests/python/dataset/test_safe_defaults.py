"""Programs that look right give the right data under the default settings, or are refused."""

import itertools
import sys
import threading

import numpy as np
import pytest
from support.comparing import outcomes

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors
from einkorn import experimental as x


def reusing_a_buffer():
    buffer = np.zeros((), int)
    for n in range(200):
        buffer[...] = n
        yield buffer


@pytest.mark.parametrize("copy", [np.copy, ek.ops.Cast("int32")], ids=["python", "native"])
def test_a_map_sees_an_element_before_the_iterator_moves_on(copy):
    batches = ek.IterDataset.source(reusing_a_buffer).map(copy).batch(10)
    assert np.concatenate(list(batches)).tolist() == list(range(200))


def test_functions_on_a_stream_run_in_order_on_the_consumers_thread():
    calls = []

    def note(name):
        return lambda n: calls.append((name, n, threading.get_ident())) or n + 1

    stream = ek.MapDataset.range(50).to_iter_dataset().map(note("map")).filter(note("filter"))
    assert list(itertools.islice(stream, 3)) == [1, 2, 3]
    here = threading.get_ident()
    assert calls == [c for n in range(3) for c in (("map", n, here), ("filter", n + 1, here))]


def test_a_source_is_entered_once_and_left_to_its_owner():
    class Counted(list):
        entries = exits = 0

        def __enter__(self):
            self.entries += 1

        def __exit__(self, *_):
            self.exits += 1

    source = Counted("rye")
    for _ in range(3):
        with iter(ek.MapDataset.source(source)) as iterator:
            assert "".join(iterator) == "rye"
    assert (source.entries, source.exits) == (1, 0)


@pytest.mark.parametrize("source", [{"a"}, frozenset("a"), lambda: {"a"}, lambda: iter({"a"})])
def test_a_set_is_no_stream(source):
    with pytest.raises(TypeError, match="sorted"):
        list(ek.IterDataset.source(source))


@pytest.mark.parametrize(
    "make", [int, str, lambda n: {"x": np.full(3, n)}, lambda n: (1, [float(n), None])]
)
def test_a_stream_that_differs_on_another_pass_refuses_its_state(make):
    order = list(range(9))
    stream = ek.IterDataset.source(lambda: map(make, order))
    iterator = iter(stream)
    list(itertools.islice(iterator, 4))
    state = iterator.get_state()
    iter(stream).set_state(state)
    order[1:3] = order[2:0:-1]
    with pytest.raises(ValueError, match="same elements in the same order"):
        iter(stream).set_state(state)


PACKERS = [
    lambda ds, **more: x.FirstFitPackIterDataset(ds, num_packing_bins=1, **more),
    x.ConcatThenSplitIterDataset,
]


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("unfit", [np.array([70_000]), np.array([-1]), np.array([0.5])])
def test_a_packer_never_changes_a_token(packer, unfit):
    documents = ek.MapDataset.source([{"x": np.array([7], np.uint16)}, {"x": unfit}])
    results = list(outcomes(iter(packer(documents, length_struct={"x": 2}))))
    rows = [result["x"][2] for result in results if isinstance(result, dict)]
    refusals = [result for result in results if isinstance(result, tuple)]
    assert rows == ([[7, 0]] if refusals else [[7, unfit[0]]])


def test_a_packer_refuses_padding_that_does_not_fit():
    documents = ek.MapDataset.source([{"x": np.array([7], np.uint32)}])
    with pytest.raises(ValueError, match="-100"):
        list(PACKERS[0](documents, length_struct={"x": 2}, padding_struct={"x": -100}))


def test_the_first_patches_of_a_long_epoch_are_spread_out():
    layout = ts.ChunkLayout(chunk_shape=[16, 16])
    spec = {"driver": "zarr3", "kvstore": "memory://"}
    array = ts.open(spec, create=True, dtype=ts.uint8, shape=[256, 256], chunk_layout=layout)

    def chunks_reached(**options):
        patches = ek.patches(
            {"a": array.result()}, shape=(2, 2), count=10**7, seed=0, cache_bytes=8192, **options
        )
        return len(np.unique(patches[:5000].batch(5000)[0]["origin"] // 16, axis=0))

    assert chunks_reached() > 240
    assert chunks_reached(sweeps=1) < 64


@pytest.mark.parametrize("kind", [ek.MapDataset.concatenate, ek.IterDataset.mix])
def test_too_deep_a_pipeline_is_refused(kind):
    dataset = last = ek.MapDataset.range(3)
    with pytest.raises(errors.LimitExceededError, match="stages deep"):
        for _ in range(5000):
            dataset = kind([dataset, last])
    assert next(iter(dataset)) == 0


def test_a_pipeline_that_doubles_at_each_stage_is_refused():
    dataset = ek.MapDataset.range(1)
    with pytest.raises(errors.LimitExceededError, match="stages"):
        for _ in range(40):
            dataset = ek.MapDataset.concatenate([dataset, dataset])


@pytest.mark.parametrize("bad", [0, 5, 11])
def test_an_element_that_cannot_reach_a_worker_fails_alone(bad):
    rows = ek.IterDataset.source(lambda: ((i, i == bad and threading.Lock()) for i in range(12)))
    results = list(outcomes(iter(rows.map(min).mp_prefetch(ek.MultiprocessingOptions(1)))))
    assert [i for i, result in enumerate(results) if isinstance(result, tuple)] == [bad]
    assert len(results) == 12


def test_exit_in_a_worker_is_an_error_of_that_element():
    numbers = ek.MapDataset.range(4).map(lambda i: sys.exit(0) if i == 2 else i)
    stream = numbers.to_iter_dataset().mp_prefetch(ek.MultiprocessingOptions(1))
    results = list(outcomes(iter(stream)))
    assert [results[:2], results[2][0], results[3:]] == [[0, 1], "WorkerError", [3]]
