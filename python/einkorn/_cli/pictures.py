"""Turns arrays into pictures, and pictures into a contact sheet."""

import math
from typing import Any

import numpy as np

from einkorn import ops
from einkorn._cli.media import draw_media, frame_strip, is_media, spectrogram
from einkorn._cli.records import is_image

_SMALLEST_TILE, _LARGEST_TILE, _GAP = 64, 256, 4
_NARROWEST_STRIP, _WIDEST_STRIP, _STRIP_HEIGHT = 1024, 4096, 16
# Shorter arrays of floats are more likely to be embeddings.
_SHORTEST_SOUND, _MEDIA_HEIGHT = 8000, 128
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


def find_strip(value: Any) -> tuple[np.ndarray, str] | None:
    """A wide picture of a sound or a video, or of such an array, and some words for it."""
    if is_media(value) and not is_image(value):
        values, words = draw_media(value)
    elif not isinstance(value, np.ndarray) or not is_numbers(value) or not value.size:
        return None
    elif value.ndim == 4 and 3 in (value.shape[1], value.shape[3]):
        frames = value if value.shape[3] == 3 else np.moveaxis(value, 1, 3)
        values, words = frame_strip(frames), f"<{len(value)} frames>"
    elif value.ndim == 1 and value.dtype.kind == "f" and len(value) >= _SHORTEST_SOUND:
        values, words = spectrogram(np.nan_to_num(value)), f"<{len(value):,} samples>"
    else:
        return None
    return to_pixels(values), words


def strip_sheet(strips: list[np.ndarray]) -> np.ndarray:
    """One under another."""
    rows = []
    for strip in strips:
        width = min(max(strip.shape[1] * _MEDIA_HEIGHT // len(strip), 1), _NARROWEST_STRIP)
        row = np.full((_MEDIA_HEIGHT + _GAP, _NARROWEST_STRIP, 3), 64, np.uint8)
        row[:_MEDIA_HEIGHT, :width] = ops.Resize((_MEDIA_HEIGHT, width)).map(strip)
        rows.append(row)
    return np.vstack(rows)[:-_GAP]


def _is_mask_of(value: Any, picture: np.ndarray) -> bool:
    is_labels = isinstance(value, np.ndarray) and value.dtype.kind in "biu"
    return is_labels and value.shape in (picture.shape[:2], (*picture.shape[:2], 1))


def annotate(pictures: dict[str, np.ndarray], leaves: dict[str, Any]) -> dict[str, np.ndarray]:
    """Draws an element's masks, boxes and points on its first picture, or its first in colour.

    A mask is an array of integers of that size, and gets no tile of its own. Boxes and points are
    known by their keys.
    """
    if not pictures:
        return pictures
    first = max(pictures, key=lambda name: pictures[name].shape[2])
    canvas = np.array(np.broadcast_to(pictures[first], (*pictures[first].shape[:2], 3)))
    masks = [name for name in pictures if name != first and _is_mask_of(leaves[name], canvas)]
    for name in masks:
        labels = leaves[name].reshape(canvas.shape[:2]).astype(np.int64)
        colours = _DOCUMENT_COLOURS[(labels - 1) % len(_DOCUMENT_COLOURS)]
        colours[(labels == 255) | (labels < 0)] = 255
        canvas = np.where(labels[..., None] == 0, canvas, canvas // 2 + colours // 2)
    pen = math.ceil(max(canvas.shape[:2]) / _LARGEST_TILE * 1.5)
    for name, value in leaves.items():
        for number, box in enumerate(_find_marks(name, value, pen)):
            left, top, right, bottom = np.clip(box, 0, canvas.shape[1::-1] * 2).round().astype(int)
            area = canvas[top:bottom, left:right]
            for edge in (area[:pen], area[-pen:], area[:, :pen], area[:, -pen:]):
                edge[...] = _DOCUMENT_COLOURS[(number + 1) % len(_DOCUMENT_COLOURS)]
    return {
        name: canvas if name == first else it for name, it in pictures.items() if name not in masks
    }


def _find_marks(name: str, value: Any, pen: int) -> np.ndarray:
    """Rows of (left, top, right, bottom). A point is a small box."""
    if isinstance(value, np.ndarray) and value.ndim >= 2 and value.dtype.kind in "iuf":
        rows = np.nan_to_num(value.reshape(-1, value.shape[-1] or 1).astype(np.float64))
        if "box" in name.lower() and rows.shape[1] == 4:
            return rows
        if "point" in name.lower() and rows.shape[1] in (2, 3):
            return np.hstack([rows[:, :2] - pen, rows[:, :2] + pen])
    return np.empty((0, 4))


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
