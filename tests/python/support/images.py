"""Image files of every kind, and the means to take them apart."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def encode(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def noise(mode, height=37, width=45):
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 4), dtype=np.uint8)
    image = Image.fromarray(pixels)
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def photo(height=120, width=160):
    from skimage import data

    return Image.fromarray(data.astronaut()[40 : 40 + height, 100 : 100 + width])


def distance(a, b):
    a, b = np.asarray(a), np.asarray(b)
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).max()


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
JPEGS = [name for name in FILES if name.startswith("jpeg")]
PNGS = [name for name in FILES if name.startswith("png")]


def jpeg_with(data, marker, *segments):
    """The file, with these segments before its own."""
    added = (bytes([0xFF, marker]) + struct.pack(">H", len(s) + 2) + s for s in segments)
    return data[:2] + b"".join(added) + data[2:]


def chunks_of(png):
    """Each is its type and then its data."""
    at, chunks = 8, []
    while at < len(png):
        size = int.from_bytes(png[at : at + 4], "big")
        chunks.append(png[at + 4 : at + 8 + size])
        at += 12 + size
    return chunks


def png_of(chunks):
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


# The first row and column of each pass, and their steps.
_PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
_PASSES += [(1, 0, 2, 1)]


def write_png(values, depth, *, indexed=False, interlaced=False, more=()):
    """For the kinds that Pillow does not write. `values` is (height, width, channels)."""
    height, width, channels = values.shape
    kind = 3 if indexed else {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    lines = b""
    for top, left, down, across in _PASSES if interlaced else [(0, 0, 1, 1)]:
        for row in values[top::down, left::across]:
            bits = row.reshape(-1, 1).astype(int) >> np.arange(depth)[::-1] & 1
            lines += b"\0" + np.packbits(bits).tobytes() if row.size else b""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, interlaced)
    palette = [b"PLTE" + np.random.default_rng(0).bytes(3 << depth)] if indexed else []
    return png_of([header, *palette, *more, b"IDAT" + zlib.compress(lines), b"IEND"])
