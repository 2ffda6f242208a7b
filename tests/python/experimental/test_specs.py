import grain
import jax
import numpy as np
import pytest

import einkorn as ek


def numbers(g):
    return g.MapDataset.range(10)


def trees(g):
    class AsTree(g.transforms.Map):
        def map(self, element):
            return {"id": element, "pair": (np.zeros((2, 3), np.float32), np.int8(1))}

        def output_spec(self, spec):
            pair = jax.ShapeDtypeStruct((2, 3), np.float32), jax.ShapeDtypeStruct((), np.int8)
            return {"id": spec, "pair": pair}

    return numbers(g).map(AsTree())


def stream(g):
    return trees(g).to_iter_dataset()


PIPELINES = {
    "range": numbers,
    "order": lambda g: trees(g).seed(1).shuffle().repeat(2)[1:].filter(bool),
    "mix": lambda g: g.MapDataset.mix([trees(g), trees(g)]),
    "concatenate": lambda g: g.MapDataset.concatenate([trees(g), trees(g)]),
    "zip": lambda g: g.experimental.ZipMapDataset([numbers(g), trees(g)]),
    "batch": lambda g: trees(g).batch(3),
    "whole batches": lambda g: trees(g).batch(3, drop_remainder=True).to_iter_dataset().batch(2),
    "stream": lambda g: g.experimental.LimitIterDataset(stream(g).filter(bool), 3),
    "stream zip": lambda g: g.experimental.ZipIterDataset([stream(g), stream(g).batch(2)]),
    "rebatch": lambda g: g.experimental.RebatchIterDataset(stream(g).batch(2), 3),
    "interleave": lambda g: g.experimental.InterleaveIterDataset([stream(g)] * 2, cycle_length=2),
    "workers": lambda g: stream(g).mp_prefetch(g.MultiprocessingOptions(1)),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_spec_equals_grain(name):
    def spec(g):
        found = g.experimental.get_element_spec(PIPELINES[name](g))
        return jax.tree.map(lambda leaf: f"{np.dtype(leaf.dtype)}{tuple(leaf.shape)}", found)

    assert spec(ek) == spec(grain)


def test_a_spec_that_cannot_be_known_names_the_stage():
    with pytest.raises(ValueError, match=r"str\.output_spec"):
        ek.experimental.get_element_spec(numbers(ek).map(str))
    with pytest.raises(NotImplementedError, match="SourceMapDataset"):
        ek.experimental.get_element_spec(ek.MapDataset.source([1]))
    with pytest.raises(NotImplementedError, match="batching functions"):
        ek.experimental.get_element_spec(numbers(ek).batch(2, batch_fn=sum))
