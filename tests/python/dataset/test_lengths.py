"""Batches that are padded, and buckets."""

import json

import numpy as np
import pytest
from support.comparing import assert_resumes, plain, trace

import einkorn as ek
from einkorn import errors


def rows(lengths):
    return [
        {"id": i, "x": np.full((n, 2), i + 1, np.float32), "text": "a" * (i % 3)}
        for i, n in enumerate(lengths)
    ]


def stream_of(elements):
    return ek.MapDataset.source(elements).to_iter_dataset()


def padded(arrays, length, value=0):
    return np.stack(
        [np.pad(a, [(0, length - len(a)), (0, 0)], constant_values=value) for a in arrays]
    )


@pytest.mark.parametrize("make", [ek.MapDataset.source, stream_of])
def test_a_batch_is_padded_to_its_longest(make):
    elements = rows([3, 0, 5, 2, 2, 2, 1])
    dataset = make(elements).batch(3, pad=True, pad_value=-1)
    for number, batch in enumerate(dataset):
        arrays = [row["x"] for row in elements[3 * number :][:3]]
        assert list(batch) == ["id", "x", "x_length", "text"]
        assert batch["x_length"].tolist() == list(map(len, arrays))
        np.testing.assert_array_equal(
            batch["x"], padded(arrays, max(map(len, arrays)), -1), strict=True
        )
    assert plain(list(ek.loads(ek.dumps(dataset), {"source": elements}))) == plain(list(dataset))
    assert_resumes(dataset, *trace(dataset))


def test_lists_tuples_and_other_axes_are_padded():
    elements = [
        {"mel": np.ones((2, n)), "ids": ids, "in": {"b": np.arange(n)}}
        for n, ids in [(1, [5, 6]), (3, [])]
    ]
    batch = ek.MapDataset.source(elements).batch(
        2, pad={"mel": -1, "ids": 0, "b": 0}, pad_value={"ids": -100}
    )[0]
    assert (batch["mel"].sum(1).tolist(), batch["mel_length"].tolist()) == (
        [[2, 0, 0], [2, 2, 2]],
        [1, 3],
    )
    assert (batch["ids"].dtype, batch["ids"].tolist()) == (np.int64, [[5, 6], [-100, -100]])
    assert batch["in"]["b_length"].tolist() == [1, 3]
    ids, labels = ek.MapDataset.source([(np.arange(n), n) for n in (1, 2)]).batch(2, pad=True)[0]
    assert (ids.tolist(), labels.tolist()) == ([[0, 0], [0, 1]], [1, 2])
    with pytest.raises(errors.InvalidArgumentError, match=r'pad=\{"mel": -1\}'):
        ek.MapDataset.source(elements).batch(2, pad=True)[0]
    with pytest.raises(errors.InvalidArgumentError, match='"a_length" already'):
        ek.MapDataset.source([{"a": [1], "a_length": 5}]).batch(2, pad=True)[0]
    with pytest.raises(errors.InvalidArgumentError, match="uint8 cannot hold"):
        ek.MapDataset.source([np.uint8([1])]).batch(2, pad=True, pad_value=-1)[0]


LENGTHS = np.minimum(np.random.default_rng(0).lognormal(2, 0.6, 1500), 40).astype(int)
BOUNDS, SIZES = [2, 8, 16, 33, 40], [50, 16, 8, 4, 9]


def test_buckets_are_tf_datas():
    import tensorflow as tf

    ids = tf.data.Dataset.range(len(LENGTHS))
    theirs = ids.bucket_by_sequence_length(
        lambda i: tf.gather(LENGTHS.astype("i4"), i), [b + 1 for b in BOUNDS], [*SIZES, 1]
    )
    elements = rows(LENGTHS)
    ours = list(stream_of(elements).bucket_by_length("x", BOUNDS, SIZES))
    assert [batch["id"].tolist() for batch in ours] == [
        batch.tolist() for batch in theirs.as_numpy_iterator()
    ]
    for batch in ours:
        bound = next(bound for bound in BOUNDS if bound >= batch["x_length"].max())
        np.testing.assert_array_equal(
            batch["x"], padded([elements[i]["x"] for i in batch["id"]], bound)
        )
        np.testing.assert_array_equal(batch["x_length"], LENGTHS[batch["id"]])
    full = stream_of(elements).bucket_by_length("x", BOUNDS, SIZES, drop_remainder=True)
    assert plain(list(full)) == plain(
        [batch for batch in ours if len(batch["id"]) == SIZES[BOUNDS.index(batch["x"].shape[1])]]
    )


def fails_sometimes(row):
    if row["id"] % 211 == 5:
        raise KeyError(row["id"])
    return row


def test_buckets_resume_anywhere_also_among_errors():
    stream = stream_of(rows(LENGTHS[:600])).map(fails_sometimes).shuffle(50, seed=0).repeat(2)
    dataset = stream.bucket_by_length("x", BOUNDS[:-1], SIZES[:-1])
    results, states = trace(dataset)
    assert_resumes(dataset, results, states, every=2)
    with pytest.raises(
        errors.InvalidArgumentError, match=r"its length, \d+, is over the last boundary, 33"
    ):
        list(stream_of(rows(LENGTHS)).bucket_by_length("x", BOUNDS[:-1], 4))


def test_a_rare_length_keeps_the_state_and_the_replay_small():
    reads = []

    def make(i):
        reads.append(i)
        return np.zeros(9 if i == 3 else 1)

    source = ek.MapDataset.range(50_000).map(make).to_iter_dataset(ek.ReadOptions(0, 0))
    dataset = source.bucket_by_length(None, [1, 9], 100)
    iterator, resumed = iter(dataset), iter(dataset)
    for _ in range(499):
        next(iterator)
    state = iterator.get_state()
    reads.clear()
    resumed.set_state(state)
    assert resumed.get_state() == state and len(json.dumps(state)) < 600
    assert [batch.shape for batch in resumed] == [(99, 1), (1, 9)] and len(reads) < 600


def test_workers_give_the_same_batches():
    stream = stream_of(rows(LENGTHS[:99])).map(dict)
    both = ek.experimental.ZipIterDataset(
        [stream.bucket_by_length("x", BOUNDS, 4), stream.batch(4, pad=True)], strict=False
    )
    with iter(both.mp_prefetch(ek.MultiprocessingOptions(2))) as iterator:
        assert plain(list(iterator)) == plain(list(both))
