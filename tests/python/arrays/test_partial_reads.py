"""A small read of a large uncompressed chunk fetches only a small part of its file."""

import pathlib
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorstore

import einkorn.arrays as ts
from einkorn import errors

CHUNK = [128, 64, 128, 2]
DATA = np.random.default_rng(0).integers(1, 2**16, (200, 64, 128, 2), np.uint16)
CHUNK_BYTES = 2 * np.prod(CHUNK)
BIG_ENDIAN = {"metadata": {"codecs": [{"name": "bytes", "configuration": {"endian": "big"}}]}}


def store(path, driver="zarr3", shards=None, order=None, **members):
    spec = {"driver": driver, "kvstore": f"file://{path}/", **members}
    layout = tensorstore.ChunkLayout(
        read_chunk_shape=CHUNK, write_chunk_shape=shards or CHUNK, inner_order=order
    )
    tensorstore.open(
        spec, create=True, dtype=DATA.dtype, shape=DATA.shape, chunk_layout=layout
    ).result().write(DATA).result()
    return ts.open(spec).result()


def bytes_read_for(view):
    def so_far():
        return int(pathlib.Path("/proc/self/io").read_text().split()[1])

    before = so_far()
    view.read().result()
    return so_far() - before


def random_term(rng, size):
    start = rng.randrange(size)
    terms = [start, slice(start, min(size, start + 3)), slice(start, None, 50), slice(None)]
    return rng.choice([*terms, slice(None, None, -61), rng.choices(range(size), k=2)])


@pytest.mark.parametrize(
    ("options", "is_raw"),
    [
        ({}, True),
        ({"shards": [256, 64, 128, 2]}, True),
        ({"order": [2, 0, 3, 1]}, True),
        ({"driver": "zarr", "metadata": {"compressor": None, "order": "F"}}, True),
        ({"driver": "neuroglancer_precomputed"}, True),
        (BIG_ENDIAN, False),
    ],
)
def test_any_view_gets_its_elements_from_few_bytes(tmp_path, options, is_raw):
    array, rng = store(tmp_path, **options), random.Random(0)
    corners = array[[0, 127, 5], [0, 63, 9], [0, 127, 77], [0, 1, 1]]
    for view in (array[5:7, 6:8, 7:9, 1], corners):
        assert (bytes_read_for(view) < CHUNK_BYTES / 20) == is_raw
    for _ in range(100):
        keys = [tuple(random_term(rng, size) for size in DATA.shape) for _ in range(2)]
        keys = keys[: rng.randint(1, 2)]
        with ts.Batch() as batch:
            reads = [array.np._view(key).read(batch=batch) for key in keys]
        for key, read in zip(keys, reads, strict=True):
            np.testing.assert_array_equal(read.result(), DATA[key], str(key), strict=True)


@pytest.mark.parametrize("shards", [None, [256, 64, 128, 2]])
def test_the_parts_of_a_chunk_are_of_one_version(tmp_path, shards):
    array = store(tmp_path, shards=shards, context={"file_io_sync": False})
    array[:128] = 1
    corners = array[[0, 40, 80, 127], 0, 0, 0]
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [array[:128].write(n).result() for n in range(2, 60)])
        while not writing.done():
            assert len(set(corners.read().result())) == 1
        writing.result()


def test_a_checksum_still_covers_a_small_read(tmp_path):
    array = store(tmp_path, metadata={"codecs": ["bytes", "crc32c"]})
    with open(tmp_path / "c/0/0/0/0", "r+b") as file:
        file.seek(CHUNK_BYTES // 2)
        file.write(bytes(8))
    with pytest.raises(errors.CorruptDataError, match="checksum"):
        array[0, 0, 0, 0].read().result()


def test_a_field_a_missing_chunk_and_a_cut_one(tmp_path):
    metadata = {"dtype": [["a", "|u1"], ["b", "<u2"]], "shape": [2**18], "chunks": [2**17]}
    spec = {"driver": "zarr", "kvstore": f"file://{tmp_path}/", "field": "b"}
    spec["metadata"] = metadata | {"compressor": None}
    tensorstore.open(spec, create=True).result()[70_000:70_002] = [7, 8]
    array = ts.open(spec).result()
    assert np.array(array[[70_001, 70_000, 200_000]]).tolist() == [8, 7, 0]
    (tmp_path / "0").write_bytes((tmp_path / "0").read_bytes()[:-1])
    with pytest.raises(errors.CorruptDataError, match="chunk"):
        array[0].read().result()


def test_reads_in_flight_of_one_chunk_see_each_earlier_write(tmp_path):
    layout = ts.ChunkLayout(chunk_shape=[8, 256, 256])
    spec = {"driver": "zarr", "kvstore": f"file://{tmp_path}/"}
    array = ts.open(
        spec, create=True, dtype="int32", shape=[16, 256, 256], chunk_layout=layout
    ).result()
    earlier = []
    for value in range(1, 20):
        array[...] = value + np.arange(16, dtype="i4")[:, None, None]
        reads = [array[z].read() for z in range(16)]
        assert [int(reads[z].result().max()) for z in (0, 15)] == [value, value + 15]
        earlier += reads
    assert all(np.ptp(read.result()) == 0 for read in earlier)


def test_a_small_read_of_large_cached_chunks_is_done_at_once_and_current(tmp_path):
    spec = {"driver": "zarr", "kvstore": f"file://{tmp_path}/"}
    layout = ts.ChunkLayout(chunk_shape=[512, 512])
    writer = ts.open(spec, create=True, dtype=ts.int32, shape=[512, 1024], chunk_layout=layout)
    context = ts.Context({"cache_pool": {"total_bytes_limit": 10**8}})
    writer.result().write(1).result()
    patch = ts.open(spec, context=context).result()[:2, 511:513]
    assert patch.read().result().tolist() == [[1, 1], [1, 1]]
    writer.result()[0, 512] = 2
    again = patch.read()
    assert again.done() and again.result().tolist() == [[1, 2], [1, 1]]
