"""GIF, BMP, Netpbm, TIFF, AVIF and animations, and drafts of JPEGs."""

import io
import pathlib
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support.images import distance, encode, noise, opened, photo

import einkorn as ek
from einkorn import errors, ops

ANIMATED = {"save_all": True, "append_images": [noise("L").convert("RGB")]}
DEEP = np.random.default_rng(0).integers(65536, size=(37, 45, 3), dtype=np.uint16)


def tiff_of(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def bmp_of(width, height, bits, pixels, compression=0, tail=b""):
    """`tail` is the palette or the masks."""
    colours = len(tail) // 4 if bits <= 8 else 0
    header = (
        struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, compression, 0, 0, 0, colours, 0)
        + tail
    )
    return b"BM" + struct.pack("<III", 0, 0, 14 + len(header)) + header + pixels


def framed_gif():
    """Its frame lies inside a larger canvas."""
    data = bytearray(encode(noise("P"), "GIF", transparency=3))
    at = data.index(b",\0\0\0\0-\0%\0")
    data[6:10], data[at + 1 : at + 5] = struct.pack("<HH", 60, 50), struct.pack("<HH", 7, 4)
    return bytes(data)


PALETTE = np.random.default_rng(1).bytes(64)
LOSSLESS = {
    **{f"gif-{m}": encode(noise(m), "GIF") for m in ("P", "L")},
    "gif-plain": encode(noise("P"), "GIF", interlace=False, comment=b"x" * 600),
    "gif-framed": framed_gif(),
    "gif-animated": encode(noise("RGB"), "GIF", **ANIMATED),
    "webp-animated": encode(noise("RGB"), "WEBP", **ANIMATED),
    **{f"bmp-{m}": encode(noise(m), "BMP") for m in ("1", "L", "P", "RGB", "RGBA")},
    "bmp-top-down": bmp_of(3, -2, 4, b"\x12\x30\0\0\xfe\xd0\0\0", tail=PALETTE),
    "bmp-555": bmp_of(4, 4, 16, PALETTE[:32]),
    "bmp-565": bmp_of(4, 4, 16, PALETTE[:32], 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F)),
    "bmp-runs-8": bmp_of(5, 2, 8, b"\2\7\0\3\1\2\3\0\0\0\5\x09\0\1", 1, PALETTE),
    "bmp-runs-4": bmp_of(7, 2, 4, b"\3\x78\0\4\x12\x34\0\0\7\x9a\0\1", 2, PALETTE),
    **{f"ppm-{m}": encode(noise(m), "PPM") for m in ("1", "L", "RGB")},
    "ppm-text": b"P3\r\n# a comment\r\n2 1 # another\r\n15\r\n0 7 15\r\n\r\n1 2 3\r\n",
    "pbm-text": b"P1 3 2\n010\n1 1 0",
    **{f"tiff-{m}": encode(noise(m), "TIFF") for m in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")},
    **{
        f"tiff-{c}": encode(noise("RGB"), "TIFF", compression=c)
        for c in ("tiff_lzw", "packbits", "jpeg")
    },
    "tiff-fax": encode(noise("1"), "TIFF", compression="group4"),
    "tiff-big": encode(noise("RGB"), "TIFF", big_tiff=True, **ANIMATED),
    "tiff-white": tiff_of(np.asarray(noise("L")), photometric="miniswhite"),
    "tiff-tiles": tiff_of(np.asarray(noise("RGB")), tile=(16, 32), compression="zlib"),
    "tiff-planes": tiff_of(
        np.moveaxis(np.asarray(noise("RGB")), 2, 0),
        photometric="rgb",
        planarconfig="separate",
        rowsperstrip=5,
    ),
    "tiff-premultiplied": tiff_of(
        np.asarray(noise("RGBA").convert("RGBa")), extrasamples=["assocalpha"]
    ),
}
FILES = LOSSLESS | {
    "avif": encode(photo(37, 45), "AVIF", subsampling="4:4:4"),
    "avif-alpha": encode(noise("RGBA"), "AVIF", subsampling="4:4:4"),
    "avif-animated": encode(photo(37, 45), "AVIF", subsampling="4:4:4", **ANIMATED),
    "tiff-ycbcr": encode(photo(37, 45).convert("YCbCr"), "TIFF", compression="tiff_lzw"),
}


@pytest.mark.parametrize("name", FILES)
def test_colours_are_pillows(name):
    for channels, mode in {1: "L", 3: "RGB", 4: "RGBA"}.items():
        expected = np.atleast_3d(opened(FILES[name]).convert("RGBA").convert(mode))
        assert distance(ops.DecodeImage(channels).map(FILES[name]), expected) <= (
            0 if name in LOSSLESS else 2
        )


@pytest.mark.parametrize("name", [name for name in LOSSLESS if name != "tiff-CMYK"])
def test_stored_values_are_pillows(name):
    mask, expected = ops.DecodeMask().map(FILES[name]), np.asarray(opened(FILES[name]))
    assert mask.dtype == expected.dtype and distance(mask, expected) == 0


@pytest.mark.parametrize(
    "data",
    [tiff_of(DEEP, byteorder=">"), b"P6 45 37 65535\n" + DEEP.astype(">u2").tobytes()],
    ids=["tiff", "ppm"],
)
def test_sixteen_bits_stay_unless_channels_are_asked_for(data):
    np.testing.assert_array_equal(ops.DecodeImage(None).map(data), DEEP, strict=True)
    np.testing.assert_array_equal(ops.DecodeImage().map(data), DEEP >> 8)


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "float64"])
def test_a_tiff_of_measurements_is_given_only_as_it_is(dtype):
    values = (DEEP[..., 0] / 7 - 99).astype(dtype)
    data = tiff_of(values, extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(ops.DecodeMask().map(data), values, strict=True)
    np.testing.assert_array_equal(ops.DecodeImage(None).map(data)[..., 0], np.rot90(values, -1))
    with pytest.raises(errors.UnsupportedError, match="channels=None"):
        ops.DecodeImage().map(data)


@pytest.mark.parametrize("format", ["TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_they_come_out_upright(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = encode(photo(20, 30), format, exif=exif, subsampling="4:4:4")
    assert distance(ops.DecodeImage().map(data), ImageOps.exif_transpose(opened(data))) <= 2


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_an_error_unless_it_has_all_its_pixels(name):
    data, decode = FILES[name], ops.DecodeImage()
    whole, failures = decode.map(data), 0
    for size in range(3, len(data) - 3, len(data) // 40 + 1):
        try:
            np.testing.assert_array_equal(decode.map(data[:size]), whole)
        except errors.CorruptDataError:
            failures += 1
    assert failures > 5


@pytest.mark.parametrize(
    "data",
    [
        bmp_of(60000, 60000, 24, b""),
        b"P5 60000 60000 255\n",
        FILES["gif-P"][:6] + b"\xff" * 4 + FILES["gif-P"][10:],
        FILES["tiff-L"].replace(
            struct.pack("<HHII", 256, 4, 1, 45), struct.pack("<HHII", 256, 4, 1, 1 << 30)
        ),
    ],
    ids=["bmp", "pgm", "gif", "tiff"],
)
def test_an_absurd_size_is_refused_from_the_header(data):
    with pytest.raises(errors.LimitExceededError):
        ops.DecodeImage().map(data)


def test_a_missing_module_names_its_package(tmp_path):
    """The library is loaded from a copy that has no modules beside it."""
    maps = pathlib.Path("/proc/self/maps").read_text().split()
    library = next(pathlib.Path(word) for word in maps if "libeinkorn.so" in word)
    (tmp_path / "file").write_bytes(FILES["tiff-L"])
    script = f"""
import ctypes
ctypes.CDLL({str(shutil.copy(library, tmp_path))!r})
import einkorn as ek
ek.ops.DecodeImage().map(open({str(tmp_path / "file")!r}, "rb").read())
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (
        "UnsupportedError: DecodeImage: to read TIFF, install the package libtiff-dev"
        in result.stderr
    )


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}])
def test_a_draft_shows_the_same_picture_in_the_same_place(orientation, options):
    exif = Image.Exif()
    exif[274] = orientation
    data = encode(photo(300, 400).resize((1201, 899), Image.BICUBIC), "JPEG", exif=exif, **options)
    for rest in (
        [ops.Resize(100), ops.CenterCrop(90)],
        [ops.Resize(400)],
        [ops.RandomResizedCrop(64, interpolation="bicubic")],
    ):
        for seed in range(3):
            exact, draft = (
                ops.Compose([ops.DecodeImage(draft=it), *rest])(
                    data, np.random.default_rng(seed)
                ).astype(int)
                for it in (False, True)
            )
            assert 0 < np.abs(exact - draft).mean() < 2.2


def test_a_draft_that_is_not_shrunk_by_two_is_exact():
    data = encode(photo(), "JPEG")
    for rest in [], [ops.Resize(61)], [ops.Resize(20, interpolation="nearest")]:
        exact, draft = (
            ops.Compose([ops.DecodeImage(draft=it), *rest])(data) for it in (False, True)
        )
        np.testing.assert_array_equal(draft, exact)
    assert '"draft": true' in ek.dumps(ops.DecodeImage(draft=True))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_tiff_whose_zero_is_white_keeps_its_alpha(dtype):
    values = DEEP[..., :2].astype(dtype)
    data = tiff_of(values, photometric="miniswhite", extrasamples=["unassalpha"])
    expected = np.dstack([~values[..., 0], values[..., 1]])
    np.testing.assert_array_equal(ops.DecodeImage(None).map(data), expected, strict=True)


@pytest.mark.parametrize("photometric", ["miniswhite", "ycbcr"])
def test_a_sound_tiff_of_a_kind_that_is_not_read_is_unsupported(photometric):
    data = tiff_of(DEEP, photometric=photometric, planarconfig="contig")
    with pytest.raises(errors.UnsupportedError, match="3 samples of 16 bits"):
        ops.DecodeImage().map(data)
