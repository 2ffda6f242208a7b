import grain
import grain.python
import numpy as np
import pytest
from support.comparing import plain

import einkorn

OPERATIONS = {
    "map": lambda g: g.python.MapOperation(lambda x: {"twice": 2 * x}),
    "random_map": lambda g: g.python.RandomMapOperation(lambda x, rng: x + rng.integers(99)),
    "filter": lambda g: g.python.FilterOperation(lambda x: x[0] % 3),
    "batch": lambda g: g.python.BatchOperation(3, batch_fn=np.concatenate),
    "whole batches": lambda g: g.python.BatchOperation(3, True, np.concatenate),
    "pack": lambda g: g.experimental.PackAndBatchOperation(5, 2),
    "pack few": lambda g: g.experimental.PackAndBatchOperation(9, 2, max_sequences_per_bin=2),
}


def document(number):
    return np.arange(number, number + 1 + number % 4)


def described(records):
    return [
        (
            record.metadata.index,
            record.metadata.record_key,
            record.metadata.rng and int(record.metadata.rng.integers(2**31)),
            plain(record.data),
        )
        for record in records
    ]


def seen_after(g, operations):
    """The records that a user's own operation gets, when it follows `operations`."""
    seen = []

    def watch(records):
        seen.extend(described(records))
        yield from ()

    source = [document(number) for number in range(11)]
    loader = g.load(
        source, num_epochs=1, shuffle=True, seed=1, transformations=[*operations, watch]
    )
    assert list(loader) == []
    return seen


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_called_by_hand_equals_grain(name):
    def run(g):
        records = (
            g.Record(g.RecordMetadata(i, 10 - i, np.random.default_rng(i)), document(i))
            for i in range(11)
        )
        return described(OPERATIONS[name](g)(records))

    assert run(einkorn) == run(grain) != []


@pytest.mark.parametrize("name", [None, *OPERATIONS])
def test_a_users_operation_sees_the_metadata_that_it_does_in_grain(name):
    def run(g):
        return seen_after(g, [OPERATIONS[name](g)] if name else [])

    assert run(einkorn) == run(grain) != []


@pytest.mark.parametrize(
    ("base", "method"), [("Map", "map"), ("RandomMap", "random_map"), ("Filter", "filter")]
)
def test_a_record_keeps_its_key_through_a_transform(base, method):
    def run(g):
        kind = type(base, (getattr(g.transforms, base),), {method: lambda _, x, *rng: x[0] % 2})
        return seen_after(g, [kind()])

    assert run(einkorn) == run(grain) != []


def test_a_subclass_that_overrides_the_call_is_obeyed():
    class Twice(einkorn.python.MapOperation):
        def __call__(self, records):
            return super().__call__(super().__call__(records))

    loader = einkorn.load(range(3), num_epochs=1, transformations=[Twice(lambda x: x + 10)])
    assert list(loader) == [20, 21, 22]


def test_a_packer_resumes_with_the_document_that_did_not_fit():
    pack = einkorn.experimental.PackAndBatchOperation(3, 1)
    source = [np.array([1, 1]), np.array([2, 2]), np.array([3, 3])]
    loader = einkorn.load(source, num_epochs=1, transformations=[pack])
    iterator = iter(loader)
    next(iterator)
    rest = einkorn.DataLoaderIterator(loader, iterator.get_state())
    assert [values.tolist() for values, _, _ in rest] == [[[2, 2, 0]], [[3, 3, 0]]]


def test_a_document_too_long_to_pack_is_an_error():
    pack = einkorn.experimental.PackAndBatchOperation({"text": 3}, 1)
    with pytest.raises(ValueError, match="text"):
        list(einkorn.load([{"text": np.arange(4)}], num_epochs=1, transformations=[pack]))


def test_a_batch_size_below_one_is_refused():
    with pytest.raises(ValueError, match="batch_size"):
        einkorn.python.BatchOperation(0)
