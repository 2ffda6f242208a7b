"""The packers, against Grain's on random documents."""

import random

import grain
import numpy as np
import pytest
from support.comparing import assert_resumes, outcomes, through_json, trace, without_stamp

import einkorn as ek
from einkorn import experimental as x


def stream(library, documents):
    return library.MapDataset.source(documents).to_iter_dataset(library.ReadOptions(0, 0))


def random_documents(r, longest):
    def tokens(most):
        return np.array([r.randint(1, 99) for _ in range(r.randint(0, most))], np.int32)

    return [{name: tokens(most) for name, most in longest.items()} for _ in range(r.randint(1, 40))]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(60))
def test_bin_packing_equals_grains(seed):
    r = random.Random(seed)
    documents = [
        {**d, "name": f"n{i}"}
        for i, d in enumerate(random_documents(r, {"a": 8, "b": 5, "epoch": 2}))
    ]
    name = r.choice(["FirstFitPackIterDataset", "BestFitPackIterDataset"])
    arguments = {
        "length_struct": {"b": 7, "a": 11, "epoch": 9},
        "num_packing_bins": r.randint(1, 9),
        "seed": r.randrange(2**40),
        "shuffle_bins": r.random() < 0.8,
        "shuffle_bins_group_by_feature": r.choice([None, "epoch"]),
        "meta_features": r.choice([(), ("epoch",), ("b", "name")]),
        "pack_alignment_struct": r.choice([None, {"a": 4, "b": 1, "epoch": 2}]),
        "padding_struct": r.choice([None, {"a": -1, "b": None, "epoch": 0}]),
        "max_sequences_per_bin": r.choice([None, 1, 3]),
    }
    expected, grain_states = trace(
        getattr(grain.experimental, name)(stream(grain, documents), **arguments)
    )
    ds = getattr(x, name)(stream(ek, documents), **arguments)
    results, states = trace(ds)
    assert results == expected
    assert list(map(without_stamp, states)) == grain_states
    assert_resumes(ds, results, states)


def concat_arguments(library, r):
    arguments = {
        "length_struct": {"a": 6, "b": 5, "meta": 3},
        "meta_features": ["meta"],
        "split_full_length_features": r.random() < 0.5,
    }
    # Grain fails where a full feature would get a BOS, which takes a second feature.
    if r.random() < 0.4:
        arguments["meta_features"] = ["meta", "b"]
        bos = library.experimental.BOSHandling.REPLACE_FIRST_TOKEN_WITH_BOS
        arguments.update(bos_handling=bos, bos_features=["a"], bos_token_id=100)
    return arguments


@pytest.mark.parametrize("seed", range(80))
def test_concat_then_split_equals_grains(seed):
    r = random.Random(seed)
    # Grain repeats tokens if a document takes three rows and its features differ in length.
    documents = [
        {**d, "a": np.append(d["a"], np.int32(7))}
        for d in random_documents(r, {"a": 5, "b": 5, "meta": 2})
    ]
    oracle = grain.experimental.ConcatThenSplitIterDataset(
        stream(grain, documents), **concat_arguments(grain, random.Random(seed))
    )
    expected, grain_states = trace(oracle)
    ds = x.ConcatThenSplitIterDataset(
        stream(ek, documents), **concat_arguments(ek, random.Random(seed))
    )
    results, states = trace(ds)
    assert results == expected
    assert_resumes(ds, results, states)
    iterator = iter(ds)
    for position, state in enumerate(grain_states):
        iterator.set_state(through_json(state))
        assert list(outcomes(iterator)) == expected[position:]


@pytest.mark.parametrize("seed", range(20))
def test_concat_then_split_keeps_every_token_once(seed):
    documents = random_documents(random.Random(seed), {"a": 20, "b": 9})
    rows = list(x.ConcatThenSplitIterDataset(stream(ek, documents), length_struct={"a": 4, "b": 4}))
    for name in "ab":
        packed = np.concatenate([row[name][row[f"{name}_segment_ids"] > 0] for row in rows])
        np.testing.assert_array_equal(packed, np.concatenate([d[name] for d in documents]))


def test_concat_then_split_drops_no_document_after_a_json_round_trip():
    ds = x.ConcatThenSplitIterDataset(
        stream(ek, [{"a": [k] * 4} for k in (1, 2, 3)]), length_struct={"a": 4}
    )
    iterator, restored = iter(ds), iter(ds)
    next(iterator)
    restored.set_state(through_json(iterator.get_state()))
    assert [row["a"].tolist() for row in restored] == [[2] * 4, [3] * 4]


@pytest.mark.parametrize(
    ("documents", "arguments"),
    [
        ([{"a": 3}, {"a": 4}], {}),
        ([{"a": np.ones(1, np.int8)}, {"a": np.full(1, 2.0)}], {}),
        (
            [{"a": np.ones((1, 2), np.float16)}, {"a": np.ones((2, 2), np.float16)}],
            {"padding_struct": {"a": 0.5}},
        ),
        ([{"a": np.array(["x"])}, {"a": np.array(["y"])}], {}),
        ([{"a": np.array([b"x"], object)}, {"a": np.array([b"yz"], object)}], {}),
        (
            [{"a": np.ones(2), "m": {"k": np.ones(1)}}],
            {"length_struct": {"a": 4, "m": {"k": 2}}, "meta_features": ["m"]},
        ),
    ],
)
def test_unusual_features_pack_as_in_grain(documents, arguments):
    arguments = {"length_struct": {"a": 4}, "num_packing_bins": 1, **arguments}
    expected = trace(
        grain.experimental.FirstFitPackIterDataset(stream(grain, documents), **arguments)
    )[0]
    assert trace(x.FirstFitPackIterDataset(stream(ek, documents), **arguments))[0] == expected


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (
            {"a": np.ones(5)},
            ValueError,
            r'"a" has 5 values and a row holds 4 \(index 1\), in record 1 of list',
        ),
        ({"b": np.ones(1)}, KeyError, r'no key "a".*record 1 of list'),
        ({"a": np.ones((1, 2))}, ValueError, r"shape \(1, 2\) cannot be packed with"),
        (None, TypeError, "expected a dict"),
    ],
)
def test_a_document_that_cannot_be_packed_is_named_and_the_row_fills_on(bad, error, message):
    documents = ek.MapDataset.source(
        [{"a": np.ones(1)}, bad, {"a": np.full(2, 2.0)}]
    ).to_iter_dataset(allow_nones=True)
    ds = x.FirstFitPackIterDataset(documents, length_struct={"a": 4}, num_packing_bins=1)
    iterator = iter(ds)
    with pytest.raises(error, match=message):
        next(iterator)
    assert next(iterator)["a"].tolist() == [1, 2, 2, 0]
    assert_resumes(ds, *trace(ds))


@pytest.mark.parametrize(
    "arguments",
    [
        {"num_packing_bins": 0},
        {"length_struct": {"a": 0}},
        {"length_struct": {"a": 2**40}},
        {"length_struct": {}},
    ],
)
def test_absurd_settings_are_refused(arguments):
    with pytest.raises(ValueError, match="packing"):
        x.FirstFitPackIterDataset(
            stream(ek, [1]), **{"length_struct": {"a": 4}, "num_packing_bins": 1, **arguments}
        )
