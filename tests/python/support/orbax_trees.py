"""A tree with each kind of leaf that Orbax saves, and the ways in which it stores one."""

import collections

import jax
import jax.numpy as jnp
import numpy as np

OPTIONS = {"default": {}, "zarr3": {"use_zarr3": True}, "plain": {"use_ocdbt": False}}
Pair = collections.namedtuple("Pair", "x y")


def rich_tree():
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 4), ("a", "b"))
    sharding = jax.NamedSharding(mesh, jax.P("b", "a"))
    return {
        "sharded": jax.device_put(np.arange(640, dtype="f4").reshape(16, 40), sharding),
        "noise": np.random.default_rng(0).integers(256, size=30_000, dtype="u1"),
        "layers": [np.full(2, i) for i in range(11)],
        "narrow": [jnp.array([-2, 1], name) for name in ("int4", "bfloat16", "float8_e5m2")],
        "key": jax.random.key(3),
        "a.b": np.ones(3),
        "step": 3,
        "numbers": (0.1, True, float("inf")),
        "texts": {"é": "run", "a/b": ""},
        "pair": Pair(np.zeros((), "i1"), None),
        "by_number": {10: 1, 9: 2},
        "empty": [{}, [], ()],
    }


def comparable(tree):
    """It tells classes, frameworks and dtypes apart, and its text is the same in any process."""

    def describe(leaf):
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return str(leaf.dtype), jax.random.key_data(leaf).tolist()
        if isinstance(leaf, jax.Array | np.ndarray):
            return isinstance(leaf, jax.Array), leaf.dtype.name, np.asarray(leaf).tolist()
        return repr(leaf)

    leaves, structure = jax.tree.flatten(tree)
    return str(structure), [describe(leaf) for leaf in leaves]
