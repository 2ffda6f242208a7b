"""Tar shards, and what is drawn on pictures."""

import gzip
import pathlib

import numpy as np
import pytest
from PIL import Image
from support.images import FILES, encode
from support.media import sound, sound_file, track_file, video_file
from support.tars import shard_of

import einkorn as ek
from einkorn import ops

ROWS = [{"__key__": str(i), "png": FILES["png-RGB"], "cls": b"%d" % i} for i in range(3)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_tars_are_counted_verified_shown_and_converted(einkorn, pack):
    pathlib.Path("shard").write_bytes(pack(shard_of(ROWS)))
    facts = einkorn("info", "shard", "--json").json()
    assert (facts["format"], facts["count"]) == ("WebDataset", 3)
    assert einkorn("verify", "shard", "--json").json()["good_records"] == 3
    assert "png=<picture 45 x 37>" in einkorn("show", "shard").out
    einkorn("convert", "shard", "out")
    rows = list(map(ops.ParseExample().map, ek.sources.ArrayRecordDataSource("out")))
    assert rows == [row | {"__key__": row["__key__"].encode()} for row in ROWS]


def test_verify_names_the_shard_of_a_cut_picture(einkorn):
    cut = encode(Image.new("RGB", (9, 9)), "BMP")[:-20]
    pathlib.Path("a.tar").write_bytes(
        shard_of([*ROWS, {"__key__": "3", "bmp": cut, "txt": b"P1 is a car"}])
    )
    report = einkorn("verify", ".", "--json", code=1).json()
    assert report["good_records"] == 3
    assert "record 3 of" in (error := report["damaged"][0]["error"]) and "BMP is cut" in error


def test_show_draws_masks_and_boxes_on_their_picture(einkorn):
    mask = np.zeros((1, 64, 64), np.uint8)
    mask[0, :8] = 1
    arrays = {
        "mask": mask,
        "image": np.zeros((1, 64, 64, 3), np.uint8),
        "boxes": np.float32([[[20, 30, 40, 50]]]),
    }
    stored = {}
    for name, array in arrays.items():
        stored[name] = ek.arrays.open(
            {"driver": "zarr3", "kvstore": f"file://{name}/"},
            create=True,
            dtype=array.dtype,
            shape=array.shape,
        ).result()
        stored[name][...] = array
    pathlib.Path("p.json").write_text(
        ek.dumps(ek.MapDataset.source(ek.sources.ArrayDataSource(stored)).batch(1))
    )
    einkorn("show", "p.json", "-o", "out.png")
    drawn = np.asarray(Image.open("out.png")).any(axis=2)
    expected = mask[0] > 0
    expected[30:50, 20:40], expected[31:49, 21:39] = True, False
    np.testing.assert_array_equal(drawn, expected)


def test_sound_and_video_are_verified_and_drawn(einkorn):
    flac, mp4 = (
        sound_file(sound(32_000), 16_000, "FLAC"),
        video_file("mp4", "mpeg4", has_sound=True),
    )
    rows = [
        {"__key__": "0", "flac": flac, "mp4": mp4, "txt": b"ID3 is a tag"},
        {"__key__": "1", "flac": flac[:-99]},
        {"__key__": "2", "mp4": mp4[:-99]},
    ]
    pathlib.Path("a.tar").write_bytes(shard_of(rows))
    report = einkorn("verify", "a.tar", "--json", code=1).json()
    assert report["good_records"] == 1 and len(report["damaged"]) == 2
    printed = einkorn("show", "a.tar", "--count", "1", "-o", "out.png").out
    assert "flac=<sound 2.0 s>" in printed and "mp4=<video 64 x 48>" in printed
    assert len(np.unique(Image.open("out.png").convert("L"))) > 100


def test_raw_numbers_are_no_sound_for_their_first_two_bytes(einkorn):
    raw = np.random.default_rng(0).bytes(4000)
    values = [bytes([255, second]) + raw for second in range(0xE0, 0x100)]
    values += [b"Get free sounds", b"fLaC is a mark", b"OggS too"]
    for rate in 8000, 22_050, 44_100:
        values.append(sound_file(sound(), rate, "MP3")[:-999])
    values += [track_file(*kind, sound())[:-99] for kind in [("adts", "aac"), ("mp2", "mp2")]]
    rows = [{"__key__": str(number), "bin": value} for number, value in enumerate(values)]
    pathlib.Path("a.tar").write_bytes(shard_of(rows))
    report = einkorn("verify", "a.tar", "--json", code=1).json()
    assert report["good_records"] == 35 and sum(it["count"] for it in report["damaged"]) == 5


def test_a_folder_of_clips_is_verified(einkorn):
    pathlib.Path("d").mkdir()
    pathlib.Path("d/a.wav").write_bytes(wave := sound_file(sound(), 16_000, "WAV"))
    pathlib.Path("d/b.WAV").write_bytes(wave[:-99])
    pathlib.Path("d/c.mp4").write_bytes(b"<html>")
    report = einkorn("verify", "d", "--json", code=1).json()
    assert report["good_records"] == 1
    assert [entry["error"].split(": ")[0][-5:] for entry in report["damaged"]] == ["b.WAV", "c.mp4"]
    assert "<sound 1.9 s>" in einkorn("show", "d/a.wav").out
