"""Users' own sources, datasets and iterators, anywhere in a pipeline."""

import gc
import itertools
import json
import threading
import time
import weakref

import grain
import numpy as np
import pytest
from support.comparing import assert_resumes, trace

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x


def with_user_stages(g):
    class Reversed(g.MapDataset):
        def __len__(self):
            return len(self._parent)

        def __getitem__(self, index):
            if isinstance(index, slice):
                return self.slice(index)
            epoch, offset = divmod(index, len(self))
            with self._stats.record_self_time():
                return self._stats.record_output_spec(
                    self._parent[(epoch + 1) * len(self) - 1 - offset]
                )

    class SumIterator(g.DatasetIterator):
        def __init__(self, parent):
            super().__init__(parent)
            self.state = {"sums": [0]}

        def __next__(self):
            self.state["sums"][0] += int(np.sum(next(self._parent)))
            return self.state["sums"][0]

        def get_state(self):
            return {"parent": self._parent.get_state(), **self.state}

        def set_state(self, state):
            self._parent.set_state(state["parent"])
            self.state = {"sums": list(state["sums"])}

    class RunningSum(g.IterDataset):
        def __iter__(self):
            return SumIterator(iter(self._parent))

    ds = Reversed(g.MapDataset.range(11).seed(3).shuffle()).shuffle().repeat(2)[1:]
    ds = RunningSum(ds.to_iter_dataset().map(lambda i: i + 1).batch(2))
    return ds.random_map(lambda total, rng: total + int(rng.integers(9))), RunningSum


@pytest.mark.parametrize(
    "prefetch",
    [
        lambda ds: ds,
        lambda ds: x.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=3),
        lambda ds: x.multithread_prefetch(ds, 3, 2),
        lambda ds: ds.mp_prefetch(ek.MultiprocessingOptions(2)),
    ],
)
def test_user_stages_give_grains_data_and_resume(prefetch):
    ds = prefetch(with_user_stages(ek)[0].batch(2))
    results, states = trace(ds)
    assert results == trace(with_user_stages(grain)[0].batch(2))[0]
    assert "einkorn" not in states[0]["parent"]["parent"]
    assert_resumes(ds, results, states)


class Counted(ek.IterDataset):
    """Its state is large, and slow to take."""

    def __init__(self, count, failing=()):
        super().__init__()
        self.count, self.failing, self.states_taken = count, failing, 0

    def __iter__(self):
        return CountedIterator(self)


class CountedIterator(ek.DatasetIterator):
    def __init__(self, dataset):
        super().__init__()
        self.dataset, self.position = dataset, 0

    def __next__(self):
        if self.position == self.dataset.count:
            raise StopIteration
        self.position += 1
        if self.position in self.dataset.failing:
            raise ValueError(self.position)
        return self.position

    def get_state(self):
        self.dataset.states_taken += 1
        time.sleep(0.001)
        return {"position": self.position, "order": list(range(200))}

    def set_state(self, state):
        self.position = state["position"]


def test_a_large_state_is_not_taken_for_each_batch():
    numbers = Counted(2000)
    assert len(list(numbers.map(abs).batch(2))) == 1000
    assert numbers.states_taken < 100


@pytest.mark.parametrize(
    "batch",
    [
        lambda ds: ds.batch(3),
        lambda ds: ds.filter(lambda i: i % 5).batch(3),
        lambda ds: ds.batch(2).batch(2, drop_remainder=True),
    ],
)
def test_a_batch_over_a_large_state_resumes_from_any_error(batch):
    def outcomes(iterator):
        while True:
            try:
                yield next(iterator).tolist()
            except ValueError as error:
                yield error.args[0]
            except StopIteration:
                return

    ds = batch(Counted(28, failing={1, 12, 13, 22, 26}))
    expected, states = list(outcomes(iter(ds))), []
    for stop in range(len(expected)):
        # Asking for a state renews the mark, so each iterator is asked only once.
        list(itertools.islice(outcomes(iterator := iter(ds)), stop))
        states.append(json.dumps(iterator.get_state()))
        (resumed := iter(ds)).set_state(json.loads(states[-1]))
        assert list(outcomes(resumed)) == list(outcomes(iterator)) == expected[stop:]
    assert any("batches_from" in state for state in states)


def test_a_user_stage_can_be_the_last():
    (ds, running_sum), (oracle, grain_sum) = with_user_stages(ek), with_user_stages(grain)
    with iter(running_sum(ds)) as iterator:
        assert list(iterator) == list(grain_sum(oracle))
        assert "SumIterator" in str(iterator.stats())


def test_select_from_datasets_equals_grains():
    def build(g):
        class Alternate(g.transforms.DatasetSelectionMap):
            def __len__(self):
                return 5

            def __getitem__(self, index):
                return index % 2, index // 2

        return g.MapDataset.select_from_datasets(
            [g.MapDataset.range(4), g.MapDataset.range(10, 13)], Alternate()
        ).repeat(2)

    assert list(build(ek)) == list(build(grain))


def test_a_dataset_whose_iterator_has_no_state_runs_and_says_so_when_asked():
    class Counting(ek.IterDataset):
        def __iter__(self):
            yield from range(5)

    iterator = iter(Counting().map(abs).batch(2))
    assert [batch.tolist() for batch in iterator] == [[0, 1], [2, 3], [4]]
    with pytest.raises(ek.errors.UnsupportedError, match="generator cannot save its state"):
        iterator.get_state()


def test_nothing_reads_ahead_of_a_users_iterator_unless_asked():
    given = []

    class Logged(ek.IterDataset):
        def __iter__(self):
            return (given.append(i) or i for i in range(99))

    assert (
        next(iter(Logged().map(abs).map(ek.ops.Wrap("i")).batch(2)))["i"].tolist()
        == given
        == [0, 1]
    )


def test_thread_prefetch_wraps_an_iterator():
    ds = MapDataset.range(9).shuffle(0)
    iterator = x.ThreadPrefetchDatasetIterator(iter(ds), 4)
    head, state = [next(iterator), next(iterator)], iterator.get_state()
    rest = list(iterator)
    iterator.set_state(state)
    assert head + rest == list(ds) and list(iterator) == rest


class Runs:
    def __init__(self):
        self.runs = []

    def __len__(self):
        return 64

    def __getitem__(self, i):
        return 10 // (i - 40)

    def __getitems__(self, indices):
        self.runs.append(indices)
        return [Runs.__getitem__(self, i) for i in indices]


def test_getitems_gets_whole_runs_and_an_error_still_belongs_to_its_element():
    source = Runs()
    results, _ = trace(MapDataset.source(source).to_iter_dataset().batch(32))
    assert [len(r[2]) if len(r) == 3 else r[0] for r in results] == [32, "ZeroDivisionError", 31]
    assert min(map(len, source.runs)) >= 32


def test_a_subclass_that_changes_getitem_is_not_bypassed():
    class Negated(ek.sources.ArrayDataSource):
        def __getitem__(self, i):
            return -super().__getitem__(i)

    class Doubled(ek.ops.Wrap):
        def map(self, element):
            return super().map(2 * element)

    assert list(MapDataset.source(Negated(np.arange(3))).map(Doubled("k"))) == [
        {"k": 0},
        {"k": -2},
        {"k": -4},
    ]


@pytest.mark.parametrize("options", [ek.ReadOptions(0, 0), ek.ReadOptions()])
def test_a_source_is_entered_once_while_it_is_read(options):
    class Entered:
        events = []  # noqa: RUF012

        def __len__(self):
            return 3

        def __getitem__(self, i):
            return list(self.events)

        def __enter__(self):
            self.events.append("enter")

        def __exit__(self, *_):
            self.events.append("exit")

    ds = MapDataset.source(Entered())
    with iter(
        ek.IterDataset.mix([ds.to_iter_dataset(options), ds.to_iter_dataset(options)])
    ) as iterator:
        assert list(iterator) == [["enter"]] * 6
    assert Entered.events == ["enter"]


def test_a_cycle_through_a_running_iterator_is_collected():
    class Trainer:
        def __init__(self):
            _, running_sum = with_user_stages(ek)
            inputs = MapDataset.range(3).map(
                lambda _: running_sum(MapDataset.range(50).map(self.prepare).to_iter_dataset())
            )
            self.batches = iter(x.InterleaveIterDataset(inputs, cycle_length=2).map(self.prepare))

        def prepare(self, element):
            return element

    trainer = Trainer()
    next(trainer.batches)
    gone = threading.Event()
    weakref.finalize(trainer, gone.set)
    del trainer
    # A thread that is inside one of its functions holds it for a moment.
    assert any(gc.collect() >= 0 and gone.wait(0.05) for _ in range(100))
