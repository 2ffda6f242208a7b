"""One suite for every registered checkpoint format."""

import json
import os
import pathlib

import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import pytest
import safetensors.numpy
from support.comparing import plain

import einkorn as ek
from einkorn import _core
from einkorn._checkpoint.places import open_place
from einkorn._cli import main

# A flat dict of arrays, which any format can hold.
TREE = {
    "matrix": np.arange(35, dtype=np.float32).reshape(5, 7) + 0.5,
    "half": np.arange(3).astype(ml_dtypes.bfloat16),
    "flags": np.array([True, False]),
    "scalar": np.array(-7, np.int64),
    "large": np.random.default_rng(0).random(500),
}


def write_zarr(folder):
    ek.checkpoint.save(folder / "saved", TREE).result()
    return folder / "saved"


def write_safetensors(folder):
    safetensors.numpy.save_file(TREE, folder / "saved.safetensors")
    return folder / "saved.safetensors"


def write_orbax(folder):
    ocp.PyTreeCheckpointer().save(folder / "saved", TREE)
    return folder / "saved"


# Each stores TREE in an empty folder, and returns its place.
WRITERS = {"zarr": write_zarr, "safetensors": write_safetensors, "orbax": write_orbax}


@pytest.fixture(params=_core.checkpoint_formats())
def place(request, tmp_path):
    return WRITERS[request.param](tmp_path)


def test_each_writer_is_of_a_registered_format():
    assert sorted(WRITERS) == sorted(_core.checkpoint_formats())


def test_it_restores_whole_and_in_part(place):
    assert plain(ek.checkpoint.restore(place)) == plain(TREE)
    part = ek.checkpoint.restore(place, like={"matrix": np.zeros((5, 7), np.float32)})
    assert plain(part) == plain({"matrix": TREE["matrix"]})
    with pytest.raises(ek.errors.InvalidArgumentError, match=r"matrix.*shape \(5, 7\)"):
        ek.checkpoint.restore(place, like={"matrix": np.zeros((7, 5), np.float32)})


@pytest.mark.parametrize("format", ["zarr", "safetensors"])
def test_no_save_hides_it_unasked(place, format):
    if place.is_file():
        place = place.rename(place.with_name("model.safetensors")).parent
    with pytest.raises(ek.errors.AlreadyExistsError):
        ek.checkpoint.save(place, {"other": np.ones(2)}, format=format).result()
    assert plain(ek.checkpoint.restore(place)) == plain(TREE)


def test_it_is_described(place):
    described = ek.checkpoint.describe(place)
    assert {name: (it.shape, it.dtype, it.nbytes) for name, it in described.items()} == {
        name: (it.shape, it.dtype.name, it.nbytes) for name, it in TREE.items()
    }


def test_any_region_reads_as_in_numpy(place):
    reader = _core.CheckpointReader.open(open_place(place), None)
    [number] = [i for i, array in enumerate(reader.arrays()) if array.shape == [5, 7]]
    bounds = np.sort(np.random.default_rng(0).integers([[6], [8]], size=(50, 2, 2))).tolist()
    results = reader.read_regions([(number, list(map(tuple, box))) for box in bounds])
    for (rows, columns), result in zip(bounds, results, strict=True):
        assert result.tobytes() == TREE["matrix"][slice(*rows), slice(*columns)].tobytes()
    with pytest.raises(ek.errors.OutOfRangeError):
        reader.read_regions([(number, [(0, 6), (0, 7)])])


def test_the_command_describes_and_verifies_it(place, capsys):
    assert main(["info", str(place), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["kind"], facts["bytes"]) == ("checkpoint", sum(it.nbytes for it in TREE.values()))
    assert main(["verify", str(place)]) == 0


def test_a_file_that_is_cut_is_an_error_or_is_not_needed(place, tmp_path):
    refused = 0
    for file in filter(pathlib.Path.is_file, sorted(tmp_path.rglob("*"))):
        whole = file.read_bytes()
        os.truncate(file, len(whole) // 2)
        try:
            assert plain(ek.checkpoint.restore(place)) == plain(TREE)
        except ek.errors.CorruptDataError as error:
            assert str(place) in str(error) and main(["verify", str(place)]) == 1
            refused += 1
        file.write_bytes(whole)
    assert refused > 0


@pytest.mark.parametrize("format", WRITERS)
def test_the_command_converts_it_to_each_format(place, format, tmp_path):
    assert main(["convert", str(place), str(tmp_path / "other"), "--format", format]) == 0
    assert plain(ek.checkpoint.restore(tmp_path / "other")) == plain(TREE)
    assert _core.CheckpointReader.open(open_place(tmp_path / "other"), None).format == format


@pytest.mark.parametrize("format", WRITERS)
def test_an_empty_array_goes_through_each_format(format, tmp_path):
    """Orbax saves none itself."""
    tree = {"empty": np.zeros((0, 2), np.uint8)}
    ek.checkpoint.save(tmp_path / "own", tree).result()
    assert (
        main(["convert", str(tmp_path / "own"), str(tmp_path / "other"), "--format", format]) == 0
    )
    assert plain(ek.checkpoint.restore(tmp_path / "other")) == plain(tree)
    assert ek.checkpoint.describe(tmp_path / "other")["empty"].nbytes == 0
    assert main(["verify", str(tmp_path / "other")]) == 0


def test_no_format_takes_an_empty_folder_or_another_file(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").write_text("text")
    for name in ("folder", "file", "nothing"):
        with pytest.raises(ek.errors.NotFoundError, match="there is no checkpoint at"):
            ek.checkpoint.restore(tmp_path / name)
