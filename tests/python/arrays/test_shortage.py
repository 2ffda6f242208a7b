"""Arrays in a process that is short of descriptors."""

import pytest
from support.scripts import run_script

PRELUDE = """
import contextlib, resource, threading, einkorn.arrays as ts
data = np.arange(96 * 96, dtype="i4").reshape(96, 96)
def create(name, **layout):
    spec, layout = {{"driver": "zarr3", "kvstore": f"{}/{{name}}"}}, ts.ChunkLayout(**layout)
    return ts.open(spec, create=True, dtype="i4", shape=data.shape, chunk_layout=layout).result()
arrays = [create(0, chunk_shape=[8, 8])]
arrays.append(create(1, read_chunk_shape=[4, 4], write_chunk_shape=[8, 32]))
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
taken = []
with contextlib.suppress(OSError):
    while True:
        taken.append(os.dup(0))
def free(count):
    for _ in range(count):
        os.close(taken.pop())
"""


@pytest.mark.parametrize("free", [6, 12, 28])
def test_writes_and_commits_take_turns_with_the_descriptors_that_there_are(tmp_path, free):
    script = f"""
free(min({free}, len(taken)))
bands = [slice(at, at + 12) for at in range(0, 96, 12)]
for write in [array[band].write(data[band]) for array in arrays for band in bands]:
    write.result()
assert all(np.array_equal(it, data) for it in arrays)
for rows in (2, 96):
    with ts.Transaction(atomic=True) as transaction:
        for array in arrays:
            array.with_transaction(transaction)[:rows, 1:] = data[:rows, 1:] = rows
    assert all(np.array_equal(it, data) for it in arrays)
store = arrays[0].kvstore / "more/"
writes = [store.write(str(i), "x", if_equal="\\2") for i in range(99)]
assert all(write.result().generation for write in writes)
store.delete_range(ts.KvStore.KeyRange("1")).result()
assert list(store) == [b"0"]
"""
    run_script(PRELUDE.format(tmp_path) + script)
    assert not [it for it in tmp_path.rglob("*.__lock") if ".einkorn.__lock" not in str(it)]


def test_a_write_waits_for_a_descriptor_and_in_the_end_says_what_is_lacking(tmp_path):
    script = """
error = arrays[0].write(data).exception()
assert isinstance(error, ek.errors.IoError) and "ulimit -n" in str(error), error
time.sleep(1.1)
threading.Timer(0.3, free, [8]).start()
arrays[0].write(data).result()
assert np.array_equal(arrays[0], data)
"""
    run_script(PRELUDE.format(tmp_path) + script)
