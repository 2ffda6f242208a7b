"""Rechunking in bounded memory. NumPy is the oracle."""

import collections
import itertools
import os

import numpy as np
import pytest
from support.scripts import run_script
from support.stored_arrays import create, files_in

import einkorn.arrays as ts
from einkorn import _core, errors


def counted(data, chunk, origin=None):
    """An array over `data`, and how often each of its chunks is read or written."""
    counts, origin = collections.Counter(), origin or [0] * data.ndim

    def read(domain, out, _):
        counts[domain.origin] += 1
        out[...] = data[domain.index_exp]

    def write(domain, values, _):
        counts[domain.origin] += 1
        data[domain.index_exp] = values

    layout = ts.ChunkLayout(chunk_shape=chunk, grid_origin=origin)
    return ts.virtual_chunked(
        read, write, dtype=data.dtype, shape=data.shape, chunk_layout=layout
    ), counts


@pytest.mark.parametrize("seed", range(60))
def test_each_chunk_is_decoded_and_encoded_once(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30, rng.integers(1, 4)).tolist()
    data, out = rng.integers(1000, size=shape, dtype="i2"), np.zeros(shape, "i4")
    (source, reads), (target, writes) = (
        counted(
            it, rng.integers(1, 20, len(shape)).tolist(), rng.integers(-2, 3, len(shape)).tolist()
        )
        for it in (data, out)
    )
    ts.copy(source, target, memory_bytes=int(2 ** rng.uniform(6, 17))).result()
    np.testing.assert_array_equal(out, data)
    assert {*reads.values()} == {*writes.values()} == {1}


@pytest.mark.parametrize("seed", range(40))
def test_gaps_and_views_are_copied_over_what_was_there(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(5, 40, 3).tolist()
    driver = ["zarr3", "zarr", "n5"][seed % 3]
    fill = {"fill_value": seed % 2} if driver == "zarr3" else {}
    source = create("memory://", shape[::-1], rng.integers(1, 12, 3), **fill).T
    order = ts.ChunkLayout(chunk_shape=rng.integers(1, 25, 3), inner_order=[2, 1, 0])
    target = create("memory://", shape, driver=driver, chunk_layout=order)
    for array in source, source, target:
        corner = rng.integers(0, np.array(shape) - 3)
        array[tuple(slice(it, it + 3) for it in corner)] = rng.integers(1, 9, (3, 3, 3))
    ts.copy(source, target, memory_bytes=int(2 ** rng.uniform(10, 19))).result()
    np.testing.assert_array_equal(target.read().result(), source.read().result())


def test_a_huge_array_with_little_in_it_is_copied(tmp_path):
    source = create(tmp_path / "a", [10**6] * 3, [1, 100, 100])
    source[5, 7, 9], source[999_999, 500_000, 3] = 1, 2
    target = create(tmp_path / "b", [10**6] * 3, [64, 16, 16])
    ts.copy(source, target).result(timeout=60)
    assert target.vindex[[5, 999_999], [7, 500_000], [9, 3]].read().result().tolist() == [1, 2]
    assert len(files_in(tmp_path / "b")) == 3


def test_strings_scalars_and_empty_arrays_are_copied():
    words = np.array([[f"{y} {x}" for x in range(20)] for y in range(20)], object)
    source, target = (
        create("memory://", [20, 20], it, dtype="ustring") for it in ([1, 20], [20, 1])
    )
    source[...] = words
    ts.copy(source, target, memory_bytes=4000).result()
    np.testing.assert_array_equal(target.read().result(), words)
    ts.copy(ts.array(7), scalar := create("memory://", [], [])).result()
    assert scalar.read().result() == 7
    ts.copy(ts.array(np.zeros((0, 3), "i8")), create("memory://", [0, 3])).result()


def test_a_shift_within_one_array_goes_through_the_file():
    array = create("memory://", [50, 50], [7, 7])
    array[...] = data = np.arange(2500).reshape(50, 50)
    ts.copy(array[:47], array[3:], memory_bytes=2000).result()
    np.testing.assert_array_equal(array[3:].read().result(), data[:-3])


@pytest.mark.parametrize("memory", [3000, 30_000])
def test_it_goes_on_after_any_step(memory):
    data = np.arange(1, 6001).reshape(20, 30, 10)
    source, target = (
        create("memory://", data.shape, [1, 15, 10]),
        create("memory://", data.shape, [10, 2, 5]),
    )
    source[...] = data
    (whole := _core.Copy(memory, b"", 0)).start(source._native, target._native).wait(None)
    assert whole.steps > 4 and whole.done_bytes == whole.total_bytes
    unwritten = []
    for steps in range(whole.steps + 1):
        target[...] = 0
        _core.Copy(memory, b"", steps).start(source._native, target._native).wait(None)
        found = target.read().result()
        np.testing.assert_array_equal(found[found != 0], data[found != 0])
        unwritten.append(found == 0)
    assert not unwritten[0].any() and unwritten[-1].all()
    assert all((a <= b).all() and (a < b).any() for a, b in itertools.pairwise(unwritten))


def test_the_temporary_folder_is_checked_first(tmp_path):
    room = os.statvfs(tmp_path).f_bavail * os.statvfs(tmp_path).f_frsize
    side = int((room / 4) ** 0.5)
    layout = ts.ChunkLayout(chunk_shape=[1, side])
    source = ts.virtual_chunked(pytest.fail, dtype="i8", shape=[side, side], chunk_layout=layout)
    target = create(tmp_path / "b", [side, side], [side, 1])
    with pytest.raises(OSError, match=r"needs \d+ bytes for a temporary file"):
        ts.copy(source, target).result()
    with pytest.raises(errors.NotFoundError, match="absent"):
        ts.copy(source, target, temporary=tmp_path / "absent").result()
    with pytest.raises(errors.InvalidArgumentError, match="memory_bytes"):
        ts.copy(source, target, memory_bytes=0)


def test_an_error_ends_the_copy(tmp_path):
    (source := create(tmp_path, [40, 40], [1, 40]))[...] = 1
    (tmp_path / "c/17/0").write_bytes(b"cut")
    with pytest.raises(errors.CorruptDataError, match="c/17/0"):
        ts.copy(source, create("memory://", [40, 40], [40, 1]), memory_bytes=2000).result()


def test_memory_stays_near_the_bound(tmp_path):
    source = create(
        tmp_path / "a",
        [512, 1024, 1024],
        [1, 1024, 1024],
        dtype="uint8",
        codec=ts.CodecSpec({"driver": "zarr3", "codecs": ["zstd"]}),
    )
    source[...] = 1
    create(tmp_path / "b", source.shape, [512, 32, 32], dtype="uint8", codec=source.codec)
    grown = run_script(f"""
        import einkorn.arrays as ts
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        arrays, before = [ts.open("{tmp_path}/" + it).result() for it in "ab"], peak()
        ts.copy(*arrays, memory_bytes=64 << 20).result()
        print((peak() - before) >> 10)
    """)
    assert int(grown) < 96


def test_chunks_behind_a_link_are_no_gap(tmp_path):
    (source := create(tmp_path / "a", [8, 8], [2, 2]))[:4] = 5
    (tmp_path / "a/c/1").rename(tmp_path / "elsewhere")
    (tmp_path / "a/c/1").symlink_to(tmp_path / "elsewhere")
    ts.copy(source, target := create("memory://", [8, 8], [2, 8])).result()
    assert target.read().result().sum() == 5 * 32
