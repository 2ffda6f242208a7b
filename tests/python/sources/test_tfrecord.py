"""TensorFlow itself is the oracle in test_tfds.py, which has to import it anyway."""

import gzip
import os
import pathlib
import re
import struct
import zlib

import grain
import numpy as np
import pytest
from support.comparing import assert_resumes, outcomes, trace, without_stamp
from support.source_checks import assert_is_a_full_source, assert_is_a_full_stream

import einkorn as ek
from einkorn.experimental import TFRecordIterDataset
from einkorn.sources import TFRecordDataSource

RECORDS = [bytes([i]) * (i * 7 % 23) for i in range(40)]
OFFSETS = np.cumsum([0] + [len(record) + 16 for record in RECORDS]).tolist()


def write(path, records=RECORDS, compression=None):
    with ek.records.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    return path


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def header(length):
    crc = crc32c(packed := struct.pack("<Q", length))
    return packed + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


@pytest.fixture
def shards(tmp_path):
    for i, part in enumerate([RECORDS[:9], [], RECORDS[9:30], RECORDS[30:]]):
        write(tmp_path / f"data-{i:05}-of-00004", part)
    return f"{tmp_path}/data@4"


def test_an_empty_record_has_the_published_bytes(tmp_path):
    assert write(tmp_path / "a", [b""]).read_bytes().hex() == "0" * 16 + "29039807d8ea82a2"


def test_a_public_file_reads_as_in_grain_with_its_states(public_data):
    path = str(public_data / "grain" / "morris_sequence_first_5.tfrecord")
    records, states = trace(TFRecordIterDataset(path))
    theirs, their_states = trace(grain.experimental.TFRecordIterDataset(path))
    assert records == theirs == list(TFRecordDataSource(path))
    assert [without_stamp(state) for state in states] == their_states
    assert_resumes(TFRecordIterDataset(path), records, their_states)


def test_files_are_a_source(shards):
    assert list(TFRecordDataSource(shards)) == RECORDS
    assert_is_a_full_source(TFRecordDataSource(shards))


def test_files_are_a_stream_that_shards_by_file(shards):
    assert list(TFRecordIterDataset(shards)) == RECORDS
    assert list(TFRecordIterDataset(shards).shard(ek.sharding.ShardOptions(1, 2))) == RECORDS[30:]
    assert_is_a_full_stream(TFRecordIterDataset(shards))


def test_large_records_among_small_ones(tmp_path):
    rng = np.random.default_rng(0)
    records = [rng.bytes(size) for size in (3, 600_000, 0, 40_000, 262_144 - 32, 5, 1_500_000)]
    source = TFRecordDataSource(write(tmp_path / "a", records))
    assert source.__getitems__([6, 0, 1, 1, 2, 5, 4, 3]) == [
        records[i] for i in (6, 0, 1, 1, 2, 5, 4, 3)
    ]
    assert list(TFRecordIterDataset(write(tmp_path / "b", records, "gzip"))) == records


@pytest.mark.parametrize("length", [0x8B1F, 0x088B1F, 0x9C78])
def test_a_length_that_looks_like_a_compressed_file_is_read_as_a_length(tmp_path, length):
    path = write(tmp_path / "a", [bytes(length)])
    assert list(TFRecordIterDataset(path)) == list(TFRecordDataSource(path)) == [bytes(length)]


@pytest.mark.parametrize(("name", "module"), [("gzip", gzip), ("zlib", zlib)])
def test_compressed_files_stream_and_say_how_to_convert(tmp_path, name, module):
    plain = write(tmp_path / "plain").read_bytes()
    assert module.decompress(write(tmp_path / "ours", compression=name).read_bytes()) == plain
    (path := tmp_path / "a").write_bytes(
        module.compress(plain[:100]) + module.compress(plain[100:])
    )
    assert list(TFRecordIterDataset(path)) == RECORDS
    assert_is_a_full_stream(TFRecordIterDataset(path), workers=False)
    assert list(TFRecordIterDataset(write(tmp_path / "empty", [], name))) == []
    with pytest.raises(ek.errors.UnsupportedError, match=f"{path}.*{name}.*TFRecordWriter"):
        TFRecordDataSource(path)


def test_a_cut_names_the_file_and_the_offset(tmp_path):
    whole = write(path := tmp_path / "a", RECORDS[:4]).read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        complete = np.searchsorted(OFFSETS, size, "right") - 1
        if size in OFFSETS:
            assert len(TFRecordDataSource(path)) == complete
            continue
        message = f"{path}: it is cut short in the record at offset {OFFSETS[complete]}"
        with pytest.raises(ek.errors.CorruptDataError, match=message):
            TFRecordDataSource(path)
        *records, (kind, text) = outcomes(iter(TFRecordIterDataset(path)))
        assert (records, kind) == (RECORDS[:complete], "CorruptDataError") and message in text


def test_a_compressed_file_that_is_cut_or_damaged_never_ends_quietly(tmp_path):
    whole = write(path := tmp_path / "a", RECORDS[:6], "gzip").read_bytes()
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        *records, (kind, _) = outcomes(iter(TFRecordIterDataset(path)))
        assert kind == "CorruptDataError" and records == RECORDS[: len(records)]
    path.write_bytes(whole)
    flip(path, -6)
    with pytest.raises(ek.errors.CorruptDataError, match="compressed stream is damaged"):
        list(TFRecordIterDataset(path))


def test_a_damaged_payload_fails_only_its_record(tmp_path):
    flip(path := write(tmp_path / "a"), OFFSETS[2] + 13)
    with pytest.raises(ek.errors.CorruptDataError, match=f"{path}.*offset {OFFSETS[2]} fails its"):
        TFRecordDataSource(path)[2]
    for dataset in (ek.MapDataset.source(TFRecordDataSource(path)), TFRecordIterDataset(path)):
        assert list(dataset.ignore_errors()) == RECORDS[:2] + RECORDS[3:]


def test_after_a_damaged_length_a_stream_goes_on_at_the_next_file(tmp_path):
    flip(bad := write(tmp_path / "a"), OFFSETS[2] + 1)
    with pytest.raises(ek.errors.CorruptDataError, match=f"{bad}.*offset {OFFSETS[2]} fails its"):
        TFRecordDataSource(bad)
    stream = TFRecordIterDataset([bad, write(tmp_path / "b", [b"b"]), bad])
    assert list(stream.ignore_errors()) == [*RECORDS[:2], b"b", *RECORDS[:2]]
    assert_resumes(stream, *trace(stream))


@pytest.mark.parametrize("drops", [False, True])
@pytest.mark.parametrize("damaged", [3, 4, 5])
def test_every_shard_hears_of_a_damaged_length_and_only_one_of_a_damaged_payload(
    tmp_path, damaged, drops
):
    flip(bad := write(tmp_path / "a"), OFFSETS[damaged] + 1)
    flip(bad, OFFSETS[1] + 13)
    stream = TFRecordIterDataset([bad, write(tmp_path / "b", RECORDS[20:27])])
    whole = list(outcomes(iter(stream)))
    gap = whole.pop(damaged)
    assert "length" in gap[1] and f"offset {OFFSETS[1]} fails" in whole[1][1]
    for index in range(3):
        shard = stream.shard(ek.sharding.ShardOptions(index, 3, drops))
        results, states = trace(shard)
        own = whole[index : len(whole) // 3 * 3 if drops else None : 3]
        assert results == [own[0], gap, *own[1:]]
        assert_resumes(shard, results, states)
        assert_resumes(shard.batch(2), *trace(shard.batch(2)))


def test_a_huge_length_is_refused_before_allocating(tmp_path):
    (path := tmp_path / "a").write_bytes(header(2**62) + bytes(20))
    for read in (TFRecordDataSource, lambda path: list(TFRecordIterDataset(path))):
        with pytest.raises(ek.errors.LimitExceededError, match="claims"):
            read(path)


def test_another_format_is_named(tmp_path):
    with ek.records.ArrayRecordWriter(tmp_path / "a") as writer:
        writer.write(b"a")
    (tmp_path / "b").write_bytes(b"PAR1\x15\x04\x15\x10\x15\x14\x4c\x15\x02")
    for name, looks in [("a", "an ArrayRecord"), ("b", "a Parquet file")]:
        with pytest.raises(ek.errors.CorruptDataError, match=f"/{name}: .* looks like {looks}"):
            TFRecordDataSource(tmp_path / name)
    with pytest.raises(ek.errors.NotFoundError, match="missing"):
        TFRecordDataSource(tmp_path / "missing")


def test_the_index_is_built_once_and_never_beside_the_data(tmp_path):
    path, cache = write(tmp_path / "data" / "a"), tmp_path / "cache"
    TFRecordDataSource(path, index_dir=cache)
    [index] = cache.iterdir()
    made = index.stat()
    assert list(TFRecordDataSource(path, index_dir=cache)) == RECORDS
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (made.st_ino, made.st_mtime_ns)
    assert list(path.parent.iterdir()) == [path]
    assert made.st_size < 8 * len(RECORDS) + 400
    flip(index, -20)
    assert list(TFRecordDataSource(path, index_dir=cache)) == RECORDS
    assert list(TFRecordDataSource(path, index_dir=path / "not a folder")) == RECORDS


def test_a_stale_index_is_noticed_even_with_the_same_size_and_time(tmp_path):
    old = TFRecordDataSource(path := write(tmp_path / "a"))
    before = path.stat()
    path.write_bytes(write(tmp_path / "b", RECORDS[::-1]).read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list(TFRecordDataSource(path)) == RECORDS[::-1]
    with pytest.raises(ek.errors.ConflictError, match="has changed"):
        old[0]


def test_version_1_of_the_index_is_read(tmp_path):
    """The sample holds a file's offsets. What identifies the file differs between machines."""
    sample = bytes.fromhex((pathlib.Path(__file__).parent / "tfrecord_index_1.hex").read_text())
    path = write(tmp_path / "a", RECORDS[:3])
    TFRecordDataSource(path, index_dir=tmp_path / "cache")
    [index] = (tmp_path / "cache").iterdir()
    identity = index.read_bytes()[12 : 16 + struct.unpack_from("<I", index.read_bytes(), 12)[0]]
    body = sample[:12] + identity + sample[16:-4]
    assert index.read_bytes() == body + struct.pack("<I", crc32c(body))
    # With one offset less there is one record less, so it is the index that is believed.
    body = body[:-16] + body[-8:]
    index.write_bytes(body + struct.pack("<I", crc32c(body)))
    assert len(TFRecordDataSource(path, index_dir=tmp_path / "cache")) == 2


def test_a_file_appears_only_when_it_is_closed(tmp_path):
    with pytest.raises(KeyError), ek.records.TFRecordWriter(tmp_path / "a") as writer:
        writer.write(bytes(2 << 20))
        raise KeyError
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ValueError, match="was discarded"):
        writer.write(b"")
    with pytest.raises(ValueError, match=re.escape('"gzip" or "zlib"')):
        ek.records.TFRecordWriter(tmp_path / "a", "zip")
