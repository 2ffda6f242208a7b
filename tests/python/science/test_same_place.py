"""A job knows its source in its target, and finds all its chunks, through any kind of store."""

import os

import fsspec
import numpy as np
import obstore.store
import pytest
import xarray as xr
import zarr

import einkorn.arrays as ts
from einkorn import errors
from einkorn._stores import adapter_for
from einkorn.xarray import to_zarr

pytestmark = pytest.mark.filterwarnings("ignore")
STORES = {
    "path": str,
    "zarr": zarr.storage.LocalStore,
    "wrapped": lambda path: zarr.storage.WrapperStore(zarr.storage.LocalStore(path)),
    "fsspec": lambda path: fsspec.get_mapper(str(path)),
    "zarr over fsspec": lambda path: zarr.storage.FsspecStore.from_url(f"local://{path}"),
    "url": lambda path: f"local://{path}",
    "obstore": obstore.store.LocalStore,
}


@pytest.fixture(params=STORES)
def store_at(request):
    return STORES[request.param]


def test_an_image_keeps_the_level_that_it_is_made_of(tmp_path, store_at):
    ts.write_multiscale(ts.array(np.full((4, 4), 7, "u1")), tmp_path, levels=2).result()
    first, second = (ts.open(store_at(tmp_path / level)).result() for level in "01")
    with pytest.raises(errors.InvalidArgumentError, match="among what would be replaced"):
        ts.write_multiscale(second, tmp_path, levels=2, overwrite=True).result()
    image = ts.write_multiscale(first, tmp_path, levels=3, overwrite=True).result()
    assert [np.unique(level.read().result()).tolist() for level in image] == [[7]] * 3


def test_a_copy_onto_itself_reads_first(tmp_path, store_at):
    zarr.create_array(tmp_path, data=(values := np.arange(1000)), chunks=(10,))
    source, target = ts.open(store_at(tmp_path)).result(), ts.open(tmp_path).result()
    ts.copy(source[999::-1].translate_to[0], target, memory_bytes=1000).result()
    np.testing.assert_array_equal(target.read().result(), values[::-1])


def test_chunks_in_a_linked_folder_are_no_gaps(tmp_path, store_at):
    zarr.create_array(tmp_path / "a", data=np.full((4, 4), 7, "u1"), chunks=(2, 2))
    os.rename(tmp_path / "a/c/1", tmp_path / "other_disk")
    os.symlink("../../other_disk", tmp_path / "a/c/1")
    source = ts.open(store_at(tmp_path / "a")).result()
    assert (ts.write_multiscale(source, "memory://", levels=1).result()[0].np[...] == 7).all()


def test_links_in_a_circle_end_a_listing(tmp_path):
    (tmp_path / "value").write_bytes(b"1")
    for name in "ab":
        os.symlink(".", tmp_path / name)
    store = ts.KvStore.from_python(fsspec.get_mapper(str(tmp_path)))
    assert store.list().result() == [b"a", b"b", b"value"]


@pytest.mark.parametrize("engine", ["einkorn", "zarr"])
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_data_set_is_written_over_its_own_store(tmp_path, engine, in_memory):
    store = zarr.storage.MemoryStore() if in_memory else zarr.storage.LocalStore(tmp_path)
    to_zarr(data := xr.Dataset({"a": ("t", np.arange(3.0))}), store)
    to_zarr(xr.open_dataset(store, engine=engine), store, mode="w")
    with pytest.raises(errors.InvalidArgumentError, match="would first remove"):
        to_zarr(xr.open_dataset(store, engine=engine, chunks={}) + 1, store, mode="w")
    xr.testing.assert_identical(xr.open_dataset(store, engine="zarr"), data)


class S3FileSystem(fsspec.AbstractFileSystem):
    """It has the schemes of s3fs's."""

    protocol = ("s3", "s3a")


class GCSFileSystem(fsspec.AbstractFileSystem):
    """It has the schemes of gcsfs's."""

    protocol = ("gs", "gcs")


@pytest.mark.parametrize("prefix", ["", "run/a.zarr"])
@pytest.mark.parametrize(
    ("scheme", "make"),
    [
        ("s3", lambda it: obstore.store.S3Store("bucket", prefix=it or None, skip_signature=True)),
        ("gs", lambda it: obstore.store.GCSStore("bucket", prefix=it or None, skip_signature=True)),
        ("s3", lambda it: S3FileSystem().get_mapper(f"s3a://bucket/{it}")),
        ("gs", lambda it: GCSFileSystem().get_mapper(f"gcs://bucket/{it}")),
    ],
)
def test_a_bucket_is_known_by_its_url(scheme, make, prefix):
    expected = f"{scheme}://bucket/{prefix}".rstrip("/") + "/"
    assert adapter_for(make(prefix), False).locate() == expected.encode()
