"""TIFF stacks. tifffile.imread is the oracle."""

import pickle

import numpy as np
import pytest
import tifffile

import einkorn.arrays as ts
from einkorn import errors

GREY = {"photometric": "minisblack"}
LAYOUTS = {
    "plain": ((5, 33, 47), "u2", {}),
    "big-endian": ((5, 33, 47), "f4", {"byteorder": ">", "bigtiff": True}),
    "one row": ((47,), "i1", {}),
    "last of one": ((5, 33, 47, 1), "u1", {}),
    "rgb": ((2, 33, 47, 3), "u1", {"photometric": "rgb"}),
    "planar": ((2, 3, 33, 47), "u2", {"photometric": "rgb", "planarconfig": "separate"}),
    "bits": ((5, 33, 47), "?", {}),
    "strips": ((5, 33, 47), "u2", {"compression": "lzw", "predictor": True, "rowsperstrip": 8}),
    "tiles": ((5, 33, 47), "f8", {"compression": "zstd", "tile": (16, 32), "byteorder": ">"}),
    "plain tiles": ((5, 33, 47), "u2", {"tile": (16, 16)}),
    "volume tiles": ((5, 33, 47), "u2", {"tile": (4, 16, 16), "volumetric": True}),
    "jpeg": ((33, 47, 3), "u1", {"compression": "jpeg"}),
    "bands": ((2, 1501, 1499), "u2", GREY),
    "one page of imagej": ((2, 5, 33, 47), "u2", {"imagej": True, "truncate": True}),
    "ome": ((2, 5, 33, 47), "u2", {"ome": True}),
}


def noise(shape, dtype="u2", seed=0):
    return (
        np.random.default_rng(seed).integers(2 if dtype == "?" else 100, size=shape).astype(dtype)
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_is_read(tmp_path, name):
    shape, dtype, options = LAYOUTS[name]
    tifffile.imwrite(path := tmp_path / "a.tif", noise(shape, dtype), **options)
    expected, memory = tifffile.imread(path), ts.KvStore.open("memory://a.tif").result()
    memory[""] = path.read_bytes()
    for array in pickle.loads(pickle.dumps(ts.open_tiff(path))), ts.open_tiff(memory):
        assert (array.shape, array.dtype, array.mode) == (expected.shape, expected.dtype, "r")
        np.testing.assert_array_equal(array.read().result(), expected)
        np.testing.assert_array_equal(array.np[..., 1::3], expected[..., 1::3])


def test_uncompressed_pages_that_lie_apart_need_no_decoder(tmp_path, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for plane in (data := noise((6, 20, 30))):
            file.write(plane, metadata=None, rowsperstrip=3)
    monkeypatch.delattr(tifffile.TiffPage, "decode")
    np.testing.assert_array_equal(ts.open_tiff(tmp_path / "a.tif").read().result(), data)


def test_labels_and_units_come_from_ome_and_imagej(tmp_path):
    data = noise((2, 5, 3, 20, 30))
    sizes = {
        "PhysicalSizeX": 0.5,
        "PhysicalSizeY": 250,
        "PhysicalSizeYUnit": "nm",
        "TimeIncrement": 3,
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata={"axes": "TZCYX"} | sizes, **GREY)
    facts = {"axes": "TZCYX", "unit": "micron", "spacing": 2.5, "finterval": 3}
    tifffile.imwrite(tmp_path / "b.tif", data, imagej=True, resolution=(2, 4), metadata=facts)
    ome, imagej = ts.open_tiff(tmp_path / "a.ome.tif"), ts.open_tiff(tmp_path / "b.tif")
    assert ome.domain.labels == imagej.domain.labels == tuple("tzcyx")
    assert list(map(str, ome.dimension_units)) == ["3 s", "None", "None", "250 nm", "0.5 um"]
    assert list(map(str, imagej.dimension_units)) == ["3 s", "2.5 um", "None", "0.25 um", "0.5 um"]


def test_a_series_and_a_level_are_chosen(tmp_path):
    data, sizes = noise((64, 64)), {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        file.write(noise((7, 9)))
        file.write(data, subifds=1, tile=(16, 16), compression="zlib", metadata=sizes)
        file.write(data[::2, ::2], subfiletype=1, tile=(16, 16), compression="zlib")
    np.testing.assert_array_equal(ts.open_tiff(path, series=1).read().result(), data)
    level = ts.open_tiff(path, series=1, level=1)
    np.testing.assert_array_equal(level.read().result(), data[::2, ::2])
    assert level.dimension_units == (ts.Unit("1 um"),) * 2
    with pytest.raises(errors.OutOfRangeError, match="no series 2"):
        ts.open_tiff(path, series=2)


def test_files_are_stacked(tmp_path, http_folder):
    data = noise((12, 6, 7))
    for z, plane in enumerate(data):
        tifffile.imwrite(
            http_folder.path / f"z{z}.tif", plane, compression="zlib" if z % 2 else None
        )
    np.testing.assert_array_equal(ts.open_tiff(http_folder.path / "z*.tif").read().result(), data)
    urls = [f"{http_folder.url}z{z}.tif" for z in (3, 0)]
    np.testing.assert_array_equal(ts.open_tiff(urls).read().result(), data[[3, 0]])
    assert ts.open_tiff(http_folder.path / "z11*").shape == (1, 6, 7)
    tifffile.imwrite(http_folder.path / "z5.tif", noise((6, 8)))
    with pytest.raises(errors.InvalidArgumentError, match=r"z5\.tif.*\(6, 8\)"):
        ts.open_tiff(http_folder.path / "z*.tif")
    with pytest.raises(errors.NotFoundError, match="absent"):
        ts.open_tiff(tmp_path / "absent.tif")


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"imagej": True}, {"ome": True}], ids=str
)
@pytest.mark.parametrize("kept", [0, 0.1, 0.55, 0.9])
def test_a_file_that_is_cut_is_named(tmp_path, options, kept):
    tifffile.imwrite(path := tmp_path / "a.tif", noise((6, 100, 100)), **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(errors.CorruptDataError, match=r"a\.tif"):
        ts.open_tiff(path).read().result()


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_file_that_is_written_over_is_refused(tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", noise((6, 50, 50)), compression=compression)
    array = ts.open_tiff(path)
    tifffile.imwrite(path, noise((7, 50, 50), seed=1), compression=compression)
    with pytest.raises(errors.ConflictError, match=r"a\.tif"):
        array.read().result()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("shape", [(), (0, 5), (3, 0, 5)])
def test_a_scalar_and_an_empty_image_are_read(tmp_path, shape, compression):
    values = np.full(shape, 7, "u2")
    tifffile.imwrite(path := tmp_path / "a.tif", values, compression=compression)
    for paths, expected in (path, values), ([path, path], np.stack([values, values])):
        np.testing.assert_array_equal(ts.open_tiff(paths).read().result(), expected, strict=True)
