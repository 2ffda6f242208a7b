import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support.images import FILES, encode, noise, write_png

import einkorn as ek
from einkorn import errors, ops

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def assert_decodes_like_pillow(data):
    image = Image.open(io.BytesIO(data))
    if image.mode == "I;16":  # Pillow would clip these, and not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    for channels, mode in MODES.items():
        expected = np.atleast_3d(image.convert("RGBA").convert(mode))
        pixels = ops.DecodeImage(channels).map(data)
        assert (pixels.dtype, pixels.shape) == (np.uint8, expected.shape)
        assert np.abs(pixels.astype(int) - expected).max() <= 2


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_decodes_like_pillow(name):
    assert_decodes_like_pillow(FILES[name])


def test_every_public_image_decodes_like_pillow_whole_and_cropped(public_data):
    paths = [p for p in public_data.rglob("*") if p.suffix in (".jpg", ".jpeg", ".png")]
    assert len(paths) >= 19
    crop = ops.RandomResizedCrop(24)
    fused = ops.Compose([ops.DecodeImage(), crop])
    for path in paths:
        data = path.read_bytes()
        assert_decodes_like_pillow(data)
        whole = ops.DecodeImage(strict=True).map(data)
        for seed in range(10):
            expected = crop.random_map(whole, np.random.default_rng(seed))
            np.testing.assert_array_equal(fused(data, np.random.default_rng(seed)), expected)


@pytest.mark.parametrize(
    ("name", "channels"),
    [("jpeg-L", 1), ("jpeg-CMYK", 3), ("png-LA", 2), ("png-clear-palette", 4), ("webp-alpha", 4)],
)
def test_without_channels_the_file_decides(name, channels):
    assert ops.DecodeImage(None).map(FILES[name]).shape == (37, 45, channels)


def test_any_byte_buffer_is_a_file():
    data = FILES["png-RGB"]
    for buffer in (bytearray(data), memoryview(data), np.frombuffer(data, np.uint8)):
        np.testing.assert_array_equal(ops.DecodeImage().map(buffer), noise("RGB"))


def test_the_struct_of_hugging_face_is_a_file():
    data = FILES["png-RGB"]
    for file in ({"bytes": data, "path": "a.png"}, {"path": None, "bytes": data}, {"bytes": data}):
        np.testing.assert_array_equal(ops.DecodeImage().map(file), noise("RGB"))
        decoded = ek.MapDataset.source([{"a": file}]).map(ops.DecodeMask("a"))
        np.testing.assert_array_equal(decoded[0]["a"], noise("RGB"))
    with pytest.raises(errors.WrongTypeError, match="label"):
        ops.DecodeImage().map({"bytes": data, "label": 1})


@pytest.mark.parametrize("value", ["photos/a.jpg", {"bytes": None, "path": "photos/a.jpg"}])
def test_a_path_is_refused_with_advice(value):
    with pytest.raises(errors.WrongTypeError, match=r"photos/a\.jpg.*read_bytes"):
        ops.DecodeImage().map(value)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("channels", MODES)
def test_sixteen_bits_are_kept_without_channels_or_on_request(channels, interlaced):
    values = np.random.default_rng(0).integers(2**16, size=(9, 11, channels), dtype=np.uint16)
    data = write_png(values, 16, interlaced=interlaced)
    for decode in (ops.DecodeImage(None), ops.DecodeImage(channels, dtype=np.uint16)):
        np.testing.assert_array_equal(ek.loads(ek.dumps(decode)).map(data), values, strict=True)
        fused = ops.Compose([decode, ops.CenterCrop(5), ops.Resize(3)])(data)
        np.testing.assert_array_equal(fused, ops.Resize(3).map(values[2:7, 3:8]), strict=True)
    for decode in (ops.DecodeImage(channels), ops.DecodeImage(None, dtype="uint8")):
        np.testing.assert_array_equal(decode.map(data), np.uint8(values >> 8), strict=True)

    colours = np.broadcast_to(values[..., : 3 if channels > 2 else 1], (9, 11, 3))
    grey = np.rint(colours @ [0.299, 0.587, 0.114])
    alpha = values[..., -1] if channels % 2 == 0 else np.full((9, 11), 65535)
    for wanted, planes in enumerate([[grey], [grey, alpha], [colours], [colours, alpha]], 1):
        pixels = ops.DecodeImage(wanted, dtype="uint16").map(data)
        np.testing.assert_allclose(pixels, np.dstack(planes), atol=1, rtol=0)


def test_a_clear_colour_of_sixteen_bits_becomes_alpha():
    data = write_png(np.uint16([[[300], [301]]]), 16, more=[b"tRNS\x01\x2c"])
    assert ops.DecodeImage(None).map(data).tolist() == [[[300, 0], [301, 65535]]]


@pytest.mark.parametrize("name", FILES)
def test_eight_bits_are_scaled_to_sixteen(name):
    for channels in MODES:
        expected = ops.DecodeImage(channels).map(FILES[name]) * np.uint16(257)
        deep = ops.DecodeImage(channels, dtype="uint16").map(FILES[name])
        np.testing.assert_array_equal(deep, expected, strict=True)


def with_frame(marker=0xC0, bits=8):
    return FILES["jpeg-L"].replace(b"\xff\xc0\0\x0b\x08", bytes([0xFF, marker, 0, 11, bits]))


def written(format, mode="RGB", **options):
    return lambda: encode(noise(mode), format, **options)


# Those that Pillow does not write are only the beginnings of files.
OTHER_FORMATS = [
    *((name, written(name)) for name in ("DIB", "TGA", "ICO")),
    *((name, written(name)) for name in ("PCX", "SGI", "QOI", "DDS", "PDF")),
    *((name, written(name, "1")) for name in ("XBM", "MSP")),
    ("PFM", written("PPM", "F")),
    ("JPEG 2000", written("JPEG2000")),
    ("JPEG 2000", written("JPEG2000", no_jp2=True)),
    ("HEIC", lambda: b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic"),
    ("JPEG XL", lambda: b"\xff\x0a\xfa\x7f"),
    ("JPEG XL", lambda: b"\0\0\0\x0cJXL \r\n\x87\n"),
    ("SVG", lambda: b'<?xml version="1.0"?>\n<svg>'),
    ("CgBI", lambda: FILES["png-L"][:8] + b"\0\0\0\4CgBI" + bytes(8) + FILES["png-L"][8:]),
    ("12-bit JPEG", lambda: with_frame(0xC1, 12)),
    ("lossless JPEG", lambda: with_frame(0xC3)),
    ("JPEG-LS", lambda: with_frame(0xF7)),
]


@pytest.mark.parametrize(("name", "make"), OTHER_FORMATS)
def test_a_file_of_another_format_is_unsupported_and_not_corrupt(name, make):
    with pytest.raises(errors.UnsupportedError, match=rf"^DecodeImage: .*\b{name}\b"):
        ops.DecodeImage().map(make())


@pytest.mark.parametrize(
    "data", [b"", bytes(99), b"BMW is a maker of cars", b"<html><svg>", b"P1x"]
)
def test_what_is_no_image_is_corrupt(data):
    with pytest.raises(errors.CorruptDataError, match="not a JPEG, a PNG or another image"):
        ops.DecodeImage().map(data)


def with_claimed_size(name, side):
    data = FILES[name]
    if name.startswith("jpeg"):
        at = data.index(b"\xff\xc0") + 5
        return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("name", ["jpeg-RGB", "png-RGB"])
def test_an_absurd_size_is_refused_from_the_header(name):
    with pytest.raises(errors.LimitExceededError, match="60000 x 60000"):
        ops.DecodeImage().map(with_claimed_size(name, 60000))
    with pytest.raises(errors.CorruptDataError, match=r"16000 x 16000 pixels, but has only"):
        ops.DecodeImage().map(with_claimed_size(name, 16000))


def test_a_jpeg_of_endless_scans_is_refused():
    data = FILES["jpeg-progressive"]
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(errors.LimitExceededError, match="scans"):
        ops.DecodeImage().map(data[:-2] + last_scan * 300 + data[-2:])


def test_errors_name_the_key_and_the_cause():
    decode = ops.DecodeImage(key="photo")
    with pytest.raises(errors.CorruptDataError, match=r'DecodeImage: key "photo": .* "<html>"'):
        decode.map({"photo": b"<html>"})
    with pytest.raises(errors.MissingKeyError, match=r'DecodeImage: .*"photo".*"image"'):
        decode.map({"image": b""})
    with pytest.raises(errors.WrongTypeError, match="expected bytes"):
        decode.map({"photo": 3})
