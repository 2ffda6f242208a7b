"""Reads whose futures are held share decoded chunks, which must stay fresh."""

import os
import shutil
import time

import numpy as np

import einkorn.arrays as ts


def test_a_chunk_that_another_program_wrote_over_is_read_anew(tmp_path):
    def filled(name, value):
        array = ts.open(
            {"driver": "zarr", "kvstore": f"file://{tmp_path}/{name}/"},
            create=True,
            dtype=ts.uint8,
            shape=[2048, 2048],
            chunk_layout=ts.ChunkLayout(chunk_shape=[2048, 2048]),
        ).result()
        array[...] = value
        # As an archive of whole seconds leaves it.
        os.utime(tmp_path / name / "0.0", (1e9, 1e9))
        return array

    array = filled("a", 1)
    filled("b", 2)
    time.sleep(0.1)
    held = [array[row].read() for row in range(4)]
    np.testing.assert_array_equal([read.result() for read in held], 1)
    np.testing.assert_array_equal(array[5].read().result(), 1)
    shutil.copy2(tmp_path / "b" / "0.0", tmp_path / "a" / "0.0")
    np.testing.assert_array_equal(array[5].read().result(), 2)
