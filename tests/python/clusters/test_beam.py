"""Beam has an environment of its own, so one script runs the pipelines there."""

import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest

import einkorn as ek
import einkorn.arrays as ts

EXAMPLE = pathlib.Path(__file__).resolve().parents[3] / "examples" / "rechunk_with_beam.py"
DATA = np.random.default_rng(0).integers(1, 1000, (9, 20, 14), np.uint16)
SCRIPT = """
import runpy, sys
import apache_beam as beam
import einkorn as ek, einkorn.arrays as ts

sys.argv = [sys.argv[1], "slices", "cubes", "--chunks", "4", "8", "8", "--block", "4", "8", "99"]
runpy.run_path(sys.argv[0], run_name="__main__")

source, twice = ts.open("slices").result(), ts.open("twice").result()
with beam.Pipeline("FnApiRunner") as pipeline:
    (
        pipeline
        | ek.beam.ReadBlocks(source[2:], [1, 1, 1])
        | beam.FlatMap(lambda block: [block, block])
        | beam.Reshuffle()
        | ek.beam.WriteBlocks(twice[:7])
    )
try:
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | ek.beam.ReadBlocks(source) | ek.beam.WriteBlocks(twice[:7])
except Exception as error:
    print(error)

write, read = ek.beam.WriteBlocks(twice), lambda _, array: ((0, 0, 0), array.read().result())
for make in [
    lambda it: it | ek.beam.ReadBlocks(ts.open("twice").result()) | beam.Reshuffle() | write,
    lambda it: (it | "a" >> ek.beam.ReadBlocks(source) | write, it | ek.beam.ReadBlocks(twice)),
    lambda it: it | beam.Create([0]) | beam.Map(read, twice) | beam.Reshuffle() | write,
]:
    try:
        make(beam.Pipeline("FnApiRunner"))
    except ValueError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    python = pathlib.Path(sys.prefix, "beam", "bin", "python")
    if not python.exists():
        pytest.skip("Beam is not installed; ./dev test installs it")
    folder = tmp_path_factory.mktemp("beam")
    for name, chunks in (("slices", [1, 20, 14]), ("twice", [4, 4, 4])):
        layout = ts.ChunkLayout(chunk_shape=chunks)
        options = {"shape": DATA.shape, "dtype": DATA.dtype, "chunk_layout": layout}
        ts.open(f"file://{folder}/{name}|zarr3:", create=True, **options).result()
    ts.open(f"{folder}/slices").result().write(DATA).result()
    variables = os.environ | {"PYTHONPATH": str(pathlib.Path(ek.__file__).parents[1])}
    result = subprocess.run(
        [python, "-c", SCRIPT, EXAMPLE], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


def test_the_example_rechunks(job):
    cubes = ts.open(f"{job[0]}/cubes").result()
    assert cubes.chunks == (4, 8, 8) and "Wrote 9 blocks" in job[1]
    np.testing.assert_array_equal(cubes, DATA)


def test_blocks_may_share_chunks_and_be_written_twice(job):
    twice = np.array(ts.open(f"{job[0]}/twice").result())
    np.testing.assert_array_equal(twice[:7], DATA[2:])
    assert not twice[7:].any()


def test_a_block_outside_the_array_is_refused(job):
    assert "(9, 20, 14) at (0, 0, 0) does not lie within an array of shape (7, 20, 14)" in job[1]


def test_a_pipeline_that_reads_its_own_target_is_refused(job):
    assert job[1].count("reads its own target") == 3
