"""Turns arrays into pictures, and pictures into a contact sheet."""

import math
from typing import Any

import numpy as np

from einkorn import _core, ops
from einkorn._cli.records import is_image

_SMALLEST_TILE, _LARGEST_TILE, _GAP = 64, 256, 4
_NARROWEST_STRIP, _WIDEST_STRIP, _STRIP_HEIGHT = 1024, 4096, 16
# Okabe and Ito's, which the colour-blind can tell apart.
_DOCUMENT_COLOURS = np.array(
    [(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (86, 180, 233), (213, 94, 0)],
    np.uint8,
)


def is_numbers(array: np.ndarray) -> bool:
    return array.dtype.kind in "biufc" or array.dtype.type.__module__ == "ml_dtypes"


def to_pixels(array: np.ndarray) -> np.ndarray:
    """uint8 of (height, width, channels). Other dtypes are stretched to fill that range."""
    if array.dtype != np.uint8:
        values = (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)
        finite = values[np.isfinite(values)]
        least, most = (finite.min() / 2, finite.max() / 2) if finite.size else (0, 0)
        shares = np.nan_to_num((values / 2 - least) / ((most - least) or 1), posinf=1, neginf=0)
        array = np.rint(255 * shares).astype(np.uint8)
    return np.ascontiguousarray(array[..., None] if array.ndim == 2 else array)


def find_picture(value: Any) -> np.ndarray | None:
    """The pixels of an image's file, or of an array that is shaped like an image or a volume."""
    if is_image(value):
        pixels: np.ndarray = ops.DecodeImage().map(value)
        return pixels
    if not isinstance(value, np.ndarray) or not is_numbers(value) or value.ndim not in (2, 3):
        return None
    if value.ndim == 3 and value.shape[2] not in (1, 3, 4) and len(value):
        value = np.moveaxis(value, 0, 2) if len(value) in (1, 3) else value[len(value) // 2]
    return to_pixels(value)[..., :3] if min(value.shape[:2]) > 4 else None


def contact_sheet(pictures: list[np.ndarray]) -> np.ndarray:
    """In rows, from the top left."""
    side = min(max(_SMALLEST_TILE, *(max(p.shape[:2]) for p in pictures)), _LARGEST_TILE)
    columns, step = math.ceil(math.sqrt(len(pictures))), side + _GAP
    rows = math.ceil(len(pictures) / columns)
    sheet = np.full((rows * step - _GAP, columns * step - _GAP, 3), 64, np.uint8)
    for number, picture in enumerate(pictures):
        scale = side / max(picture.shape[:2])
        height, width = (max(round(scale * size), 1) for size in picture.shape[:2])
        tile = ops.Resize((height, width), nearest=scale > 1).map(np.ascontiguousarray(picture))
        top, left = number // columns * step, number % columns * step
        sheet[top : top + height, left : left + width] = tile
    return sheet


def find_packed_row(element: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Its segment ids, and where the loss counts."""
    for name, ids in element.items() if isinstance(element, dict) else ():
        is_row = isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu"
        if is_row and ids.size and str(name).endswith("segment_ids"):
            mask = np.asarray(element.get("loss_mask", ()))
            return ids, mask.astype(bool) if mask.shape == ids.shape else np.ones(ids.shape, bool)
    return None


def packed_sheet(rows: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A strip for each row, from the top."""
    longest = max(len(ids) for ids, _ in rows)
    width = (
        longest * (_NARROWEST_STRIP // longest or 1) if longest < _WIDEST_STRIP else _WIDEST_STRIP
    )
    step = _STRIP_HEIGHT + _GAP
    sheet = np.full((len(rows) * step - _GAP, width, 3), 255, np.uint8)
    for number, (ids, counted) in enumerate(rows):
        places = np.arange(width) * longest // width
        places = places[places < len(ids)]
        colours = _DOCUMENT_COLOURS[(ids[places].astype(np.int64) - 1) % len(_DOCUMENT_COLOURS)]
        colours = np.where(counted[places, None], colours, colours // 3 + 170)
        strip = np.where(ids[places, None] == 0, 0, colours)
        sheet[number * step : number * step + _STRIP_HEIGHT, : len(places)] = strip
    return sheet


def to_png(pixels: np.ndarray) -> bytes:
    return _core.encode_png(pixels)
