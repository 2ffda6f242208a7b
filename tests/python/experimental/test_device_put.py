import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import einkorn as ek


def test_batches_arrive_sharded_and_resume_after_what_was_taken():
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
    batches = ek.MapDataset.range(48).map(lambda n: {"x": n}).batch(8).to_iter_dataset()
    dataset = ek.experimental.device_put(batches, sharding)
    with iter(dataset) as iterator:
        first, state = next(iterator)["x"], iterator.get_state()
    assert first.sharding == sharding and len(first.addressable_shards) == 8
    with iter(dataset) as iterator:
        iterator.set_state(state)
        assert np.concatenate([first, *(batch["x"] for batch in iterator)]).tolist() == [*range(48)]


def test_the_device_is_saved_as_a_placeholder():
    batches, (first, second, *_) = ek.MapDataset.range(4).batch(2).to_iter_dataset(), jax.devices()
    text = ek.dumps(ek.experimental.device_put(batches, first))
    loaded = ek.loads(text, sources={"device": second})
    assert [(b.tolist(), b.device) for b in loaded] == [([0, 1], second), ([2, 3], second)]
    assert ek.dumps(loaded) == text
    assert len(list(ek.loads(ek.dumps(ek.experimental.device_put(batches, None))))) == 2
