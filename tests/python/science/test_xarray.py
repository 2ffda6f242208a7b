"""The engine "einkorn" and to_zarr. xarray's own engine is the oracle."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import dask
import icechunk
import numpy as np
import obstore.store
import pytest
import xarray as xr
import zarr
from support.servers.proxy import Proxy
from support.stored_arrays import files_in

import einkorn.arrays as ts
from einkorn import errors
from einkorn.xarray import to_zarr

pytestmark = pytest.mark.filterwarnings("ignore")
ENCODING = {
    "heat": {
        "dtype": "int16",
        "scale_factor": 0.25,
        "add_offset": 280.0,
        "_FillValue": -32767,
        "chunks": (4, 2, 3),
    },
    "wind": {"_FillValue": -1.5, "chunks": (3, 2)},
}


@pytest.fixture(params=[2, 3])
def version(request):
    return request.param


def weather(first=0, count=7):
    rng, days = np.random.default_rng(first), np.arange(first, first + count)
    heat = np.where(
        rng.random((count, 4, 5)) < 0.2, np.nan, rng.integers(1000, 1200, (count, 4, 5)) / 4
    )
    variables = {
        "heat": (("time", "y", "x"), heat, {"units": "K", "range": [np.nan, np.inf]}),
        "wind": (("time", "x"), heat[:, 0].astype("f4")),
        "storms": ("time", days % 3),
        "is_wet": ("time", days % 2 == 0),
        "wait": ("time", days.astype("m8[s]")),
        "wave": ("x", np.arange(5) * 1j),
        "note": ("time", np.array(["dry", "", "gr\u00fc\u00df"], object)[days % 3]),
        "code": ("y", np.array([b"OSL", b"NY", b"", b"A"])),
        "none": ("empty", np.zeros(0)),
    }
    time = np.datetime64("2020-01-01", "ns") + days * np.timedelta64(1, "D")
    places = {"time": time, "y": ["a", "bb", "c", "d"], "x": np.arange(5) / 2, "height": 2.0}
    return xr.Dataset(variables, places, {"title": "weather"})


def same(place, other=None, **options):
    theirs = xr.open_dataset(other or place, engine="zarr", **options).load()
    xr.testing.assert_identical(
        ours := xr.open_dataset(place, engine="einkorn", **options).load(), theirs
    )
    assert {name: it.dtype for name, it in ours.variables.items()} == {
        name: it.dtype for name, it in theirs.variables.items()
    }


@pytest.mark.parametrize("consolidated", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"chunks": {}}, {"decode_cf": False}, {"drop_variables": "wind"}], ids=str
)
def test_a_dataset_is_identical(tmp_path, version, consolidated, options):
    weather().to_zarr(tmp_path, zarr_format=version, consolidated=consolidated, encoding=ENCODING)
    same(tmp_path, **options)


@pytest.mark.parametrize(
    "key",
    [
        {"time": -1, "x": slice(None, None, -2)},
        {"time": [5, 0, 5], "y": [3, -4], "x": 2},
        {"time": slice(5, 1, -3), "y": slice(2, 2)},
        {"time": xr.DataArray([1, 6, 0], dims="p"), "x": xr.DataArray([4, -1, 0], dims="p")},
        {"y": xr.DataArray([[0, 3], [1, 1]], dims=("p", "q")), "x": slice(4, 0, -1)},
        {"time": np.array([], int), "y": np.array([True, False, True, False])},
    ],
)
def test_indexing_is_lazy_and_pickles(tmp_path, version, key):
    weather().to_zarr(tmp_path, zarr_format=version, encoding=ENCODING)
    ours = pickle.loads(pickle.dumps(xr.open_dataset(tmp_path, engine="einkorn", cache=False)))
    assert ours.heat.encoding["preferred_chunks"] == {"time": 4, "y": 2, "x": 3}
    expected = xr.open_zarr(tmp_path).load()
    xr.testing.assert_identical(ours.isel(key).load(), expected.isel(key))
    turned = ours.heat.transpose("x", "y", "time")
    xr.testing.assert_identical(
        turned.isel(key).load(), expected.heat.transpose("x", "y", "time").isel(key)
    )


def test_dimension_names_may_repeat(tmp_path, version):
    xr.Dataset({"covariance": (("x", "x"), np.eye(3))}).to_zarr(tmp_path, zarr_format=version)
    same(tmp_path)


@pytest.mark.parametrize("consolidated", [True, False])
@pytest.mark.parametrize("group", [None, "a", "/a/b"])
def test_trees_and_groups_are_identical(tmp_path, version, consolidated, group):
    leaf = xr.Dataset({"depth": ("z", [1.5, 2.5])})
    tree = xr.DataTree.from_dict({"/": leaf, "/a": weather(), "/a/b": leaf, "/ab": None})
    tree.to_zarr(tmp_path, zarr_format=version, consolidated=consolidated)
    same(tmp_path, group=group)
    ours, theirs = (
        xr.open_datatree(tmp_path, engine=it, group=group) for it in ("einkorn", "zarr")
    )
    xr.testing.assert_identical(ours.load(), theirs.load())
    assert (
        xr.open_groups(tmp_path, engine="einkorn", group=group).keys()
        == xr.open_groups(tmp_path, engine="zarr", group=group).keys()
    )


def test_it_opens_from_one_request_and_from_a_zip_file(http_folder, web_root):
    weather().to_zarr(http_folder.path / "a.zarr")
    with Proxy(web_root.url) as proxy:
        xr.open_dataset(f"{proxy.url}/{http_folder.path.name}/a.zarr", engine="einkorn")
        assert sum("zarr.json" in str(request.path) for request in proxy.requests) == 1
    same(
        shutil.make_archive(http_folder.path / "b", "zip", http_folder.path, "a.zarr"),
        http_folder.path / "a.zarr",
    )


def test_what_is_no_dataset_is_named(tmp_path):
    assert not xr.backends.list_engines()["einkorn"].guess_can_open(tmp_path / "a.zarr")
    with pytest.raises(errors.NotFoundError, match="absent"):
        xr.open_dataset(tmp_path / "absent", engine="einkorn")
    zarr.open_group(tmp_path, mode="w").create_array("bare", data=np.ones(2))
    with pytest.raises(KeyError, match="bare"):
        xr.open_dataset(tmp_path, engine="einkorn")


def documents(folder):
    names = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")
    found = {name: text for name, text in files_in(folder).items() if name.endswith(names)}
    return {name: json.dumps(json.loads(text), sort_keys=True) for name, text in found.items()}


def steps(version):
    days = weather(2, 3)[["heat", "storms"]].drop_vars(["x", "y", "height"]) * 2
    return [
        (weather(), {"zarr_format": version, "encoding": ENCODING}),
        (weather(7, 2), {"append_dim": "time"}),
        (days, {"region": {"time": slice(2, 5)}}),
        (days.isel(time=[1]) // 2, {"region": "auto"}),
        (xr.Dataset({"new": ("x", np.arange(5))}), {"mode": "a"}),
        (weather(3), {"mode": "w", "zarr_format": version}),
    ]


@pytest.mark.parametrize("group", [None, "a/b"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_it_stores_what_xarray_would(tmp_path, version, is_lazy, group):
    for dataset, options in steps(version):
        if is_lazy:
            dataset = dataset.assign(
                {
                    name: it.chunk(1)
                    for name, it in dataset.items()
                    if it.dtype.kind in "if" and it.size
                }
            )
        to_zarr(dataset, tmp_path / "ours", group=group, **options)
        with dask.config.set(scheduler="sync"):
            dataset.to_zarr(tmp_path / "theirs", group=group, safe_chunks=False, **options)
        ours, theirs = (
            xr.open_zarr(tmp_path / it, group=group, consolidated=True).load()
            for it in ("ours", "theirs")
        )
        xr.testing.assert_identical(ours, theirs)
        assert documents(tmp_path / "ours") == documents(tmp_path / "theirs")
    with pytest.raises(FileExistsError):
        to_zarr(weather(), tmp_path / "ours", group=group)


def test_buckets_and_python_stores_are_written(tmp_path, gcs_url):
    session = icechunk.Repository.create(icechunk.in_memory_storage()).writable_session("main")
    places = gcs_url, obstore.store.MemoryStore(), zarr.storage.MemoryStore(), session.store
    for dataset, options in steps(3):
        for variable in dataset.values():
            variable.attrs.pop("range", None)  # Icechunk takes no NaN in JSON.
        dataset.to_zarr(tmp_path, **options)
        for place in places:
            to_zarr(dataset, place, **options)
            same(place, tmp_path)


def failing(dataset):
    def fail(block):
        raise ConnectionError("the day is not there yet")

    return dataset.assign(
        wind=dataset.wind.copy(data=dataset.wind.chunk().data.map_blocks(fail, dtype="f4"))
    )


def test_an_append_that_fails_changes_no_variable(tmp_path, gcs_url, version):
    for place in tmp_path, gcs_url:
        to_zarr(weather(), place, zarr_format=version)
        before = files_in(tmp_path)
        with pytest.raises(ConnectionError):
            to_zarr(failing(weather(7)), place, append_dim="time")
        assert files_in(tmp_path) == before
        same(place, tmp_path)
    with pytest.raises(ConnectionError):
        to_zarr(failing(weather(7)), tmp_path, mode="w")
    assert files_in(tmp_path) == before


def test_of_two_appends_at_once_one_is_refused(tmp_path):
    to_zarr(weather(), tmp_path)

    def overtake(block):
        to_zarr(weather(7, 1), tmp_path, append_dim="time")
        return block

    late = weather(8, 1)
    late["wind"] = late.wind.copy(
        data=late.wind.chunk().data.map_blocks(overtake, meta=np.empty((0, 0), "f4"))
    )
    with pytest.raises(errors.ConflictError):
        to_zarr(late, tmp_path, append_dim="time")
    xr.testing.assert_identical(xr.open_zarr(tmp_path).heat[7:].load(), weather(7, 1).heat)


def test_regions_that_share_a_chunk_are_written_at_once(tmp_path):
    to_zarr(xr.Dataset({"count": ("day", np.zeros(12, int))}), tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda i: to_zarr(
                    xr.Dataset({"count": ("day", [i])}), tmp_path, region={"day": slice(i, i + 1)}
                ),
                range(12),
            )
        )
    assert xr.open_zarr(tmp_path)["count"].values.tolist() == list(range(12))


def test_blocks_that_other_processes_make_are_written_here(tmp_path):
    import distributed

    dataset = weather()[["heat"]].chunk(time=2)
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, n_workers=1) as cluster,
        distributed.Client(cluster),
    ):
        to_zarr(dataset.persist(), tmp_path)
        to_zarr(dataset, tmp_path, append_dim="time")
    np.testing.assert_array_equal(xr.open_zarr(tmp_path).heat, np.tile(dataset.heat, (2, 1, 1)))


def test_the_copy_in_a_group_above_stays_true(tmp_path, version):
    xr.DataTree.from_dict({"/a": weather()}).to_zarr(tmp_path, zarr_format=version)
    to_zarr(
        weather(7), tmp_path / "a", append_dim="time", context=ts.Context({"file_io_sync": False})
    )
    assert xr.open_zarr(tmp_path, group="a", consolidated=True).sizes["time"] == 14


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_variable_may_have_fields(tmp_path, version, is_lazy):
    values = np.array([(1, 2.5), (0, 0), (256, 0)], [("p", "i4"), ("q", "f8")])
    data = xr.Dataset({"a": ("t", values), "b": ("t", [1, 2, 3])})
    data.to_zarr(tmp_path / "theirs", zarr_format=version)
    to_zarr(data.chunk(2) if is_lazy else data, tmp_path / "ours", zarr_format=version)
    for name, engine in ("theirs", "einkorn"), ("ours", "zarr"):
        found = xr.open_dataset(tmp_path / name, engine=engine).a
        assert found.dtype == values.dtype and found[1].values == values[1]
        assert found.values.tolist() == values.tolist()


def test_a_fill_value_is_kept_when_a_data_set_is_written_again(tmp_path):
    xr.Dataset({"a": ("t", [1, 7])}).to_zarr(tmp_path / "a", encoding={"a": {"fill_value": 7}})
    to_zarr(xr.open_dataset(tmp_path / "a", engine="einkorn"), tmp_path / "b")
    assert zarr.open_array(tmp_path / "b/a").fill_value == 7


@pytest.mark.parametrize("group", [None, "a/b"])
def test_an_attribute_may_have_a_lone_surrogate(tmp_path, version, group):
    attributes = {"half": "\ud800", "file": "a\udcff"}
    dataset = xr.Dataset({"rain": ("day", [1, 2], attributes)}, attrs=attributes)
    to_zarr(dataset, tmp_path / "a", group=group, zarr_format=version)
    for engine in "zarr", "einkorn":
        found = xr.open_dataset(tmp_path / "a", engine=engine, group=group)
        xr.testing.assert_identical(found, dataset)


def test_a_lone_surrogate_leaves_no_stale_copy_above(tmp_path):
    to_zarr(xr.Dataset(), tmp_path, zarr_format=2)
    with pytest.raises(errors.CorruptDataError, match="surrogate"):
        to_zarr(xr.Dataset(attrs={"half": "\ud800"}), tmp_path / "a", zarr_format=2)
    assert not (tmp_path / "a" / ".zgroup").exists()
