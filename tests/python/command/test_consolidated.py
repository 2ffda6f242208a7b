"""Consolidated metadata stays true, and `verify` says where not. zarr-python is the oracle."""

import os
import pickle

import numpy as np
import pytest
import zarr

import einkorn.arrays as ts
from einkorn import errors

pytestmark = pytest.mark.filterwarnings("ignore")


def make_tree(path, version):
    root = zarr.open_group(path, zarr_format=version)
    inner = root.create_group("inner")
    for group in (root, inner):
        group.create_array("heat", data=np.arange(6.0), chunks=(2,), fill_value=0.1)
    for name in ("inner", ""):
        zarr.consolidate_metadata(os.path.join(path, name))


def as_seen(path, consolidated):
    def facts(node):
        layout = (
            (node.shape, node.chunks, node[...].tolist()) if isinstance(node, zarr.Array) else ()
        )
        return dict(node.attrs), layout

    group = zarr.open_group(path, mode="r", use_consolidated=consolidated)
    members = group.members(max_depth=None, use_consolidated_for_children=consolidated)
    return facts(group), {name: facts(node) for name, node in members}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("version", [2, 3])
def test_every_change_reaches_each_copy_above_it(einkorn, seed, version):
    make_tree("g", version)
    rng, driver = np.random.default_rng(seed), "zarr" if version == 2 else "zarr3"
    zarr.create_array("other", data=np.arange(5), zarr_format=version)
    os.symlink("g/inner/heat", "link")

    def create(path, **options):
        spec = {"driver": driver, "kvstore": path}
        return ts.open(spec, create=True, dtype="int8", shape=[step + 1], **options).result()

    def in_transaction(transaction):
        ts.open(place, transaction=transaction).result().resize(exclusive_max=[step]).result()

    changes = [
        lambda: ts.open(place).result().resize(exclusive_max=[step]).result(),
        lambda: pickle.loads(pickle.dumps(ts.open(place).result())).attrs.update(step=step),
        lambda: ts.open("link").result().attrs.update(linked=step),
        lambda: ts.transact(in_transaction),
        lambda: create(place, delete_existing=True),
        lambda: create(f"{place}{step}"),
        lambda: ts.open_group(f"g/inner/new{step}", driver, create=True).create_group("a/b"),
        lambda: ts.open_group("g/inner").attrs.update(step=step),
        lambda: einkorn("convert", "other", place, "--overwrite", f"--chunks={step + 1}"),
    ]
    for step, change in enumerate(rng.permutation(changes)):  # noqa: B007
        place = rng.choice(["g/heat", "g/inner/heat"]).item()
        change()
        for path in ("g", "g/inner"):
            assert as_seen(path, True) == as_seen(path, False)
        einkorn("verify", "g")


@pytest.mark.parametrize("version", [2, 3])
def test_an_aborted_transaction_and_a_plain_folder_leave_a_copy_alone(einkorn, version):
    make_tree("g", version)
    before = as_seen("g", True)
    transaction = ts.Transaction()
    ts.open("g/heat", transaction=transaction).result().resize(exclusive_max=[9]).result()
    transaction.abort()
    ts.open_group("g/folder/deep", "zarr" if version == 2 else "zarr3", create=True)
    assert as_seen("g", True) == before


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "change",
    [
        lambda group: group["heat"].resize((9,)),
        lambda group: group["heat"].attrs.update(unit="K"),
        lambda group: group.create_array("heat", data=np.arange(6.0), chunks=(3,), overwrite=True),
        lambda group: group.create_array(
            "heat",
            data=np.arange(6.0),
            chunks=(2,),
            fill_value=0.1,
            compressors=None,
            overwrite=True,
        ),
        lambda group: group.create_group("heat2"),
        lambda group: group.__delitem__("heat"),
    ],
)
def test_verify_names_what_a_copy_has_wrong(einkorn, version, change):
    make_tree("g", version)
    change(zarr.open_group("g/inner", use_consolidated=False))
    assert "stale for inner/heat" in einkorn("verify", "g", code=1).out
    assert "stale for heat" in einkorn("verify", "g/inner", code=1).out
    einkorn("verify", "g/heat")


def test_a_copy_that_cannot_be_updated_is_an_error(tmp_path):
    make_tree(str(tmp_path), 2)
    (tmp_path / ".zmetadata").write_text("{")
    with pytest.raises(errors.CorruptDataError, match="zmetadata"):
        ts.open(tmp_path / "heat").result().resize(exclusive_max=[9]).result()


@pytest.mark.parametrize("version", [2, 3])
def test_a_group_on_a_web_server_has_the_members_of_its_copy(einkorn, http_folder, version):
    make_tree(str(http_folder.path), version)
    group = ts.open_group(http_folder.url)
    assert (list(group), list(group["inner"])) == (["heat", "inner"], ["heat"])
    einkorn("verify", http_folder.url)
    einkorn("convert", http_folder.url, "copy")
    assert as_seen("copy", True) == as_seen(str(http_folder.path), True)
