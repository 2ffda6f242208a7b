import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from array_record.python import array_record_module as reference

from einkorn import errors
from einkorn.records import ArrayRecordWriter
from einkorn.sources import ArrayRecordDataSource

OPTIONS = [
    "",
    "default",
    "uncompressed",
    "group_size:7,brotli",
    "group_size:64,snappy",
    "group_size:1000,zstd:-5,window_log:28,max_parallelism:3",
    "group_size:100,brotli:2,window_log:26",
    "group_size:150,pad_to_block_boundary:true,saturation_delay_ms:5",
    "transpose",
    "group_size:13,transpose,uncompressed",
    "group_size:1000,transpose:true,transpose_bucket_size:1k,zstd:1",
    "group_size:50,transpose,snappy",
]


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def random_message(rng, depth=0):
    fields = []
    for _ in range(rng.randrange(6)):
        number, wire = rng.choice([1, 2, rng.randrange(1, 5000)]), rng.choice([0, 1, 2, 2, 5])
        if wire == 0:
            value = varint(rng.getrandbits(rng.choice([2, 7, 20, 64])))
        elif wire == 2:
            nested = depth < 3 and rng.random() < 0.7
            body = random_message(rng, depth + 1) if nested else rng.randbytes(rng.randrange(200))
            value = varint(len(body)) + body
        else:
            value = rng.randbytes(8 if wire == 1 else 4)
        fields.append(varint(number << 3 | wire) + value)
    return b"".join(fields)


def mixed_records(count=900):
    rng = random.Random(0)
    records = [random_message(rng) if i % 5 else rng.randbytes(i % 40) for i in range(count)]
    return [*records, rng.randbytes(150_000), b"\x08\x80\x00", b"\x0b\x08\x01\x0c", b""]


def write(path, records, options=""):
    with ArrayRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def write_with_reference(path, records, options):
    writer = reference.ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return str(path)


@pytest.mark.parametrize("options", OPTIONS)
def test_each_library_reads_what_the_other_wrote(tmp_path, options):
    records = mixed_records()
    ours = write(tmp_path / "ours", records, options)
    theirs = write_with_reference(tmp_path / "theirs", records, options)
    reader = reference.ArrayRecordReader(ours)
    assert reader.read_all() == records
    assert reader.read([5, 700, 3]) == [records[5], records[700], records[3]]
    stored_options = reference.ArrayRecordReader(theirs).writer_options_string()
    assert reader.writer_options_string() == stored_options
    assert list(ArrayRecordDataSource(theirs)) == records
    assert list(ArrayRecordDataSource(ours)) == records


@pytest.mark.parametrize("size", [*range(65240, 65300, 7), *range(65380, 65440, 3), 65427, 130939])
def test_uncompressed_files_equal_the_references_around_a_block_boundary(tmp_path, size):
    for records in [[b"a" * size], [b"a" * size, b"b"]]:
        write(tmp_path / "ours", records, "uncompressed")
        write_with_reference(tmp_path / "theirs", records, "uncompressed")
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
        assert list(ArrayRecordDataSource(tmp_path / "ours")) == records


@pytest.mark.parametrize("count", [0, 65480, 70_000])
def test_files_of_empty_records(tmp_path, count):
    path = write(tmp_path / "file", [b""] * count, "group_size:100000")
    assert reference.ArrayRecordReader(path).read_all() == [b""] * count
    assert len(ArrayRecordDataSource(path)) == count


def test_transposing_shrinks_regular_messages(tmp_path):
    rng = random.Random(0)
    records = [
        b"\x08" + varint(i) + b"\x15" + rng.randbytes(4) + b"\x1a\x03abc" for i in range(10**5)
    ]
    plain = write(tmp_path / "plain", records, "group_size:100000")
    transposed = write(tmp_path / "transposed", records, "group_size:100000,transpose")
    assert os.path.getsize(transposed) < os.path.getsize(plain)


@pytest.mark.parametrize(
    "options",
    [
        "zstd,brotli",
        "group_size:2,group_size:3",
        "group_size:0",
        "group_size",
        "snappy,window_log:12",
        "brotli:12",
        "window_log:9",
        "transpose:yes",
        "transpose_bucket_size:3x",
        "colour:red",
    ],
)
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(errors.InvalidArgumentError, match=options.split(",")[-1].split(":")[0]):
        ArrayRecordWriter(tmp_path / "file", options)
    assert not os.listdir(tmp_path)


def test_the_old_file_stays_until_the_new_one_is_closed(tmp_path):
    path = write(tmp_path / "new folder" / "file", [b"old"])
    writer = ArrayRecordWriter(path, "uncompressed")
    writer.write(bytes(5 << 20))
    assert list(ArrayRecordDataSource(path)) == [b"old"]
    writer.close()
    writer.close()
    assert ArrayRecordDataSource(path)[0] == bytes(5 << 20)
    assert os.listdir(tmp_path / "new folder") == ["file"]
    with pytest.raises(ValueError, match="is closed"):
        writer.write(b"late")


def test_an_unfinished_writer_leaves_nothing(tmp_path):
    with pytest.raises(errors.WrongTypeError, match="not int"):
        write(tmp_path / "raised", [b"fine", bytearray(3), "text", 7])
    dropped = "import einkorn as ek; ek.records.ArrayRecordWriter('dropped').write(b'record')"
    done = subprocess.run([sys.executable, "-c", dropped], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"RuntimeWarning" in done.stderr
    assert not os.listdir(tmp_path)


def run_writer(tmp_path, program):
    prelude = "import os, resource, einkorn as ek\n"
    prelude += f"w = ek.records.ArrayRecordWriter({str(tmp_path / 'file')!r}, 'uncompressed')\n"
    return subprocess.run([sys.executable, "-c", prelude + program], capture_output=True, text=True)


def test_a_killed_writer_leaves_nothing(tmp_path):
    done = run_writer(tmp_path, "w.write(bytes(5 << 20)); os.kill(os.getpid(), 9)")
    assert done.returncode == -signal.SIGKILL
    assert not os.listdir(tmp_path)


def test_a_failed_write_is_an_error_and_leaves_nothing(tmp_path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    done = run_writer(tmp_path, f"{limit}; w.write(b'record'); w.close()")
    assert f"IoError: cannot write {tmp_path / 'file'}" in done.stderr
    assert not os.listdir(tmp_path)


def test_threads_can_share_a_writer(tmp_path):
    records = [i.to_bytes(4, "big") * 1000 for i in range(3000)]
    with ArrayRecordWriter(tmp_path / "file") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, records))
    assert sorted(ArrayRecordDataSource(tmp_path / "file")) == records


def test_only_a_lost_file_is_warned_of(tmp_path):
    program = """
ek.records.ArrayRecordWriter("memory://a")._discard()
if os.fork() == 0:
    del w
    os._exit(0)
os.wait()
w.close()
"""
    result = run_writer(tmp_path, program)
    assert result.returncode == 0 and "never closed" not in result.stderr


def test_a_writer_makes_all_the_folders_of_its_file(tmp_path):
    with ArrayRecordWriter(path := tmp_path / "a" / "b" / "c" / "records") as writer:
        writer.write(b"spelt")
    assert list(ArrayRecordDataSource(path)) == [b"spelt"]
