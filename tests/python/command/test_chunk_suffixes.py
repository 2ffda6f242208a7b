"""Precomputed chunks that are compressed whole, under the names that cloud-volume gives them."""

import os
import pathlib

import numcodecs
import numpy as np
import pyarrow
import pytest
from support.servers.proxy import Proxy

import einkorn.arrays as ts


class Brotli:
    encode = staticmethod(lambda data: pyarrow.compress(data, "brotli", asbytes=True))
    decode = staticmethod(lambda data: pyarrow.decompress(data, 64, "brotli", asbytes=True))


CODECS = {
    "": numcodecs.Shuffle(1),
    ".gz": numcodecs.GZip(),
    ".br": Brotli,
    ".zstd": numcodecs.Zstd(),
    ".xz": numcodecs.LZMA(),
    ".bz2": numcodecs.BZ2(),
}


def make_volume(folder, suffixes, resolution=1):
    """A chunk for each suffix, and none for a None. Returns the voxels."""
    data = np.random.default_rng(0).integers(1, 255, (4 * len(suffixes), 4, 4, 1), np.uint8)
    scale = {"key": f"s{resolution}", "resolution": [resolution] * 3, "chunk_size": [4] * 3}
    spec = {"driver": "neuroglancer_precomputed", "kvstore": str(folder), "scale_metadata": scale}
    ts.open(spec, create=True, dtype="uint8", shape=data.shape).result()
    os.mkdir(f"{folder}/s{resolution}")
    for at, suffix in zip(range(0, len(data), 4), suffixes, strict=True):
        if suffix is None:
            data[at : at + 4] = 0
        else:
            packed = CODECS[suffix].encode(data[at : at + 4].tobytes("F"))
            pathlib.Path(f"{folder}/s{resolution}/{at}-{at + 4}_0-4_0-4{suffix}").write_bytes(
                packed
            )
    return data


def chunks_in(folder):
    """By where each begins: its suffix and its bytes."""
    paths = [path for path in pathlib.Path(folder, "s1").iterdir() if path.is_file()]
    chunks = {
        int(path.name.partition("-")[0]): (
            path.suffix,
            bytes(CODECS[path.suffix].decode(path.read_bytes())),
        )
        for path in paths
    }
    assert len(chunks) == len(paths)
    return chunks


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_write_keeps_each_chunks_suffix_and_gives_a_new_one_its_scales(
    tmp_path, suffix, in_transaction
):
    suffixes = [None, *CODECS, suffix, suffix, None]
    data = make_volume(tmp_path, suffixes)
    transaction = ts.Transaction(atomic=True) if in_transaction else None
    array = ts.open(tmp_path, transaction=transaction).result()
    array[:, 1] = data[:, 1] = 7
    array[4:12] = data[4:12] = 9
    array[28:32] = data[28:32] = 0
    np.testing.assert_array_equal(array, data)
    if transaction:
        transaction.commit_sync()
    assert chunks_in(tmp_path) == {
        4 * i: (suffix if own is None else own, data[4 * i : 4 * i + 4].tobytes("F"))
        for i, own in enumerate(suffixes)
        if i != 7
    }


def test_they_are_read_from_a_server_with_one_request_once_the_suffix_is_known(
    http_folder, web_root
):
    data = make_volume(http_folder.path, [*CODECS, None, ".xz", ".xz"])
    with Proxy(web_root.url) as proxy:
        array = ts.open(f"{proxy.url}/{http_folder.path.name}/").result()
        np.testing.assert_array_equal(array, data)
        array[28:32].read().result()
        proxy.clear()
        np.testing.assert_array_equal(array[28:], data[28:])
        assert len(proxy.requests) == 2


def test_verify_reads_every_scale_and_reports_twins_which_a_write_removes(einkorn):
    data = make_volume("a", [".br", ""])
    make_volume("a", [".xz"], 2)
    assert einkorn("verify", "a", "--json").json()["good_chunks"] == 3
    pathlib.Path("a/s1/4-8_0-4_0-4.br").write_bytes(Brotli.encode(bytes(64)))
    pathlib.Path("a/s2/0-4_0-4_0-4.xz").write_bytes(b"cut")
    said = einkorn("verify", "a", code=1).out
    assert "4-8_0-4_0-4 and 4-8_0-4_0-4.br" in said and "s2/0-4_0-4_0-4" in said
    array = ts.open("a").result()
    np.testing.assert_array_equal(array, data)
    array[5, 0, 0] = data[5, 0, 0] = 1
    assert chunks_in("a")[4] == ("", data[4:].tobytes("F"))
