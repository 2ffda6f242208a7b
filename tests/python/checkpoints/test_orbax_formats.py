"""What Orbax saved restores as in Orbax, and Orbax itself runs on einkorn."""

import collections
import json
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from orbax.checkpoint import v1
from support import scripts
from support.orbax_trees import OPTIONS, comparable, rich_tree
from support.servers.proxy import Proxy

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors
from einkorn.checkpoint import Manager, describe, read_metadata, restore

pytestmark = pytest.mark.filterwarnings("ignore:Sharding info not provided")


def save_by_orbax(path, tree, **options):
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)).save(path, tree)
    return path


def on_mesh(array, *spec):
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 4), ("a", "b"))
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*spec)))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orbax")
    return {name: save_by_orbax(folder / name, rich_tree(), **OPTIONS[name]) for name in OPTIONS}


@pytest.fixture(scope="module")
def expected(samples):
    return comparable(ocp.PyTreeCheckpointer().restore(samples["default"]))


def copy_of(sample, tmp_path):
    return shutil.copytree(sample, tmp_path / "copy")


def upload(folder, url):
    store = ts.KvStore.open(url).result()
    for file in folder.rglob("*"):
        if file.is_file():
            store[str(file.relative_to(folder))] = file.read_bytes()
    return store


@pytest.mark.parametrize("name", OPTIONS)
def test_a_tree_comes_back_as_orbax_gives_it(samples, expected, name):
    assert comparable(restore(samples[name])) == expected
    tree = rich_tree()
    assert comparable(restore(samples[name], tree)) == comparable(tree)
    assert describe(samples[name])["key"].dtype == "key<fry>"


@pytest.mark.parametrize("name", ["default", "zarr3"])
def test_any_sharding_restores_onto_any_other(samples, name):
    data = np.asarray(rich_tree()["sharded"])
    for spec in [("a", "b"), (None, ("a", "b")), ("b",), ()]:
        like = {
            "sharded": jax.ShapeDtypeStruct(
                data.shape, data.dtype, sharding=on_mesh(data, *spec).sharding
            )
        }
        got = restore(samples[name], like, partial=True)["sharded"]
        assert got.sharding == like["sharded"].sharding and np.array_equal(got, data)


def test_in_a_bucket_a_save_needs_its_mark(samples, expected, gcs_url):
    store = upload(samples["default"], gcs_url)
    assert comparable(restore(gcs_url)) == expected
    del store["commit_success.txt"]
    with pytest.raises(errors.NotFoundError, match=r"Orbax has begun a save there"):
        restore(gcs_url)


@pytest.mark.parametrize("name", ["default", "zarr3"])
def test_small_chunks_of_one_file_share_a_request(tmp_path, gcs_url, gcs_server, monkeypatch, name):
    tree, requests = list(np.random.default_rng(0).random((60, 300))), []

    async def record(request, forward):
        requests.append(request)
        return await forward(request)

    upload(save_by_orbax(tmp_path / "c", tree, **OPTIONS[name]), gcs_url)
    with Proxy(gcs_server.url) as proxy:
        monkeypatch.setenv("TENSORSTORE_GCS_HTTP_URL", proxy.url)
        proxy.inject(record, lambda request: "ocdbt.process_0" in request.target)
        np.testing.assert_equal(restore(gcs_url), tree)
    # One asks for the file's size.
    assert 0 < len(requests) <= 2 * len(list(tmp_path.glob("c/ocdbt.process_0/d/*")))


def test_on_a_filesystem_a_save_needs_its_name_and_its_time(samples, tmp_path):
    folder = copy_of(samples["plain"], tmp_path)
    (folder / "commit_success.txt").unlink()
    assert restore(folder, {"step": ...}, partial=True) == {"step": 3}
    unfinished = shutil.copytree(folder, tmp_path / "5.orbax-checkpoint-tmp-1")
    (folder / "_CHECKPOINT_METADATA").write_text('{"commit_timestamp_nsecs": null}')
    for place in (folder, unfinished):
        with pytest.raises(errors.NotFoundError, match="has not finished"):
            restore(place)


def test_a_missing_chunk_is_zeros_only_if_orbax_leaves_such_out(samples, tmp_path):
    folder, like = copy_of(samples["plain"], tmp_path), {"a.b": ...}
    (folder / "a.b/0").unlink()
    with pytest.raises(errors.NotFoundError, match=r"tree\['a\.b'\].*a\.b/0"):
        restore(folder, like, partial=True)
    metadata = json.loads((folder / "_METADATA").read_text())
    metadata["store_array_data_equal_to_fill_value"] = False
    (folder / "_METADATA").write_text(json.dumps(metadata))
    assert restore(folder, like, partial=True)["a.b"].tolist() == [0, 0, 0]


def test_an_array_of_too_many_chunks_is_refused(samples, tmp_path):
    file = copy_of(samples["plain"], tmp_path) / "noise/.zarray"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"shape": [2**30], "chunks": [1]}))
    with pytest.raises(errors.LimitExceededError, match=r"noise/\.zarray.*16777216"):
        restore(tmp_path / "copy")


def test_a_missing_data_file_is_named(samples, tmp_path):
    folder = copy_of(samples["default"], tmp_path)
    shutil.rmtree(folder / "ocdbt.process_0/d")
    with pytest.raises(errors.NotFoundError, match=r"tree\[.*ocdbt\.process_0/d/\w+ is missing"):
        restore(folder)


@pytest.mark.parametrize(
    "paths",
    [[["a"], ["a", "b"]], [["a", 0], ["a", "b"]], [["a", 0], ["a", 2]], [["../up"]]],
    ids=["leaf and branch", "list and dict", "gap", "outside"],
)
def test_a_tree_that_cannot_be_is_named(tmp_path, paths):
    def entry(path):
        keys = [{"key": str(key), "key_type": 1 if isinstance(key, int) else 2} for key in path]
        return {"key_metadata": keys, "value_metadata": {"value_type": "np.ndarray"}}

    leaves = {str(path): entry(path) for path in paths}
    (tmp_path / "_METADATA").write_text(json.dumps({"tree_metadata": leaves}))
    with pytest.raises(errors.CorruptDataError, match="_METADATA"):
        restore(tmp_path)


def test_an_optimizers_state_restores_into_its_classes(tmp_path):
    params = {"dense": {"kernel": jnp.ones((2, 3))}, "blocks": {1: jnp.ones(2)}}
    optimizer = optax.chain(optax.clip(1), optax.adamw(0.1))
    state = collections.namedtuple("State", "step params opt")(
        4, params, optimizer.update(params, optimizer.init(params), params)[1]
    )
    save_by_orbax(tmp_path / "c", state)
    like = jax.eval_shape(lambda: state)
    assert comparable(restore(tmp_path / "c", like)) == comparable(
        state._replace(step=jnp.int32(4))
    )
    with pytest.raises(errors.InvalidArgumentError, match=r"\['opt'\].*length 2.*length 1"):
        restore(tmp_path / "c", like._replace(opt=like.opt[:1]))


def test_a_step_gives_a_dict_of_its_items(tmp_path):
    records = ek.MapDataset.range(9)
    sampler = ek.samplers.IndexSampler(9, ek.sharding.NoSharding(), num_epochs=1)
    loader = ek.DataLoader(data_source=range(9), sampler=sampler)
    iterators = {"data": iter(records), "loader": iter(loader)}
    items = {
        name: ek.checkpoint.CheckpointSave(it) for name, it in iterators.items() if next(it) == 0
    }
    items |= {
        "model": ocp.args.StandardSave({"w": np.ones(2)}),
        "config": ocp.args.JsonSave({"rates": [1, 0.5]}),
    }
    items |= {
        "array": ocp.args.ArraySave(np.arange(2)),
        "key": ocp.args.JaxRandomKeySave(jax.random.key(1)),
    }
    items |= {"other": ocp.args.NumpyRandomKeySave(np.random.RandomState(0).get_state())}
    with ocp.CheckpointManager(tmp_path) as theirs:
        theirs.save(7, args=ocp.args.Composite(**items), custom_metadata={"run": "a"})
    like = dict.fromkeys(["model", "config", "array", "key"], ...)
    got = Manager(tmp_path).restore(like=like | {"data": iter(records), "loader": iter(loader)})
    assert next(got.pop("data")) == next(got.pop("loader")) == 1
    assert comparable(got) == comparable(
        {
            "model": {"w": np.ones(2)},
            "config": {"rates": [1, 0.5]},
            "array": np.arange(2),
            "key": jax.random.key(1),
        }
    )
    assert restore(tmp_path / "7/model")["w"].tolist() == [1, 1]
    assert read_metadata(tmp_path / "7") == {"run": "a"}
    with pytest.raises(errors.UnsupportedError, match=r"\['other'\].*NumpyRandomKey.*leave it out"):
        restore(tmp_path / "7")


def test_the_v1_interface_saves_an_item_named_state(tmp_path):
    tree = {"w": jnp.arange(3), "name": "run"}
    v1.save(tmp_path / "c", tree)
    assert comparable(restore(tmp_path / "c")) == comparable({"state": tree})
    assert comparable(restore(tmp_path / "c/state")) == comparable(tree)


def test_orbax_runs_on_einkorn_and_each_restores_what_the_other_saved(samples, expected, tmp_path):
    script = f"""
        ek.replace_tensorstore()
        import sys
        sys.path.insert(0, {scripts.__file__.rsplit("/", 2)[0]!r})
        import jax, orbax.checkpoint as ocp, tensorstore
        from support.orbax_trees import OPTIONS, comparable, rich_tree

        assert tensorstore.open is ek.arrays.open
        for name, options in OPTIONS.items():
            saver = ocp.AsyncCheckpointer(ocp.PyTreeCheckpointHandler(**options))
            saver.save({str(tmp_path)!r} + "/" + name, rich_tree())
            saver.wait_until_finished()
            theirs = {str(samples["default"].parent)!r} + "/" + name
            print(comparable(saver.restore(theirs)))

        # A cast, another sharding and padding, all at once.
        columns = jax.NamedSharding(jax.make_mesh((8,), ("x",)), jax.P(None, "x"))
        how = ocp.ArrayRestoreArgs(
            sharding=columns, dtype=np.float16, global_shape=(16, 48), strict=False
        )
        arguments = ocp.args.PyTreeRestore(dict(sharded=0), dict(sharded=how), partial_restore=True)
        got = saver.restore({str(tmp_path)!r} + "/plain", args=arguments)["sharded"]
        padded = np.pad(np.asarray(rich_tree()["sharded"]), [(0, 0), (0, 8)])
        assert (got.sharding, got.dtype) == (columns, np.float16) and np.array_equal(got, padded)
        """
    result = subprocess.run(scripts.command(script), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [str(expected)] * len(OPTIONS)
    for name in OPTIONS:
        assert comparable(ocp.PyTreeCheckpointer().restore(tmp_path / name)) == expected
    # The merged store only refers to the host's values.
    sizes = [
        sum(file.stat().st_size for file in tmp_path.glob(f"default/{folder}/*"))
        for folder in ("d", "*_0/d")
    ]
    assert sizes[0] < rich_tree()["noise"].nbytes / 2 < sizes[1]
