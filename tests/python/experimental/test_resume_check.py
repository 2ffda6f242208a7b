import numpy as np
import pytest

import einkorn as ek
from einkorn.experimental import assert_equal_output_after_checkpoint


class Counter(ek.DatasetIterator):
    def __init__(self, make_element, restore):
        super().__init__()
        self.position, self.was_restored = 0, False
        self.make_element, self.restore = make_element, restore

    def __next__(self):
        if self.position >= 4:
            raise StopIteration
        self.position += 1
        return self.make_element(self.position, self.was_restored)

    def get_state(self):
        return {"position": self.position}

    def set_state(self, state):
        self.position, self.was_restored = self.restore(state["position"]), True


class Counting(ek.IterDataset):
    def __init__(self, make_element=lambda n, _: {"x": np.full(2, n)}, restore=int):
        super().__init__()
        self.arguments = make_element, restore

    def __iter__(self):
        return Counter(*self.arguments)


def test_a_sound_iterator_passes():
    assert_equal_output_after_checkpoint(Counting())
    assert_equal_output_after_checkpoint(Counting().batch(3))
    assert_equal_output_after_checkpoint(Counting(lambda n, _: (np.array([np.nan, n]), None, "a")))


@pytest.mark.parametrize(
    "broken",
    [
        Counting(restore=lambda _: 0),
        Counting(restore=lambda position: position + 1),
        Counting(restore=lambda position: min(position, 3)),
        Counting(lambda n, restored: {"x": [np.array([n, restored and n == 4])]}),
        Counting(lambda n, restored: {"y" if restored else "x": n}),
        Counting(lambda n, restored: np.zeros(() if restored else (3,))),
        Counting(lambda n, restored: np.zeros(3, np.int8 if restored else np.int64)),
    ],
    ids=["restarts", "skips", "repeats the last", "value", "key", "shape", "dtype"],
)
def test_a_broken_iterator_fails(broken):
    with pytest.raises(AssertionError, match="after a restore at element"):
        assert_equal_output_after_checkpoint(broken)


def test_an_empty_dataset_fails():
    with pytest.raises(AssertionError, match="empty"):
        assert_equal_output_after_checkpoint(ek.MapDataset.range(0))
