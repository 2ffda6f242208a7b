"""What a process says as it ends, and its exit code, when writes have failed."""

import signal
import subprocess
import textwrap

import pytest
from support.scripts import command

PRELUDE = """
import asyncio, atexit, multiprocessing, resource, sys, threading
import einkorn.arrays as ts

spec = {"driver": "zarr3", "kvstore": "a"}
array = ts.open(spec, create=True, dtype="int32", shape=[99, 99]).result()
store, large = array.kvstore, {"w": np.ones(9999)}
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

def in_transaction(write):
    write(transaction := ts.Transaction())
    return transaction.commit_async()

def refuse(*_):
    time.sleep(0.05)
    raise OSError("File too large for this function")
"""
WRITES = [
    "array.write(1)",
    "array.write(ts.downsample(ts.array(np.ones((198, 99), 'i4')), [2, 1], 'max'))",
    "ts.stack([array]).astype('int64').write(1)",
    "ts.virtual_chunked(None, refuse, dtype=int, shape=[1]).write(1)",
    "store.write('key', bytes(9999))",
    "ts.open({'driver': 'n5', 'kvstore': 'b', 'metadata': {'note': 'x' * 9999}},"
    " create=True, dtype='int8', shape=[1])",
    "in_transaction(lambda it: array.with_transaction(it).write(1))",
    "in_transaction(lambda it: array.with_transaction(it).attrs.update(note='x' * 9999))",
    "ek.checkpoint.save('saved', large)",
    "ek.checkpoint.Manager('run').save(1, large)",
]


@pytest.fixture
def run(tmp_path):
    def run(script):
        script = PRELUDE + textwrap.dedent(script)
        done = subprocess.run(
            command(script), cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
        return done.returncode, done.stderr

    return run


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("form", ["{}", "kept = {}"])
def test_a_failure_that_nobody_saw_fails_the_process(run, write, form):
    code, said = run(form.format(write))
    assert code == 1 and said.count("nobody waited") == 1 and "File too large" in said, said


@pytest.mark.parametrize("write", WRITES)
def test_a_failure_that_was_seen_does_not(run, write):
    assert run(f"assert 'too large' in str({write}.exception())") == (0, "")


@pytest.mark.parametrize(
    "script",
    [
        "array.write(1).add_done_callback(lambda it: time.sleep(0.1) or it.exception())",
        "atexit.register(array.write(1).exception)",
        "threading.Timer(0.1, array.write(1).exception).start()",
        "async def main(): await asyncio.gather(array.write(1), return_exceptions=True)\n"
        "asyncio.run(main())",
        "slow = ts.virtual_chunked(None, refuse, dtype=int, shape=[1]); slow.write(1).cancel()",
        "array.with_transaction(it := ts.Transaction()).write([1, 2]); it.abort()",
        "bad = ts.virtual_chunked(refuse, dtype='int32', shape=[99, 99])\n"
        "assert in_transaction(lambda it: array.with_transaction(it).write(bad)).exception()",
        "writer = ek.records.TFRecordWriter('file'); atexit.register(writer.close)",
        "class Owner:\n  def __del__(self): self.writer.close()\n"
        "ek.owner = Owner(); ek.owner.writer = ek.records.TFRecordWriter('file')\n"
        "owner = ek.owner; del ek.owner",
    ],
)
def test_other_ways_to_see_or_to_withdraw_a_write_are_no_failure(run, script):
    assert run(script) == (0, "")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("array.write([1, 2])", "align"),
        ("array.write(1).add_done_callback(id)", "too large"),
        ("array.resize(exclusive_max=[1, 1], expand_only=True)", "expand_only"),
        ("ts.KvStore.open('http://127.0.0.1:1/').result().write('key', 'value')", "read"),
        ("in_transaction(lambda it: array.with_transaction(it).write([1, 2])).result()", "align"),
        ("atexit.register(lambda: store.write('key', bytes(9999)))", "too large"),
        ("writer = ek.records.ArrayRecordWriter('file'); writer.write(b'rye')", "never closed"),
        ("ek.records.TFRecordWriter('file').write(b'rye')", "never closed"),
    ],
)
def test_other_losses_fail_the_process(run, script, cause):
    code, said = run(script)
    assert code == 1 and cause in said, said


def test_the_programs_own_failure_keeps_its_code(run):
    code, said = run("array.write(1); sys.exit(3)")
    assert code == 3 and "too large" in said


def test_ctrl_c_keeps_its_signal_and_does_not_hide_the_failure(run):
    code, said = run("array.write(1); raise KeyboardInterrupt")
    assert code == -signal.SIGINT and "too large" in said


def test_a_write_that_ctrl_c_cuts_off_at_exit_is_a_failure(run):
    code, said = run("""
        def interrupt(*_):
            while True:
                time.sleep(0.2)
                os.kill(os.getpid(), 2)
        ts.virtual_chunked(None, interrupt, dtype=int, shape=[1]).write(1)
    """)
    assert code != 0 and "cut off 1 write" in said, said


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_of_multiprocessing_answers_for_its_own_writes(run, method):
    code, said = run(f"""
        codes, context = [], multiprocessing.get_context({method!r})
        for value in (1, 0):
            child = context.Process(target=array.write, args=(value,))
            child.start(), child.join()
            codes.append(child.exitcode)
        assert codes == [1, 0], codes
    """)
    assert code == 0 and said.count("too large") == 1, said


def test_a_forked_child_does_not_answer_for_its_parent(run):
    assert run("""
        failed, writer = array.write(1), ek.records.TFRecordWriter("file")
        while not failed.done():
            time.sleep(0.01)
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        if (child := os.fork()) == 0:
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0 and failed.exception()
        writer.close()
    """) == (0, "")


def test_many_failures_are_counted_in_bounded_memory(run):
    code, said = run("""
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        def fail(count):
            for _ in range(count):
                array.write([1, 2])
        fail(1000)
        before = peak()
        fail(49_000)
        assert peak() - before < 4000
    """)
    lines = said.splitlines()
    assert (code, len(lines), lines[-1]) == (1, 11, "einkorn: 49990 more writes failed"), said
