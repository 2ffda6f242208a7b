"""Zip files as stores. Python's zipfile is the oracle."""

import io
import shutil
import struct
import zipfile

import numpy as np
import obstore.store
import pytest
import tensorstore
import zarr

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
VALUES = {
    "a": b"rye" * 9000,
    "b/empty": b"",
    "b/gr\u00fc\u00df": bytes(range(256)),
    "z": bytes(1 << 20),
}


def packed(values=VALUES, method=zipfile.ZIP_STORED, zip64=False, comment=b""):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.mkdir("b")
        archive.comment = comment
        for name, value in values.items():
            with archive.open(name, "w", force_zip64=zip64) as entry:
                entry.write(value)
    return file.getvalue()


def opened(data):
    memory = ts.KvStore.open("memory://", context=(context := ts.Context())).result()
    memory["a.zip"] = data
    return ts.KvStore.open("memory://a.zip|zip:", context=context).result()


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("method", [0, 8, 12, 14])
def test_every_entry_is_read(method, zip64, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1 if zip64 else 65535)
    store = opened(b"#!/bin/sh\n" + packed(method=method, zip64=zip64, comment=b"a remark"))
    assert {key.decode(): store[key] for key in store} == VALUES
    assert store.read("a", byte_range=slice(4, 9)).result().value == b"yerye"
    assert "b" not in store
    with pytest.raises(errors.UnsupportedError, match="read only"):
        store["new"] = "value"


def test_sizes_and_offsets_in_zip64_fields_are_read(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    store = opened(packed(zip64=True))
    assert {key.decode(): store[key] for key in store} == VALUES


def test_the_last_of_two_entries_counts(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as store:
        array = zarr.create_array(store, data=np.arange(4))
        array[0] = 9
    assert ts.open(str(tmp_path / "a.zip")).result().read().result().tolist() == [9, 1, 2, 3]


def patched(data, offset, form, value):
    """Changes a field of the last entry in the directory."""
    data = bytearray(data)
    struct.pack_into(form, data, data.rindex(b"PK\1\2") + offset, value)
    return bytes(data)


@pytest.mark.parametrize(
    ("method", "field", "error", "words"),
    [
        (8, (24, "<I", 1000), errors.CorruptDataError, "more than"),
        (8, (24, "<I", 2**31), errors.CorruptDataError, "size and the CRC"),
        (8, (16, "<I", 1), errors.CorruptDataError, "CRC"),
        (0, (16, "<I", 1), errors.CorruptDataError, "CRC"),
        (0, (24, "<I", 5), errors.CorruptDataError, "size"),
        (0, (42, "<I", 0), errors.CorruptDataError, "something else"),
        (0, (8, "<H", 1), errors.UnsupportedError, "encrypted"),
        (8, (10, "<H", 9), errors.UnsupportedError, "method 9"),
    ],
)
def test_a_bad_entry_is_named(method, field, error, words):
    with pytest.raises(error, match=f"a.zip.zip:z.*{words}"):
        opened(patched(packed(method=method), *field))["z"]


def test_a_file_that_is_cut_or_absent_is_no_empty_store(tmp_path):
    with pytest.raises(errors.CorruptDataError, match=r"a\.zip.*cut short"):
        opened(packed()[:-30]).read("a").result()
    with pytest.raises(errors.NotFoundError, match=r"absent\.zip"):
        ts.KvStore.open(f"file://{tmp_path}/absent.zip|zip:").result().read("a").result()


def test_a_replaced_file_is_read_anew(tmp_path):
    remote = obstore.store.MemoryStore()
    stores = [
        ts.KvStore.open(
            {"driver": "zip", "base": ts.KvStore.open(base).result() / "a.zip"}
            if base is remote
            else base
        ).result()
        for base in (remote, f"file://{tmp_path}/a.zip|zip:")
    ]
    for value in b"old", b"newer":
        data = packed({"a": value, "z": bytes(2 << 20)})
        remote.put("a.zip", data), (tmp_path / "a.zip").write_bytes(data)
        assert [store["a"] for store in stores] == [value] * 2


@pytest.mark.parametrize("name", ["a.zip", "archive"])
@pytest.mark.parametrize("top", [None, "a.zarr"])
def test_a_zipped_group_is_recognised(tmp_path, top, name):
    data = np.arange(64).reshape(8, 8)
    zarr.open_group(tmp_path / "in/a.zarr", mode="w").create_array(
        "heat", data=data, chunks=(2, 2), shards=(4, 4)
    )
    made = shutil.make_archive(
        tmp_path / "a", "zip", tmp_path / "in" / ("" if top else "a.zarr"), top
    )
    path = shutil.move(made, tmp_path / name)
    np.testing.assert_array_equal(ts.open_group(path)["heat"].read().result(), data)
    url = f"file://{path}|zip:{top + '/' if top else ''}heat/|zarr3:"
    assert ts.open(url).result().spec().to_json() == tensorstore.open(url).result().spec().to_json()


def test_a_stored_entry_is_read_in_ranges_from_a_server(http_folder):
    with ek.records.ArrayRecordWriter(http_folder.path / "data", "group_size:1") as writer:
        for i in range(50):
            writer.write(np.random.default_rng(i).bytes(20_000))
    (http_folder.path / "a.zip").write_bytes(
        packed({"data": (http_folder.path / "data").read_bytes()})
    )
    for base in http_folder.url, f"file://{http_folder.path}/":
        source = ek.sources.ArrayRecordDataSource(f"{base}a.zip|zip:dat*")
        assert (len(source), source[31]) == (50, np.random.default_rng(31).bytes(20_000))


def test_the_separator_of_windows_is_a_slash_unless_the_archive_is_from_unix():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, system in ("c\\0", 0), ("d\\", 0), ("e\\0", 3):
            entry = zipfile.ZipInfo(name)
            entry.create_system = system
            archive.writestr(entry, name)
    store = opened(file.getvalue())
    assert {key: store[key] for key in store} == {b"c/0": b"c\\0", b"e\\0": b"e\\0"}
