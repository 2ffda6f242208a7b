"""How arrays are cut into Zarr arrays, chunks and strips."""

import itertools
import pathlib
import shutil

import numpy as np
import pytest
import tensorstore
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from support.servers.proxy import Proxy

from einkorn import _core, errors
from einkorn._checkpoint.places import open_place
from einkorn._cli import main
from einkorn.checkpoint import describe, read_metadata, restore, save


def save_in_shards(path, array, edges):
    """`edges` are those along each dimension, with both ends."""
    boxes = list(itertools.product(*map(itertools.pairwise, edges)))
    snapshot, shards = _core.Snapshot(0, 1), _core.ShardList.of([(box, [0]) for box in boxes])
    for number in snapshot.add_array("tree", "w", array.dtype.name, array.shape, shards):
        part = array[tuple(itertools.starmap(slice, boxes[number]))]
        memory = _core.Memory.view(
            part, part.ctypes.data, part.dtype.name, part.shape, part.strides
        )
        snapshot.give_shard(0, number, memory, False)
    description = {"tree": {"type": "array", "number": 0}, "metadata": {}}
    future = snapshot.save(open_place(path), description, False, 1, None, None)
    future.wait(None)
    future.value()


def read_box(path, box):
    reader = _core.CheckpointReader.open(open_place(path), None)
    return reader.read_regions([(0, box)])[0].tobytes()


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_each_run_of_uneven_shards_is_a_zarr_array(tmp_path):
    array = counting(1001, 8)
    save_in_shards(tmp_path, array, [[0, 251, 501, 751, 1001], [0, 8]])
    info = describe(tmp_path)
    assert info.path is None and len(list(tmp_path.rglob("c.*"))) == 4
    assert [piece[:2] for piece in info.pieces] == [((0, 0), (251, 8)), ((251, 0), (750, 8))]
    parts = [
        tensorstore.open(f"file://{path}|zarr3:").result().read().result()
        for *_, path in info.pieces
    ]
    np.testing.assert_array_equal(np.concatenate(parts), array)
    assert main(["verify", str(tmp_path)]) == 0


def test_a_sample_of_version_2_comes_back(tmp_path):
    shutil.unpack_archive(pathlib.Path(__file__).with_name("checkpoint_version_2.zip"), tmp_path)
    np.testing.assert_array_equal(restore(tmp_path / "pieces"), counting(11, 2))
    for host in range(2):
        got = restore(tmp_path / "strips", from_host=host)
        np.testing.assert_equal(
            got, {"w": counting(512, 64) % 3, "own": np.full(2, host), "host": host}
        )
    assert read_metadata(tmp_path / "strips") == {"run": "sample"}


def test_a_short_last_shard_needs_no_array_of_its_own(tmp_path):
    save_in_shards(tmp_path, counting(1001), [[0, 251, 502, 753, 1001]])
    assert (describe(tmp_path).pieces, describe(tmp_path).chunk_shape) == ((), (251,))


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=4), min_size=1, max_size=3),
    st.data(),
)
def test_any_shards_restore_in_any_region(tmp_path_factory, sides, data):
    path, edges = tmp_path_factory.mktemp("grid"), [[0, *itertools.accumulate(it)] for it in sides]
    array = counting(*(it[-1] for it in edges))
    save_in_shards(path, array, edges)
    np.testing.assert_array_equal(restore(path), array)
    box = [tuple(sorted(data.draw(st.integers(0, size)) for _ in range(2))) for size in array.shape]
    assert read_box(path, box) == array[tuple(itertools.starmap(slice, box))].tobytes()
    assert len(list(path.rglob("c.*"))) <= np.prod([4 * len(it) for it in sides])


@pytest.mark.parametrize("shape", [(256, 1024), (300, 1031), (300_007,), (3, 90, 1200)])
def test_strips_are_plain_zarr_and_are_read_one_by_one(tmp_path, shape):
    array = counting(*shape)
    save(tmp_path, array).result()
    path = describe(tmp_path).path
    theirs = zarr.open_array(path, mode="r")
    assert theirs.shards[-1] >= 15 * theirs.chunks[-1] and np.prod(theirs.chunks) * 4 >= 64 << 10
    np.testing.assert_array_equal(theirs[...], array)
    np.testing.assert_array_equal(tensorstore.open(f"file://{path}|zarr3:").result(), array)
    for columns in [
        (0, shape[-1] // 8),
        (shape[-1] // 3, shape[-1] // 2),
        (shape[-1] - 1, shape[-1]),
    ]:
        box = [(0, size) for size in shape[:-1]] + [columns]
        before = int(pathlib.Path("/proc/self/io").read_text().split()[1])
        assert read_box(tmp_path, box) == array[..., slice(*columns)].tobytes()
        assert (
            int(pathlib.Path("/proc/self/io").read_text().split()[1]) - before < 0.3 * array.nbytes
        )


def test_damage_anywhere_in_a_file_of_strips_is_found(tmp_path):
    save(tmp_path, counting(256, 1024)).result()
    [file] = tmp_path.rglob("c.*")
    whole = file.read_bytes()
    for offset in (0, 65536, len(whole) // 2, len(whole) - 100, len(whole) - 1):
        file.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :])
        with pytest.raises(errors.CorruptDataError, match=r"c\.0\.0"):
            restore(tmp_path)


def test_a_reader_by_columns_asks_a_server_for_one_range_of_a_file(
    gcs_url, gcs_server, monkeypatch
):
    array, sizes = counting(256, 1024), []

    async def record(request, forward):
        response = await forward(request)
        sizes.append(len(response.body))
        return response

    save(gcs_url, array).result()
    with Proxy(gcs_server.url) as proxy:
        monkeypatch.setenv("TENSORSTORE_GCS_HTTP_URL", proxy.url)
        proxy.inject(record, lambda request: "c.0.0" in request.target)
        assert read_box(gcs_url, [(0, 256), (128, 256)]) == array[:, 128:256].tobytes()
    assert sizes == [array.nbytes // 8 + 8]
