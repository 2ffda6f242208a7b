"""Converted records mean what their source meant, and replace old ones whole or not at all."""

import io
import itertools
import json
import os
import pathlib
import random
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support.comparing import as_builtins

import einkorn as ek
import einkorn.arrays as ts


def examples_in(pattern):
    return list(map(ek.ops.ParseExample().map, ek.sources.ArrayRecordDataSource(pattern)))


def write_lines(rows, name="in.jsonl"):
    pathlib.Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def write_table(rows):
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    return "in.parquet"


def write_records(name, records):
    with ek.records.TFRecordWriter(name) as writer:
        for record in records:
            writer.write(record)


def write_images(*names):
    for name in names:
        (path := pathlib.Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2)).save(path)


def files_here():
    return sorted(path.name for path in pathlib.Path().iterdir())


HELD = [0, -3, 2**24, 2**40, 0.1, -2.5e-7, 1234.567, float(np.float32(1 / 3)), float("inf")]
CHANGED = [2**24 + 1, 1735689601.25, 1735689600.5, 1 / 3, 1e39, 1e-50, 123456790.0]


@pytest.mark.parametrize("write", [write_lines, write_table])
@pytest.mark.parametrize("nest", [lambda n: n, lambda n: [0.5, n], lambda n: [{"x": [n]}]])
def test_a_number_comes_back_or_its_field_is_refused(einkorn, write, nest):
    def convert(number, *options, code=0):
        rows = [{"field": nest(n)} for n in random.Random(str(number)).sample([number, 1.5], 2)]
        return einkorn("convert", write(rows), "out", *options, code=code)

    for number in CHANGED:
        assert re.search(rf"'field.* has {re.escape(str(number))}", convert(number, code=1).err)
        assert "out" not in files_here()
    for number in HELD:
        convert(number, "--overwrite")
        got = [n for row in examples_in("out") for values in row.values() for n in values]
        assert number in {*map(float, got), *map(float, map(str, got))}
    convert(1 / 3, "--overwrite", "--round-floats")


def test_an_integer_is_kept_whole_or_refused(einkorn):
    ends = [-(2**63), 2**63 - 1, 123456789]
    einkorn("convert", write_lines([{"id": n} for n in ends]), "out")
    assert [row["id"].item() for row in examples_in("out")] == ends
    for number in (2**63, -(2**63) - 1, 10**400):
        assert "'id' has" in einkorn("convert", write_lines([{"id": [number]}]), "no", code=1).err
    pq.write_table(pa.table({"id": pa.array([1, 2**63], pa.uint64())}), "in.parquet")
    assert re.search("record 1 .* 'id' has", einkorn("convert", "in.parquet", "no", code=1).err)


def test_a_field_has_one_type_in_every_record(einkorn):
    for values in itertools.permutations([1, "n/a", [2.5]], 2):
        if "n/a" in values:
            source = write_lines([{"age": value} for value in values])
            assert re.search("'age' has .*text", einkorn("convert", source, "out@2", code=1).err)
            assert files_here() == [source]
    einkorn("convert", write_lines([{"i": [], "f": []}, {"i": [1], "f": [1, 0.5]}]), "out")
    assert [(row["i"].dtype, row["f"].dtype) for row in examples_in("out")] == [("i8", "f4")] * 2
    pathlib.Path("in.jsonl").write_text('{"a": 1, "b": 1, "a": 2}')
    assert "'a' twice" in einkorn("convert", "in.jsonl", "other", code=1).err


def test_lines_give_the_same_records_whichever_parser_reads_them(einkorn):
    chat = [{"role": "user", "n": [1, None]}, None, {"n": [], "role": "é", "w": True}]
    rows = [{"id": i, "chat": chat[: i % 4], "x": [[i, 0.5], []], "e": {}} for i in range(5000)]
    einkorn("convert", write_lines(rows), "plain")
    # Only Python reads NaN.
    einkorn("convert", write_lines([row | {"odd": float("nan")} for row in rows]), "odd")
    plain, odd = examples_in("plain"), examples_in("odd")
    assert all(np.isnan(row.pop("odd")) for row in odd)
    assert as_builtins(plain) == as_builtins(odd)
    assert as_builtins(plain[4999]) == {
        "id": [4999],
        "chat/nulls": [1],
        "chat/role": [b"user", "é".encode()],
        "chat/n": [1],
        "chat/n/nulls": [1],
        "chat/n/row_lengths_0": [2, 0],
        "chat/w": [1],
        "chat/w/nulls": [0],
        "x": [4999, 0.5],
        "x/row_lengths_0": [2, 0],
    }
    source = write_lines([{"x": [0.5, 2**60 + 1]}])
    assert f"'x' has {2**60 + 1}" in einkorn("convert", source, "no", code=1).err


def test_a_tensor_keeps_its_shape(einkorn):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(6).reshape(1, 2, 3))
    pq.write_table(pa.table({"t": tensors}), "in.parquet")
    einkorn("convert", "in.parquet", "out")
    assert as_builtins(examples_in("out")) == [{"t": list(range(6)), "t/row_lengths_0": [3, 3]}]


def test_the_columns_in_folders_names_are_kept_or_refused(einkorn):
    table = pa.table({"x": [1, 2], "label": ["a", "b"], "year": [2020, 2020]})
    pq.write_to_dataset(table, "in", partition_cols=["year", "label"])
    shutil.copytree("in/year=2020", "in/_temporary")
    for source in ("in", "in/**/*.parquet"):
        einkorn("convert", source, "out", "--overwrite")
        assert as_builtins(examples_in("out")) == [
            {"x": [x], "label": label, "year": [2020]} for x, label in [(1, b"a"), (2, b"b")]
        ]
    for label in "ab":
        os.makedirs(f"lines/label={label}")
        write_lines([{"x": 1}], f"lines/label={label}/0.jsonl")
    assert "'label'" in einkorn("convert", "lines", "no", code=1).err
    einkorn("convert", "lines/label=a", "one")


@pytest.mark.parametrize("name", ["convert", "verify"])
def test_a_shard_that_is_missing_or_has_no_bytes_fails_the_command(einkorn, name):
    os.mkdir("in")
    for shard in (0, 2):
        pq.write_table(pa.table({"x": [1]}), f"in/d-0000{shard}-of-00003.parquet")
    for _ in range(2):
        for source in ("in", "in/d-*"):
            done = einkorn(name, source, *["out"] * (name == "convert"), code=1)
            assert "d-00001-of-00003" in done.out + done.err
        pathlib.Path("in/d-00001-of-00003.parquet").touch()


def test_every_folder_keeps_its_label_whatever_its_images_are(einkorn):
    write_images("a/1.bmp", "c/1.TIF", "c/2.gif", "train/1.jfif")
    os.mkdir("in/b")
    einkorn("convert", "in", "out")
    rows = examples_in("out")
    assert [row["label"].item() for row in rows] == [0, 2, 2, 3]
    assert {Image.open(io.BytesIO(row["image"])).size for row in rows} == {(2, 2)}
    pathlib.Path("in/b/1.dcm").touch()
    assert "in/b has no image" in einkorn("convert", "in", "other", code=1).err


@pytest.mark.parametrize(
    "folders",
    [
        ["train/cat", "train/dog", "test"],
        ["Training/cat", "Validation/dog"],
        ["train", "val"],
        ["fold1/cat", "fold1/dog", "fold2/cat", "fold2/dog"],
        ["images/cat", "images/dog"],
    ],
)
def test_splits_are_not_taken_for_classes(einkorn, folders):
    write_images(*(f"{folder}/1.png" for folder in folders))
    assert "looks like a split" in einkorn("convert", "in", "out", code=1).err
    einkorn("convert", "in", "out", "--top-level-classes")
    assert {row["class"].decode() for row in examples_in("out")} == set(os.listdir("in"))


def test_classes_may_keep_their_images_in_folders(einkorn):
    write_images("cat/images/1.png", "dog/images/1.png", "fox/day1/1.png", "fox/day2/1.png")
    einkorn("convert", "in", "out")
    assert [row["label"].item() for row in examples_in("out")] == [0, 1, 2, 2]


@pytest.fixture(params=["file", "gcs"])
def place(request, tmp_path):
    return f"{tmp_path}/set/" if request.param == "file" else request.getfixturevalue("gcs_url")


def keys_in(place):
    return [key.decode() for key in ts.KvStore.open(place).result().list().result()]


def test_other_numbers_of_shards_are_replaced_too(einkorn, place):
    write_records("old", [b"old"] * 4)
    write_records("new", [b"new"] * 4)
    einkorn("convert", "old", f"{place}out@4.rec")
    einkorn("convert", "old", f"{place}out@2.other")
    assert "--overwrite" in einkorn("convert", "new", f"{place}out@2.rec", code=1).err
    resharding = "convert", f"{place}out@4.rec", f"{place}out@2.rec", "--overwrite"
    assert "apart from" in einkorn(*resharding, code=1).err
    for count in (2, 1, 3):
        einkorn("convert", "new", f"{place}out@{count}.rec", "--overwrite")
        assert list(ek.sources.ArrayRecordDataSource(f"{place}out*.rec")) == [b"new"] * 4
        assert len(keys_in(place)) == count + 2


def test_a_damaged_source_leaves_the_old_records(einkorn, place):
    write_records("in", [b"old"] * 4)
    einkorn("convert", "in", f"{place}out@2")
    before = keys_in(place)
    write_records("in", [b"new"] * 3 + [b"last"])
    pathlib.Path("in").write_bytes(pathlib.Path("in").read_bytes().replace(b"last", b"lost"))
    einkorn("convert", "in", f"{place}out@2", "--overwrite", code=1)
    assert keys_in(place) == before
    assert list(ek.sources.ArrayRecordDataSource(f"{place}out*")) == [b"old"] * 4


class Killed(BaseException):
    pass


@pytest.mark.parametrize("count", [2, 3])
def test_wherever_an_overwrite_stops_no_set_is_mixed_and_it_goes_on(einkorn, place, count):
    write_records("old", [b"old"] * 6)
    write_records("new", [b"new"] * 6)
    changes = [(ts.KvStore, "__setitem__"), (ts.KvStore, "__delitem__"), (os, "replace")]
    changes.append((ek.records.ArrayRecordWriter, "close"))
    seen = []
    for stop in itertools.count():
        einkorn("convert", "old", f"{place}out@3", "--overwrite")
        calls = itertools.count()

        def stopping(change, calls=calls, stop=stop):
            def call(*arguments):
                change(*arguments)
                if next(calls) == stop:
                    raise Killed

            return call

        try:
            with pytest.MonkeyPatch.context() as patch:
                for owner, name in changes:
                    patch.setattr(owner, name, stopping(getattr(owner, name)))
                einkorn("convert", "new", f"{place}out@{count}", "--overwrite")
            break
        except Killed:
            pass
        try:
            seen.append(b"".join(ek.sources.ArrayRecordDataSource(f"{place}out*")))
        except ek.errors.NotFoundError:
            seen.append(None)
        einkorn("convert", "new", f"{place}out@{count}", "--overwrite")
        assert list(ek.sources.ArrayRecordDataSource(f"{place}out*")) == [b"new"] * 6
        assert len(keys_in(place)) == count
    assert [whole for whole, _ in itertools.groupby(seen)] == [b"old" * 6, None, b"new" * 6]


def stop_half_way(einkorn, source):
    os.makedirs("out-00002-of-00004/obstacle")
    einkorn("convert", source, "out@4", code=1)
    shutil.rmtree("out-00002-of-00004")


def test_a_conversion_does_not_go_on_from_a_changed_source_of_the_same_size(einkorn):
    rows = [{"v": 1}] * 4000
    stop_half_way(einkorn, write_lines(rows))
    rows[1000] = {"v": 2}
    assert "--overwrite" in einkorn("convert", write_lines(rows), "out@4", code=1).err
    assert not einkorn("convert", "in.jsonl", "out@4", "--overwrite", "--json").json()["resumed"]
    assert [row["v"].item() for row in examples_in("out*")] == [row["v"] for row in rows]


def test_a_conversion_goes_on_from_a_url_that_was_signed_anew(einkorn, http_folder):
    write_lines([{"v": 1}] * 8, http_folder.path / "in.jsonl")
    stop_half_way(einkorn, f"{http_folder.url}in.jsonl?Expires=1&Signature=first")
    again = f"{http_folder.url}in.jsonl?Expires=2&Signature=second"
    assert einkorn("convert", again, "out@4", "--json").json()["resumed"]
    assert len(examples_in("out*")) == 8


@pytest.mark.parametrize("order", [sorted, lambda keys: sorted(keys, reverse=True)])
def test_a_saved_pipeline_is_known_whatever_the_order_of_its_keys(einkorn, order):
    loader = ek.load(ek.sources.RangeDataSource(0, 3, 1), num_epochs=1)
    for thing in (loader, ek.MapDataset.range(3), ek.ops.OneHot(2)):
        tree = json.loads(ek.dumps(thing))
        pathlib.Path("saved").write_text(json.dumps({key: tree[key] for key in order(tree)}))
        assert einkorn("info", "saved", "--json").json()["kind"] == "saved pipeline"
    write_lines([{"dataset": [{"name": "a"}]}] * 2, "lines")
    assert einkorn("info", "lines", "--json").json()["count"] == 2
