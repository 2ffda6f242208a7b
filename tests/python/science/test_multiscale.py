"""Multiscale images. The oracles are ts.downsample, ome-zarr-models and cloud-volume."""

import collections
import json
import pickle

import icechunk
import numpy as np
import pytest
import tensorstore
import zarr
from support.stored_arrays import create, files_in

import einkorn.arrays as ts
from einkorn import errors

pytestmark = pytest.mark.filterwarnings("ignore")
FORMATS = ["ome-0.5", "ome-0.4", "precomputed"]


def noise(shape, dtype="u2", seed=0):
    return (np.random.default_rng(seed).random(shape) * 100 - 50 * (dtype[0] == "i")).astype(dtype)


def check_levels(image, method="mean"):
    for level in range(1, len(image)):
        factors = np.round(np.divide(image.scales[level], image.scales[level - 1])).astype(int)
        finer = tensorstore.array(image[level - 1].read().result()).translate_to[
            image[level - 1].origin
        ]
        expected = tensorstore.downsample(finer, factors.tolist(), method)
        assert image[level].origin == expected.origin
        exact = ts.downsample(image[level - 1], factors.tolist(), method).read().result()
        np.testing.assert_array_equal(image[level].read().result(), exact)
        np.testing.assert_allclose(exact, expected.read().result(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(72))
def test_each_level_is_the_one_before_downsampled(seed):
    rng = np.random.default_rng(seed)
    method = ["mean", "mode", "max", "stride", "median", "mean"][seed // 3 % 6]
    data = noise(rng.integers(1, 40, 3), ["u1", "i2", "f4", "u8"][seed % 4], seed)
    source = create("memory://", data.shape, rng.integers(1, 16, 3), dtype=data.dtype)
    if seed % 5 == 0:
        data[3:], data[:, :9] = 0, 0
    source[...] = data
    source = source.translate_to[rng.integers(0, 9, 3) * (seed % 2)]
    image = ts.write_multiscale(
        source,
        "memory://",
        format=FORMATS[seed % 3],
        method=method,
        levels=int(rng.integers(1, 6)),
        factors=[None, [1, 2, 3], 2][seed // 7 % 3],
        chunks=None if seed % 4 else rng.integers(1, 16, 3).tolist(),
        memory_bytes=int(2 ** rng.uniform(10, 22)),
    ).result()
    np.testing.assert_array_equal(image[0].read().result().reshape(data.shape), data)
    check_levels(image, method)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_is_valid(tmp_path, version):
    import ome_zarr_models

    source = ts.array(data := noise((2, 9, 3, 70, 61))).label["t", "z", "c", "y", "x"]
    options = {"scale": [3, 2, 1, 0.5, 0.5], "units": ["s", "um", None, "um", "um"], "chunks": 16}
    shards = 32 if version == "0.5" else None
    ts.write_multiscale(
        source, tmp_path, format=f"ome-{version}", shards=shards, **options
    ).result()
    cells = ts.array(noise((9, 70, 61), "u4"))
    ts.write_multiscale(
        cells, tmp_path / "labels/cells", format=f"ome-{version}", chunks=16, scale=[2, 0.5, 0.5]
    ).result()
    model = ome_zarr_models.open_ome_zarr(zarr.open_group(tmp_path, mode="r"))
    assert (type(model).__name__, model.ome_zarr_version) == ("Image", version)
    image = pickle.loads(pickle.dumps(ts.open_multiscale(tmp_path)))
    assert image.axes == tuple("tczyx") == image[2].domain.labels
    assert image.units == ("second", None, *["micrometer"] * 3)
    assert [scale[2:] for scale in image.scales] == [(2, 0.5, 0.5), (2, 1, 1), (2, 2, 2), (4, 4, 4)]
    assert image.translations[3] == (0, 0, 1, 1.75, 1.75)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "0")[:], data.swapaxes(1, 2))
    check_levels(image)
    assert list(image.labels) == ["cells"]
    check_levels(image.labels["cells"], "mode")
    assert not [name for name in files_in(tmp_path) if "einkorn" in name]


@pytest.mark.parametrize("shards", [None, 32])
def test_cloud_volume_reads_precomputed(tmp_path, shards):
    from cloudvolume import CloudVolume

    source = ts.array(data := noise((40, 70, 61))).label["z", "y", "x"]
    options = {"scale": [0.04, 0.004, 0.004], "units": "um", "chunks": 16, "shards": shards}
    image = ts.write_multiscale(
        source, tmp_path, format="precomputed", factors=2, **options
    ).result()
    assert image.axes == ("x", "y", "z", "channel") and len(image) == 4
    np.testing.assert_array_equal(image[0][..., 0].read().result(), data.T)
    for mip, level in enumerate(image):
        volume = CloudVolume(f"file://{tmp_path}", mip=mip, progress=False, fill_missing=True)
        assert volume.resolution.tolist() == [4 << mip, 4 << mip, 40 << mip]
        np.testing.assert_array_equal(volume[:, :, :], level.read().result())


def test_a_segmentation_is_never_averaged(tmp_path):
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{tmp_path}/a/"}
    spec["multiscale_metadata"] = {"type": "segmentation"}
    source = ts.open(spec, create=True, dtype="uint32", shape=[8, 8, 8, 1]).result()
    source[...] = noise((8, 8, 8, 1), "u4")
    for target, format in (tmp_path / "b", "ome-0.5"), (tmp_path / "a", "precomputed"):
        image = ts.write_multiscale(source, target, levels=3, format=format).result()
        check_levels(image, "mode")
    assert "image-label" in ts.open_group(tmp_path / "b").attrs["ome"]


def test_one_pass_reads_each_chunk_once_and_nothing_back():
    class Counting(zarr.storage.MemoryStore):
        counts = collections.Counter()  # noqa: RUF012

        async def get(self, key, prototype=None, byte_range=None):
            value = await super().get(key, prototype, byte_range)
            self.counts["get", key] += value is not None
            return value

        async def set(self, key, value):
            self.counts["set", key] += 1
            await super().set(key, value)

    store = Counting()
    zarr.create_array(store, name="source", data=noise((50, 50, 50)), chunks=(8, 8, 8))
    source, target = (
        ts.open({"driver": "zarr3", "kvstore": store, "path": "source"}).result(),
        ts.KvStore.open(store).result() / "image",
    )
    store.counts.clear()
    ts.write_multiscale(source, target, shards=16, memory_bytes=1 << 20).result()
    chunks = {
        (call, key): count for (call, key), count in store.counts.items() if "/c/" in key and count
    }
    assert {*chunks.values()} == {1}
    assert collections.Counter((call, key[:5]) for call, key in chunks) == {
        ("get", "sourc"): 343,
        ("set", "image"): 64 + 8 + 1 + 1,
    }


def test_a_huge_image_with_little_in_it_is_written():
    source = create("memory://", [10**6] * 3, [16] * 3, dtype="uint8")
    source[700_000:700_016, 32:48, :16] = 200
    image = ts.write_multiscale(source, "memory://", method="max").result(timeout=60)
    assert len(image) == 17 and np.argwhere(image[16].read().result()).tolist() == [[10, 0, 0]]


def test_the_targets_own_first_level_is_left_as_it_is(tmp_path):
    first = ts.write_multiscale(
        ts.array(noise((30, 40))), tmp_path, levels=1, scale=0.5, units="mm", chunks=8
    ).result()
    group = ts.open_group(tmp_path)
    group.attrs["author"] = "kept"
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "0").rglob("*")}
    image = ts.write_multiscale(first[0], group, levels=4).result()
    assert (image.scales[3], image.units, group.attrs["author"]) == (
        (4, 4),
        ("millimeter",) * 2,
        "kept",
    )
    with pytest.raises(errors.AlreadyExistsError, match="overwrite"):
        ts.write_multiscale(first[0], group).result()
    check_levels(
        ts.write_multiscale(first[0], group, levels=2, method="min", overwrite=True).result(), "min"
    )
    assert list(group) == ["0", "1"]
    for source in image[1], first[0][1:]:
        with pytest.raises(errors.InvalidArgumentError, match="source"):
            ts.write_multiscale(source, group, overwrite=True).result()
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "0").rglob("*")}


@pytest.mark.parametrize("format", FORMATS)
def test_it_goes_on_after_a_failure_and_is_no_image_until_then(format):
    class Failing(zarr.storage.MemoryStore):
        left, written = 10**9, 0

        async def set(self, key, value):
            if "einkorn" not in key:
                if self.left == 0:
                    raise ConnectionError(key)
                self.left, self.written = self.left - 1, self.written + 1
            await super().set(key, value)

    source, store = create("memory://", [64] * 3, [8] * 3, dtype="uint16"), Failing()
    source[...] = noise((64,) * 3) + 1
    store.left = 400
    with pytest.raises(ConnectionError):
        ts.write_multiscale(source, store, format=format, memory_bytes=1 << 17).result()
    with pytest.raises(errors.NotFoundError):
        ts.open_multiscale(store)
    store.left, store.written = 10**9, 0
    image = ts.write_multiscale(source, store, format=format, memory_bytes=1 << 17).result()
    assert store.written < 400
    np.testing.assert_array_equal(image[0].read().result().squeeze(), source.read().result())
    check_levels(image)


def test_icechunk_takes_an_image():
    store = icechunk.Repository.create(icechunk.in_memory_storage()).writable_session("main").store
    image = ts.write_multiscale(ts.array(noise((30, 40))), store, chunks=8).result()
    check_levels(image)
    np.testing.assert_array_equal(
        zarr.open_group(store, mode="r")["2"][:], image[2].read().result()
    )


def test_paths_and_the_images_own_transformation_come_from_the_metadata(tmp_path):
    def step(kind, values):
        return {"type": kind, kind: values}

    level = {
        "path": "full",
        "coordinateTransformations": [step("scale", [2, 3]), step("translation", [1, 1])],
    }
    image = {"axes": [{"name": "y"}, {"name": "x"}], "datasets": [level], "version": "0.4"}
    image["coordinateTransformations"] = [step("scale", [10, 10]), step("translation", [5, 0])]
    group = zarr.open_group(tmp_path, mode="w", zarr_format=2, attributes={"multiscales": [image]})
    group.create_array("full", data=noise((4, 4)))
    found = ts.open_multiscale(tmp_path)
    assert (found.scales, found.translations, dict(found.labels)) == (((20, 30),), ((15, 10),), {})
    for change, error, words in (
        ({"version": "0.3"}, errors.UnsupportedError, "version 0.3"),
        ({"datasets": [{"path": "full"}]}, errors.CorruptDataError, "multiscales"),
        ({"datasets": [level | {"path": "../full"}]}, errors.InvalidArgumentError, "no name"),
    ):
        (tmp_path / ".zattrs").write_text(json.dumps({"multiscales": [image | change]}))
        with pytest.raises(error, match=words):
            ts.open_multiscale(tmp_path)


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((9,), {}, "two or three axes"),
        ((9, 9), {"levels": 0}, "levels"),
        ((9, 9), {"method": "cubic"}, "cubic"),
        ((9, 9), {"factors": [2]}, "factors"),
        ((9, 9), {"scale": 0}, "voxel"),
        ((9, 9), {"format": "ome-0.4", "shards": 8}, "no shards"),
        ((2, 2, 2, 9, 9), {"format": "precomputed"}, "no axis"),
    ],
)
def test_wrong_arguments_write_nothing(tmp_path, shape, options, words):
    with pytest.raises(errors.InvalidArgumentError, match=words):
        ts.write_multiscale(ts.array(noise(shape)), tmp_path, **options).result()
    assert files_in(tmp_path) == {}


def test_a_view_keeps_the_meaning_of_what_is_under_it(tmp_path):
    ids = ts.array(np.tile(np.array([10, 10, 10, 50], "u8"), (4, 4, 1)))
    sizes = {"levels": 1, "scale": [3, 0.5, 0.5], "units": "um"}
    ts.write_multiscale(ids, tmp_path / "a", **sizes).result()
    label = ts.write_multiscale(ids, tmp_path / "a/labels/cells", **sizes).result()[0]
    sizes |= {"format": "precomputed", "method": "mode", "units": "nm", "scale": [1, 1, 3]}
    volume = ts.write_multiscale(ids.T, tmp_path / "b", **sizes).result()[0]
    for view, scale, shift in [
        (label.astype(ts.uint32)[1:], (3, 0.5, 0.5), (3, 0, 0)),
        (label[1:].astype(ts.uint32), (3, 0.5, 0.5), (3, 0, 0)),
        (ts.concat([label, label], 0).astype(ts.uint32), (3, 0.5, 0.5), (0, 0, 0)),
        (ts.stack([label, label]).label["c", "z", "y", "x"], (1, 3, 0.5, 0.5), (0, 0, 0, 0)),
        (ts.downsample(label, [2, 1, 1], "mode")[1:], (6, 0.5, 0.5), (7.5, 0, 0)),
        (volume.astype(ts.uint32), (1, 3, 1, 1), (0, 0, 0, 0)),
    ]:
        image = ts.write_multiscale(view, "memory://", levels=2).result()
        assert np.unique(image[1].read().result()).tolist() == [10]
        assert (image.scales[0], image.translations[0]) == (scale, shift)
        assert image.units[-1] is not None


def test_a_first_level_that_is_there_becomes_part_of_a_valid_image(tmp_path):
    from ome_zarr_models.v05.image import Image

    zarr.open_group(tmp_path).create_array("0", data=noise((8, 8)), chunks=(4, 4))
    ts.write_multiscale(ts.open(tmp_path / "0").result(), tmp_path, levels=2).result()
    Image.from_zarr(group := zarr.open_group(tmp_path))
    own = group.attrs["ome"]
    own["multiscales"][0]["name"] = "mouse"
    group.attrs["ome"] = own
    first = ts.open(tmp_path / "0").result()
    check_levels(ts.write_multiscale(first, tmp_path, levels=3, overwrite=True).result())
    assert zarr.open_group(tmp_path).attrs["ome"]["multiscales"][0]["name"] == "mouse"


@pytest.mark.parametrize("factors", [[2, 2, 1], [2, 2, 2], [3, 2, 2]])
def test_a_mean_is_the_same_in_any_region(factors):
    small = ts.downsample(ts.array(noise((40, 40, 3), "f8")), factors, "mean")
    np.testing.assert_array_equal(small[:, :, 1].read().result(), small.read().result()[:, :, 1])
