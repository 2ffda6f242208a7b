"""One suite for every registered record format."""

import json
import os
import pathlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import einkorn as ek
from einkorn import _core

ROWS = [{"label": label} for label in range(3)]
EXAMPLES = list(map(ek.records.encode_example, ROWS))


def write_array_record(path):
    with ek.records.ArrayRecordWriter(path) as writer:
        for example in EXAMPLES:
            writer.write(example)


def write_json_lines(path):
    pathlib.Path(path).write_text("".join(json.dumps(row) + "\n" for row in ROWS))


def write_parquet(path):
    pq.write_table(pa.Table.from_pylist(ROWS), path)


def write_tfrecord(path, records=EXAMPLES):
    with ek.records.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)


# A usual name for a file of each format, and what stores ROWS in one.
WRITERS = {
    "ArrayRecord": ("a.array_record-00000-of-00001", write_array_record),
    "JSON Lines": ("a.JSONL", write_json_lines),
    "Parquet": ("tfrecords.parquet", write_parquet),
    "TFRecord": ("a.tfrecord", write_tfrecord),
}
# Token files and tars hold no such rows, and test_text.py and test_pictures.py have their tests.
FORMATS = {
    format.name: format
    for format in _core.RecordFormat.all()
    if format.name not in ("tokens", "WebDataset")
}


def test_each_writer_is_of_a_registered_format():
    assert sorted(WRITERS) == sorted(FORMATS)


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_is_known_by_its_start_and_a_folder_by_its_names(einkorn, name):
    file, write = WRITERS[name]
    os.mkdir("folder")
    write("no_extension"), write(f"folder/{file}")
    for path in ("no_extension", "folder"):
        facts = einkorn("info", path, "--json").json()
        assert (facts["format"], facts["count"], list(facts["features"])) == (name, 3, ["label"])
        assert einkorn("verify", path, "--json").json()["good_records"] == 3
    einkorn("convert", "no_extension", "out")
    assert list(ek.sources.ArrayRecordDataSource("out")) == EXAMPLES


@pytest.mark.parametrize("name", [name for name, format in FORMATS.items() if format.source])
def test_a_message_names_the_source_that_reads_it(tmp_path, name):
    WRITERS[name][1](path := tmp_path / "file")
    source = FORMATS[name].source
    assert len(getattr(ek.sources, source)([path])) == 3
    assert _core.guess_format(path.read_bytes()[:12]).endswith(f"which {source} reads")


def test_a_tfrecord_that_begins_with_a_brace_is_no_json(einkorn):
    write_tfrecord("file", [bytes(ord("{"))])
    assert einkorn("info", "file", "--json").json()["format"] == "TFRecord"
