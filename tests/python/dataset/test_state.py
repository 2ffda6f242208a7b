"""Saved states: their form, and what is refused."""

import json
import pathlib

import grain
import numpy as np
import pytest
from support.comparing import assert_resumes, outcomes, trace

import einkorn as ek
from einkorn import MapDataset
from einkorn import experimental as x


def pipeline(size=10, seed=1, weights=(1, 2), draws=5):
    parts = [MapDataset.range(size).shuffle(seed), MapDataset.range(100, 120)]
    return ek.IterDataset.mix([part.to_iter_dataset() for part in parts], weights).random_map(
        lambda i, _: i, seed=draws
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"size": 11}, "length=11"),
        ({"seed": 2}, "shuffle.seed=2"),
        ({"draws": 6}, "random_map.seed=6"),
    ],
)
def test_a_state_from_another_pipeline_is_refused_by_name_unless_unchecked(change, named):
    other, iterator = iter(pipeline(**change)), iter(pipeline())
    next(other)
    with pytest.raises(ValueError, match=named):
        iterator.set_state(other.get_state())
    assert iterator.get_state() == iter(pipeline()).get_state()
    iterator.set_state(other.get_state(), check=False)
    assert iterator.get_state()["index_for_rng"] == 1


def test_a_random_access_mix_refuses_other_weights():
    def mix(*weights):
        return iter(MapDataset.mix([MapDataset.range(9).repeat()] * 2, weights))

    with pytest.raises(ValueError, match="100:300"):
        mix(1, 2).set_state(mix(1, 3).get_state())


def test_errors_that_a_stage_would_meet_again_add_no_keys():
    def keys_of(state):
        return {key: isinstance(it, dict) and keys_of(it) for key, it in state.items()}

    ds = MapDataset.range(30).map(lambda i: i // (i % 3)).to_iter_dataset()
    ds = ds.shuffle(4, seed=0).batch(3)
    results, states = trace(ds)
    assert any(state["einkorn"]["skips"] for state in states)
    assert all(keys_of(state) == keys_of(states[0]) for state in states)
    assert_resumes(ds, results, states)


def damaged(state):
    """The state with each part in turn removed or replaced."""
    for key in state if isinstance(state, dict) else range(len(state)):
        children = [None, "text", -1, 2**70, 1.5, [], {}]
        if isinstance(state[key], dict | list):
            children += damaged(state[key])
        for child in (child for child in children if child != state[key]):
            copy = json.loads(json.dumps(state))
            copy[key] = child
            yield copy
        # Grain's states lack the first, and those of release 0.1 the second.
        if key not in ("einkorn", "reverse"):
            copy = json.loads(json.dumps(state))
            del copy[key]
            yield copy


def test_a_malformed_state_is_refused_and_leaves_the_iterator_as_it_was():
    ds = pipeline().shuffle(4, seed=0).flat_map(lambda i: [i, i]).batch(2)
    expected, states = trace(ds)
    iterator = iter(ds)
    assert list(outcomes(iterator, 2)) == expected[:2]
    for state in [None, b"{}", [], *damaged(states[6])]:
        with pytest.raises(ValueError, match="set_state"):
            iterator.set_state(state)
        assert iterator.get_state() == states[2]
    assert list(outcomes(iterator)) == expected[2:]


def test_a_position_past_the_end_is_an_index_error():
    with pytest.raises(IndexError, match="`next_index` 6 is out of range"):
        iter(MapDataset.range(5)).set_state({"next_index": 6})


def test_a_count_with_no_room_to_go_on_is_refused():
    iterator = iter(x.CacheIterDataset(MapDataset.range(9).to_iter_dataset()))
    with pytest.raises(IndexError, match="position"):
        iterator.set_state(iterator.get_state() | {"position": 2**63 - 1})


def test_a_state_of_a_later_version_is_refused():
    iterator = iter(MapDataset.range(5))
    with pytest.raises(ek.errors.UnsupportedError, match="version 3"):
        iterator.set_state({"next_index": 1, "einkorn": {"version": 3}}, check=False)


def test_a_state_that_grain_saved_with_workers_is_refused():
    ds = grain.MapDataset.range(9).to_iter_dataset()
    state = iter(grain.experimental.multithread_prefetch(ds, 2, 1)).get_state()
    with pytest.raises(ValueError, match="Grain saved with workers"):
        iter(MapDataset.range(9)).set_state(state)


def test_numpy_integers_restore():
    iterator = iter(MapDataset.range(5))
    iterator.set_state({"next_index": np.array(3)})
    assert next(iterator) == 3


def test_prefetching_maps_and_a_sources_repr_are_no_part_of_the_state():
    plain = MapDataset.source(list(range(9))).to_iter_dataset()
    dressed = x.multithread_prefetch(
        x.ThreadPrefetchIterDataset(MapDataset.range(9).map(abs), prefetch_buffer_size=2), 2, 2
    )
    assert trace(dressed) == trace(plain)


def test_the_state_of_a_thousand_datasets_is_small_and_still_checked():
    def build(changed):
        return MapDataset.mix([MapDataset.range(5 + (i == changed)) for i in range(1000)])

    state = iter(build(None)).get_state()
    assert len(json.dumps(state)) < 3000
    with pytest.raises(ValueError, match="another pipeline"):
        iter(build(500)).set_state(state)


def test_a_cache_reads_its_parent_once_and_resumes_anywhere():
    calls = []
    ds = x.CacheIterDataset(
        MapDataset.range(5).map(lambda i: calls.append(i) or i).to_iter_dataset()
    ).repeat(3)
    results, states = trace(ds)
    assert (results, sorted(calls)) == (list(range(5)) * 3, list(range(5)))
    assert_resumes(ds, results, states)
    oracle = grain.experimental.CacheIterDataset(grain.MapDataset.range(5).to_iter_dataset())
    for position, state in enumerate(trace(grain.experimental.RepeatIterDataset(oracle, 3))[1]):
        iterator = iter(ds)
        iterator.set_state(state)
        assert list(iterator) == results[position:]


def stored_pipeline():
    def document(i):
        if i % 7 == 3:  # In the sample's words, which Python 3.14 no longer uses.
            raise ZeroDivisionError("integer division or modulo by zero")
        return {"t": np.full(12 // (i % 7 - 3) % 5, i)}

    parts = [MapDataset.range(k, k + 20).shuffle(k).map(document) for k in (0, 100)]
    rows = x.FirstFitPackIterDataset(
        x.InterleaveIterDataset(parts, cycle_length=2), length_struct={"t": 8}, num_packing_bins=3
    )
    return rows.shuffle(2, seed=1).map(lambda row: row["t"].tolist())


def test_a_stored_state_of_version_1_resumes():
    sample = json.loads((pathlib.Path(__file__).parent / "state_version_1.json").read_text())
    iterator = iter(stored_pipeline())
    iterator.set_state(sample["state"])
    assert json.loads(json.dumps(list(outcomes(iterator)))) == sample["rest"]
