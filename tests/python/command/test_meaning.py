"""`convert` keeps what data means, or names what it cannot keep. Other readers are oracles."""

import json
import os
import pathlib

import numcodecs
import numpy as np
import pytest
import tensorstore
import xarray
import zarr

import einkorn.arrays as ts

pytestmark = pytest.mark.filterwarnings("ignore")

CUBE = np.arange(1, 193, dtype=np.uint8).reshape(4, 6, 8)


def document(path):
    return json.loads(pathlib.Path(path).read_text())


def files_in(folder):
    return sorted(
        str(it.relative_to(folder)) for it in pathlib.Path(folder).rglob("*") if it.is_file()
    )


def random_dataset(rng, version):
    variables, encoding = {"height": ((), 2.5), "count": ((), np.int16(0))}, {}
    for number, dtype in enumerate(["i1", "u2", "i4", "i8", "f4", "f8", "f4", "c8", "?"]):
        name, values = f"v{number}", rng.integers(0, 3, (6, 5)).astype(dtype)
        values[:2] = rng.integers(3)
        variables[name], encoding[name] = (("y", "x"), values), {"chunks": (2, 5)}
        if dtype not in ("?", "c8"):
            masks = [None, 0, 1, 99, *([np.nan] if "f" in dtype else [])]
            encoding[name]["_FillValue"] = masks[rng.integers(len(masks))]
            if version == 3:
                encoding[name]["fill_value"] = int(rng.integers(3))
    variables["square"] = (("x", "x"), np.eye(5))
    variables["station"] = ("x", np.array([b"a", b"", b"bc", b"def", b"g"]))
    variables["name"] = ("x", np.array(["a", "", "é", "b", "c"]))
    time = np.datetime64("2020-01-01", "ns") + np.arange(6) * np.timedelta64(1, "D")
    return xarray.Dataset(variables, {"y": time}, {"title": "é"}), encoding


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("version", [2, 3])
def test_xarray_reads_the_same_in_either_version_and_back(einkorn, seed, version):
    dataset, encoding = random_dataset(np.random.default_rng(seed), version)
    dataset.to_zarr("0", zarr_format=version, encoding=encoding)
    expected = xarray.open_zarr("0", chunks=None).load()
    einkorn("verify", "0")
    for step, to in enumerate([5 - version, 5 - version, version], 1):
        einkorn("convert", step - 1, step, f"--format=zarr{to}", f"--chunks={step + 1}")
        einkorn("verify", step)
        seen = xarray.open_zarr(str(step), consolidated=True, chunks=None)
        xarray.testing.assert_identical(seen, expected)
        assert dict(seen.dtypes) == dict(expected.dtypes)


def test_a_gap_that_reads_the_same_stays_a_gap(einkorn):
    options = {"shape": [9], "chunks": [1], "dtype": "i4", "dimension_names": ["x"]}
    zarr.create_array("a", **options)[::4] = 1
    einkorn("convert", "a", "b", "--format=zarr2")
    assert document("b/.zarray")["fill_value"] is None
    assert files_in("b") == [".zarray", ".zattrs", "0", "4", "8"]


@pytest.mark.parametrize("names", [["x", "x"], [None, "x"]])
@pytest.mark.parametrize("by_way_of", ["zarr2", "zarr3"])
def test_any_dimension_names_come_back(einkorn, names, by_way_of):
    zarr.create_array("a", data=np.eye(2), dimension_names=names)
    einkorn("convert", "a", "b", f"--format={by_way_of}")
    einkorn("convert", "b", "c", "--format=zarr3")
    assert document("c/zarr.json")["dimension_names"] == names


@pytest.mark.parametrize("dtype", ["S3", "V3"])
@pytest.mark.parametrize("version", [2, 3])
def test_fixed_length_bytes_keep_their_type_and_are_one_element_to_numpy(einkorn, dtype, version):
    words = np.array([[b"rye", b"a"], [b"", b"oat"]], "S3").view(dtype)
    zarr.create_array("a", data=words, zarr_format=version)
    einkorn("convert", "a", "b", f"--format=zarr{5 - version}")
    np.testing.assert_array_equal(zarr.open_array("b")[:], words, strict=True)
    array = ts.open("b").result()
    for index in [..., 1, (0, 0), (..., 1), [1, 0], words == words[0, 0], (None, -1)]:
        np.testing.assert_array_equal(array.np[index], words[index])
    array.np[:, 0] = words[:, 0] = words[1, 1]
    np.testing.assert_array_equal(np.asarray(array.np), words, strict=True)
    assert (array.np.shape, array[1:].np.shape, array[..., 0].np.dtype.itemsize) == (
        (2, 2),
        (1, 2),
        1,
    )
    einkorn("show", "b")


@pytest.mark.parametrize("options", [[], ["--codec=gzip:1"]])
def test_one_version_keeps_its_keys_order_and_filters(einkorn, options):
    filters = [numcodecs.Delta(">i4"), numcodecs.Shuffle(4)]
    keys = {"name": "v2", "separator": "/"}
    data = {"data": CUBE.astype(">i4"), "chunks": (2, 3, 4), "chunk_key_encoding": keys}
    zarr.create_array("2", **data, zarr_format=2, order="F", filters=filters)
    zarr.create_array("3", **data, filters=[zarr.codecs.TransposeCodec(order=(2, 0, 1))])
    for name in "23":
        einkorn("convert", name, name + "b", "--chunks=2", *options)
        before, after = (zarr.open_array(it) for it in (name, name + "b"))
        np.testing.assert_array_equal(after[:], before[:], strict=True)
        assert (after.filters, after.order) == (before.filters, before.order)
        assert os.path.exists(name + "b/1/2/3") and (
            not options or "gzip" in str(after.compressors).lower()
        )


def make_image(group, version, levels=2, **more):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    datasets = []
    for level in range(levels):
        step = 2**level
        scale = {"type": "scale", "scale": [2.0 * step, 0.5 * step, 0.25 * step]}
        datasets.append({"path": f"s{level}", "coordinateTransformations": [scale]})
        layout = {"dimension_names": list("zyx")}
        if version == 2:
            layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
        data = CUBE[::step, ::step, ::step].copy()
        group.create_array(f"s{level}", data=data, chunks=(2, 2, 2), **layout)
    return set_ome(group, version, multiscales=[{"axes": axes, "datasets": datasets}], **more)


def set_ome(group, version, **members):
    if version == 3:
        return group.update_attributes({"ome": {"version": "0.5", **members}})
    for value in members.values():
        for holder in value if isinstance(value, list) else [value]:
            if isinstance(holder, dict):
                holder["version"] = "0.4"
    return group.update_attributes(members)


def make_plate(path, version):
    plate = zarr.open_group(path, zarr_format=version, attributes={"note": 1})
    set_ome(plate, version, plate={"wells": [{"path": "A/1"}]})
    well = set_ome(
        plate.create_group("A").create_group("1"), version, well={"images": [{"path": "0"}]}
    )
    labels = make_image(well.create_group("0"), version).create_group("labels")
    set_ome(labels, version, labels=["cells"])
    make_image(labels.create_group("cells"), version, **{"image-label": {"colors": []}})
    plate.create_group("OME")
    pathlib.Path(path, "OME/METADATA.ome.xml").write_bytes(b"<OME \xff/>")
    return plate


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_changes_its_version_with_zarrs_in_plates_wells_and_labels(einkorn, version):
    make_plate("a", version)
    expected = make_plate("expected", 5 - version)
    einkorn("convert", "a", "b", f"--format=zarr{5 - version}")
    made = zarr.open_group("b")
    assert dict(made.attrs) == dict(expected.attrs)
    for path, node in expected.members(max_depth=None):
        attributes = dict(made[path].attrs)
        if isinstance(node, zarr.Array):
            np.testing.assert_array_equal(made[path][:], node[:])
            own = made[path].metadata
            assert (
                own.dimension_names == tuple("zyx")
                if version == 2
                else own.dimension_separator == "/"
            )
            attributes.pop("_ARRAY_DIMENSIONS", None)
        assert attributes == dict(node.attrs)
    assert pathlib.Path("b/OME/METADATA.ome.xml").read_bytes() == b"<OME \xff/>"


def make_volume(path, scales=2, offset=(8, 4, 0), **info):
    for step in (1, 2)[:scales]:
        data = CUBE.T[::step, ::step, ::step, None]
        scale = {
            "key": f"s{step}",
            "resolution": [4 * step, 5 * step, 40 * step],
            "chunk_size": [4] * 3,
        }
        domain = tensorstore.IndexDomain(
            inclusive_min=[it // step for it in offset] + [0], shape=data.shape
        )
        spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{os.path.abspath(path)}/"}
        made = tensorstore.open(
            spec | {"scale_metadata": scale}, create=True, dtype="uint8", domain=domain
        )
        made.result()[...] = data
    pathlib.Path(path, "info").write_text(json.dumps(document(f"{path}/info") | info))


def scales_in(path):
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{os.path.abspath(path)}/"}
    count = len(document(f"{path}/info")["scales"])
    arrays = [tensorstore.open(spec | {"scale_index": i}).result() for i in range(count)]
    return [(it.domain, it.dimension_units, it.read().result().tolist()) for it in arrays]


def test_a_volume_keeps_its_scales_its_info_and_its_meshes(einkorn):
    make_volume("a", type="segmentation", mesh="meshes", note={"by": "me"})
    info = document("a/info")
    info["scales"][1]["hidden"] = True
    pathlib.Path("a/info").write_text(json.dumps(info))
    os.mkdir("elsewhere"), os.symlink("../elsewhere", "a/meshes")
    for name in ("info", "7:0"):
        pathlib.Path("a/meshes", name).write_text(name)
    einkorn("convert", "a", "b", "--chunks=2")
    for scale in info["scales"]:
        scale["chunk_sizes"] = [[2, 2, 2]]
    assert document("b/info") == info and scales_in("b") == scales_in("a")
    assert [pathlib.Path("b/meshes", it).read_text() for it in files_in("b/meshes")] == [
        "7:0",
        "info",
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_a_volume_becomes_an_ome_image_and_comes_back(einkorn, version):
    make_volume("a", type="segmentation")
    einkorn("convert", "a", "b", f"--format=zarr{version}")
    image = zarr.open_group("b")
    np.testing.assert_array_equal(image["1"][0], CUBE[::2, ::2, ::2])
    (found,) = image.attrs.get("ome", image.attrs)["multiscales"]
    assert [axis["name"] for axis in found["axes"]] == list("czyx")
    scale, shift = found["datasets"][1]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([1, 80, 10, 8], [0, 20, 22.5, 34])
    einkorn("convert", "b", "c", "--format=precomputed")
    assert scales_in("c") == scales_in("a") and document("c/info")["type"] == "segmentation"


def test_names_and_units_place_an_array_in_a_volume(einkorn):
    make_image(zarr.open_group("image", zarr_format=2), 2, levels=1)
    units = {"dimension_units": ["2 um", "0.5 um", "250 nm"]}
    zarr.create_array("array", data=CUBE, dimension_names=list("zyx"), attributes=units)
    for name in ("image", "array"):
        einkorn("convert", name, name + "2", "--format=precomputed")
        ((_, units, values),) = scales_in(name + "2")
        assert [it.multiplier for it in units[:3]] == [250, 500, 2000]
        assert values == CUBE.T[..., None].tolist()


def old_image():
    image = make_image(zarr.open_group("a", zarr_format=2), 2)
    image.attrs["multiscales"] = [image.attrs["multiscales"][0] | {"version": "0.3"}]


def stray_chunk():
    zarr.create_array("a", data=np.ones(2))
    pathlib.Path("a/0").write_text("mine")


def cube(**options):
    return lambda: zarr.create_array("a", **{"data": CUBE} | options)


@pytest.mark.parametrize(
    ("make", "options", "name"),
    [
        (cube(attributes={"scale_factor": 2}), "--format=precomputed", "scale_factor"),
        (cube(dimension_names=["time", "y", "x"]), "--format=precomputed", "time"),
        (
            cube(attributes={"dimension_units": ["1 s", "1 nm", "1 nm"]}),
            "--format=precomputed",
            "1.0 s",
        ),
        (cube(attributes={"blockSize": 1}), "--format=n5", "blockSize"),
        (
            cube(data=np.arange(200), zarr_format=2, filters=[numcodecs.Delta("<i8", "i1")]),
            "--chunks=50",
            "delta",
        ),
        (lambda: make_volume("a"), "--format=n5", "scale s2"),
        (lambda: make_volume("a", 1), "--format=zarr3", "voxel_offset"),
        (
            lambda: make_volume("a", 1, (0, 0, 0), type="segmentation"),
            "--format=zarr3",
            "segmentation",
        ),
        (lambda: make_volume("a", mesh="meshes"), "--format=zarr3", "mesh"),
        (lambda: make_plate("a", 2), "--format=n5", "multiscales"),
        (lambda: make_image(zarr.open_group("a"), 3, omero={}), "--format=precomputed", "omero"),
        (
            cube(
                data=np.array(["?"]),
                zarr_format=2,
                fill_value="?",
                attributes={"_ARRAY_DIMENSIONS": ["x"]},
            ),
            "--format=zarr3",
            "fill_value",
        ),
        (old_image, "--format=zarr3", "0.3"),
        (stray_chunk, "--format=zarr2", "the file 0"),
    ],
)
def test_what_the_target_cannot_hold_is_named_before_anything_is_written(
    einkorn, make, options, name
):
    make()
    said = einkorn("convert", "a", "b", options, code=1).err
    assert name in said and "--allow-loss" in said and os.listdir() == ["a"]
    assert name in einkorn("convert", "a", "b", options, "--allow-loss").out
    einkorn("verify", "b")
    if name == "delta":
        assert zarr.open_array("b")[:].tolist() == list(range(200))
