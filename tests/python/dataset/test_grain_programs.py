"""What programs for Grain rely on. Each test that takes `grain` runs on both libraries."""

import gc
import random
import warnings

import grain as real_grain
import numpy as np
import pytest
from support.scripts import wait_for

import einkorn as ek


@pytest.fixture(params=[ek, real_grain], ids=["einkorn", "grain"])
def grain(request):
    return request.param


def files(grain, first, count=4):
    parts = [grain.MapDataset.source([first + n]).to_iter_dataset() for n in range(count)]
    return grain.experimental.InterleaveIterDataset(parts, cycle_length=1)


def test_a_window_shuffle_takes_a_state_without_the_newer_keys(grain):
    numbers = grain.MapDataset.range(12).to_iter_dataset()
    stream = grain.experimental.WindowShuffleIterDataset(numbers, window_size=4, seed=3)
    iterator = iter(stream)
    iterator.set_state(
        {"parent_window_start_state": {"next_index": 4}, "window_index": 1, "pos_in_window": 2}
    )
    assert list(iterator) == list(stream)[6:]


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_users_iterator_is_closed_when_it_is_dropped(grain, is_mapped):
    closed = []

    class Feed(grain.DatasetIterator):
        def __next__(self):
            return 7

        def get_state(self):
            return {}

        def set_state(self, state):
            pass

        def close(self):
            closed.append(True)
            super().close()

    class Feeds(grain.IterDataset):
        def __iter__(self):
            return Feed()

    assert next(iter(Feeds().map(int) if is_mapped else Feeds())) == 7
    wait_for(lambda: gc.collect() >= 0 and closed)


def test_an_array_has_the_shape_protocol(grain):
    assert isinstance(np.ones(3), grain.experimental.ShapeDtypeStructProtocol)
    assert not isinstance("ones", grain.experimental.ShapeDtypeStructProtocol)


def test_a_global_batch_of_zero_does_not_batch(grain):
    shard = grain.sharding.ShardOptions(0, 2)
    assert list(grain.experimental.ElasticIterator(files(grain, 0), 0, shard)) == [0, 2]


def test_set_slice_goes_through_a_mix(grain):
    stream = grain.IterDataset.mix([files(grain, 0), files(grain, 50)])
    stream.set_slice(slice(1, None, 2))
    assert list(stream) == [1, 51, 3, 53]


def test_a_hugging_face_stream_without_a_state_is_read_again(grain):
    class Letters:
        def __iter__(self):
            return iter("emmer")

        def shard(self, *_, **__):
            return self

        def state_dict(self):
            raise NotImplementedError

        load_state_dict = state_dict

    first, second = (iter(grain.experimental.HFIterDataset(Letters())) for _ in range(2))
    next(first), next(first)
    second.set_state(first.get_state())
    assert "".join(second) == "mer"


def test_a_selective_filter_is_no_warning(grain):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(list(grain.MapDataset.range(3000).filter(lambda n: n % 500 == 0))) == 6


def test_bos_handling_without_features_replaces_nothing(grain):
    documents = grain.MapDataset.source([{"a": np.arange(1, 6)}]).to_iter_dataset()
    rows = grain.experimental.ConcatThenSplitIterDataset(
        documents,
        length_struct={"a": 3},
        bos_handling=grain.experimental.BOSHandling.REPLACE_FIRST_TOKEN_WITH_BOS,
        bos_token_id=99,
    )
    assert [row["a"].tolist() for row in rows] == [[1, 2, 3], [4, 5, 0]]


def odd_call(pick):
    bound = lambda: pick([None, -20, -3, 0, 1, 4, 20])  # noqa: E731
    numbers = f"g.MapDataset.range({pick([0, 2, 9])}, {pick([9, 14, -3])}, {pick([1, 3, -2])})"
    step = pick(
        [
            f"[{bound()}:{bound()}:{pick([None, 1, 2, 5])}]",
            f".batch({pick([1, 4, 99])}, drop_remainder={pick([False, True])})",
            f".shuffle({pick([0, 2**32 - 1, 2**32, -1, None])})",
            f".repeat({pick([1, 3, 0, -1])})",
            f".seed({pick([0, 7])}).random_map(lambda n, rng: n + rng.integers(9))",
            ".map_with_index(lambda i, n: i * n).filter(lambda n: n % 2)",
            f".to_iter_dataset().batch({pick([1, 4])})",
            f".pipe(lambda a: g.MapDataset.mix([a, a], {pick([None, [1, 3], [0.1, 0.5], [1]])}))",
            ".pipe(lambda it: g.MapDataset.concatenate([it, it[:2]]))",
        ]
    )
    return numbers + step


@pytest.mark.parametrize("seed", range(20))
def test_seeded_calls_give_grains_elements_and_errors(seed):
    def elements(library, text):
        return [np.asarray(it).tolist() for it in eval(text, {"g": library})]

    pick = random.Random(seed).choice
    for text in [odd_call(pick) for _ in range(15)]:
        try:
            expected = elements(real_grain, text)
        except (ValueError, TypeError, IndexError) as error:
            with pytest.raises(type(error)):
                pytest.fail(f"{text} gave {elements(ek, text)}, and not {error!r}")
        except (ZeroDivisionError, AssertionError):
            # Grain does not check these arguments.
            continue
        else:
            assert elements(ek, text) == expected, text
