"""What a spec says before it is opened, beside TensorStore."""

import numpy as np
import pytest
import tensorstore

import einkorn.arrays as ts

GRID = {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2, 3]}}}
METADATA = {
    "zarr": [
        {},
        {"shape": [4, 5]},
        {"dtype": "<u2", "chunks": [2, 3]},
        {"dtype": "|S3", "shape": [4, 5]},
        {"dtype": "<u2", "shape": [4, 5], "order": "F", "fill_value": 3, "compressor": None},
        {"compressor": {"id": "zlib"}},
    ],
    "zarr3": [
        {},
        {"shape": [4, 5]},
        {"dimension_names": ["x", "y"]},
        {"data_type": "uint8", **GRID},
        {"data_type": "int8", "fill_value": 3, "shape": [4, 5], "codecs": ["zstd"]},
        {"shape": [4, 5], "attributes": {"dimension_units": ["4nm", None]}},
    ],
    "n5": [
        {"dimensions": [4, 5]},
        {"dataType": "uint8"},
        {"axes": ["x", "y"], "units": ["nm", "nm"], "resolution": [2, 3]},
        {"blockSize": [2, 3], "compression": {"type": "gzip"}},
    ],
}
VOLUME = {"driver": "neuroglancer_precomputed"}
SCALE = {"size": [4, 5, 6], "voxel_offset": [1, 2, 3], "resolution": [1, 2, 3], "encoding": "raw"}
SPECS = [
    *({"driver": name, "metadata": each} for name, all_of in METADATA.items() for each in all_of),
    {"driver": "zarr", "rank": 2},
    {"driver": "zarr3", "dtype": "uint8", "schema": {"domain": {"shape": [4, 5]}}},
    VOLUME,
    VOLUME | {"scale_metadata": SCALE | {"chunk_size": [2, 2, 2]}},
    VOLUME | {"scale_metadata": {"chunk_size": [2, 2, 2], "sharding": None}},
    VOLUME | {"multiscale_metadata": {"num_channels": 2, "data_type": "uint8"}},
]


@pytest.mark.parametrize("json", SPECS, ids=str)
def test_partial_metadata_gives_a_partial_schema(json):
    ours, theirs = ts.Spec(json), tensorstore.Spec(json)
    assert ours.schema.to_json() == theirs.schema.to_json()
    assert repr((ours.domain, ours.dtype)) == repr((theirs.domain, theirs.dtype))


def test_metadata_that_disagrees_with_the_schema_is_refused():
    spec = ts.Spec({"driver": "n5", "dtype": "int8", "metadata": {"dataType": "uint8"}})
    with pytest.raises(ValueError, match="uint8 and int8"):
        _ = spec.schema


def test_the_dtype_says_what_the_objects_of_zarr_v2_are():
    spec = ts.Spec({"driver": "zarr", "dtype": "ustring", "metadata": {"dtype": "|O"}})
    assert spec.dtype == ts.ustring and spec.codec.to_json()["filters"] == [{"id": "vlen-utf8"}]


@pytest.mark.parametrize("driver", ["zarr", "zarr3", "n5"])
def test_a_spec_with_its_defaults_opens_the_same_array(tmp_path, driver):
    json = {"driver": driver, "kvstore": f"file://{tmp_path}/"}
    theirs = tensorstore.open(json, create=True, dtype="uint8", shape=[3]).result()
    theirs.write(7).result()
    full = ts.open(json).result().spec().to_json(include_defaults=True)
    assert full == theirs.spec().to_json(include_defaults=True)
    assert np.array(ts.open(full).result()).tolist() == [7, 7, 7]
    unchecked = ts.Spec(json | {"recheck_cached": False}).to_json(include_defaults=True)
    assert unchecked["recheck_cached_data"] is unchecked["recheck_cached_metadata"] is False


@pytest.mark.parametrize("url", ["memory://", "http://127.0.0.1:9/a", "gs://abc/a", "s3://abc/a"])
def test_the_defaults_of_a_store(url):
    full = ts.KvStore.Spec(url).to_json(include_defaults=True)
    assert full == tensorstore.KvStore.Spec(url).to_json(include_defaults=True)
    assert ts.KvStore.open(full).result().url == url


@pytest.mark.parametrize(
    "index", ["", "[1, 1:3]", ".T", "[[2, 0], ::2]", "[None]", "[1:2, ::-1]", "[2, 3]"]
)
def test_the_spec_of_a_view_in_memory_has_only_its_elements(index):
    data = np.arange(12).reshape(3, 4)
    ours, theirs = (eval("a" + index, {"a": each.array(data)}) for each in (ts, tensorstore))
    assert ours.spec().to_json() == theirs.spec().to_json()
    np.testing.assert_array_equal(ts.open(ours.spec()).result(), theirs, strict=True)


def test_a_large_array_in_memory_prints_only_its_edges():
    rows = np.lib.stride_tricks.sliding_window_view(np.arange(2 * 10**5), 10**5)
    array = ts.array(rows)
    assert "[0, 1, 2, '...', 99997, 99998, 99999]," in repr(array)
    assert "'array': [12, 13]," in str(array[5, 7:9])
    for view in (array.astype("float32"), ts.stack([array] * 2), array[::2]):
        assert len(repr(view)) < 3000
