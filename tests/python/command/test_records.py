"""The command on record files and folders of images. The reference reader reads the outputs."""

import datetime
import gzip
import io
import json
import pathlib
import re
import signal
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from array_record.python.array_record_module import ArrayRecordReader
from PIL import Image
from support.comparing import as_builtins
from support.scripts import SLOW_COMMAND, command, wait_for

import einkorn as ek

WRITERS = {"ArrayRecord": ek.records.ArrayRecordWriter, "TFRecord": ek.records.TFRecordWriter}


def image_file(colour, kind="PNG"):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), kind)
    return file.getvalue()


def example(i, image=None):
    features = {"label": i, "tokens": np.arange(i % 3 + 2), "text": f"\x1b[2J\u202eé{i}"}
    return ek.records.encode_example(features | {"image": image or image_file((i, 0, 255))})


def write(kind, path, records, *options):
    with WRITERS[kind](path, *options) as writer:
        for record in records:
            writer.write(record)


def shards_of(pattern):
    return [
        ArrayRecordReader(str(path)).read_all() for path in sorted(pathlib.Path().glob(pattern))
    ]


def examples_in(pattern):
    parse = ek.ops.ParseExample().map
    return [as_builtins(parse(record)) for shard in shards_of(pattern) for record in shard]


@pytest.mark.parametrize(
    ("kind", "options"),
    [("ArrayRecord", []), ("TFRecord", []), ("TFRecord", ["gzip"]), ("TFRecord", ["zlib"])],
)
def test_record_files_are_described_shown_and_resharded(einkorn, kind, options):
    records = [example(i) for i in range(10)]
    write(kind, "d é-00000-of-00002", records[:4], *options)
    write(kind, "d é-00001-of-00002", records[4:], *options)
    facts = einkorn("info", "d é@2", "--json").json()
    assert (facts["format"], facts["files"], facts["count"]) == (kind, 2, 10)
    assert facts["features"] == {
        "image": {"type": "image", "shape": []},
        "label": {"type": "int64", "shape": [1]},
        "text": {"type": "bytes", "shape": []},
        "tokens": {"type": "int64", "shape": [None]},
    }
    assert "int64  [?]" in einkorn("info", *sorted(pathlib.Path().iterdir())).out
    assert "10 records are good" in einkorn("verify", "d*").out

    lines = einkorn("show", "d*", "--count", 4).out.splitlines()
    assert lines[3] == r"3: image=<picture 8 x 8> label=3 text='\x1b[2J\u202eé3' tokens=[0 1]"
    sheet = np.asarray(Image.open("show.png"))
    assert sheet[[0, 0, -1, -1], [0, -1, 0, -1]].tolist() == [[i, 0, 255] for i in range(4)]

    einkorn("convert", "d*", "out@3.array_record", "--codec", "none")
    assert shards_of("out-*-of-00003.array_record") == [records[:3], records[3:6], records[6:]]


@pytest.mark.parametrize("kind", WRITERS)
def test_verify_names_each_damaged_record_and_file(einkorn, kind):
    options = ["group_size:1,uncompressed"] if kind == "ArrayRecord" else []
    records = [example(0), example(1), b"\xff", example(3), example(4, image_file(0, "JPEG")[:-40])]
    for name in "abc":
        write(kind, f"{name}.data", records if name == "a" else records[:2], *options)
    first, second = pathlib.Path("a.data"), pathlib.Path("b.data")
    first.write_bytes(first.read_bytes().replace("é1".encode(), b"xyz"))
    second.write_bytes(second.read_bytes()[:-70])
    report = einkorn("verify", "*.data", "--json", code=1).json()
    errors = [entry["error"] for entry in report["damaged"]]
    assert len(errors) == 4 and all("a.data" in error for error in errors[:3]), errors
    assert "record 2" in errors[1] and "DecodeImage" in errors[2] and "b.data" in errors[3]
    assert report["good_records"] == (4 if kind == "ArrayRecord" else 5)


def test_verify_finds_a_jpeg_that_has_lost_some_of_its_data(einkorn):
    whole = image_file("red", "JPEG")
    write("TFRecord", "a", [example(0, whole), example(1, whole[:-8] + whole[-2:])])
    assert re.search("record 1 .* premature end", einkorn("verify", "a", code=1).out)


def test_records_that_are_not_examples_are_taken_as_they_are(einkorn):
    write("TFRecord", "a", [b"{" * 123, b"\xff\0", b""])
    assert einkorn("info", "a", "--json").json()["features"] == {}
    assert "1: <2 bytes>" in einkorn("show", "a").out
    einkorn("verify", "a")
    einkorn("convert", "a", "b")
    assert shards_of("b") == [[b"{" * 123, b"\xff\0", b""]]
    assert not list(pathlib.Path().glob("*.png"))


def test_parquet_rows_become_examples(einkorn):
    rows = [
        {
            "id": 1,
            "day": datetime.date(2020, 1, 2),
            "at": {"x": 0.5},
            "tags": [{"n": "a"}, {"n": "b"}],
        },
        {"id": None, "day": None, "at": {"x": 2.0}, "tags": None},
    ]
    pathlib.Path("data").mkdir()
    counts = pa.array([[("a", 7)], None], pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.Table.from_pylist(rows).append_column("m", counts), "data/part.parquet")
    assert einkorn("info", "data", "--json").json()["count"] == 2
    einkorn("convert", "data", "out", "--shards", 2)
    assert examples_in("out-*") == [
        {"id": [1], "day": b"2020-01-02", "at/x": [0.5], "tags/n": [b"a", b"b"]}
        | {"m/key": b"a", "m/value": [7]},
        {"at/x": [2.0]},
    ]


def test_ragged_lists_and_nulls_in_lists_keep_their_places(einkorn):
    day = datetime.date(2020, 1, 2)
    columns = {
        "ragged": [[[1, 2], [], None, [3]], [[4], [5]]],
        "holes": [[None, 1.5, None], [2.5]],
        "deep": [[[["a", None]], [["b"], ["c"]]], None],
        "tags": [[{"n": 1, "on": day}, None, {"n": None, "on": day}], None],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    einkorn("convert", "a.parquet", "out")
    assert examples_in("out") == [
        {"ragged": [1, 2, 3], "ragged/row_lengths_0": [2, 0, -1, 1]}
        | {"holes": [1.5], "holes/nulls": [0, 2]}
        | {"deep": [b"a", b"b", b"c"], "deep/nulls": [1]}
        | {"deep/row_lengths_0": [1, 2], "deep/row_lengths_1": [2, 1, 1]}
        | {"tags/nulls": [1], "tags/n": [1], "tags/n/nulls": [1], "tags/on": [b"2020-01-02"] * 2},
        {"ragged": [4, 5], "ragged/row_lengths_0": [1, 1], "holes": [2.5]},
    ]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_untidy_json_lines_become_examples(einkorn, pack):
    text = '\ufeff\r\n{"x": 1, "w": "é\u2028", "ids": [[1], [2]]}\r \r{"x": 0.5, "ok": true}'
    pathlib.Path("notes é").write_bytes(pack(text.encode()))
    assert einkorn("info", "notes é", "--json").json()["count"] == 2
    einkorn("convert", "notes é", "out")
    assert examples_in("out") == [
        {"x": [1], "w": "é\u2028".encode(), "ids": [1, 2], "ids/row_lengths_0": [1, 1]},
        {"x": [0.5], "ok": [1]},
    ]
    assert ek.ops.ParseExample().map(shards_of("out")[0][0])["x"].dtype == np.float32


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"a": ', "line 3 of .*a.jsonl is not JSON"),
        (b'{"a": "\xff"}', "line 3 of .*a.jsonl is not JSON"),
        (b"[" * 10**5, "line 3 of .*a.jsonl is not a JSON object: it begins an array"),
        (b'{"a":' * 10**5, "line 3 of .*a.jsonl is not JSON"),
        (b"1", "line 3 of .*a.jsonl is not a JSON object"),
        (b'{"a": [1, "\\u001b"]}', "record 1 of .*a.jsonl: 'a' must hold"),
        (b'{"a": [1, [2, 3]]}', "record 1 of .*a.jsonl: 'a' must hold"),
        (b'{"a": {"b": 1}, "a/b": 2}', "record 1 of .*a.jsonl: two features"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named_and_nothing_is_written(einkorn, line, message):
    pathlib.Path("a.jsonl").write_bytes(b'{"a": 1}\n\n' + line + b"\n")
    assert re.search(message, einkorn("convert", "a.jsonl", "out@2", code=1).err)
    assert [path.name for path in pathlib.Path().iterdir()] == ["a.jsonl"]


def test_a_folder_of_images_is_labelled_by_its_classes(einkorn):
    jpeg, png = image_file(9, "JPEG"), image_file(7)
    files = {"blé dur/1.JPG": jpeg, "blé dur/more/2.png": png, "avoine/a b.jpeg": jpeg}
    clutter = [
        "avoine/.DS_Store",
        "avoine/._a b.jpeg",
        ".cache/x.png",
        "avoine/Thumbs.db",
        "top.png",
    ]
    for name, content in (files | dict.fromkeys(clutter, b"junk")).items():
        (path := pathlib.Path("my photos", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    pathlib.Path("my photos/avoine").rename("elsewhere")
    pathlib.Path("my photos/avoine").symlink_to("../elsewhere")
    pathlib.Path("elsewhere/loop").symlink_to("../my photos")
    facts = einkorn("info", "my photos", "--json").json()
    assert (facts["classes"], facts["count"], facts["other_files"]) == (["avoine", "blé dur"], 3, 2)
    einkorn("convert", "my photos", "out@2")
    assert [(e["path"].decode(), e["label"], e["image"]) for e in examples_in("out-*")] == [
        (name, [int(name[0] == "b")], files[name]) for name in sorted(files)
    ]
    pathlib.Path("my photos/avoine/b.png").write_bytes(b"<html>")
    assert "avoine/b.png is not a JPEG" in einkorn("verify", "my photos", code=1).out
    assert "avoine/b.png is not a JPEG" in einkorn("convert", "my photos", "other", code=1).err


def test_convert_overwrites_records_only_when_asked(einkorn):
    write("TFRecord", "a", [b"1", b"2"])
    write("ArrayRecord", "out-00001-of-00002", [b"old"])
    assert "pass --overwrite" in einkorn("convert", "a", "out@2", code=1).err
    assert "apart from" in einkorn("convert", "a", "./a", "--overwrite", code=1).err
    assert "rot13" in einkorn("convert", "a", "out@2", "--overwrite", "--codec=rot13", code=1).err
    assert shards_of("out*") == [[b"old"]]
    einkorn("convert", "a", "out@2", "--overwrite")
    assert shards_of("out*") == [[b"1"], [b"2"]]


def test_a_killed_conversion_keeps_its_finished_shards(einkorn):
    records = [b"%d" % i for i in range(600)]
    write("TFRecord", "a", records)
    marker = pathlib.Path("out-00000-of-00060.einkorn_convert.json")
    with subprocess.Popen([*command(SLOW_COMMAND), "convert", "a", "out@60"]) as job:
        wait_for(lambda: marker.exists() and json.loads(marker.read_text())["done"])
        job.kill()
    assert job.returncode == -signal.SIGKILL
    first = pathlib.Path("out-00000-of-00060").stat()
    assert einkorn("convert", "a", "out@60", "--json").json()["resumed"]
    assert pathlib.Path("out-00000-of-00060").stat().st_ino == first.st_ino
    assert [record for shard in shards_of("out*") for record in shard] == records


def test_a_version_1_note_is_resumed_from(einkorn):
    write("TFRecord", "a", [b"1", b"2"])
    write("ArrayRecord", "out-00000-of-00002", [b"kept"])
    job = {
        "inputs": [str(pathlib.Path("a").resolve())],
        "format": "TFRecord",
        "files": 1,
        "bytes": 34,
    }
    note = {"version": 1, "job": job | {"options": "group_size:1,zstd"}, "done": 1}
    pathlib.Path("out-00000-of-00002.einkorn_convert.json").write_text(json.dumps(note))
    einkorn("convert", "a", "out@2")
    assert shards_of("out*") == [[b"kept"], [b"2"]]


def test_records_are_taken_from_every_store(einkorn, gcs_url, s3_url, http_folder):
    folder, web = http_folder.path, http_folder.url
    (folder / "a.jsonl").write_text('{"n": 1}\n{"n": 2}\n{"n": 3}\n')
    einkorn("convert", f"{web}a.jsonl", f"{gcs_url}d/x.array_record@2")
    einkorn("convert", f"{gcs_url}d", f"{s3_url}y@3")
    assert einkorn("verify", f"{s3_url}y-*", "--json").json()["good_records"] == 3
    einkorn("convert", f"{s3_url}y@3", "out")
    assert examples_in("out") == [{"n": [1]}, {"n": [2]}, {"n": [3]}]


def test_a_conversion_is_not_resumed_once_an_image_is_added(einkorn):
    pathlib.Path("in/cat").mkdir(parents=True)
    for name, content in [("b", image_file("red")), ("c", b"broken")]:
        pathlib.Path(f"in/cat/{name}.png").write_bytes(content)
    einkorn("convert", "in", "out@2", code=1)
    for name in "ac":
        pathlib.Path(f"in/cat/{name}.png").write_bytes(image_file("red"))
    assert "--overwrite" in einkorn("convert", "in", "out@2", code=1).err
