"""The command on arrays. TensorStore writes the inputs and reads the outputs."""

import itertools
import json
import os
import pathlib
import signal
import subprocess

import numpy as np
import pytest
import tensorstore
import zarr
from PIL import Image
from support.scripts import SLOW_COMMAND, command, run_script, wait_for

import einkorn.arrays as ts
from einkorn._cli import main

DATA = np.random.default_rng(0).integers(1, 999, size=(9, 20, 30), dtype=np.uint16)


def spec_of(path, driver="auto"):
    return {"driver": driver, "kvstore": {"driver": "file", "path": f"{path}/"}}


def create(path, data=DATA, driver="zarr3", chunks=(4, 8, 16), shards=None, shape=None, **options):
    layout = tensorstore.ChunkLayout(read_chunk_shape=chunks, write_chunk_shape=shards or chunks)
    options |= {"dtype": data.dtype, "shape": shape or data.shape, "chunk_layout": layout}
    array = tensorstore.open(spec_of(path, driver), create=True, **options).result()
    array[tuple(map(slice, data.shape))] = data
    return array


def stored(path):
    return tensorstore.open(spec_of(path)).result()


def files_in(path):
    return {
        str(file): file.read_bytes() for file in pathlib.Path(path).rglob("*") if file.is_file()
    }


def test_info_describes_a_petabyte_from_its_metadata(einkorn):
    codec = tensorstore.CodecSpec({"driver": "zarr3", "codecs": [{"name": "zstd"}]})
    create("é a.zarr", shape=(2**9, 2**20, 2**20), shards=(8, 8, 16), codec=codec, fill_value=7)
    assert einkorn("info", "é a.zarr", "--json").json() == {
        "kind": "array",
        "format": "zarr3",
        "shape": [2**9, 2**20, 2**20],
        "dtype": "uint16",
        "chunks": [4, 8, 16],
        "shards": [8, 8, 16],
        "codecs": ["sharding_indexed(bytes, zstd)"],
        "fill_value": 7,
        "bytes": 2**50,
    }
    assert "1.0 PiB" in einkorn("info", f"file://{pathlib.Path.cwd()}/é a.zarr/|zarr3:").out


@pytest.mark.parametrize("driver", ["zarr3", "zarr", "n5"])
def test_a_group_is_listed_and_verified(einkorn, driver):
    group = ts.open_group("g", driver, create=True)
    group.attrs["note"] = "\x1b[2J\x9b"
    for name in ("raw/\x1b[31m", "labels"):
        group.create_array(name, dtype=ts.uint8, shape=[4, 5]).write(1).result()
    facts = einkorn("info", "g", "--json").json()
    assert (facts["kind"], facts["format"], facts["bytes"]) == ("group", driver, 40)
    assert facts["arrays"]["labels"]["shape"] == [4, 5]
    assert r"raw/\x1b[31m" in einkorn("info", "g").out
    assert einkorn("verify", "g", "--json").json() == {"ok": True, "good_chunks": 2, "damaged": []}
    assert "labels, raw" in einkorn("show", "g", code=1).err


@pytest.mark.parametrize("shards", [None, (8, 16, 32)])
def test_verify_lists_each_damaged_chunk_of_a_huge_array(einkorn, shards):
    array = create("a", shape=(10**5,) * 3, shards=shards)
    array[90_000, 90_000, 90_000] = 1
    assert "and none damaged" in einkorn("verify", "a").out
    broken = sorted(path for path in pathlib.Path("a/c").rglob("*") if path.is_file())[::3]
    for path in broken:
        path.write_bytes(path.read_bytes()[:-1])
    damaged = einkorn("verify", "a", "--json", code=1).json()["damaged"]
    assert damaged[0]["region"] == "[0:4, 0:8, 0:16]"
    assert {path for path in broken for entry in damaged if f"{path}" in entry["error"]} == {
        *broken
    }
    assert sum(entry["count"] for entry in damaged) == len(broken) * (8 if shards else 1)
    assert str(broken[-1]) in einkorn("verify", "a", code=1).out


def test_show_draws_a_slice(einkorn):
    create("a", pixels := DATA.astype(np.uint8))
    einkorn("show", "a")
    einkorn("show", "a", "--slice", "::2, -1, 3:")
    np.testing.assert_array_equal(Image.open("show.png"), pixels[4])
    np.testing.assert_array_equal(Image.open("show-2.png"), pixels[::2, -1, 3:])

    create("f", np.array([[np.nan, -2, 0], [np.inf, 2, -1]]), chunks=(2, 2))
    einkorn("show", "f", "-o", "f.png")
    np.testing.assert_array_equal(Image.open("f.png"), [[0, 0, 128], [255, 255, 64]])
    assert "nan -2." in einkorn("show", "f", "--slice", "0").out

    create("p", rgb := np.stack([pixels] * 3, -1), "neuroglancer_precomputed", (4, 8, 16, 3))
    einkorn("show", "p", "-o", "p.png")
    np.testing.assert_array_equal(Image.open("p.png"), rgb[:, :, 15].swapaxes(0, 1))


def test_show_refuses_slices_that_are_no_picture(einkorn):
    create("a", shape=(10**5,) * 3)
    assert "the most is" in einkorn("show", "a", "--slice", "0", code=1).err
    assert "no picture" in einkorn("show", "a", "--slice", ":9,:9,:9", code=2).err
    assert "does not fit" in einkorn("show", "a", "--slice", "0,0,0,0", code=2).err
    assert "not an index" in einkorn("show", "a", "--slice", "x", code=2).err


@pytest.mark.parametrize(
    ("target", "options", "facts"),
    [
        ("b", "", {"format": "zarr", "chunks": [4, 8, 16], "codecs": ["blosc(lz4)"]}),
        ("b.n5", "--chunks 5", {"format": "n5", "chunks": [5, 5, 5], "codecs": ["zstd"]}),
        ("b.n5", "--codec blosc-zstd:2", {"codecs": ["blosc(zstd)"]}),
        ("b", "--format zarr3 --chunks 2,4,4 --shards 4x8x8 --codec gzip:1", {"shards": [4, 8, 8]}),
        ("b", "--format zarr3 --codec blosc", {"codecs": ["bytes", "blosc(lz4)"]}),
        ("b", "--codec none --memory 30K", {"codecs": []}),
        ("b", "--format precomputed", {"shape": [9, 20, 30, 1], "codecs": ["raw"]}),
        (
            "b",
            "--format precomputed --chunks 8 --shards 16 --codec png",
            {"shards": [16, 16, 16, 1]},
        ),
    ],
)
def test_convert_keeps_the_data_there_and_back(einkorn, target, options, facts):
    # The gaps read as 5, which N5 and precomputed have to store.
    expected = create("a", DATA[:5, :9], "zarr", shape=DATA.shape, fill_value=5).read().result()
    if "precomputed" not in options:
        ts.open("a").result().attrs["unit"] = "é"
    report = einkorn("convert", "a", target, *options.split(), "--json").json()
    assert {key: report[key] for key in facts} == facts
    np.testing.assert_array_equal(np.squeeze(stored(target)), expected)

    einkorn("convert", target, "back.zarr")
    np.testing.assert_array_equal(np.squeeze(stored("back.zarr")), expected)
    assert "precomputed" in options or dict(ts.open("back.zarr").result().attrs) == {"unit": "é"}
    assert not list(pathlib.Path().rglob("*convert*"))


@pytest.mark.parametrize(
    "data", [np.float32(2.5), np.zeros((0, 3), bool), np.array(["a", "é"], object)]
)
def test_convert_takes_scalars_empty_arrays_and_strings(einkorn, data):
    dtype = ts.ustring if data.dtype == object else data.dtype
    ts.open(spec_of("a", "zarr3"), create=True, dtype=dtype, shape=data.shape).result()[...] = data
    einkorn("convert", "a", "b", "--format", "zarr2")
    np.testing.assert_array_equal(ts.open("b").result().read().result(), data, strict=True)
    einkorn("verify", "b")
    einkorn("show", "b")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("made-with-zarr-python/v3.zarr/sub/shard_nested", []),
        ("neuroglancer/zarr_v2/3d.chunked.O", ["--format=zarr3"]),
        ("neuroglancer/zarr_v2/1d.contiguous.S7", []),
        ("neuroglancer/precomputed/two_channels", ["--codec=png"]),
    ],
)
def test_convert_takes_other_writers_arrays(einkorn, public_data, name, options):
    einkorn("convert", public_data / name, "b", *options)
    ours, theirs = (ts.open(str(path), read=True).result() for path in ("b", public_data / name))
    np.testing.assert_array_equal(ours.read().result(), theirs.read().result(), strict=True)


def test_convert_copies_only_what_a_huge_array_stores(einkorn):
    create("a", shape=(10**5,) * 3)[77_777, 5, 99_999] = 3
    einkorn("convert", "a", "b.n5", "--chunks", "7")
    np.testing.assert_array_equal(stored("b.n5")[:9, :20, :30], DATA)
    assert stored("b.n5")[77_777, 5, 99_999].read().result() == 3


def test_convert_overwrites_only_an_array_and_only_when_asked(einkorn):
    create("a", DATA[0, 0], "zarr", (4,))
    create("b", DATA, "n5")
    pathlib.Path("papers").mkdir()
    pathlib.Path("papers/thesis").write_text("mine")
    pathlib.Path("link").symlink_to("a")
    before = files_in(".")
    for words, message in [
        ("b", "pass --overwrite"),
        ("papers --overwrite", "is left alone"),
        ("papers/thesis --overwrite", "papers/thesis"),
        ("link --overwrite", "apart from the source"),
        ("a/inner", "apart from the source"),
        ("b --overwrite --codec rot13", "rot13"),
        ("b --overwrite --memory 1", "need --memory 1M"),
    ]:
        assert message in einkorn("convert", "a", *words.split(), code=1).err
        assert files_in(".") == before
    einkorn("convert", "a", "b", "--overwrite")
    np.testing.assert_array_equal(stored("b"), DATA[0, 0])
    assert len(files_in("b")) == len(files_in("a"))


def test_a_killed_conversion_is_no_array_until_it_is_resumed(einkorn):
    data = np.random.default_rng(0).integers(256, size=(100, 64, 64), dtype=np.uint8)
    create("a", data, chunks=(1, 64, 64))
    memory = f"{8 * len(os.sched_getaffinity(0)) + 16}K"
    words = ["convert", "a", "b", "--memory", memory, "--chunks", "1,32,64"]
    marker = pathlib.Path("b/einkorn_convert.json")
    with subprocess.Popen(command(SLOW_COMMAND) + words) as job:
        wait_for(lambda: marker.exists() and json.loads(marker.read_text())["done"])
        job.kill()
    assert job.returncode == -signal.SIGKILL
    note = json.loads(marker.read_text())
    assert note["version"] == 1 and set(note) == {"version", "job", "done"}
    assert "conversion that was stopped" in einkorn("info", "b", code=1).err
    assert "another conversion" in einkorn(*words, "--codec", "gzip", code=1).err

    first = pathlib.Path("b/c/0/0/0").stat()
    assert "going on from an earlier run" in einkorn(*words).out
    assert pathlib.Path("b/c/0/0/0").stat().st_ino == first.st_ino
    np.testing.assert_array_equal(stored("b"), data)
    assert not marker.exists()


def test_convert_stays_within_its_memory(tmp_path):
    spec = spec_of(tmp_path / "a", "zarr3")
    layout = ts.ChunkLayout(chunk_shape=[4, 512, 512])
    codec = ts.CodecSpec({"driver": "zarr3", "codecs": ["zstd"]})
    array = ts.open(
        spec, create=True, dtype=ts.uint8, shape=[1024, 512, 512], chunk_layout=layout, codec=codec
    )
    array.result().write(1).result()
    script = f"""
        import re, einkorn.arrays, einkorn._cli.convert.convert_array
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        before = peak()
        os.chdir({str(tmp_path)!r})
        assert einkorn._cli.main(["convert", "a", "b", "--chunks=8,256,256", "--memory=32M"]) == 0
        print((peak() - before) >> 10)
    """
    assert int(run_script(script).split()[-1]) < 32
    assert np.all(stored(tmp_path / "b")[::97].read().result() == 1)


def test_the_memory_that_convert_asks_for_covers_a_strong_codec(einkorn):
    create("a", np.ones((8, 2048, 1024), np.uint8), chunks=(1, 2048, 1024))
    script = """
        import contextlib, io, re, einkorn.arrays, einkorn._cli.convert.convert_array
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        before, words = peak(), ["convert", "a", "b", "--codec=zstd:19", "--memory"]
        with contextlib.redirect_stderr(io.StringIO()) as refusal:
            assert einkorn._cli.main([*words, "24M"]) == 1
        asked = re.search(r"need --memory (\\d+)M", refusal.getvalue())[1]
        assert einkorn._cli.main([*words, asked + "M"]) == 0
        print((peak() - before) >> 10, asked)
    """
    used, asked = map(int, run_script(script).split()[-2:])
    assert 24 < used < asked


def test_every_store_is_taken(einkorn, gcs_url, s3_url, http_folder):
    folder, web = http_folder.path, http_folder.url
    create("a", shards=(8, 8, 16))
    einkorn("convert", "a", f"{gcs_url}v.n5")
    einkorn("convert", f"{gcs_url}v.n5", f"{s3_url}v/|zarr3:")
    einkorn("convert", f"{s3_url}v", folder / "v")
    einkorn("convert", f"{web}v", "b")
    np.testing.assert_array_equal(stored("b"), DATA)
    for url in (f"{gcs_url}v.n5", f"{s3_url}v/", f"{web}v"):
        assert einkorn("info", url, "--json").json()["shape"] == [9, 20, 30]
        assert einkorn("verify", url, "--json").json()["good_chunks"] == 18
        assert "nowhere" in einkorn("info", url.rstrip("/") + "nowhere", code=1).err


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.filterwarnings("ignore:The data type")
def test_convert_keeps_fixed_length_bytes(einkorn, zarr_format):
    made = zarr.create_array(
        "a", shape=[4], chunks=[2], dtype="S3", fill_value=b"ab", zarr_format=zarr_format
    )
    made[0] = b"rye"
    einkorn("convert", "a", "b")
    copy = zarr.open_array("b")
    assert copy[:].tolist() == [b"rye", b"ab", b"ab", b"ab"]
    assert np.array(copy.fill_value, "S3").tobytes() == b"ab\0"


def make_group(driver):
    group = ts.open_group("g", driver, create=True)
    group.attrs["title"] = "é"
    group.create_group("empty").attrs["note"] = [1]
    layout = ts.ChunkLayout(chunk_shape=[3, 20, 30])
    for name in ("raw/a", "raw/b"):
        group.create_array(name, dtype=DATA.dtype, shape=DATA.shape, chunk_layout=layout)[:] = DATA
    group.create_array("time", dtype=ts.int64, shape=[9])[:] = np.arange(9)
    group["time"].attrs["units"] = "days"
    return group


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(("driver", "version"), [("zarr3", 2), ("zarr", 3), ("n5", 3)])
def test_convert_takes_a_group(einkorn, driver, version):
    group = make_group(driver)
    if driver != "n5":
        group.consolidate()
    words = ["convert", "g", "h", f"--format=zarr{version}", "--chunks=2,5,5"]
    assert einkorn(*words, "--json").json()["arrays"] == ["raw/a", "raw/b", "time"]
    copy = zarr.open_group("h", use_consolidated=driver != "n5")
    assert (copy.metadata.zarr_format, dict(copy.attrs)) == (version, {"title": "é"})
    assert (copy["empty"].attrs["note"], copy["time"].attrs["units"]) == ([1], "days")
    assert (copy["raw/b"].chunks, copy["time"][:].tolist()) == ((2, 5, 5), list(range(9)))
    np.testing.assert_array_equal(stored("h/raw/b"), DATA)
    assert not list(pathlib.Path().rglob("*convert*"))

    before = files_in("h")
    assert "pass --overwrite" in einkorn(*words, code=1).err
    assert "raw/a: " in einkorn(*words, "--overwrite", "--codec=rot13", code=1).err
    assert "is left alone" in einkorn("convert", "g/time", "h", "--overwrite", code=1).err
    assert "no groups" in einkorn("convert", "g", "h", "--format=precomputed", code=2).err
    assert files_in("h") == before
    einkorn("convert", "g", "h", "--format=n5", "--overwrite")
    assert dict(ts.open_group("h").attrs) == {"n5": "4.0.0", "title": "é"}
    assert list(ts.open_group("h")) == ["empty", "raw", "time"]
    np.testing.assert_array_equal(stored("h/raw/a"), DATA)


def test_a_stopped_conversion_of_a_group_goes_on_after_its_last_whole_array(einkorn):
    make_group("zarr3")
    chunk = pathlib.Path("g/raw/b/c/1/0/0")
    whole = chunk.read_bytes()
    chunk.write_bytes(b"cut")
    assert "raw/b/c/1/0/0" in einkorn("convert", "g", "h", code=1).err
    assert "conversion that was stopped" in einkorn("info", "h", code=1).err
    chunk.write_bytes(whole)
    first = pathlib.Path("h/raw/a/c/0/0/0").stat()
    assert "going on from an earlier run" in einkorn("convert", "g", "h").out
    assert pathlib.Path("h/raw/a/c/0/0/0").stat().st_mtime_ns == first.st_mtime_ns
    for name in ("raw/a", "raw/b"):
        np.testing.assert_array_equal(stored(f"h/{name}"), DATA)


def test_a_conversion_that_goes_on_takes_nothing_from_before_its_source_changed(einkorn):
    group = make_group("zarr3")
    chunk = pathlib.Path("g/time/c/0")
    whole = chunk.read_bytes()
    chunk.write_bytes(b"cut")
    einkorn("convert", "g", "h", code=1)
    chunk.write_bytes(whole)
    changed = DATA.copy()
    group["raw/b"][:3], group["raw/b"][5] = changed[:3], changed[5] = 0, 7
    einkorn("convert", "g", "h")
    np.testing.assert_array_equal(stored("h/raw/a"), DATA)
    np.testing.assert_array_equal(stored("h/raw/b"), changed)


@pytest.mark.parametrize("is_group", [False, True])
@pytest.mark.parametrize("place", ["folder", "link", "current folder", "bucket"])
def test_overwrite_keeps_the_old_target_until_the_new_one_is_whole(
    einkorn, request, monkeypatch, is_group, place
):
    make_group("zarr3")
    source, inner = os.path.abspath("g" if is_group else "g/raw/b"), "raw/b" * is_group
    target = request.getfixturevalue("gcs_url") if place == "bucket" else os.path.abspath("h") + "/"
    if place == "link":
        os.mkdir("real"), os.symlink("real", "h")
    einkorn("convert", source, target, "--format=zarr2", "--chunks=4")
    if place == "current folder":
        monkeypatch.chdir("h")
    ts.open(target + inner).result()[...] = 1
    chunk = pathlib.Path(source, inner, "c/2/0/0")
    whole = chunk.read_bytes()
    chunk.write_bytes(b"cut")
    einkorn("convert", source, target, "--overwrite", code=1)
    assert np.all(np.array(ts.open(target + inner).result()) == 1)

    chunk.write_bytes(whole)
    einkorn("convert", source, target, "--overwrite")
    np.testing.assert_array_equal(ts.open(target + inner).result(), DATA)
    assert list(ts.KvStore.open(target).result()) == list(ts.KvStore.open(source + "/").result())
    assert not list(pathlib.Path(source).parents[0 if is_group else 2].rglob("*convert*"))
    assert place != "link" or os.path.islink("h")


@pytest.mark.parametrize("can_exchange", [True, False])
def test_overwrite_may_be_stopped_at_any_write_and_run_again(einkorn, monkeypatch, can_exchange):
    create("old", old := np.ones((4, 4), "u2"), "zarr", (2, 4))
    create("new", new := DATA[0, :6, :6], "zarr3", (3, 6))
    if not can_exchange:
        monkeypatch.setattr("einkorn._core.exchange_folders", lambda *_: False)
    start = ts.KvStore._start
    for stop in itertools.count():
        writes = itertools.count()

        def stop_once(store, work, *claims, stop=stop, writes=writes):
            if claims and store.url.startswith("file") and next(writes) == stop:
                raise KeyboardInterrupt
            (future := start(store, work, *claims)).exception()
            return future

        einkorn("convert", "old", target := f"target{stop}")
        with monkeypatch.context() as patched:
            patched.setattr(ts.KvStore, "_start", stop_once)
            code = main(["convert", "new", target, "--overwrite"])
        opened = ts.open(target)
        if can_exchange or opened.exception() is None:
            assert opened.result().read().result().tolist() in (old.tolist(), new.tolist())
        einkorn("convert", "new", target, "--overwrite")
        np.testing.assert_array_equal(stored(target), new)
        assert len(files_in(target)) == 3 and not list(pathlib.Path().rglob("*convert*"))
        if code == 0:
            break
    assert stop > 5
