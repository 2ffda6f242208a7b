import os
import pickle
import random
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from array_record.python import array_record_data_source as reference

from einkorn import errors
from einkorn.records import ArrayRecordWriter
from einkorn.sources import ArrayRecordDataSource


def write(path, records, options=""):
    with ArrayRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def numbered(start, stop):
    return [b"%d" % i for i in range(start, stop)]


def test_public_files(public_data):
    folder = public_data / "made-with-array_record"
    mixed = [bytes.fromhex(x) for x in (folder / "mixed_records.hex").read_text().splitlines()]
    big = [65430, 5, 140000, 0, 9]
    expected = {
        "no_records": [],
        "big_records": [bytes((7 * j + i) % 251 for j in range(n)) for i, n in enumerate(big)],
        "many_empty": [b""] * 70000,
        "at_boundary": [b"a" * 65427, b"b"],
        "header_cut": [b"a" * 65407, b"b"],
        "footer_near_boundary": [b"a" * 65255],
    }
    paths = list(folder.glob("*.array_record"))
    assert len(paths) == 13
    for path in paths:
        assert list(ArrayRecordDataSource(path)) == expected.get(path.stem, mixed), path
    digits = ArrayRecordDataSource(public_data / "grain" / "digits.array_record@2")
    assert list(digits) == numbered(0, 10)


@pytest.mark.parametrize(
    "options", ["", "uncompressed", "group_size:9,uncompressed", "group_size:99"]
)
def test_runs_in_any_order_from_many_threads(tmp_path, options):
    rng = random.Random(0)
    records = [rng.randbytes(rng.choice([0, 10, 900, 900, 3000, 20_000])) for _ in range(900)]
    paths = [write(tmp_path / f"{i}", records[i : i + 300], options) for i in (0, 300, 600)]
    source = ArrayRecordDataSource(paths)
    runs = [rng.choices(range(900), k=rng.choice([1, 20, 1000])) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for run, got in zip(runs, pool.map(source.__getitems__, runs), strict=True):
            assert got == [records[i] for i in run]


def test_every_form_of_path(tmp_path, monkeypatch):
    for i in range(3):
        write(tmp_path / "a" / f"data-0000{i}-of-00003.rec", numbered(5 * i, 5 * i + 5))
    write(tmp_path / "odd[1]@2", [b"odd"])
    first = tmp_path / "a" / "data-00000-of-00003.rec"
    monkeypatch.chdir(tmp_path)

    def read(paths):
        return list(ArrayRecordDataSource(paths))

    for pattern in ["a/data@3.rec", "a/data-*", "?/*-0000[0-2]-of-*", "**/*.rec", "./a/../a/*"]:
        assert read(pattern) == read(f"file://{tmp_path}/{pattern}") == numbered(0, 15)
    assert read(sorted(tmp_path.glob("a/*"))) == read(iter(["a/*"])) == numbered(0, 15)
    assert read("odd[1]@2") == [b"odd"]
    assert read([f"{first}[3:5]", f"{first}[2:2]", first]) == numbered(3, 5) + numbered(0, 5)
    part = types.SimpleNamespace(filename=first, skip=1, take=2, examples_in_shard=5)
    rest = types.SimpleNamespace(filename=first, skip=3, take=-1, examples_in_shard=5)
    assert read([part, rest]) == numbered(1, 5)


def test_it_behaves_as_grains(tmp_path):
    path = write(tmp_path / "file", numbered(0, 5))
    for paths in [path, [tmp_path / "file", path], f"{path}[1:4]"]:
        theirs = reference.ArrayRecordDataSource(paths)
        with ArrayRecordDataSource(paths, {"index_storage_option": "offloaded"}) as ours:
            assert (repr(ours), len(ours)) == (repr(theirs), len(theirs))
            assert set(ours.paths) == {path}
        assert list(pickle.loads(pickle.dumps(ours))) == list(ours) == list(theirs)
        for key in [-1, len(ours)]:
            with pytest.raises(ValueError):
                ours[key]


def test_bad_arguments(tmp_path):
    path = write(tmp_path / "file", numbered(0, 5))
    (tmp_path / "page").write_text("<html>")
    for paths, error, message in [
        (tmp_path / "nothing-*", errors.NotFoundError, "no file matches .*nothing"),
        (tmp_path / "file@2", errors.NotFoundError, "file-0000.-of-00002"),
        (tmp_path, errors.NotFoundError, "it is a folder"),
        (tmp_path / "absent", errors.NotFoundError, "no such file"),
        (tmp_path / "page", errors.CorruptDataError, "page: it is not an ArrayRecord.*<html>"),
        (f"{path}[3:1]", errors.InvalidArgumentError, "no range"),
        ("rye://127.0.0.1:9/file", errors.UnsupportedError, "rye://"),
        ([], errors.InvalidArgumentError, "empty"),
        ([3], errors.WrongTypeError, "a path or a list of them, but is a list of 1: the integer 3"),
    ]:
        with pytest.raises(error, match=message):
            ArrayRecordDataSource(paths)
    with pytest.raises(ValueError, match="colour"):
        ArrayRecordDataSource(path, {"colour": "red"})
    with pytest.raises(errors.OutOfRangeError, match=r"record 5 of .*only 5 records"):
        ArrayRecordDataSource(f"{path}[1:30]")[4]
    unopened = ArrayRecordDataSource(f"{tmp_path}/missing[0:3]")
    with pytest.raises(errors.NotFoundError, match=r"record 1 of .*missing"):
        unopened[1]


def broken_records(source, records):
    broken = []
    for i, record in enumerate(records):
        try:
            assert source[i] == record
        except errors.CorruptDataError as error:
            assert f"record {i} of {source.paths[0]}" in str(error)
            broken.append(i)
    return broken


@pytest.mark.parametrize(("options", "group"), [("", 1), ("group_size:4,uncompressed", 4)])
def test_a_flipped_bit_breaks_just_its_chunk(tmp_path, options, group):
    rng = random.Random(0)
    records = [rng.randbytes(1000) for _ in range(80)]
    path = write(tmp_path / "file", records, options)
    good = (tmp_path / "file").read_bytes()
    for at in [*range(64, 130), *range(65530, 65565), *rng.sample(range(64, 80_000), 40)]:
        with open(path, "r+b") as file:
            file.write(good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :])
        broken = broken_records(ArrayRecordDataSource(path), records)
        assert broken == list(range(broken[0], broken[0] + group))


def test_a_cut_file(tmp_path):
    rng = random.Random(0)
    records = [rng.randbytes(1000) for _ in range(200)]
    path = write(tmp_path / "file", records, "uncompressed")
    opened = ArrayRecordDataSource(path)
    size = os.path.getsize(path)
    for cut in [size - 1, size - 65536, 131072, 100_000]:
        os.truncate(path, cut)
        with pytest.raises(errors.CorruptDataError, match=r"file: it is cut short"):
            ArrayRecordDataSource(path)
    with pytest.raises(errors.ConflictError, match=r"record 0 of .*file: .*written over"):
        opened[0]


MANY_SHARDS = """
import os, random, resource, sys, einkorn as ek
resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
folder = sys.argv[1]
source = ek.sources.ArrayRecordDataSource(folder + "/shard-*")
order = random.Random(0).sample(range(len(source)), 6000)
expected = [b"%d" % (i % 21) for i in order]
child = os.fork()
assert source.__getitems__(order) == [source[i] for i in order] == expected
if child == 0:
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0

os.utime(folder + "/shard-0000", (1, 1))
with ek.records.ArrayRecordWriter(folder + "/shard-0001") as writer:
    for word in "new", "other", "records":
        writer.write(word)
source.__getitems__(range(100, 6000))
assert source[0] == b"0"
try:
    source[3]
except ek.errors.ConflictError as error:
    print(error)
"""


def test_thousands_of_shards_under_a_low_descriptor_limit_and_after_a_fork(tmp_path):
    originals = [write(tmp_path / f"{i}", numbered(3 * i, 3 * i + 3)) for i in range(7)]
    for i in range(2000):
        os.link(originals[i % 7], tmp_path / f"shard-{i:04}")
    command = [sys.executable, "-c", MANY_SHARDS, tmp_path]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "shard-0001: the file has been replaced" in printed
