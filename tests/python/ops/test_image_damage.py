"""A file that lacks some of its pixels is refused, and one that has them all is read."""

import contextlib
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.images import FILES, JPEGS, PNGS, chunks_of, encode, jpeg_with, noise, opened, png_of

import einkorn as ek
from einkorn import errors, ops

END = b"\xff\xd9"
STRICTNESS = [None, True, False]


def decode(data, strict=None):
    return ops.DecodeImage(4, strict=strict).map(data)


def assert_like_pillow(pixels, data):
    assert np.abs(pixels.astype(int) - opened(data).convert("RGBA")).max() <= 2


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("strict", STRICTNESS)
def test_a_cut_file_is_corrupt_even_if_the_crop_is_before_the_cut(name, strict):
    data = FILES[name]
    fused = ops.Compose([ops.DecodeImage(strict=strict), ops.CenterCrop(1)])
    ending = 0 if strict else {"jpeg": 2, "png": 12, "webp": 0}[name.partition("-")[0]]
    end = len(data) - ending
    for size in {*range(0, end, 61), end - 1, end - 2}:
        with pytest.raises(errors.CorruptDataError, match=r"^DecodeImage: "):
            fused(data[:size])


@pytest.mark.parametrize("name", JPEGS + PNGS)
@pytest.mark.parametrize("strict", STRICTNESS)
def test_a_download_whose_end_was_never_written_is_corrupt(name, strict):
    data = FILES[name]
    # In a JPEG's last block, a single zero can be a proper ending.
    end = len(data) - (100 if name in JPEGS and not strict else 20)
    for size in range(20, end, 61):
        with pytest.raises(errors.CorruptDataError):
            decode(data[:size].ljust(len(data), b"\0"), strict)


def test_a_progressive_jpeg_that_is_cut_between_its_scans_is_corrupt():
    data = FILES["jpeg-progressive"]
    with pytest.raises(errors.CorruptDataError, match="cut short"):
        decode(data[: data.rindex(b"\xff\xc4")])


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_pixels_or_a_typed_error(name):
    rng = np.random.default_rng(0)
    for _ in range(40):
        data = bytearray(FILES[name])
        data[rng.integers(min(len(data), rng.choice([200, 10**6])))] ^= 1 << rng.integers(8)
        try:
            pixels = ops.DecodeImage().map(bytes(data))
        except (errors.CorruptDataError, errors.LimitExceededError, errors.UnsupportedError):
            continue
        assert pixels.shape[2] == 3
        if name in PNGS:  # It has checksums.
            assert_array_equal(pixels, ops.DecodeImage().map(FILES[name]))


def damaged_jpeg(name, damage):
    data = FILES[name]
    end = data.rindex(b"\xff", 0, -2) + 2 if name == "jpeg-restarts" else -50
    return {
        "missing": data[:end] + END,
        "left over": data[:-2] + bytes(range(1, 40)) + END,
        "zeroed": data[:-150] + bytes(4000) + END,
    }[damage]


@pytest.mark.parametrize("name", JPEGS)
@pytest.mark.parametrize("damage", ["missing", "left over", "zeroed"])
def test_a_jpeg_with_too_little_or_too_much_data_is_read_only_leniently(name, damage):
    data = damaged_jpeg(name, damage)
    lenient, strict = (ek.loads(ek.dumps(ops.DecodeImage(4, strict=s))) for s in (False, True))
    assert_like_pillow(lenient.map(data), data)
    with pytest.raises(errors.CorruptDataError, match=r"^DecodeImage: .*Corrupt.*strict=False"):
        decode(data)
    for run in (strict.map, ops.Compose([strict, ops.CenterCrop(1)])):
        with pytest.raises(errors.CorruptDataError, match=r"^DecodeImage: .*Corrupt JPEG data"):
            run(data)


@pytest.mark.parametrize("name", JPEGS)
def test_strictly_zeros_pass_for_padding_only_if_no_byte_was_lost(name):
    for lost in range(1, 60):
        with pytest.raises(errors.CorruptDataError):
            decode(FILES[name][: -2 - lost] + bytes(4000) + END, strict=True)


def test_a_fused_crop_is_refused_unless_it_lies_above_the_missing_data():
    whole = encode(noise("RGB", 200, 60), "JPEG")
    data = whole[: len(whole) // 2] + END
    crop = ops.RandomCrop(20)
    fused, refused = ops.Compose([ops.DecodeImage(4), crop]), 0
    for seed in range(60):
        try:
            pixels = fused(data, np.random.default_rng(seed))
        except errors.CorruptDataError:
            refused += 1
        else:
            assert_array_equal(pixels, crop.random_map(decode(whole), np.random.default_rng(seed)))
    assert 20 < refused < 50


def test_a_lost_restart_interval_is_read_only_leniently():
    data = FILES["jpeg-restarts"]
    data = data[: data.index(b"\xff\xd1")] + data[data.index(b"\xff\xd3") :]
    assert_like_pillow(decode(data, strict=False), data)
    with pytest.raises(errors.CorruptDataError, match="0xd3 is out of place"):
        ops.Compose([ops.DecodeImage(), ops.CenterCrop(1)])(data)


def test_a_lost_scan_is_read_only_leniently():
    data = FILES["jpeg-progressive"]
    second = data.index(b"\xff\xc4", data.index(b"\xff\xda"))
    data = data[:second] + data[data.index(b"\xff\xc4", second + 2) :]
    assert decode(data, strict=False).shape == (37, 45, 4)
    with pytest.raises(errors.CorruptDataError, match="progression"):
        decode(data)


def before_last_scan(data, stray):
    at = data.rindex(b"\xff\xda")
    return data[:at] + stray + data[at:]


UNTIDY_JPEGS = {
    "stray bytes in the header": lambda d: d.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
    "stray bytes before a scan": lambda d: before_last_scan(d, b"stray"),
    "a restart before a scan": lambda d: before_last_scan(d, b"\xff\xd5"),
    "restarts after the last row": lambda d: d[:-2] + b"\xff\xd0\xff\xd6" + END,
    "zeros before the end": lambda d: d[:-2] + bytes(40) + END,
    "fill before the end": lambda d: d[:-2] + b"\xff" * 600 + END,
    "a trailer": lambda d: d + b"\xff\xd8 a video",
    "a future version": lambda d: jpeg_with(d, 0xE0, b"JFIF\0\x09\0\0\0\1\0\1\0\0"),
}


@pytest.mark.parametrize("flaw", UNTIDY_JPEGS)
@pytest.mark.parametrize("strict", STRICTNESS)
def test_an_untidy_jpeg_gives_the_pixels_of_the_tidy_one(flaw, strict):
    for name in JPEGS:
        assert_array_equal(decode(UNTIDY_JPEGS[flaw](FILES[name]), strict), decode(FILES[name]))


@pytest.mark.parametrize("ending", [b"", b"\xff", b"\0\0", bytes(5000), b"\xff\xd3\0\0"])
def test_a_jpeg_that_lacks_only_its_end_marker_is_read_unless_strictly(ending):
    files = [FILES[name] for name in JPEGS]
    files += [encode(noise("L", 9, width).convert("RGB"), "JPEG") for width in range(1, 200)]
    assert any(data.endswith(b"\0" + END) for data in files)
    for data in files:
        for strict in (None, False):
            assert_array_equal(decode(data[:-2] + ending, strict), decode(data))
        with pytest.raises(errors.CorruptDataError, match="cut short"):
            decode(data[:-2] + ending, strict=True)


def after_header(*added):
    return lambda chunks: png_of([chunks[0], *added, *chunks[1:]])


def changed(kind, change):
    return lambda chunks: png_of([change(c) if c.startswith(kind) else c for c in chunks])


def split_pixels(chunks, *between):
    *head, pixels, end = chunks
    return png_of([*head, pixels[:30], *between, b"IDAT", b"IDAT" + pixels[30:], end])


UNTIDY_PNGS = {
    "a long palette": changed(b"PLTE", lambda c: c + bytes(3 * 300)),
    "a palette with an odd byte": changed(b"PLTE", lambda c: c + b"\0"),
    "long transparency": changed(b"tRNS", lambda c: c + b"\xff" * 300 * (len(c) > 10)),
    "thousands of texts": after_header(*[b"tEXta\0b"] * 5000),
    "a text that is a bomb": after_header(b"zTXta\0\0" + zlib.compress(bytes(2**27), 1)),
    "malformed metadata": after_header(b"iCCPx", b"gAMA", b"gAMA", b"tIME", b"zTXtexif\0\0x"),
    "an unknown chunk": after_header(b"ABCDefg"),
    "a bad checksum on IEND": lambda chunks: flipped(png_of(chunks), -1),
    "data in IEND": changed(b"IEND", lambda c: c + b"x"),
    "a trailer": lambda chunks: png_of(chunks) + b"trailer",
    "split pixels": split_pixels,
    "text among the pixels": lambda chunks: split_pixels(chunks, b"tEXta\0b"),
    "bytes after the stream": changed(b"IDAT", lambda c: c + bytes(9)),
    "spare rows": changed(b"IDAT", lambda c: c[:4] + zlib.compress(zlib.decompress(c[4:]) * 2)),
}


@pytest.mark.parametrize("flaw", UNTIDY_PNGS)
@pytest.mark.parametrize("strict", STRICTNESS)
def test_an_untidy_png_gives_the_pixels_of_the_tidy_one(flaw, strict):
    for name in PNGS:
        data = UNTIDY_PNGS[flaw](chunks_of(FILES[name]))
        assert_array_equal(decode(data, strict), decode(FILES[name]))
        assert_array_equal(ops.DecodeMask(strict=strict).map(data), opened(FILES[name]))


@pytest.mark.parametrize("name", PNGS)
def test_a_png_with_no_end_or_with_damaged_text_is_read_unless_strictly(name):
    tidy = FILES[name]
    for data in (tidy[:-12], tidy[:-1], flipped(after_header(b"tEXta\0b")(chunks_of(tidy)), 43)):
        assert_array_equal(decode(data), decode(tidy))
        with pytest.raises(errors.CorruptDataError, match=r"cut short|tEXt"):
            decode(data, strict=True)


@pytest.mark.parametrize("kind", ["IHDR", "PLTE", "tRNS", "IDAT"])
def test_a_wrong_checksum_on_what_makes_the_pixels_names_its_chunk(kind):
    data = FILES["png-clear-palette"]
    with pytest.raises(errors.CorruptDataError, match=f'"{kind}" has a wrong checksum'):
        decode(flipped(data, data.index(kind.encode()) + 7))


def test_leniently_a_png_may_have_a_wrong_checksum_but_never_wrong_pixels():
    data = encode(noise("RGB", 5, 6), "PNG")
    assert_array_equal(decode(flipped(data, -13), strict=False), decode(data))
    for at in range(8, len(data)):
        with contextlib.suppress(errors.CorruptDataError):
            assert_array_equal(decode(flipped(data, at), strict=False), decode(data))
