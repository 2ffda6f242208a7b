import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import einkorn as ek
from einkorn import errors, ops

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def encode(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def noise(mode):
    pixels = np.random.default_rng(0).integers(256, size=(37, 45, 4), dtype=np.uint8)
    image = Image.fromarray(pixels)
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def assert_decodes_like_pillow(data):
    image = Image.open(io.BytesIO(data))
    if image.mode == "I;16":  # Pillow would clip these, and not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    for channels, mode in MODES.items():
        expected = np.atleast_3d(image.convert("RGBA").convert(mode))
        pixels = ops.DecodeImage(channels).map(data)
        assert (pixels.dtype, pixels.shape) == (np.uint8, expected.shape)
        assert np.abs(pixels.astype(int) - expected).max() <= 2


FILES = {
    **{f"jpeg-{m}": encode(noise(m), "JPEG") for m in ("L", "RGB", "CMYK")},
    **{f"jpeg-sampling-{s}": encode(noise("RGB"), "JPEG", subsampling=s) for s in (0, 1)},
    "jpeg-progressive": encode(noise("RGB"), "JPEG", progressive=True),
    "jpeg-restarts": encode(noise("RGB"), "JPEG", restart_marker_blocks=1),
    **{f"png-{m}": encode(noise(m), "PNG") for m in ("1", "L", "LA", "P", "RGB", "RGBA")},
    "png-4-bit-palette": encode(noise("RGB").quantize(16), "PNG", bits=4),
    "png-clear-palette": encode(noise("P"), "PNG", transparency=bytes(range(200))),
    "png-clear-grey": encode(noise("L"), "PNG", transparency=128),
    "png-16-bit": encode(Image.fromarray(np.asarray(noise("L")) * np.uint16(257)), "PNG"),
    "webp-lossy": encode(noise("RGB"), "WEBP"),
    "webp-alpha": encode(noise("RGBA"), "WEBP"),
    "webp-lossless": encode(noise("RGBA"), "WEBP", lossless=True),
}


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


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_corrupt_even_if_the_crop_is_before_the_cut(name):
    data = FILES[name]
    fused = ops.Compose([ops.DecodeImage(), ops.CenterCrop(1)])
    for size in {*range(0, len(data), 61), len(data) - 1, len(data) - 2}:
        with pytest.raises(errors.CorruptDataError, match=r"^DecodeImage: "):
            fused(data[:size])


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
        if name.startswith("png"):  # It has checksums.
            np.testing.assert_array_equal(pixels, ops.DecodeImage().map(FILES[name]))


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("jpeg")])
def test_a_jpeg_that_lacks_some_data_decodes_as_in_pillow_unless_strictly(name):
    end = FILES[name].rindex(b"\xff", 0, -2) + 2 if name == "jpeg-restarts" else -50
    data = FILES[name][:end] + FILES[name][-2:]
    assert_decodes_like_pillow(data)
    strict = ops.DecodeImage(strict=True)
    for decode in (
        strict.map,
        ops.Compose([strict, ops.CenterCrop(1)]),
        ek.loads(ek.dumps(strict)).map,
    ):
        with pytest.raises(errors.CorruptDataError, match=r"^DecodeImage: .*premature end"):
            decode(data)


@pytest.mark.parametrize("name", FILES)
def test_strict_decoding_takes_sound_files_and_stray_bytes_between_segments(name):
    data = FILES[name]
    if name.startswith("jpeg"):
        data = data[:-2].replace(b"\xff\xdb", b"stray\xff\xdb", 1) + bytes(40) + data[-2:]
    expected = ops.DecodeImage().map(FILES[name])
    np.testing.assert_array_equal(ops.DecodeImage(strict=True).map(data), expected)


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
    animation = encode(noise("RGB"), "WEBP", save_all=True, append_images=[noise("L")])
    with pytest.raises(errors.UnsupportedError, match="animation"):
        decode.map({"photo": animation})
