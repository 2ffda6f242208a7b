"""TIFF, zip files and pyramids in the command."""

import io
import os
import tarfile
import zipfile

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

import einkorn as ek
import einkorn.arrays as ts
from einkorn._cli.convert import target_folder

pytestmark = pytest.mark.filterwarnings("ignore")
STACK = np.random.default_rng(0).integers(5000, size=(12, 2, 70, 90), dtype="u2")


@pytest.mark.parametrize(("format", "version"), [("zarr3", "0.5"), ("zarr2", "0.4")])
def test_a_tiff_becomes_a_valid_pyramid(einkorn, format, version):
    import ome_zarr_models

    facts = {"axes": "ZCYX", "unit": "um", "spacing": 1}
    tifffile.imwrite("cells.tif", STACK, imagej=True, resolution=(2, 2), metadata=facts)
    assert einkorn("info", "cells.tif", "--json").json()["labels"] == list("zcyx")
    einkorn("verify", "cells.tif")
    words = ["--levels", 3, "--chunks", 16, "--format", format] + ["--shards", 32] * (
        format == "zarr3"
    )
    assert einkorn("convert", "cells.tif", "a.zarr", *words, "--json").json()["arrays"] == list(
        "012"
    )
    assert (
        ome_zarr_models.open_ome_zarr(zarr.open_group("a.zarr", mode="r")).ome_zarr_version
        == version
    )
    image = ts.open_multiscale("a.zarr")
    assert image.scales == ((1, 1, 0.5, 0.5), (1, 1, 1, 1), (1, 2, 2, 2))
    assert image[0].chunks == ((1, 32, 32, 32) if format == "zarr3" else (1, 16, 16, 16))
    np.testing.assert_array_equal(image[0].read().result(), STACK.swapaxes(0, 1))
    np.testing.assert_array_equal(image[2], ts.downsample(image[1], [1, 2, 2, 2], "mean"))
    assert "--overwrite" in einkorn("convert", "cells.tif", "a.zarr", *words, code=1).err
    einkorn("convert", "a.zarr/0", "b", "--method", "max", "--format", "precomputed")
    assert ts.open_multiscale("b").scales[1] == (1000, 1000, 1000, 1)


def test_a_glob_and_a_list_of_planes_are_stacked(einkorn):
    for z, plane in enumerate(STACK[:, 0]):
        tifffile.imwrite(f"z{z}.tif", plane)
    einkorn("convert", "z*.tif", "a.zarr", "--levels", "auto", "--chunks", 32)
    np.testing.assert_array_equal(zarr.open_array("a.zarr/0")[:], STACK[:, 0])
    assert ts.open_multiscale("a.zarr").axes == tuple("zyx")
    einkorn("convert", "z3.tif", "z1.tif", "b.zarr")
    np.testing.assert_array_equal(zarr.open_array("b.zarr")[:], STACK[[3, 1], 0])


def test_levels_are_for_one_array(einkorn):
    zarr.open_group("a.zarr", mode="w").create_array("0", data=STACK)
    assert "one array" in einkorn("convert", "a.zarr", "b.zarr", "--levels", 2, code=2).err
    assert "N5" in einkorn("convert", "a.zarr/0", "b.n5", "--levels", 2, code=2).err


def test_a_zip_file_is_written_and_read(einkorn, tmp_path):
    zarr.open_group("a.zarr", mode="w").create_array("heat", data=STACK, chunks=(5, 2, 70, 90))
    einkorn("convert", "a.zarr", "a.zip")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "a.zip"]
    with zipfile.ZipFile("a.zip") as archive:
        assert archive.testzip() is None and len(archive.namelist()) == 5
        assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_STORED}
    np.testing.assert_array_equal(
        zarr.open_group(zarr.storage.ZipStore("a.zip"), mode="r")["heat"][:], STACK
    )
    for name in "a.zip", f"file://{tmp_path}/a.zip|zip:":
        assert list(einkorn("info", name, "--json").json()["arrays"]) == ["heat"]
    einkorn("verify", "a.zip")
    assert "--overwrite" in einkorn("convert", "a.zarr", "a.zip", code=1).err
    einkorn("convert", "a.zip", "a.zip", "--overwrite", "--format", "zarr2")
    einkorn("convert", "a.zip", "b.zarr")
    np.testing.assert_array_equal(zarr.open_array("b.zarr/heat", zarr_format=2)[:], STACK)
    (tmp_path / "notes.zip").write_text("no archive")
    assert "no zip file" in einkorn("convert", "a.zarr", "notes.zip", "--overwrite", code=1).err


def test_a_volume_keeps_a_translation_of_whole_voxels_and_refuses_another(einkorn):
    volume = ts.array(STACK[:, 0]).translate_to[0, 0, 6]
    ts.write_multiscale(volume, "a.zarr", levels=2, scale=2, units="nm").result()
    words = "--levels", 2, "--format", "precomputed"
    einkorn("convert", "a.zarr/0", "b", *words)
    assert ts.open_multiscale("b")[0].origin == (6, 0, 0, 0)
    assert "the translation in x" in einkorn("convert", "a.zarr/1", "c", *words, code=1).err


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("dtype", "mask"), [("i2", -9999), ("f4", -9999.0), ("f4", np.nan)])
def test_a_mask_is_not_averaged_into_its_neighbours(einkorn, version, dtype, mask):
    heat = np.array([[10, np.nan, 20, 30], [10, 10, 20, 30]])
    encoding = {"heat": {"dtype": dtype, "_FillValue": mask}}
    xr.Dataset({"heat": (("y", "x"), heat)}).to_zarr("a", zarr_format=version, encoding=encoding)
    einkorn("convert", "a/heat", "b.zarr", "--levels", 2)
    expected = [[np.nan, 25]] if np.isnan(mask) else [[10, 20]]
    np.testing.assert_array_equal(zarr.open_array("b.zarr/1")[:], expected)


def write_ome_plane(number, value):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z in range(2)
    )
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        f'UUID="urn:uuid:{number}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" '
        'Type="uint8" SizeX="8" SizeY="8" SizeZ="2" SizeC="1" SizeT="1">'
        f'<Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
    )
    tifffile.imwrite("new", np.full((8, 8), value, "u1"), description=xml, metadata=None)
    os.replace("new", f"z{number}.ome.tif")


def test_a_changed_companion_file_is_converted_again(einkorn, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_ome_plane(0, 1)
    write_ome_plane(1, 2)
    with monkeypatch.context() as patch:
        patch.setattr(target_folder, "copy_metadata", interrupt)
        einkorn("convert", "z0.ome.tif", "a.zarr", code=130)
    write_ome_plane(1, 3)
    einkorn("convert", "z0.ome.tif", "a.zarr")
    assert zarr.open_array("a.zarr")[:, 0, 0].tolist() == [1, 3]


def test_the_keys_of_a_tar_need_not_be_unicode(einkorn):
    for name, member in ("key", b"\xe9pi.txt"), ("field", b"ear.\xe9"):
        with tarfile.open(f"{name}.tar", "w", format=tarfile.GNU_FORMAT) as tar:
            tar.addfile(tarfile.TarInfo(os.fsdecode(member)), io.BytesIO())
    einkorn("convert", "key.tar", "out")
    record = ek.ops.ParseExample().map(ek.sources.ArrayRecordDataSource("out")[0])
    assert record == {"__key__": b"\xe9pi", "txt": b""}
    message = einkorn("convert", "field.tar", "other", code=1).err
    assert "record 0 of" in message and "which is not valid Unicode" in message
