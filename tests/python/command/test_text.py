import json
import os
import pathlib
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import scripts
from support.texts import CODECS, TEXTS, in_blocks, lines_of, oracle, write_tokenizer, write_tokens

import einkorn as ek

ROWS = [{"id": i, "text": TEXTS[i % 4] + str(i)} for i in range(100)]


def documents_in(pattern):
    return [
        it["tokens"].tolist()
        for it in ek.MapDataset.source(ek.sources.TokenFileDataSource(pattern))
    ]


@pytest.fixture
def tokenizer(tmp_path):
    return write_tokenizer(tmp_path)


@pytest.mark.parametrize("kind", [*CODECS, "parquet"])
def test_text_becomes_token_files_in_order(einkorn, tokenizer, kind):
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), "texts", row_group_size=7)
    else:
        pathlib.Path("texts").write_bytes(in_blocks(lines_of(ROWS), kind))
    wanted = [[1, *oracle(tokenizer)(row["text"]), 2] for row in ROWS]
    command = ["convert", "texts", "a.bin", "--tokenizer", tokenizer, "--bos=1", "--eos=</s>"]
    report = einkorn(*command, "--json").json()
    assert (report["count"], report["tokens"]) == (100, sum(map(len, wanted)))
    assert documents_in("a.bin") == wanted and report["dtype"] == "uint16"
    assert "--overwrite" in einkorn(*command, "--shards=3", code=1).err
    report = einkorn(*command, "--shards=3", "--overwrite", "--engine=gigatoken", "--json").json()
    assert documents_in(report["target"]) == wanted
    shards = [f"a-0000{i}-of-00003.{end}" for i in range(3) for end in ("bin", "idx")]
    assert sorted(os.listdir()) == [*shards, "texts", "tokenizer.json"]


def test_a_large_vocabulary_gets_int32(einkorn, tmp_path):
    tokenizer = write_tokenizer(tmp_path, more_words=70_000)
    pathlib.Path("a.jsonl").write_text('{"body": "<tool>"}')
    einkorn("convert", "a.jsonl", "a.bin", "--tokenizer", tokenizer, "--column=body")
    assert np.fromfile("a.bin", "<i4").tolist() == oracle(tokenizer)("<tool>") > [70_000]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{bad", "line 101"),
        (b'{"text": 5}', "record 100"),
        (b"{}", "record 100"),
        pytest.param(b"[" * 2000 + b"]" * 2000, "line 101", id="deep"),
    ],
)
def test_a_bad_line_stops_it_and_leaves_nothing(einkorn, tokenizer, line, cause):
    pathlib.Path("a.jsonl").write_bytes(lines_of(ROWS) + line)
    message = einkorn("convert", "a.jsonl", "a.bin", "--tokenizer", tokenizer, code=1).err
    assert cause in message and "a.jsonl" in message
    assert sorted(os.listdir()) == ["a.jsonl", "tokenizer.json"]


@pytest.mark.parametrize(
    "words",
    [["a.bin", "--eos=2"], ["a.txt", "--tokenizer=t"], ["a.bin", "--tokenizer=t", "--codec=zstd"]],
)
def test_wrong_options_are_refused(einkorn, words):
    pathlib.Path("a.jsonl").write_bytes(lines_of(ROWS))
    assert "--tokenizer" in einkorn("convert", "a.jsonl", *words, code=2).err


def test_it_goes_on_after_a_kill(einkorn, tokenizer):
    pathlib.Path("a.gz").write_bytes(in_blocks(lines_of(ROWS * 5), "gzip"))
    words = ["convert", "a.gz", "a.bin", "--tokenizer", tokenizer]
    marker = pathlib.Path(".a.einkorn_convert.json")
    with subprocess.Popen([*scripts.command(scripts.SLOW_COMMAND), *words]) as job:
        scripts.wait_for(lambda: marker.exists() and json.loads(marker.read_text())["done"] >= 2)
        job.kill()
    assert not os.path.exists("a.idx")
    assert "another conversion" in einkorn(*words, "--eos=2", code=1).err
    assert einkorn(*words, "--json").json()["resumed"]
    assert documents_in("a") == [oracle(tokenizer)(row["text"]) for row in ROWS] * 5
    assert sorted(os.listdir()) == ["a.bin", "a.gz", "a.idx", "tokenizer.json"]


def test_token_files_are_known_by_any_name_and_verified(einkorn):
    os.mkdir("folder")
    write_tokens("folder/a", [[ord("{"), 2, 3], [4], [5, 6]], "uint8")
    for name in "folder", "folder/a", "folder/a.bin", "folder/a.idx", "folder/*":
        facts = einkorn("info", name, "--json").json()
        assert (facts["format"], facts["count"], facts["bytes"]) == ("tokens", 3, 6)
        assert facts["features"] == {"tokens": {"type": "uint8", "shape": [None]}}
    assert "1: tokens=4" in einkorn("show", "folder").out
    os.truncate("folder/a.bin", 5)
    assert "record 2 of" in einkorn("verify", "folder", code=1).out
    np.save("flat.npy", np.uint16([1, 2]))
    assert einkorn("verify", "flat.npy", "--json").json()["good_records"] == 1


def test_zstd_lines_are_verified_and_converted(einkorn):
    pathlib.Path("good").write_bytes(in_blocks(lines_of(ROWS), "zstd"))
    einkorn("convert", "good", "a.array_record")
    assert len(ek.sources.ArrayRecordDataSource("a.array_record")) == 100
    pathlib.Path("bad").write_bytes(in_blocks(lines_of(ROWS) + b"{\n{}", "zstd"))
    report = einkorn("verify", "bad", "--json", code=1).json()
    assert report["good_records"] == 101 and "line 101" in report["damaged"][0]["error"]


def test_a_packed_batch_is_drawn_with_its_documents_and_padding(einkorn):
    rows = ek.MapDataset.source(write_tokens("a", [[1] * 4, [2] * 2, [3] * 6])).pack(8)
    pathlib.Path("rows.json").write_text(ek.dumps(rows.batch(2)))
    assert "<1 documents, and 4 of padding>" in einkorn("show", "rows.json").out
    pixels = np.asarray(Image.open("show.png"))
    top, bottom = ([tuple(colour) for colour in pixels[y, 64::128]] for y in (0, -1))
    assert [top.index(colour) for colour in top] == [0, 0, 0, 0, 4, 4, 6, 6]
    assert bottom == [top[0]] * 4 + [(0, 0, 0)] * 4


def test_a_bad_record_is_found_in_its_own_file(einkorn, tokenizer):
    for name in "abc":
        pathlib.Path(f"{name}.jsonl").write_bytes(
            lines_of(ROWS[:5] + [{"text": [1, "x"]}] * (name == "b"))
        )
    for words in ["out.bin", "--tokenizer", tokenizer], ["out.array_record"]:
        assert (
            f"record 5 of {os.getcwd()}/b.jsonl:"
            in einkorn("convert", "*.jsonl", *words, code=1).err
        )


def test_the_source_is_never_replaced(einkorn, tokenizer):
    (source := pathlib.Path("a.bin")).write_bytes(lines_of(ROWS))
    words = ["convert", "a.bin", "a.bin", "--tokenizer", tokenizer, "--overwrite"]
    for more in [], ["--shards=2"]:
        assert "apart from the source" in einkorn(*words, *more, code=1).err
    assert source.read_bytes() == lines_of(ROWS)


def test_zstd_is_known_after_a_skippable_frame(einkorn):
    skippable = b"\x50\x2a\x4d\x18\4\0\0\0size"
    pathlib.Path("a").write_bytes(skippable + in_blocks(lines_of(ROWS), "zstd"))
    facts = einkorn("info", "a", "--json").json()
    assert (facts["format"], facts["count"]) == ("JSON Lines", 100)
