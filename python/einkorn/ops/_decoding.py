"""Ops that turn bytes into arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from einkorn import _core
from einkorn._native_transform import NativeMap
from einkorn.ops._arguments import Key, Op, key_list

_Feature = tuple[str | None, tuple[int, ...] | None]


class ParseExample(Op, NativeMap):
    """Parses a serialized `tf.train.Example` into a dict.

    Without `features`, the dict has every feature, sorted by name: numbers as 1-D arrays of int64
    or float32, a lone bytes value as bytes, and any other number of them as a list.

    `features` names those to keep. As a dict it also gives each a dtype, or a `(dtype, shape)`.
    A dtype is a number type, `bytes` or `str`, and one size of a shape may be -1.

        >>> import einkorn as ek
        >>> record = ek.records.encode_example({"label": 3, "text": "hi", "score": 0.5})
        >>> ek.ops.ParseExample({"text": str, "label": ("int32", ())}).map(record)
        {'text': 'hi', 'label': np.int32(3)}
    """

    def __init__(self, features: Mapping[str, Any] | Sequence[str] | None = None) -> None:
        self._features: dict[str, _Feature] | None = None
        if features is not None:
            specs = features if isinstance(features, Mapping) else {}
            names = self._read_names("features", features)
            self._features = {name: self._read_feature(name, specs.get(name)) for name in names}
        self._check()

    def _read_feature(self, name: str, spec: Any) -> _Feature:
        if spec is None:
            return None, None
        if isinstance(spec, tuple | list) and len(spec) != 2:
            raise self._refuse(f"the feature {name!r}", "a dtype or a (dtype, shape)", spec)
        dtype, shape = spec if isinstance(spec, tuple | list) else (spec, None)
        word = dtype.__name__ if isinstance(dtype, type) else dtype
        return (
            word if isinstance(word, str) and word in ("bytes", "str") else self._read_dtype(dtype),
            None if shape is None else self._read_integers("a shape's size", shape),
        )

    def _make_op(self) -> _core.Op:
        if self._features is None:
            return _core.parse_example_op()
        return _core.parse_features_op([(name, *spec) for name, spec in self._features.items()])


class DecodeRaw(Op, NativeMap):
    """Reads bytes as a read-only array, as `np.frombuffer` does. One size of `shape` may be -1.

    >>> from einkorn import ops
    >>> ops.DecodeRaw("uint8", (-1, 2)).map(b"abcd").tolist()
    [[97, 98], [99, 100]]
    """

    def __init__(
        self, dtype: Any, shape: int | Sequence[int] | None = None, key: Key = None
    ) -> None:
        self._dtype = self._read_dtype(dtype)
        self._shape = (-1,) if shape is None else self._read_integers("a shape's size", shape)
        self._key = self._read_key(key)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.decode_raw_op(self._dtype, self._shape, key_list(self._key))


class DecodeImage(Op, NativeMap):
    """Decodes a JPEG, PNG or WebP file to upright pixels of shape (height, width, channels).

    `channels` is 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA), and those are uint8. None gives
    what the file has, in its own depth. `dtype` asks for uint8 or uint16. With `orient=False`, the
    EXIF orientation is not applied.

    If a crop follows, only that part of a JPEG is decoded, and damage that shows on the way there
    is an error. `strict=True` checks the whole file, and `strict=False` lets damage pass.

        >>> import io
        >>> from PIL import Image
        >>> from einkorn import ops
        >>> Image.new("L", (4, 2)).save(file := io.BytesIO(), "PNG")
        >>> ops.DecodeImage().map(file.getvalue()).shape
        (2, 4, 3)
    """

    def __init__(
        self,
        channels: int | None = 3,
        key: Key = None,
        *,
        dtype: Any = None,
        orient: bool = True,
        strict: bool | None = None,
    ) -> None:
        self._channels = None if channels is None else self._read_integer("channels", channels, 32)
        self._key = self._read_key(key)
        self._dtype = None if dtype is None else self._read_dtype(dtype)
        self._orient = bool(orient)
        self._strict = None if strict is None else bool(strict)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.decode_image_op(
            self._channels, key_list(self._key), self._strict, self._orient, self._dtype
        )


class DecodeMask(Op, NativeMap):
    """Decodes an image of labels to its stored values, of shape (height, width).

    A palette gives its indices and not its colours, and 16 bits stay whole. The ops that resize
    then take the nearest pixel for it. `orient` and `strict` are as for `DecodeImage`.

        >>> import io
        >>> from PIL import Image
        >>> from einkorn import ops
        >>> mask = Image.frombytes("P", (2, 1), bytes([0, 15]))
        >>> mask.putpalette(range(48))
        >>> mask.save(file := io.BytesIO(), "PNG")
        >>> ops.Compose([ops.DecodeMask(), ops.Resize((1, 4))])(file.getvalue()).tolist()
        [[0, 0, 15, 15]]
    """

    def __init__(
        self, key: Key = None, *, orient: bool = False, strict: bool | None = None
    ) -> None:
        self._key = self._read_key(key)
        self._orient = bool(orient)
        self._strict = None if strict is None else bool(strict)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.decode_mask_op(key_list(self._key), self._strict, self._orient)
