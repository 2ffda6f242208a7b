"""What a checkpoint holds, and what it gives back, on one host."""

import collections
import dataclasses
import json
import math
import pathlib
import shutil
import threading

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import optax
import pytest
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support.servers.proxy import Proxy

import einkorn as ek
from einkorn import errors
from einkorn.checkpoint import describe, restore, save

Point = collections.namedtuple("Point", "x y")


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weights: object
    bias: object
    name: str = dataclasses.field(metadata={"static": True})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"


def round_trip(path, tree, like=None):
    save(path, tree, overwrite=True).result()
    return restore(path, like)


def sharded(array, mesh_shape, spec):
    devices = np.array(jax.devices()[: math.prod(mesh_shape)]).reshape(mesh_shape)
    return jax.device_put(array, NamedSharding(Mesh(devices, ("a", "b")), spec))


def assert_same(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if jax.dtypes.issubdtype(got.dtype, jax.dtypes.prng_key):
        got, expected = jax.random.key_data(got), jax.random.key_data(expected)
    assert np.asarray(got).tobytes() == np.asarray(expected).tobytes()


def chunks_of(path, *keys):
    node = describe(path)
    for key in keys:
        node = node[key]
    return sorted(pathlib.Path(node.path).glob("c*"))


any_text = st.text(st.characters(exclude_categories=()), max_size=6)
plain_values = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), any_text, st.binary(max_size=6)
) | st.complex_numbers(allow_nan=False)
plain_trees = st.recursive(
    plain_values,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(any_text | st.integers(), inner, max_size=3)
    ),
    max_leaves=8,
)


def test_any_tree_of_plain_values_comes_back(path):
    @settings(max_examples=40)
    @given(plain_trees)
    def check(tree):
        assert repr(round_trip(path, tree)) == repr(tree)
        assert repr(restore(path, tree)) == repr(tree)

    check()


def test_any_key_may_name_an_array(path):
    keys = ["", ".", "..", "a/b", "a.b", "a_b", "A_B", "1", 1, -1, 10**30, "x" * 999, "é\0\ud800"]
    keys += ["zarr.json", "b.__lock"]
    tree = {key: np.array([i]) for i, key in enumerate(keys)} | {"a": {"b": np.array([99])}}
    assert repr(round_trip(path, tree)) == repr(tree)
    assert [entry.name for entry in path.parent.iterdir()] == ["checkpoint"]


def test_numpy_arrays_keep_their_dtype_shape_and_bits(path):
    bits = np.random.default_rng(0).integers(0, 256, 2 * 3 * 16, dtype=np.uint8)
    names = "int8 uint16 int32 uint64 float16 float32 float64 complex64 complex128 datetime64[s]"
    dtypes = [*names.split(), ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
    tree = [bits.view(dtype).reshape(2, 3, -1) for dtype in dtypes]
    grid = np.arange(24.0).reshape(4, 6)
    tree += [grid.T, grid[::-1, ::2], np.broadcast_to(grid[0], (3, 6)), grid > 3, grid[:0]]
    tree += [np.array(5), np.array(["ab", "cde"]), np.float32(1.5), np.float64(2), np.bool_(True)]
    for got, expected in zip(round_trip(path, tree), tree, strict=True):
        assert type(got) is type(expected)
        assert_same(got, expected)
    np.testing.assert_array_equal(round_trip(path, grid.astype(">f4")), grid)


@pytest.mark.parametrize("shape", [(2_200_003,), (1501, 1499), (3, 5, 300_001)])
def test_a_large_array_is_plain_zarr_in_several_chunks(path, shape):
    array = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    assert_same(round_trip(path, {"w": array})["w"], array)
    assert len(chunks_of(path, "w")) > 1
    assert all(chunk.stat().st_size <= (8 << 20) + 4 for chunk in chunks_of(path, "w"))
    np.testing.assert_array_equal(zarr.open_array(describe(path)["w"].path, mode="r")[...], array)


def test_tensorstore_reads_bfloat16_and_scalars(path):
    import tensorstore

    tree = {"w": sharded(jnp.arange(32, dtype=jnp.bfloat16), (8, 1), P("a")), "n": np.array(7)}
    save(path, tree).result()
    for key, info in describe(path).items():
        stored = tensorstore.open(f"file://{info.path}|zarr3:").result()
        assert_same(stored.read().result(), tree[key])


def test_classes_need_like_and_are_otherwise_dicts(path):
    tree = collections.OrderedDict(z=Point(1, (2, [3])), a=Layer(np.int8(4), None, "first"))
    got = round_trip(path, tree)
    assert got == {"z": {"x": 1, "y": (2, [3])}, "a": {"weights": 4, "bias": None}}
    like = collections.OrderedDict(z=Point(0, (0, [0])), a=Layer(np.int8(0), None, "first"))
    assert repr(restore(path, like)) == repr(tree)
    assert like["z"].x == 0


def test_optax_training_goes_on_as_if_it_had_not_stopped(path):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(0.1))

    def start():
        weights = {"w": sharded(jnp.ones((8, 4), jnp.bfloat16), (4, 2), P("a", "b"))}
        keys = sharded(jax.random.split(jax.random.key(1, impl="rbg"), 4), (4, 2), P("a"))
        extras = {"key": jax.random.key(0), "keys": keys, "scale": jnp.asarray(0.5), "step": 0}
        return {"weights": weights, "moments": optimizer.init(weights), **extras}

    @jax.jit
    def step(state):
        key, used = jax.random.split(state["key"])
        gradient = {"w": state["scale"] * jax.random.normal(used, (8, 4), jnp.bfloat16)}
        updates, moments = optimizer.update(gradient, state["moments"], state["weights"])
        weights = optax.apply_updates(state["weights"], updates)
        return state | dict(key=key, weights=weights, moments=moments, step=state["step"] + 1)

    state = step(start())
    save(path, state).result()
    abstract = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), state
    )
    for like in (start(), abstract):
        got = restore(path, like)
        assert jax.tree.structure(got) == jax.tree.structure(state)
        assert got["scale"].weak_type and got["keys"].sharding == like["keys"].sharding
        jax.tree.map(assert_same, step(got), step(state))
    assert_same(restore(path)["keys"], state["keys"])
    assert describe(path)["keys"].shape == (4,) and describe(path)["key"].dtype == "key<fry>"


@pytest.mark.parametrize("with_like", [False, True])
def test_pytorch_training_goes_on_as_if_it_had_not_stopped(path, with_like):
    def start(seed):
        torch.manual_seed(seed)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).bfloat16()
        return model, torch.optim.AdamW(model.parameters(), 0.1)

    def step(model, optimizer):
        optimizer.zero_grad()
        model(torch.arange(15.0).reshape(5, 3).sin().bfloat16()).exp().sum().backward()
        optimizer.step()

    def state_of(model, optimizer):
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    first, second = start(0), start(1)
    step(*first)
    saving = save(path, state_of(*first))
    step(*first)
    saving.result()
    got = restore(path, state_of(*second) if with_like else None)
    second[0].load_state_dict(got["model"])
    second[1].load_state_dict(got["optimizer"])
    step(*second)
    torch.testing.assert_close(second[0].state_dict(), first[0].state_dict(), rtol=0, atol=0)


def test_the_shapes_of_an_initialiser_restore_onto_the_current_mesh(path):
    def start():
        return {"w": jnp.ones((8, 4), out_sharding=P("a")), "rate": jnp.asarray(1.0) / 2}

    with jax.set_mesh(jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Explicit,))):
        state, like = jax.jit(start)(), jax.eval_shape(start)
        got = round_trip(path, state, like)
    assert jax.tree.map(jax.typeof, got) == jax.tree.map(jax.typeof, state)
    assert got["w"].sharding == state["w"].sharding and got["rate"] == 0.5
    with pytest.raises(errors.InvalidArgumentError, match="abstract mesh"):
        restore(path, like)


def test_like_chooses_the_framework(path):
    values = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    like = [jnp.zeros((3, 2), jnp.bfloat16), np.zeros((3, 2), ml_dtypes.bfloat16)]
    like.append(torch.nn.Parameter(torch.zeros(3, 2, dtype=torch.bfloat16)))
    got = round_trip(path, [values] * 3, like)
    assert [type(array) for array in got] == [type(array) for array in like]
    assert [array.tolist() for array in got] == [values.tolist()] * 3


LAYOUTS = [((8, 1), P("a")), ((2, 4), P("b", "a")), ((2, 2), P(None, ("a", "b"))), ((3, 1), P())]


@pytest.mark.parametrize("saved", LAYOUTS)
def test_any_mesh_restores_onto_any_other(path, saved):
    data = np.arange(24 * 12, dtype=np.int32).reshape(24, 12)
    array = sharded(data, *saved)
    save(path, array).result()
    assert describe(path).chunk_shape == array.sharding.shard_shape(data.shape)
    assert sum(chunk.stat().st_size - 4 for chunk in chunks_of(path)) == data.nbytes
    for layout in LAYOUTS:
        like = sharded(np.zeros_like(data), *layout)
        got = restore(path, like)
        assert got.sharding == like.sharding
        for shard in got.addressable_shards:
            np.testing.assert_array_equal(shard.data, data[shard.index])


def test_the_caller_may_change_or_donate_its_arrays_at_once(gcs_url, gcs_server, monkeypatch):
    size, changed = 1 << 15, threading.Event()
    tree = [np.ones(size), torch.ones(size), sharded(np.ones(size, "f4"), (2, 2), P("a")) * 1]
    add = jax.jit(lambda x: x + 1, donate_argnums=0)

    async def hold_back(request, forward):
        changed.wait(60)
        return await forward(request)

    with Proxy(gcs_server.url) as proxy:
        monkeypatch.setenv("TENSORSTORE_GCS_HTTP_URL", proxy.url)
        proxy.inject(hold_back)
        saving = save(gcs_url, tree)
        tree[0] += 1
        tree[1] += 1
        tree[2] = add(tree[2]).block_until_ready()
        assert not saving.done()
        changed.set()
        saving.result()
        got = restore(gcs_url, tree)
    assert [np.unique(np.asarray(array)).tolist() for array in got] == [[1]] * 3
    assert np.unique(add(got[2])).tolist() == [2]


def test_a_part_is_restored_without_the_rest(path):
    save(path, {"model": Point(np.ones(2), np.ones(3)), "moments": np.ones(4), "step": 5}).result()
    shutil.rmtree(describe(path)["moments"].path)
    got = restore(path, {"step": 0, "model": {"y": ...}}, partial=True)
    assert repr(got) == repr({"step": 5, "model": {"y": np.ones(3)}})


def test_leaving_out_a_piece_of_an_item_must_be_asked_for(path):
    w = np.ones(2)
    tree = {"0.bias": w, "1.bias": w, "v1.0": 3, "model": [{"a": w, "b": 1}], "point": Point(1, 2)}
    save(path, tree).result()
    flat = {"0.bias": w, "1.bias": w}
    assert restore(path, flat).keys() == flat.keys()
    for like, missing in [
        ({"0.bias": w}, r"tree\['1.bias'\]"),
        (flat | {"model": [{"b": 0}]}, r"\['model'\]\[0\]\['a'\]"),
        (flat | {"model": [{"a": w}]}, r"\['model'\]\[0\]\['b'\]"),
        (flat | {"point": {"x": 0}}, r"\['point'\]\['y'\]"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=f"{missing}.*partial=True"):
            restore(path, like)
        assert jax.tree.structure(restore(path, like, partial=True)) == jax.tree.structure(like)


@pytest.mark.parametrize(
    ("like", "message"),
    [
        ({"w": np.zeros((3, 2), "f4")}, r"\['w'\].*shape \(2, 3\).*`like`.*shape \(3, 2\)"),
        ({"w": torch.zeros(2, 3).double()}, r"\['w'\].*float32.*`like`.*float64"),
        ({"w": None}, r"\['w'\].*an array of float32.*`like` has None"),
        ({"w": {"a": 1}}, r"\['w'\].*an array.*`like` has a dict with the keys \['a'\]"),
        ({"v": 1}, r"\['v'\].*the checkpoint has nothing.*\['w', 'pair', 'point', 'name', 'x'\]"),
        ({"pair": [0]}, r"\['pair'\].*list of length 2.*`like` has a list of length 1"),
        ({"point": Layer(0, 0, "")}, r"\['point'\].*a Point with.*`like` has a Layer with"),
        ({"name": np.zeros(2)}, r"\['name'\].*has 'text'.*`like` has an array"),
        ({"x": jax.ShapeDtypeStruct((1,), np.float64)}, r"\['x'\].*jax_enable_x64"),
    ],
)
def test_a_like_that_does_not_fit_names_the_leaf_and_both_sides(path, like, message):
    tree = {"w": np.ones((2, 3), "f4"), "pair": [1, 2], "point": Point(1, 2), "name": "text"}
    with pytest.raises(errors.InvalidArgumentError, match=message):
        round_trip(path, tree | {"x": np.ones(1)}, like)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_what_cannot_be_stored_is_refused_by_name_and_nothing_is_written(path):
    cycle, donated = [], jnp.ones(2)
    cycle.append(cycle)
    donated.delete()
    leaves = [object(), {1, 2}, {(1, 2): 3}, iter([]), cycle, donated, np.array([None])]
    leaves += [np.ma.array([1]), np.zeros(2, "i4,f4"), torch.eye(2).to_sparse()]
    leaves.append(torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]))
    for leaf in leaves:
        with pytest.raises(errors.Error, match=r"cannot save tree\['bad'\]"):
            save(path, {"good": np.ones(2), "bad": leaf})
    assert not path.exists()


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "error", "cause"),
    [
        (pathlib.Path.unlink, errors.NotFoundError, "missing"),
        (flip_a_bit, errors.CorruptDataError, "checksum"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), errors.CorruptDataError, "bytes"),
        (lambda file: file.write_bytes(bytes(36)), errors.CorruptDataError, "checksum"),
    ],
)
def test_a_missing_or_damaged_chunk_names_its_leaf(path, damage, error, cause):
    save(path, {"layers": [sharded(np.zeros(64, "f4"), (8, 1), P("a"))]}).result()
    damage(chunks_of(path, "layers", 0)[5])
    with pytest.raises(error, match=rf"tree\['layers'\]\[0\].*c\.5.*{cause}"):
        restore(path)


def test_no_damage_to_the_manifest_gives_wrong_data(path):
    tree = {"w": np.arange(3), "rate": 0.25, "step": 12}
    save(path, tree).result()
    manifest = path / "checkpoint.json"
    text = manifest.read_bytes()
    for at in range(len(text)):
        manifest.write_bytes(text[:at] + bytes([text[at] ^ 2]) + text[at + 1 :])
        with pytest.raises((errors.CorruptDataError, errors.UnsupportedError), match="checkpoint"):
            restore(path)
    manifest.write_bytes(text.replace(b'"version":2', b'"version":3'))
    with pytest.raises(errors.UnsupportedError, match="version 3"):
        restore(path)
    assert round_trip(path, tree)["step"] == 12


def test_iterators_move_in_place_or_not_at_all(path):
    def iterators(seed=0):
        loader = ek.load(range(20), num_epochs=1, shuffle=True, seed=1)
        return {"loader": iter(loader), "data": iter(ek.MapDataset.range(20).shuffle(seed))}

    saved = iterators()
    for iterator in saved.values():
        next(iterator)
    states = {key: iterator.get_state() for key, iterator in saved.items()}
    saving = save(path, saved)
    rest = {key: list(iterator) for key, iterator in saved.items()}
    saving.result()
    assert restore(path) == states
    like = iterators()
    assert restore(path, like) == like
    assert {key: list(iterator) for key, iterator in like.items()} == rest
    with pytest.raises(errors.InvalidArgumentError, match=r"tree\['data'\]"):
        restore(path, other := iterators(seed=5))
    assert len(list(other["loader"])) == 20


def test_a_checkpoint_of_version_1_still_loads(path):
    files = json.loads(pathlib.Path(__file__).with_name("checkpoint_version_1.json").read_text())
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode("latin-1"))
    iterator = iter(ek.MapDataset.range(5))
    got = restore(path, {"data": iterator, "w": ..., "key": ..., 7: Point(0, ...)})
    assert (next(iterator), got["w"].tolist(), got[7]) == (1, [0, 1, 2, 3], Point(0.5, [b"x"]))
    assert_same(got["key"], jax.random.key(3))


@pytest.mark.parametrize("name", ["int4", "uint4", "float4_e2m1fn"])
def test_4_bit_arrays_come_back_as_they_were(path, name):
    values = np.array([[0, 1, 6], [2, 3 if name == "uint4" else -3, 4]], getattr(ml_dtypes, name))
    pairs = torch.tensor([0x12, 0xF7], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    save(path, {"numpy": values, "jax": jnp.asarray(values), "torch": pairs}).result()
    got, swapped = restore(path), restore(path, {"numpy": jnp.asarray(values), "jax": values})
    for array in (got["numpy"], got["jax"], *swapped.values()):
        assert array.dtype == values.dtype and np.asarray(array).tolist() == values.tolist()
    assert isinstance(got["jax"], jax.Array) and isinstance(swapped["numpy"], jax.Array)
    assert got["torch"].dtype == pairs.dtype
    assert got["torch"].view(torch.uint8).tolist() == [0x12, 0xF7]
    assert describe(path)["jax"].dtype == name
    with pytest.raises(errors.InvalidArgumentError, match=f"{name}.*uint8"):
        restore(path, {"numpy": np.zeros((2, 3), np.uint8)})


def test_a_plain_nan_restores_into_an_array_that_can_hold_it(tmp_path):
    save(tmp_path, {"best": float("nan")}).result()
    best = restore(tmp_path, like={"best": np.float32(0)})["best"]
    assert best.dtype == np.float32 and np.isnan(best)
    for like in (np.int32(0), np.False_):
        with pytest.raises(errors.InvalidArgumentError, match="the checkpoint has nan"):
            restore(tmp_path, like={"best": like})
