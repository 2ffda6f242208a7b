"""einkorn in new processes: beside other frameworks, interrupted, and exiting in mid-work."""

import pathlib
import subprocess
import sys

import numpy as np
import pytest
from support.scripts import run_script
from support.stored_arrays import create

import einkorn as ek

OUR_WORK = """
import einkorn as ek, einkorn.arrays as ts

def our_work(image):
    with ek.records.ArrayRecordWriter("images") as writer:
        writer.write(ek.records.encode_example({"image": image}))
    source = ek.MapDataset.source(ek.sources.ArrayRecordDataSource("images")).repeat(8)
    (batch,) = source.apply([ek.ops.ParseExample(), ek.ops.DecodeImage(key="image")]).batch(8)
    ek.checkpoint.save("state", batch, overwrite=True).result()
    return ek.checkpoint.restore("state")["image"]
"""
THEIR_WORK = """
import io, jax, pyarrow.parquet as pq, pyarrow as pa, tensorflow as tf, torch
from PIL import Image

def their_work(format):
    pixels = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    expected = np.array(Image.open(file))
    assert tf.io.decode_image(file.getvalue()).shape == (8, 8, 3)
    pq.write_table(pa.table({"x": [1, 2]}), "table.parquet", compression="zstd")
    assert ek.sources.ParquetDataSource("table.parquet")[1] == {"x": 2}
    batch = our_work(file.getvalue())
    assert np.array_equal(batch[7], expected)
    batch = batch.astype(np.int32)
    totals = [jax.numpy.sum(batch), tf.reduce_sum(batch), torch.tensor(batch).sum()]
    assert [int(total) for total in totals] == [8 * expected.sum()] * 3
"""


@pytest.mark.parametrize("comes_first", [True, False])
def test_it_works_before_and_after_the_frameworks(tmp_path, comes_first):
    parts = [OUR_WORK, THEIR_WORK] if comes_first else [THEIR_WORK, OUR_WORK]
    script = f"import numpy as np{''.join(parts)}\ntheir_work('JPEG'), their_work('PNG')"
    # TensorFlow's notices go to stderr.
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


WAITS = [
    "(pair := ts.Promise.new())[1].result()",
    "stuck.read().result()",
    "np.array(ts.stack([stuck, stuck]))",
    "stuck.read(batch=ts.Batch()).result()",
    "array[0, 0] = 1",
    "array.kvstore['c/0/0'] = b''",
    "ts.transact(lambda txn: array.with_transaction(txn).write(2).result())",
    "asyncio.run(asyncio.wait_for(stuck.read(), 99))",
]


def test_ctrl_c_ends_each_wait_of_an_array(tmp_path):
    create(tmp_path).write(1).result()
    script = f"""
        import asyncio, fcntl, signal, struct, threading, einkorn.arrays as ts
        array, may_end = ts.open({str(tmp_path)!r}).result(), threading.Event()
        stuck = ts.virtual_chunked(lambda *_: may_end.wait() and None, dtype=int, shape=[1])
        with open({str(tmp_path / "c/0/0.__lock")!r}, "w") as lock:
            fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0))
            for wait in {WAITS!r}:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                try:
                    exec(wait)
                except KeyboardInterrupt:
                    print(wait)
        may_end.set()
        os._exit(print(flush=True, end="") or 0)
    """
    assert run_script(script).splitlines() == WAITS


def test_writes_that_are_pending_at_exit_land(tmp_path):
    arrays = [create(tmp_path / name, [64, 64]) for name in "abc"]
    script = f"""
        import einkorn.arrays as ts
        a, b, c = (ts.open(f"{tmp_path}/{{name}}").result() for name in "abc")
        iterator = iter(ek.MapDataset.source(ek.sources.ArrayDataSource(a)).repeat())
        next(iterator)
        a.write(1)
        b.write(ts.virtual_chunked(lambda _, chunk, __: chunk.fill(2), dtype=int, shape=b.shape))
        c.with_transaction(txn := ts.Transaction(atomic=True)).write(3)
        txn.commit_async()
        ek.checkpoint.save("{tmp_path}/state", {{"x": np.arange(4)}})
    """
    run_script(script)
    assert [np.unique(array).tolist() for array in arrays] == [[1], [2], [3]]
    assert ek.checkpoint.restore(tmp_path / "state")["x"].tolist() == [0, 1, 2, 3]


def test_no_static_variable_can_hang_a_child_of_fork():
    """A function's static variable is made under a lock. base/fork.h has what to use instead."""
    mapped = pathlib.Path("/proc/self/maps").read_text().split()
    library = next(path for path in mapped if "/libeinkorn.so" in path)
    needed = subprocess.check_output(["nm", "--dynamic", "--undefined-only", library], text=True)
    assert "__cxa_throw" in needed and "__cxa_guard_acquire" not in needed


def test_the_module_does_not_hide_the_libraries_of_a_conda_interpreter():
    tags = subprocess.check_output(["readelf", "--dynamic", ek._core.__file__], text=True)
    assert "(RPATH)" in tags and "(RUNPATH)" not in tags
