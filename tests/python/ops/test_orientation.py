"""Images come out as Pillow's `exif_transpose` turns them."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from support.images import FILES, chunks_of, encode, jpeg_with, noise, opened, png_of

import einkorn as ek
from einkorn import errors, ops

JPEG, PNG = FILES["jpeg-RGB"], FILES["png-RGB"]
EXIF, XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"


def tagged(image, format, orientation, **options):
    exif = Image.Exif()
    exif[271], exif[274] = "a maker of phones", orientation
    return encode(image, format, exif=exif, **options)


def turned_like_pillow(data, decode):
    """The stored pixels, in the places where Pillow puts them."""
    stored = decode.map(data)
    height, width = stored.shape[:2]
    places = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
    places.getexif().update({274: opened(data).getexif().get(274, 1)})
    return stored.reshape(height * width, *stored.shape[2:])[ImageOps.exif_transpose(places)]


KINDS = {
    "jpeg": (noise("RGB", 70, 133), "JPEG", {}),
    "jpeg with wide chroma": (noise("RGB", 70, 133), "JPEG", {"subsampling": 1}),
    "progressive": (noise("RGB"), "JPEG", {"progressive": True}),
    "cmyk": (noise("CMYK"), "JPEG", {}),
    "png": (noise("RGBA"), "PNG", {}),
    "deep png": (Image.fromarray(np.asarray(noise("L")) * np.uint16(250)), "PNG", {}),
    "webp": (noise("RGB"), "WEBP", {}),
    "lossless webp": (noise("RGBA"), "WEBP", {"lossless": True}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_applied_whole_and_in_fused_crops(kind, orientation):
    image, format, options = KINDS[kind]
    data = tagged(image, format, orientation, **options)
    assert ops.DecodeImage().map(data).shape[1::-1] == ImageOps.exif_transpose(opened(data)).size
    rest = [ops.RandomCrop((30, 34), 3), ops.RandomFlip(), ops.RandomResizedCrop(9)]
    for seed, channels in enumerate([None, 1, 2, 3, 4] * 3):
        dtype = "uint16" if seed < 5 else None
        decode = ops.DecodeImage(channels, dtype=dtype)
        upright = turned_like_pillow(data, ops.DecodeImage(channels, dtype=dtype, orient=False))
        assert_array_equal(decode.map(data), upright, strict=True)
        for steps in (rest[:1], rest[2:], rest):
            fused = ops.Compose([decode, *steps])(data, np.random.default_rng(seed))
            assert_array_equal(fused, ops.Compose(steps)(upright, np.random.default_rng(seed)))


def tiff(order="<", kind=3, code="H2x", values=(6,), skipped=0):
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + skipped)
    entry = struct.pack(order + "HHI" + code, 274, kind, len(values), *values)
    return start + bytes(skipped) + struct.pack(order + "H", 1) + entry + bytes(4)


def png_with(chunk, place=1):
    chunks = chunks_of(PNG)
    chunks.insert(place, chunk)
    return png_of(chunks)


ATTRIBUTE, ELEMENT = b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>6</tiff:Orientation>"
PROFILE = b"\nexif\n      32\n" + (EXIF + tiff()).hex("\n", 18).encode() + b"\n"
TURNED = {
    "big-endian": jpeg_with(JPEG, 0xE1, EXIF + tiff(">")),
    "long": jpeg_with(JPEG, 0xE1, EXIF + tiff(">", 4, "I")),
    "doubled prefix": jpeg_with(JPEG, 0xE1, EXIF + EXIF + tiff()),
    "two segments": jpeg_with(JPEG, 0xE1, EXIF + tiff()[:9], EXIF + tiff()[9:]),
    "late directory": jpeg_with(JPEG, 0xE1, EXIF + tiff(skipped=60000)),
    "after XMP that differs": jpeg_with(
        JPEG, 0xE1, XMP + ATTRIBUTE.replace(b"6", b"3"), EXIF + tiff()
    ),
    "XMP attribute": jpeg_with(JPEG, 0xE1, XMP + ATTRIBUTE),
    "XMP element": jpeg_with(JPEG, 0xE1, XMP + ELEMENT),
    "after the pixels": png_with(b"eXIf" + tiff(), -1),
    "raw profile": png_with(b"tEXtRaw profile type exif\0" + PROFILE),
    "compressed profile": png_with(b"zTXtRaw profile type exif\0\0" + zlib.compress(PROFILE)),
    "PNG's XMP": png_with(b"iTXtXML:com.adobe.xmp\0\0\0\0\0" + ELEMENT),
    "compressed XMP": png_with(b"iTXtXML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(ELEMENT)),
    "WebP's XMP": encode(noise("RGB"), "WEBP", xmp=ATTRIBUTE),
}


@pytest.mark.parametrize("name", TURNED)
def test_the_orientation_is_found_wherever_pillow_finds_it(name):
    expected = np.asarray(ImageOps.exif_transpose(opened(TURNED[name])))
    assert expected.shape == (45, 37, 3)
    assert np.abs(ops.DecodeImage().map(TURNED[name]).astype(int) - expected).max() <= 2


def test_exif_that_cannot_be_understood_leaves_the_pixels_as_they_are():
    broken = [tiff()[:size] for size in range(22)]
    broken += [b"XX" + tiff()[2:], tiff(kind=2), tiff(values=(), code="4x")]
    broken += [tiff()[:4] + b"\xff" * 4 + tiff()[8:], tiff()[:14] + b"\xff" * 8]
    for exif in broken:
        pixels = ops.DecodeImage().map(jpeg_with(JPEG, 0xE1, EXIF + exif))
        assert_array_equal(pixels, ops.DecodeImage().map(JPEG))


def test_a_png_whose_exif_has_a_wrong_checksum_is_read_only_as_it_is_stored():
    data = png_with(b"eXIf" + tiff()).replace(tiff(), tiff(values=(7,)))
    assert_array_equal(ops.DecodeImage(orient=False).map(data), noise("RGB"))
    with pytest.raises(errors.CorruptDataError, match="eXIf"):
        ops.DecodeImage().map(data)


def test_a_mask_is_turned_only_on_request():
    data = tagged(noise("P"), "PNG", 6)
    assert_array_equal(ops.DecodeMask().map(data), opened(data))
    turning = ek.loads(ek.dumps(ops.DecodeMask(orient=True)))
    assert_array_equal(turning.map(data), ImageOps.exif_transpose(opened(data)))
