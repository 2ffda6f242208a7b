"""What the strong compressors need to work in, as upper bounds for `convert --memory`."""

from typing import Any

_MIB = 1 << 20
# In MiB, by level, for an input of any size.
_ZSTD = (2, 1, 1, 2, 3, 4, 4, 6, 6, 11, 21, 21, 41, 33, 49, 65, 34, 50, 50, 82, 162, 322, 642)
_XZ = (3, 9, 17, 32, 48, 94, 94, 186, 370, 674)


def _zstd_bytes(level: int, size: int) -> int:
    # It shrinks its tables to suit a small input.
    return min(_ZSTD[max(level, 0)] * _MIB, 64 * size + (128 << 10))


def encoder_bytes(codec: Any, size: int) -> int:
    """For one chunk of `size` bytes. `codec` is the JSON of any format's `CodecSpec`."""
    if isinstance(codec, list):
        return max((encoder_bytes(step, size) for step in codec), default=0)
    if not isinstance(codec, dict):
        return 0
    name = str(codec.get("name") or codec.get("id") or codec.get("type")).removeprefix("numcodecs.")
    settings = codec.get("configuration", codec)
    if name == "zstd":
        return _zstd_bytes(settings.get("level", 3), size)
    if name == "blosc" and settings.get("cname") == "zstd":
        level = settings.get("clevel", 5)
        block = min(size, settings.get("blocksize") or 2 * _MIB)
        return _zstd_bytes(22 if level == 9 else 2 * level - 1, block)
    if name in ("xz", "lzma"):
        preset = settings.get("preset")
        return _XZ[6 if preset is None else preset & 15] * _MIB
    if name in ("bzip2", "bz2"):
        return 8 * _MIB
    return encoder_bytes(list(settings.values()), size)
