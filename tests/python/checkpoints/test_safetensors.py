"""Safetensors files and folders, beside the `safetensors` and `huggingface_hub` packages."""

import collections
import concurrent.futures
import json
import os
import pathlib
import struct

import huggingface_hub
import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import NamedSharding, PartitionSpec
from support.comparing import plain
from support.servers.http import Response
from support.servers.proxy import Proxy

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._checkpoint.places import open_place
from einkorn._cli import main
from einkorn.checkpoint import describe, read_metadata, restore, save
from einkorn.sharding import ShardOptions

INDEX = "model.safetensors.index.json"
DTYPES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
complex64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu
float4_e2m1fn_x2""".split()  # noqa: SIM905


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.safetensors"


def model_of(seed, count=5):
    return {f"layer{i}.w": np.full((4, 8), 100 * seed + i, np.float32) for i in range(count)}


def save_folder(place, tree, per_file=2, **options):
    return save(place, tree, format="safetensors", max_shard_bytes=128 * per_file, **options)


def on_mesh(array, *spec):
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 4), ("a", "b"))
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*spec)))


def raw_file(header, data=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(begin, end, shape=None, dtype="U8"):
    shape = [end - begin] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def bytes_read():
    return int(pathlib.Path("/proc/self/io").read_text().split()[1])


def test_every_dtype_goes_both_ways(file):
    noise = torch.randint(256, (3, 16), dtype=torch.uint8, generator=torch.manual_seed(0))
    tree = {
        name: (noise % 2 if name == "bool" else noise.clone()).view(getattr(torch, name))
        for name in DTYPES
    }

    def contents(tensors):
        return {k: (v.dtype, v.shape, v.view(torch.uint8).tolist()) for k, v in tensors.items()}

    save(file, tree).result()
    assert contents(safetensors.torch.load_file(file)) == contents(tree)
    safetensors.torch.save_file(tree, file)
    assert contents(restore(file, tree)) == contents(tree)
    assert {name: array.dtype.name for name, array in restore(file).items()} == {
        name: name.removesuffix("_x2") for name in DTYPES
    }


def test_four_bit_floats_lie_two_to_a_byte(file):
    values = np.array([[0.5, 1, 1.5], [-6, 0, 3]], ml_dtypes.float4_e2m1fn)
    save(file, {"w": values}).result()
    assert file.read_bytes()[-3:] == b"\x21\xf3\x50"
    assert plain(restore(file)) == plain({"w": values})
    reader = _core.CheckpointReader.open(open_place(file), None)
    assert reader.read_regions([(0, [(0, 2), (1, 2)])])[0].tobytes() == values[:, 1].tobytes()
    with pytest.raises(errors.InvalidArgumentError, match=r"\['w'\].*odd number"):
        save(file, {"w": values[0]}, overwrite=True)


def test_tensors_are_aligned_and_keep_their_order(file):
    tied = np.arange(6.0).reshape(2, 3)
    tree = {"z": np.ones(3, "i1"), "t": tied.T, "é\n": np.float16(2), "none": np.ones((0, 2))}
    tree |= {"a": tied, "b": tied, "big": np.arange(3, dtype=">i4")}
    save(file, tree, metadata={"note": "ü"}).result()
    size = int.from_bytes(file.read_bytes()[:8], "little")
    header = json.loads(file.read_bytes()[8 : 8 + size])
    assert header.pop("__metadata__") == {"format": "pt", "note": "ü"} == read_metadata(file)
    assert size % 8 == 0 and list(restore(file)) == list(tree)
    assert all(header[k]["data_offsets"][0] % v.itemsize == 0 for k, v in tree.items())
    np.testing.assert_equal(safetensors.numpy.load_file(file), tree)


def test_large_arrays_of_any_layout_are_stored_in_c_order(file):
    data = np.arange(1200 * 2000, dtype=np.float32).reshape(1200, 2000)
    tree = {"numpy": data.T, "cut": on_mesh(data, "a", "b"), "rows": on_mesh(data, "b")}
    tree |= {"torch": torch.from_numpy(data.copy())[::2], "odd": np.ones(5, "u1")}
    expected = {name: np.asarray(value).copy() for name, value in tree.items()}
    saving = save(file, tree)
    tree["torch"] += 1
    saving.result()
    for got in (safetensors.numpy.load_file(file), restore(file)):
        assert all(np.array_equal(got[name], expected[name]) for name in tree)
    for spec in [("a", "b"), (None, ("a", "b")), ("b",), ()]:
        like = {"cut": on_mesh(np.zeros_like(data), *spec)}
        got = restore(file, like)["cut"]
        assert got.sharding == like["cut"].sharding and np.array_equal(got, data)


def test_only_the_wanted_files_tensors_and_rows_are_read(tmp_path):
    tree = {name: np.ones((512, 512), np.float32) for name in "abcd"}
    save(tmp_path, tree, format="safetensors", max_shard_bytes=2 << 20).result()
    (tmp_path / "model-00001-of-00002.safetensors").unlink()
    reader = _core.CheckpointReader.open(open_place(tmp_path), None).describing([2])
    before = bytes_read()
    reader.read_regions([(2, [(128, 256), (0, 256)]), (2, [(128, 256), (256, 512)])])
    assert 1 <= (bytes_read() - before) / (128 * 512 * 4) < 1.25
    assert restore(tmp_path, {"c": ...})["c"].sum() == 512 * 512
    with pytest.raises(errors.NotFoundError, match=r"model-00001-of-00002\.safetensors is missing"):
        restore(tmp_path)


def test_a_nested_tree_matches_by_its_keys_joined_with_dots(file):
    pair, w = collections.namedtuple("Pair", "x y"), np.ones(2, np.float32)
    tree = {"h": [{"w": w}, {"w": 2 * w}], "p": pair(w, (3 * w,)), "a.b": {7: w}, "nothing": {}}
    save(file, tree).result()
    assert list(describe(file)) == ["h.0.w", "h.1.w", "p.x", "p.y.0", "a.b.7"]
    assert repr(restore(file, tree)) == repr(tree)
    got = restore(file, {"h": ..., "p": {"x": torch.zeros(2), "z": None}}, partial=True)
    assert list(got["h"]) == ["0.w", "1.w"] and repr(got["p"]) == repr(
        {"x": torch.ones(2), "z": None}
    )
    with pytest.raises(errors.InvalidArgumentError, match=r"h\.1\.w.*partial=True"):
        restore(file, tree | {"h": tree["h"][:1]})
    with pytest.raises(
        errors.InvalidArgumentError, match=r"no tensor 'model\.p\.x'; it has 'p\.x'"
    ):
        restore(file, {"model": {"p": {"x": w}}})


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"a": {"b": np.ones(1)}, "a.b": np.ones(1)}, r"\['a\.b'\].*tree\['a'\]\['b'\] too"),
        ({"step": 3}, r"\['step'\].*only arrays"),
        ({"bias": None}, r"\['bias'\].*only arrays"),
        ({"key": jax.random.key(0)}, r"\['key'\].*key_data"),
        ({"c": np.ones(1, complex)}, r"\['c'\].*complex128"),
        ({"q": np.ones(2, ml_dtypes.int4)}, r"\['q'\].*int4"),
        ({"__metadata__": np.ones(1)}, "keeps the name"),
        ({"\ud800": np.ones(1)}, "not valid Unicode"),
        (np.ones(1), "needs a name"),
    ],
)
def test_what_it_cannot_hold_is_refused_by_name(file, tree, message):
    with pytest.raises(errors.Error, match=message):
        save(file, tree)
    assert not list(file.parent.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"format": "orbax"},
        {"metadata": {"a": 1}},
        {"metadata": "a"},
        {"max_shard_bytes": 0},
        {"max_shard_bytes": "5GB"},
    ],
)
def test_a_wrong_option_is_refused(file, options):
    with pytest.raises(errors.Error, match=next(iter(options))):
        save(file, model_of(0), **options)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "only 0 bytes"),
        (struct.pack("<Q", 100_000_001) + b"{}", "limit is 100000000"),
        (struct.pack("<Q", 50) + b"{}", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (raw_file("[]"), "no JSON object"),
        (raw_file('{"a": '), "not JSON"),
        (raw_file(f'{{"a": {json.dumps(entry(0, 0))}, "a": {{}}}}'), '"a" twice'),
        (raw_file({"a": entry(0, 4, [3])}, b"1234"), "has 4 bytes, and its shape and dtype need 3"),
        (raw_file({"a": entry(0, 2), "b": entry(3, 4)}, b"1234"), '"b" has a gap'),
        (raw_file({"a": entry(0, 3), "b": entry(2, 4)}, b"1234"), '"b" overlaps'),
        (raw_file({"a": entry(0, 4)}, b"123"), "cut short"),
        (raw_file({"a": entry(0, 4)}, b"12345"), "past its end"),
        (raw_file({"a": entry(0, 0, [-1])}), "no natural number"),
        (raw_file({"a": entry(0, 0, [0, 2**40, 2**40])}), "cannot be stored"),
        (raw_file({"a": entry(0, 1, [[1]])}, b"1"), "no object with a dtype"),
        (raw_file({"a": {"dtype": "U8", "shape": []}}), "no object with a dtype"),
        (raw_file({"a": entry(0, 1, dtype="Q9")}, b"1"), '"Q9"'),
        (raw_file({"__metadata__": {"a": 1}}), "strings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_or_inconsistent_file_is_named(file, contents, message):
    file.write_bytes(contents)
    with pytest.raises(errors.CorruptDataError, match=f"{file}: .*{message}"):
        restore(file)


def test_an_empty_tensor_of_a_huge_shape_costs_nothing(file, tmp_path):
    file.write_bytes(raw_file({"a": entry(0, 0, [2**60, 0])}))
    assert main(["verify", str(file)]) == main(["convert", str(file), str(tmp_path / "own")]) == 0
    assert restore(file)["a"].shape == restore(tmp_path / "own")["a"].shape == (2**60, 0)


def test_limits_and_six_bit_floats_are_refused_by_name(file):
    file.write_bytes(raw_file({"a": entry(0, 3, [4], "F6_E2M3")}, b"123"))
    with pytest.raises(errors.UnsupportedError, match="F6_E2M3"):
        restore(file)
    file.write_bytes(raw_file({"a": entry(0, 1, [1] * 33)}, b"1"))
    with pytest.raises(errors.LimitExceededError, match="32 dimensions"):
        restore(file)


def test_a_file_of_another_writers_may_be_unaligned_and_say_more(tmp_path):
    header = {"b": entry(1, 5, [], "F32") | {"more": [{"shape": 1}]}, "a": entry(0, 1)}
    header |= {"e": entry(1, 1, [0, 3], "F64"), "__metadata__": None}
    (tmp_path / "blob").write_bytes(raw_file(header, b"\7" + np.float32(2.5).tobytes()))
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/Weights.SafeTensors").symlink_to("../blob")
    expected = {"b": np.array(2.5, "f4"), "a": np.array([7], "u1"), "e": np.ones((0, 3))}
    for name in ("blob", "snapshot", "snapshot/Weights.SafeTensors"):
        assert plain(restore(tmp_path / name)) == plain(expected)


@settings(max_examples=15)
@given(sizes=st.lists(st.integers(0, 40), max_size=8), most=st.integers(1, 40))
def test_files_fill_in_the_trees_order(tmp_path_factory, sizes, most):
    folder = tmp_path_factory.mktemp("folder")
    tree = {f"t{9 - i}": np.full(size, i, np.uint8) for i, size in enumerate(sizes)}
    save(folder, tree, format="safetensors", max_shard_bytes=most).result()
    files = [restore(file) for file in sorted(folder.glob("*.safetensors"))]
    assert [name for file in files for name in file] == list(tree)
    totals = [sum(map(np.size, file.values())) for file in files]
    assert all(total <= most or len(file) == 1 for total, file in zip(totals, files, strict=True))
    for total, later in zip(totals, files[1:], strict=False):
        assert total + next(iter(later.values())).size > most
    assert (folder / INDEX).exists() == (len(files) > 1) != (folder / "model.safetensors").exists()
    np.testing.assert_equal(restore(folder), tree)


def test_a_folder_goes_both_ways_with_hugging_faces_library(tmp_path):
    theirs, ours = (
        torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3))),
        tmp_path / "ours",
    )
    huggingface_hub.save_torch_state_dict(theirs.state_dict(), tmp_path, max_shard_size=300)
    state = restore(tmp_path, theirs.state_dict())
    assert (tmp_path / INDEX).exists() and repr(state) == repr(theirs.state_dict())
    save(ours, state, format="safetensors", max_shard_bytes=300).result()
    assert json.loads((ours / INDEX).read_text()) == json.loads((tmp_path / INDEX).read_text())
    other = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3)))
    huggingface_hub.load_torch_model(other, ours, strict=True)
    assert repr(other.state_dict()) == repr(state)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../model.safetensors", "no name of a file in its folder"),
        ("/etc/passwd", "no name of a file in its folder"),
        (3, "no string"),
        ("model-00002-of-00003.safetensors", 'has no tensor "layer0.w"'),
    ],
)
def test_a_wrong_index_is_named(tmp_path, name, message):
    save_folder(tmp_path, model_of(0)).result()
    index = json.loads((tmp_path / INDEX).read_text())
    index["weight_map"]["layer0.w"] = name
    (tmp_path / INDEX).write_text(json.dumps(index))
    with pytest.raises(errors.CorruptDataError, match=message) as raised:
        restore(tmp_path)
    assert INDEX in str(raised.value)


def test_an_index_may_be_saved_by_an_editor_or_have_another_name(tmp_path):
    save_folder(tmp_path, model_of(0)).result()
    text = (tmp_path / INDEX).read_text().replace("\n", "\r\n")
    (tmp_path / INDEX).unlink()
    (other := tmp_path / f"diffusion_{INDEX}").write_text(f"{text}\r\n", "utf-8-sig")
    assert plain(restore(tmp_path)) == plain(restore(other)) == plain(model_of(0))


def test_one_file_of_several_is_no_model(tmp_path):
    save_folder(tmp_path, model_of(0), 3).result()
    for name in (INDEX, "model-00002-of-00002.safetensors"):
        (tmp_path / name).unlink()
        with pytest.raises(errors.NotFoundError, match=f"00001-of-00002.* no {INDEX}"):
            restore(tmp_path)


@pytest.mark.parametrize("kind", ["file", "gcs", "s3"])
def test_an_overwrite_removes_old_weights_and_nothing_else(kind, tmp_path, request):
    place = f"{tmp_path}/" if kind == "file" else request.getfixturevalue(f"{kind}_url")
    store, others = ts.KvStore.open(place).result(), {b"config.json", b"adapter.safetensors"}
    save(place, {"old": 1}).result()
    for name in others:
        store[name] = b"kept"
    for seed, (per_file, files) in enumerate([(2, 4), (2, 4), (3, 3), (5, 1), (5, 1), (1, 6)]):
        with pytest.raises(errors.AlreadyExistsError, match="overwrite"):
            save_folder(place, model_of(seed), per_file).result()
        save_folder(place, model_of(seed), per_file, overwrite=True).result()
        assert plain(restore(place)) == plain(model_of(seed))
        assert others < set(store) and len(set(store) - others) == files


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_save_keeps_other_variants_of_the_weights(tmp_path, overwrite):
    others = {"model-00001-of-00002.fp16.safetensors", "model-lora-1-of-3.safetensors"}
    for name in others:
        (tmp_path / name).write_text("kept")
    save_folder(tmp_path, model_of(0), overwrite=overwrite).result()
    assert others < set(os.listdir(tmp_path))


def test_a_model_whose_index_has_another_name_is_not_overwritten_unasked(tmp_path):
    save_folder(tmp_path, model_of(0)).result()
    (tmp_path / INDEX).rename(tmp_path / "model.safetensors.index.fp16.json")
    with pytest.raises(errors.AlreadyExistsError, match="overwrite"):
        save_folder(tmp_path, model_of(1), 5).result()
    assert plain(restore(tmp_path)) == plain(model_of(0))


def test_one_file_comes_before_an_index_that_was_left_beside_it(tmp_path):
    save_folder(tmp_path, model_of(0)).result()
    safetensors.numpy.save_file(model_of(1), tmp_path / "model.safetensors")
    assert plain(dict(sorted(restore(tmp_path).items()))) == plain(
        dict(sorted(model_of(1).items()))
    )
    assert plain(restore(tmp_path / INDEX)) == plain(model_of(0))


def test_a_file_that_is_replaced_is_not_mixed_with_the_old(tmp_path):
    save_folder(tmp_path, model_of(0)).result()
    reader = _core.CheckpointReader.open(open_place(tmp_path), None)
    save_folder(tmp_path, model_of(1), overwrite=True).result()
    with pytest.raises(errors.ConflictError, match="was replaced"):
        reader.describing(None)


def test_a_checkpoint_of_einkorns_format_under_such_a_name_stays(file):
    save(file, {"step": 1}, format="zarr").result()
    with pytest.raises(errors.AlreadyExistsError, match="another format"):
        save(file, model_of(0), overwrite=True)
    assert restore(file) == {"step": 1}


def save_on_hosts(place, trees, per_file=2, **options):
    return [
        save_folder(place, tree, per_file, hosts=ShardOptions(host, len(trees)), **options)
        for host, tree in enumerate(trees)
    ]


@pytest.mark.parametrize("name", ["", "one.safetensors"])
@pytest.mark.parametrize("hosts", [2, 4])
def test_hosts_share_the_files_and_leave_nothing_else(tmp_path, name, hosts):
    tree = model_of(0) | {"layer2.w": jax.numpy.ones((4, 8))}
    for future in save_on_hosts(tmp_path / name, [tree] * hosts):
        future.result()
    np.testing.assert_equal(restore(tmp_path), jax.device_get(tree))
    assert len(os.listdir(tmp_path)) == (1 if name else 4)


def test_a_host_may_begin_its_next_save_while_another_ends_the_last(tmp_path):
    def work(host):
        for seed in range(6):
            save_folder(
                tmp_path, model_of(seed), hosts=ShardOptions(host, 3), overwrite=True
            ).result()

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert plain(restore(tmp_path)) == plain(model_of(5)) and len(os.listdir(tmp_path)) == 4


@pytest.mark.parametrize("name", ["", "model.safetensors"])
def test_a_save_removes_what_a_killed_one_had_staged(tmp_path, name):
    for other in ("model.safetensors", "models.txt"):
        (tmp_path / f"{other}_{'5f' * 8}.__lock").touch()
    save_folder(tmp_path / name, model_of(0), 5).result()
    assert sorted(file.name[:10] for file in tmp_path.iterdir()) == ["model.safe", "models.txt"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            model_of(0) | {"layer3.w": np.ones((4, 8), "f4")},
            r"layer3\.w.*differs between the hosts",
        ),
        (model_of(0) | {"layer3.w": np.ones((8, 4), "f4")}, "trees that differ"),
    ],
)
def test_hosts_that_disagree_are_refused_and_the_old_model_stays(tmp_path, other, message):
    save_folder(tmp_path, model_of(1)).result()
    for future in save_on_hosts(tmp_path, [model_of(0), other], overwrite=True):
        with pytest.raises(errors.InvalidArgumentError, match=message):
            future.result()
    assert plain(restore(tmp_path)) == plain(model_of(1))
    save_folder(tmp_path, model_of(2), overwrite=True).result()
    assert len(os.listdir(tmp_path)) == 4


@pytest.fixture
def proxy(gcs_url, gcs_server, monkeypatch):
    with Proxy(gcs_server.url) as proxy:
        monkeypatch.setenv("TENSORSTORE_GCS_HTTP_URL", proxy.url)
        yield proxy


def test_every_host_hears_of_one_hosts_failure(gcs_url, proxy):
    async def refuse(request, forward):
        return Response(403, b"no more room")

    proxy.inject(refuse, lambda request: "model-00002" in request.target)
    for future in save_on_hosts(gcs_url, [model_of(0)] * 3):
        with pytest.raises(OSError, match="no more room"):
            future.result()
    assert not list(ts.KvStore.open(gcs_url).result())


def test_whenever_the_hosts_stop_no_mix_of_models_loads(gcs_url, gcs_server, proxy):
    bucket, moments = gcs_server.buckets["test"], []

    async def record(request, forward):
        response = await forward(request)
        moments.append(
            {key: value for key, value in dict(bucket).items() if ".saving" not in str(key)}
        )
        return response

    proxy.inject(record, lambda request: request.method != "GET")
    for seed, per_file in enumerate([2, 2, 5, 3]):
        for future in save_on_hosts(gcs_url, [model_of(seed)] * 2, per_file, overwrite=True):
            future.result()
    proxy.clear()
    seen = []
    for earlier, moment in zip([None, *moments], moments, strict=False):
        if moment == earlier:
            continue
        bucket.clear()
        bucket.update(moment)
        try:
            tree = restore(gcs_url)
        except errors.NotFoundError as error:
            assert "there is no checkpoint" in str(error)
            continue
        seen.append(int(tree["layer0.w"][0, 0]) // 100)
        assert plain(tree) == plain(model_of(seen[-1]))
    assert seen == sorted(seen) and set(seen) == {0, 1, 2, 3}
