"""Ops that resize, crop and flip images of shape (height, width) or (height, width, channels)."""

from collections.abc import Mapping, Sequence

from einkorn import _core
from einkorn._native_transform import NativeMap, NativeRandomMap
from einkorn.errors import InvalidArgumentError
from einkorn.ops._arguments import Key, Op, Size, key_list

Nearest = str | Sequence[str] | Mapping[str, bool] | bool | None


class _GeometricOp(Op):
    """All take `nearest` and `check_shapes`, so that one set of keywords serves a whole chain."""

    def _set_keys(self, key: Key, nearest: Nearest, check_shapes: bool) -> None:
        self._key = self._read_key(key)
        self._nearest: bool | tuple[str, ...] | dict[str, bool]
        if isinstance(nearest, bool):
            self._nearest = nearest
        else:
            self._nearest = names = self._read_names("nearest", nearest or ())
            if not set(names) <= set(key_list(self._key)):
                raise InvalidArgumentError(
                    f"{type(self).__name__}: nearest={nearest!r} names what key={key!r} does not"
                )
            if isinstance(nearest, Mapping):
                self._nearest = {name: bool(nearest[name]) for name in names}
        self._check_shapes = bool(check_shapes)

    def _key_rules(self) -> tuple[list[str], list[str], list[str], bool]:
        """The keys, those that are nearest, those that are blended, and whether to check shapes."""
        keys, told = key_list(self._key), self._nearest
        if isinstance(told, bool):
            told = dict.fromkeys(keys or [""], told)
        elif isinstance(told, tuple):
            told = dict.fromkeys(told, True)
        nearest, blended = [k for k in told if told[k]], [k for k in told if not told[k]]
        return keys, nearest, blended, self._check_shapes

    def _read_size(self, size: Size) -> int | tuple[int, int]:
        match self._read_integers("size", size):
            case [side]:
                return side
            case [height, width]:
                return height, width
        raise self._refuse("size", "an integer or (height, width)", size)


def _square(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


class Resize(_GeometricOp, NativeMap):
    """Resizes to `(height, width)`, or so that the shorter side is `size`.

    The filter is bilinear and antialiased, like Pillow's. `nearest` names the keys that hold labels
    and must not be blended, besides those from `DecodeMask`. It may also be True or False for all,
    or a dict of those by key. Several keys must have one aspect ratio, and their channels last,
    unless `check_shapes` is False.

        >>> import numpy as np
        >>> from einkorn import ops
        >>> ops.Resize(8).map(np.zeros((16, 32, 3), np.uint8)).shape
        (8, 16, 3)
    """

    def __init__(
        self, size: Size, key: Key = None, *, nearest: Nearest = None, check_shapes: bool = True
    ) -> None:
        self._size = self._read_size(size)
        self._set_keys(key, nearest, check_shapes)
        self._check()

    def _make_op(self) -> _core.Op:
        if isinstance(self._size, int):
            return _core.resize_shorter_side_op(self._size, *self._key_rules())
        return _core.resize_op(self._size, *self._key_rules())


class CenterCrop(_GeometricOp, NativeMap):
    """Takes the middle `(height, width)`, or a square. A smaller image is padded with zeros.

    >>> import numpy as np
    >>> from einkorn import ops
    >>> ops.CenterCrop(2).map(np.arange(16).reshape(4, 4)).tolist()
    [[5, 6], [9, 10]]
    """

    def __init__(
        self, size: Size, key: Key = None, *, nearest: Nearest = None, check_shapes: bool = True
    ) -> None:
        self._size = self._read_size(size)
        self._set_keys(key, nearest, check_shapes)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.center_crop_op(_square(self._size), key_list(self._key), self._check_shapes)


class RandomCrop(_GeometricOp, NativeRandomMap):
    """Pads with zeros, and takes `(height, width)` or a square from a random place.

    As in torchvision, `padding` is one number, (left and right, top and bottom), or (left, top,
    right, bottom).

        >>> import numpy as np
        >>> from einkorn import ops
        >>> rng = np.random.default_rng(0)
        >>> ops.RandomCrop(32, padding=4).random_map(np.ones((32, 32, 3), np.uint8), rng).shape
        (32, 32, 3)
    """

    def __init__(
        self,
        size: Size,
        padding: Size = 0,
        key: Key = None,
        *,
        nearest: Nearest = None,
        check_shapes: bool = True,
    ) -> None:
        self._size = self._read_size(size)
        sides = self._read_integers("padding", padding)
        if len(sides) not in (1, 2, 4):
            raise self._refuse("padding", "one, two or four integers", padding)
        self._padding = (sides * 4)[:4]
        self._set_keys(key, nearest, check_shapes)
        self._check()

    def _make_op(self) -> _core.Op:
        return _core.random_crop_op(
            _square(self._size), self._padding, key_list(self._key), self._check_shapes
        )


class RandomResizedCrop(_GeometricOp, NativeRandomMap):
    """Takes a random region, and resizes it to `(height, width)` or a square.

    As in torchvision, `scale` bounds its share of the area, and `ratio` its width over its height.
    Several keys get the same region; `nearest` names those that hold labels.

        >>> import numpy as np
        >>> from einkorn import ops
        >>> crop = ops.RandomResizedCrop(8, key=("image", "mask"), nearest="mask")
        >>> element = {"image": np.zeros((30, 40, 3), np.uint8), "mask": np.zeros((30, 40), int)}
        >>> crop.random_map(element, np.random.default_rng(0))["mask"].shape
        (8, 8)
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        key: Key = None,
        *,
        nearest: Nearest = None,
        check_shapes: bool = True,
    ) -> None:
        self._size = self._read_size(size)
        self._scale = self._read_range("scale", scale)
        self._ratio = self._read_range("ratio", ratio)
        self._set_keys(key, nearest, check_shapes)
        self._check()

    def _read_range(self, argument: str, value: Sequence[float]) -> tuple[float, float]:
        bounds = self._read_floats(argument, value)
        if len(bounds) != 2:
            raise self._refuse(argument, "(lowest, highest)", value)
        return bounds

    def _make_op(self) -> _core.Op:
        return _core.random_resized_crop_op(
            _square(self._size), self._scale, self._ratio, *self._key_rules()
        )


class RandomFlip(_GeometricOp, NativeRandomMap):
    """Mirrors an image left to right, half of the time.

    With `axes`, it takes an array of any shape, and decides for each of those axes separately.

        >>> import numpy as np
        >>> from einkorn import ops
        >>> flip = ops.RandomFlip(axes=(0, 1), probability=1)
        >>> flip.random_map(np.array([[1, 2], [3, 4]]), np.random.default_rng(0)).tolist()
        [[4, 3], [2, 1]]
    """

    def __init__(
        self,
        key: Key = None,
        *,
        axes: int | Sequence[int] | None = None,
        probability: float = 0.5,
        nearest: Nearest = None,
        check_shapes: bool = True,
    ) -> None:
        self._axes = None if axes is None else self._read_integers("an axis", axes, 32)
        if len(chances := self._read_floats("probability", probability)) != 1:
            raise self._refuse("probability", "a number", probability)
        self._probability = chances[0]
        self._set_keys(key, nearest, check_shapes)
        self._check()

    def _make_op(self) -> _core.Op:
        if self._axes is None:
            return _core.random_flip_op(self._probability, key_list(self._key), self._check_shapes)
        return _core.random_flip_axes_op(
            self._axes, self._probability, key_list(self._key), self._check_shapes
        )
