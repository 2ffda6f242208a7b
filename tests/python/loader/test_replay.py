"""An operation of the user's resumes with the records that it held, or its state is refused."""

import itertools
import json
import random

import numpy as np
import pytest
from support.comparing import outcomes, trace

import einkorn as ek


def reverse_fours(records):
    while held := list(itertools.islice(records, 4)):
        yield from reversed(held)


def shuffle_buffer(records, seed=0):
    rng, held = random.Random(seed), []
    for record in records:
        held.append(record)
        if len(held) == 10:
            yield held.pop(rng.randrange(10))
    yield from held


def twice(records):
    for record in records:
        yield record
        yield ek.Record(record.metadata, -record.data)


def odd(records):
    return (record for record in records if record.data % 2)


def pack(records):
    row = []
    for record in records:
        if sum(n % 7 for n in [*row, record.data]) > 12:
            yield ek.Record(record.metadata, sum(row))
            row = []
        row.append(record.data)


def with_previous(records):
    for first, second in itertools.pairwise(records):
        yield ek.Record(second.metadata, 1000 * first.data + second.data)


def running_sum(records):
    total = 0
    for record in records:
        yield ek.Record(record.metadata, total := total + record.data)


def first_comes_last(records):
    first = next(records)
    yield from records
    yield first


OPERATIONS = {
    f.__name__: [f]
    for f in (reverse_fours, shuffle_buffer, twice, odd, pack, with_previous, running_sum)
} | {
    "first_comes_last": [first_comes_last],
    "two of them": [reverse_fours, twice],
    "among batches": [ek.transforms.Batch(2), reverse_fours, ek.transforms.Batch(3, True)],
}


def load(source, operations, **options):
    options = {"read_options": ek.ReadOptions(0, 0), "num_epochs": 1, **options}
    return ek.load(source, shuffle=True, seed=3, transformations=operations, **options)


def assert_resumes(loader, every):
    results, states = trace(loader)
    for position in [*range(0, len(states), every), len(states) - 1]:
        resumed = ek.DataLoaderIterator(loader, states[position])
        # A second restore follows soon after the first.
        head = list(outcomes(resumed, 2))
        resumed.set_state(resumed.get_state())
        assert head + list(outcomes(resumed)) == results[position:], position
    return results


@pytest.mark.parametrize(("size", "every"), [(24, 1), (900, 41)])
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_state_resumes_exactly(name, size, every):
    assert len(assert_resumes(load(range(size), OPERATIONS[name]), every)) >= 4


def test_a_state_resumes_with_workers():
    results, states = trace(load(range(24), [shuffle_buffer]))
    with iter(load(range(24), [shuffle_buffer], worker_count=1)) as iterator:
        next(iterator)
        assert json.loads(iterator.get_state()) == json.loads(states[1])
        iterator.set_state(states[7])
        assert list(iterator) == results[7:]


class Counted:
    def __init__(self, size, fails=lambda index, reads: None):
        self.size, self.reads, self.fails = size, 0, fails

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.reads += 1
        if error := self.fails(index, self.reads):
            raise error
        return index


@pytest.mark.parametrize("operation", [reverse_fours, twice, odd, pack, with_previous])
def test_a_restore_reads_only_the_latest_records_again(operation):
    iterator = iter(load(source := Counted(10_000), [operation]))
    while source.reads < 5000:
        next(iterator)
    resumed = ek.DataLoaderIterator(load(source := Counted(10_000), [operation]), None)
    resumed.set_state(state := iterator.get_state())
    assert source.reads < 1000 and len(state) < 3000
    assert list(resumed) == list(iterator)


def unseeded_noise(records):
    return (ek.Record(r.metadata, r.data + random.random() / 2) for r in records)


@pytest.mark.parametrize("steps", [5, 601])
def test_data_with_unseeded_draws_resumes_in_its_order(steps):
    loader = load(range(900), [unseeded_noise, reverse_fours])
    iterator = iter(loader)
    list(itertools.islice(iterator, steps))
    resumed = ek.DataLoaderIterator(loader, iterator.get_state())
    assert list(map(int, resumed)) == list(map(int, iterator))


def test_a_filter_with_unseeded_draws_resumes_at_its_position():
    loader = load(range(900), [lambda records: (r for r in records if random.random() < 0.5)])
    iterator, order = iter(loader), list(load(range(900), []))
    *_, last = itertools.islice(iterator, 100)
    rest = list(ek.DataLoaderIterator(loader, iterator.get_state()))
    assert len(rest) > 100 and set(rest) < set(order[order.index(last) + 1 :])


def test_an_unseeded_buffer_is_refused_unless_the_check_is_off():
    loader = load(range(90), [lambda records: shuffle_buffer(records, None)])
    iterator, resumed = iter(loader), iter(loader)
    list(itertools.islice(iterator, 40))
    with pytest.raises(ValueError, match=r"held records back.*check=False"):
        resumed.set_state(iterator.get_state())
    assert sorted(resumed) == list(range(90))
    resumed.set_state(iterator.get_state(), check=False)
    assert sorted(resumed) == sorted(list(load(range(90), []))[49:])


@pytest.mark.parametrize("operation", [reverse_fours, shuffle_buffer, pack])
def test_a_failed_record_takes_no_others_with_it(operation):
    order = list(load(range(400), []))
    bad = {order[i] for i in (0, 5, 6, 7, 300, 399)}
    loader = load(Counted(400, lambda index, _: index in bad and KeyError("bad")), [operation])
    results = assert_resumes(loader, 13)
    sound = (ek.Record(ek.RecordMetadata(0), index) for index in order if index not in bad)
    assert [r for r in results if isinstance(r, int)] == [r.data for r in operation(sound)]
    assert results.count(("KeyError", "'bad'")) == len(bad)


@pytest.mark.parametrize("operation", [reverse_fours, shuffle_buffer])
def test_an_interrupt_at_any_read_loses_nothing(operation):
    expected = list(load(range(24), [operation]))
    for nth in range(1, 25):
        source = Counted(24, lambda _, reads, nth=nth: reads in (nth, nth + 3) and SystemExit())
        iterator, seen = iter(loader := load(source, [operation])), []
        with pytest.raises(SystemExit):
            seen.extend(iterator)
        state, saved_at = iterator.get_state(), len(seen)
        try:
            seen.extend(iterator)
        except SystemExit:
            seen.extend(iterator)
        assert seen == expected
        assert list(ek.DataLoaderIterator(loader, state)) == expected[saved_at:]


@pytest.mark.parametrize(
    "replays", [None, [], [{}], [{"tally": {"inputs": -1}, "starts": [], "failed": []}]]
)
def test_a_malformed_state_is_refused_and_changes_nothing(replays):
    iterator = iter(loader := load(np.arange(12), [reverse_fours]))
    first = next(iterator)
    with pytest.raises(ValueError, match="malformed"):
        iterator.set_state(json.loads(iterator.get_state()) | {"replays": replays})
    assert [first, *iterator] == list(loader)
