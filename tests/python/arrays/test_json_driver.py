"""The json driver, beside TensorStore's."""

import json
import pickle

import pytest
import tensorstore

import einkorn.arrays as ts
from einkorn import errors

DOCUMENT = {"a": {"b": [1, {"c": None}]}, "x/y": 1.5, "~": "tilde", "": True}
POINTERS = [
    "",
    "/a",
    "/a/b/1/c",
    "/x~1y",
    "/~0",
    "/",
    "/new/deep/er",
    "/a/b/-",
    "/a/b/01",
    "/a/b/0/c",
    "a",
    "/~2",
]


def open_value(library, file, pointer="", **options):
    spec = {"driver": "json", "kvstore": f"file://{file}", "json_pointer": pointer}
    return library.open(spec, **options).result()


def outcome(call):
    try:
        return call()
    except ValueError:
        return "an error"


@pytest.mark.parametrize("pointer", POINTERS)
def test_it_reads_and_writes_as_tensorstore_does(tmp_path, pointer):
    def run(library):
        (file := tmp_path / library.__name__).write_text(json.dumps(DOCUMENT))
        read = outcome(lambda: open_value(library, file, pointer).read().result().item())
        written = outcome(lambda: open_value(library, file, pointer).write({"é": [2]}).result())
        return read, written, json.loads(file.read_text())

    assert run(ts) == run(tensorstore)


def test_its_spec_is_tensorstores(tmp_path):
    ours, theirs = (
        open_value(library, tmp_path / "a.json", "/b c") for library in (ts, tensorstore)
    )
    assert (ours.url, ours.spec().to_json(), ours.schema.to_json()) == (
        theirs.url,
        theirs.spec().to_json(),
        theirs.schema.to_json(),
    )
    ts.open(ours.url).result().write("text").result()
    assert pickle.loads(pickle.dumps(ours))[None].read().result().tolist() == ["text"]
    with pytest.raises(errors.InvalidArgumentError, match="dtype"):
        open_value(ts, tmp_path / "a.json", dtype="int32")


def test_what_is_missing_or_damaged_is_named(tmp_path):
    value = open_value(ts, file := tmp_path / "a.json", "/b")
    for text, error in [
        (None, errors.NotFoundError),
        ("{}", errors.NotFoundError),
        ("{", errors.CorruptDataError),
    ]:
        if text:
            file.write_text(text)
        with pytest.raises(error, match=r"a\.json"):
            value.read().result()
    with pytest.raises(errors.CorruptDataError, match=r"a\.json"):
        value.write(1).result()
    file.write_text('{\r\n"b": 2\r\n}\r\n', "utf-8-sig")
    assert value.read().result().item() == 2


def test_writers_of_other_members_lose_nothing_and_one_writer_keeps_its_order(tmp_path):
    file, last = tmp_path / "a.json", open_value(ts, tmp_path / "a.json", "/last")
    writes = [open_value(ts, file, f"/{i}").write(i) for i in range(10)]
    for write in writes + [last.write(i) for i in range(20)]:
        write.result()
    assert json.loads(file.read_text()) == {str(i): i for i in range(10)} | {"last": 19}


def test_a_transaction_writes_many_pointers_at_once(tmp_path):
    file = tmp_path / "a.json"
    with ts.Transaction() as transaction:
        for i in range(5):
            open_value(ts, file, f"/held/{i}").with_transaction(transaction).write(i).result()
        assert open_value(ts, file, "/held/3", transaction=transaction).read().result().item() == 3
        assert not file.exists()
        open_value(ts, file, "/other").write(None).result()
    assert json.loads(file.read_text()) == {"held": {str(i): i for i in range(5)}, "other": None}
