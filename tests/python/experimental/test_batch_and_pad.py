import functools

import grain
import numpy as np
import pytest
from support.comparing import plain

import einkorn as ek


@pytest.mark.parametrize("pad_value", [0, -1])
def test_the_last_batch_is_padded_as_in_grain(pad_value):
    def batches(g):
        pad = functools.partial(g.experimental.batch_and_pad, batch_size=3, pad_value=pad_value)
        trees = g.MapDataset.range(7).map(
            lambda n: {"a": np.full((2, 2), n, np.int8), "b": (n / 2,)}
        )
        return plain(list(trees.batch(3, batch_fn=pad)))

    assert batches(ek) == batches(grain)


@pytest.mark.parametrize("values", [[], [1, 2, 3]])
def test_no_values_or_too_many_are_refused(values):
    with pytest.raises(ValueError, match=f"Cannot batch {len(values)} values"):
        ek.experimental.batch_and_pad(values, batch_size=2)
