"""Arrays as netCDF, GDAL, z5 and zarr-python store them. Reading needs only what decoding needs."""

import json
import zlib

import numcodecs
import numpy as np
import pytest

import einkorn.arrays as ts
from einkorn import errors

DATA = np.arange(600, dtype="<u2")
BLOSC = numcodecs.Blosc("lz4", shuffle=2)
BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def stored(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
    return ts.open(f"file://{folder}/").result()


def in_v2(folder, chunk, **members):
    metadata = {"zarr_format": 2, "shape": [700], "chunks": [600], "dtype": "<u2", "order": "C"}
    metadata |= {"fill_value": 0, "compressor": None, "filters": None}
    return stored(folder, {".zarray": metadata | members, "0": bytes(chunk)})


def in_v3(folder, chunk, size=600, **members):
    metadata = {"zarr_format": 3, "node_type": "array", "shape": [size], "data_type": "uint16"}
    metadata |= {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [size]}}}
    metadata |= {"chunk_key_encoding": {"name": "default"}, "fill_value": 0}
    return stored(folder, {"zarr.json": metadata | members, "c/0": bytes(chunk)})


def assert_reads_and_writes(array):
    np.testing.assert_array_equal(array[:600], DATA)
    array[3] = 9
    np.testing.assert_array_equal(ts.open(array.kvstore.url).result()[2:5], [2, 9, 4])


@pytest.mark.parametrize(
    ("compressor", "chunk"),
    [
        ({"id": "zlib", "level": "3"}, zlib.compress(DATA)),
        ({"id": "zlib", "level": 11}, zlib.compress(DATA)),
        ({"id": "zstd", "level": 30}, numcodecs.Zstd().encode(DATA)),
        ({"id": "bz2", "level": "0"}, numcodecs.BZ2().encode(DATA)),
        (BLOSC.get_config() | {"shuffle": "BIT"}, BLOSC.encode(DATA)),
        (
            BLOSC.get_config() | {"clevel": "5", "blocksize": "0", "shuffle": "2"},
            BLOSC.encode(DATA),
        ),
        (BLOSC.get_config(), BLOSC.encode(DATA) + bytes(16)),
    ],
    ids=range(7),
)
def test_a_setting_for_writing_does_not_block_version_2(tmp_path, compressor, chunk):
    assert_reads_and_writes(in_v2(tmp_path, chunk, compressor=compressor))


@pytest.mark.parametrize("level", [30, "3"])
def test_a_setting_for_writing_does_not_block_version_3(tmp_path, level):
    codecs = [BYTES, {"name": "zstd", "configuration": {"level": level, "checksum": False}}]
    assert_reads_and_writes(in_v3(tmp_path, numcodecs.Zstd().encode(DATA), codecs=codecs))


def test_a_new_array_must_give_valid_settings():
    spec = {
        "driver": "zarr",
        "kvstore": "memory://",
        "metadata": {"compressor": {"id": "zstd", "level": 30}},
    }
    with pytest.raises(errors.InvalidArgumentError, match="level"):
        ts.open(spec, create=True, dtype="u1", shape=[1]).result()


def test_a_fill_value_in_quotes_is_its_number(tmp_path):
    assert in_v2(tmp_path, DATA, fill_value="7")[650].read().result() == 7


def test_version_3_needs_no_codecs(tmp_path):
    assert_reads_and_writes(in_v3(tmp_path, DATA))


def test_an_empty_array_may_have_empty_chunks(tmp_path):
    assert in_v3(tmp_path, b"", size=0, codecs=[BYTES]).read().result().shape == (0,)


def test_a_cut_blosc_chunk_is_still_refused(tmp_path):
    with pytest.raises(errors.CorruptDataError):
        in_v2(tmp_path, BLOSC.encode(DATA)[:-1], compressor=BLOSC.get_config()).read().result()
