import json
import math
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comparing import outcomes, plain
from support.scripts import run_script
from support.source_checks import assert_is_a_full_source, assert_is_a_full_stream
from support.texts import CODECS, TEXTS, in_blocks, lines_of

import einkorn as ek
from einkorn import errors
from einkorn.experimental import JsonLinesIterDataset
from einkorn.sources import JsonLinesDataSource

RECORDS = [{"text": TEXTS[i % 4] + str(i), "id": i, "tags": ["a", None]} for i in range(30)]


def expected(value):
    """What json.loads gave, as the source gives it."""
    if isinstance(value, dict):
        return {expected(key): expected(child) for key, child in value.items()}
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if type(value) is int and not -(2**63) <= value < 2**63:
        return np.uint64(value) if 0 < value < 2**64 else float(value)
    if not isinstance(value, list):
        return value
    if not value or not all(type(item) in (int, float) for item in value):
        return list(map(expected, value))
    are_integers = all(type(item) is int for item in value)
    for dtype, low, high in (np.int64, -(2**63), 2**63), (np.uint64, 0, 2**64):
        if are_integers and low <= min(value) and max(value) < high:
            return np.array(value, dtype)
    return np.array(list(map(float, value)))


def read_both_ways(path, columns=None):
    """The outcomes, which must be the same by index and as a stream."""
    indexed = ek.MapDataset.source(JsonLinesDataSource(path, columns))
    ways = indexed.to_iter_dataset(allow_nones=True), JsonLinesIterDataset(path, columns)
    first, second = (list(outcomes(iter(way))) for way in ways)
    kinds = [
        [it[0] if isinstance(it, tuple) and "Error" in str(it[0]) else it for it in way]
        for way in (first, second)
    ]
    assert repr(kinds[0]) == repr(kinds[1])
    return first, second


NUMBERS = st.integers(-(2**70), 2**70) | st.integers(-9, 9) | st.floats()
CHARACTERS = st.text(st.characters(exclude_categories=()), max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | CHARACTERS | st.lists(NUMBERS, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.lists(VALUES, min_size=1, max_size=5))
def test_any_value_is_what_python_reads(tmp_path_factory, values):
    lines = lines_of({"value": value} for value in values)
    (path := tmp_path_factory.mktemp("lines") / "a").write_bytes(lines)
    wanted = [plain(expected(json.loads(line))) for line in lines.splitlines()]
    assert repr(read_both_ways(path)[0]) == repr(wanted)


@pytest.mark.parametrize("codec", CODECS)
def test_an_untidy_file_gives_the_clean_ones_records(tmp_path, codec):
    lines = [
        json.dumps(it, ensure_ascii=False) + ["\n", "\r\n", "\n \t\r\n"][it["id"] % 3]
        for it in RECORDS
    ]
    texts = "\ufeff" + "".join(lines[:11]), "", "\n\n", "".join(lines[11:]).rstrip()
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.data").write_bytes(in_blocks(text.encode(), codec))
    paths = f"{tmp_path}/*.data"
    assert read_both_ways(paths)[0] == list(map(plain, RECORDS))
    assert read_both_ways(paths, ["none", "id"])[0] == [{"none": None, "id": i} for i in range(30)]
    assert_is_a_full_source(JsonLinesDataSource(paths), workers=codec == "zstd")
    assert_is_a_full_stream(JsonLinesIterDataset(paths), workers=codec == "plain")


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    "bad",
    [
        b'{"a": [3,',
        b'{"a": "\xff"}',
        b"{} {}",
        b'{"a": 01}',
        b'{"a": nan}',
        b"[" * 5000 + b"]" * 5000,
        b"{}\r{}",
    ],
)
def test_a_bad_line_fails_alone_and_is_named(tmp_path, codec, bad):
    data = b'{"a": 1}\n' + b"\n" * 70_000 + bad + b'\n{"a": 2}\n'
    (path := tmp_path / "crawl").write_bytes(in_blocks(data, codec))
    for first, (kind, message), last in read_both_ways(path):
        assert (first, last) == ({"a": 1}, {"a": 2})
        assert kind == ("LimitExceededError" if bad[:2] == b"[[" else "CorruptDataError")
        assert "line 70002" in message and str(path) in message


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_a_cut_file_is_an_error_and_not_a_short_one(tmp_path, codec):
    (path := tmp_path / "cut").write_bytes(in_blocks(lines_of(RECORDS), codec)[:-9])
    with pytest.raises(errors.CorruptDataError, match="cut"):
        JsonLinesDataSource(path)
    with pytest.raises(errors.CorruptDataError, match="cut"):
        list(JsonLinesIterDataset(path))


def test_the_index_is_kept_and_found_stale(tmp_path):
    path, folder = tmp_path / "a.jsonl", tmp_path / "index"
    path.write_bytes(lines_of(RECORDS))
    source = JsonLinesDataSource(path, index_dir=folder)
    [index] = folder.iterdir()
    written = index.stat()
    assert written.st_size < 8 * len(RECORDS) + 400
    assert len(JsonLinesDataSource(path, index_dir=folder)) == 30
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    index.write_bytes(index.read_bytes()[:-20] + bytes(20))
    assert JsonLinesDataSource(path, index_dir=folder)[29]["id"] == 29
    saved = pickle.dumps(source)
    path.write_bytes(lines_of(RECORDS[::-1]))
    assert JsonLinesDataSource(path, index_dir=folder)[0]["id"] == 29
    for old in source, pickle.loads(saved):
        with pytest.raises(errors.ConflictError):
            old[0]


def test_a_block_shuffle_finds_the_blocks_and_stats_report_a_plain_one(tmp_path):
    records = [{"id": i, "text": "x" * 4000} for i in range(400)]
    blocks = (CODECS["zstd"](lines_of(records[at : at + 20])) for at in range(0, 400, 20))
    (path := tmp_path / "a.zst").write_bytes(b"".join(blocks))
    dataset = ek.MapDataset.source(JsonLinesDataSource(path, cache_bytes=200_000))
    order = [it["id"] for it in dataset.block_shuffle(0, window=2)]
    assert sorted(order) == list(range(400)) and len({i // 20 for i in order[:40]}) == 2
    with iter(dataset.shuffle(0).repeat(3).to_iter_dataset(ek.ReadOptions(0, 0))) as iterator:
        assert sum(1 for _ in iterator) == 1200
        assert "block_shuffle" in str(iterator.stats())


def test_thousands_of_files_need_few_descriptors(tmp_path):
    for number in range(1500):
        (tmp_path / f"{number:04}.jsonl").write_text(json.dumps({"id": number}))
    script = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        source = ek.sources.JsonLinesDataSource("{tmp_path}/*.jsonl")
        print(sum(it["id"] for it in ek.MapDataset.source(source).shuffle(0)))
    """
    assert int(run_script(script)) == math.comb(1500, 2)


def test_a_block_past_the_limit_is_refused_with_advice(tmp_path):
    # A frame that says that it holds 5 GiB.
    frame = b"\x28\xb5\x2f\xfd\xc0\x58" + (5 << 30).to_bytes(8, "little")
    runs = b"\x02\x00\x10\n" * (5 * 8192 - 1) + b"\x03\x00\x10\n"
    (path := tmp_path / "large.zst").write_bytes(frame + runs.replace(b"\n", b" "))
    with pytest.raises(errors.LimitExceededError, match=r"(?s)large\.zst.*JsonLinesIterDataset"):
        JsonLinesDataSource(path)


def test_a_line_past_the_limit_fails_alone(tmp_path):
    with open(path := tmp_path / "long", "wb") as file:
        file.write(b'{"a": 1}\n{"a": "')
        file.seek(257 << 20, os.SEEK_CUR)
        file.write(b'"}\n{"a": 2}')
    for first, (kind, message), last in read_both_ways(path):
        assert (first, kind, last) == ({"a": 1}, "LimitExceededError", {"a": 2})
        assert "line 2" in message and "256 MiB" in message


def test_a_git_lfs_pointer_is_not_taken_for_bad_lines(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(errors.CorruptDataError, match="Git LFS pointer"):
        JsonLinesDataSource(path)
