"""Draw an array's slice, or the first records or outputs of a pipeline, as a PNG.

Text and numbers are printed. Masks, boxes and points are drawn on their picture. A sound becomes
a spectrogram, and a video a strip of frames. A packed row is a strip with a colour for each
document, pale where no loss counts, and black for padding. Without --slice, it takes the middle of
the array: up to 1,024 a side of the dimensions y and x, or of the last two.
"""

import argparse
import itertools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from einkorn import _core, errors
from einkorn._cli.run import add_loading_options, load_dataset
from einkorn._cli.terminal import UsageError, positive_integer, say

EXAMPLES = """\
examples:
  einkorn show volume.zarr --slice '500, 1000:2000, ::4' -o plane.png
  einkorn show train.array_record@8 --count 64
  einkorn show pipeline.json
"""

_DEFAULT_SIDE = 1024
_MOST_ELEMENTS = 1 << 26
_MOST_TILES = 1024


def _index(text: str) -> tuple[Any, ...]:
    def term(word: str) -> Any:
        if word == "...":
            return ...
        return (
            slice(*(int(n) if n.strip() else None for n in word.split(":")))
            if ":" in word
            else int(word)
        )

    try:
        return tuple(term(word.strip()) for word in text.strip().strip("[]").split(","))
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an index such as '5, :100, ::2'"
        ) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="URL", help="a path, URL, glob or name@N")
    parser.add_argument(
        "-o", "--output", metavar="URL", help="the PNG (default: a new show.png, show-2.png...)"
    )
    parser.add_argument("--slice", type=_index, help="of an array, as NumPy indexes it")
    parser.add_argument(
        "--count", type=positive_integer, default=16, help="records (default: %(default)s)"
    )
    add_loading_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import einkorn.arrays as ts
    from einkorn._cli import finding, records

    found = finding.find(arguments.inputs)
    if isinstance(found, ts.Group):
        raise errors.WrongTypeError(f"it is a group; choose one of its members: {', '.join(found)}")
    if isinstance(found, ts.TensorStore):
        pixels = _show_array(found, arguments.slice)
    elif arguments.slice is not None:
        raise UsageError("--slice is for arrays")
    elif isinstance(found, finding.SavedPipeline):
        pixels = _show_elements(
            _examples_of(load_dataset(found.url, found.text, arguments)), arguments.count
        )
    elif isinstance(found, records.Records):
        pixels = _show_elements(map(found.decoded, found.read()), arguments.count)
    else:
        raise errors.WrongTypeError("it is a checkpoint; `info --json` gives its arrays' paths")
    if pixels is not None:
        names = itertools.chain(["show.png"], (f"show-{n}.png" for n in itertools.count(2)))
        output = arguments.output or next(name for name in names if not os.path.lexists(name))
        ts.KvStore.open(output).result()[""] = _core.encode_png(pixels)
        say(f"Wrote {output}: {pixels.shape[1]} x {pixels.shape[0]} pixels")
    return 0


def _middle(array: Any) -> tuple[tuple[Any, ...], bool]:
    """The default index, and whether its x comes before its y."""
    shape, labels, rank = array.shape, list(array.domain.labels), array.rank
    has_colour = rank > 2 and shape[-1] in (3, 4)
    drawn = list(range(rank - has_colour))[-2:]
    if "x" in labels and "y" in labels:
        drawn = [labels.index("y"), labels.index("x")]

    def term(axis: int) -> Any:
        start = max(shape[axis] - _DEFAULT_SIDE, 0) // 2
        if axis in drawn or (has_colour and axis == rank - 1):
            return slice(start, min(start + _DEFAULT_SIDE, shape[axis]))
        return shape[axis] // 2

    return tuple(map(term, range(rank))), drawn != sorted(drawn)


def _show_array(array: Any, index: tuple[Any, ...] | None) -> np.ndarray | None:
    from einkorn._cli.pictures import is_numbers, to_pixels
    from einkorn.arrays._numpy_view import NumpyView

    index, is_turned = _middle(array) if index is None else (index, False)
    count = math.prod(_shape_after(index, array.shape))
    if count > _MOST_ELEMENTS:
        raise errors.LimitExceededError(
            f"the slice has {count:,} elements; the most is {_MOST_ELEMENTS:,}"
        )
    values = np.asarray(NumpyView(array, joins_bytes=False)[index])
    words = (
        f"{t.start or ''}:{t.stop or ''}{f':{t.step}' if t.step else ''}"
        if isinstance(t, slice)
        else str(t)
        for t in index
    )
    say(f"[{', '.join(words).replace('Ellipsis', '...')}]: {values.dtype}{list(values.shape)}")
    values = values.squeeze() if values.ndim > 2 and values.squeeze().ndim >= 2 else values
    if values.ndim < 2 or not values.size or not is_numbers(values):
        for line in np.array2string(values, threshold=1100).split("\n"):
            say(line)
        return None
    if values.ndim > 3 or (values.ndim == 3 and values.shape[2] > 4):
        raise UsageError(f"a slice of shape {values.shape} is no picture; keep two dimensions")
    return to_pixels(values.swapaxes(0, 1) if is_turned else values)


def _shape_after(index: tuple[Any, ...], shape: tuple[int, ...]) -> list[int]:
    if index.count(...) > 1 or len(index) - index.count(...) > len(shape):
        raise UsageError(f"the slice does not fit an array of shape {shape}")
    at = index.index(...) if ... in index else len(index)
    before, after = index[:at], index[at + 1 :]
    terms = (*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after)
    return [
        len(range(size)[t]) for t, size in zip(terms, shape, strict=True) if isinstance(t, slice)
    ]


def _examples_of(dataset: Any) -> Iterator[Any]:
    """Its elements, or the rows of its batches."""
    from einkorn._dataset.iter_dataset import IterStage
    from einkorn._engine.graph import stage_name

    def depth(node: Any) -> int:
        above = depth(node._parents[0]) if node._parents else 0
        return above + {"batch": 1, "bucket_by_length": 1, "unbatch": -1}.get(stage_name(node), 0)

    for _ in range(depth(dataset)):
        dataset = IterStage("unbatch", dataset)
    yield from dataset


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | tuple):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, f"{name}/{key}" if name else str(key))
    else:
        yield name, value


def _short_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(np.array2string(value.squeeze(), threshold=16, edgeitems=6).split())
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return f"<{len(value):,} bytes>"
    text = repr(value[:300]) if isinstance(value, str) else str(value)
    return text if len(text) <= 200 else text[:200] + "..."


def _show_elements(elements: Iterator[Any], count: int) -> np.ndarray | None:
    from einkorn._cli import pictures as drawing

    pictures: list[np.ndarray] = []
    strips: list[np.ndarray] = []
    rows: list[tuple[np.ndarray, np.ndarray]] = []
    for number, element in enumerate(itertools.islice(elements, count)):
        words = []
        if (row := drawing.find_packed_row(element)) is not None and len(rows) < _MOST_TILES:
            rows.append(row)
            documents, padding = len(np.unique(row[0][row[0] != 0])), np.sum(row[0] == 0)
            words.append(f"<{documents:,} documents, and {padding:,} of padding>")
        leaves, own = dict(_leaves(element)), {}
        for name, value in leaves.items():
            try:
                if (picture := drawing.find_picture(value)) is not None:
                    own[name], text = picture, f"<picture {picture.shape[1]} x {picture.shape[0]}>"
                elif row is None and (strip := drawing.find_strip(value)) is not None:
                    strips += [strip[0]][: _MOST_TILES - len(strips)]
                    text = strip[1]
                else:
                    text = _short_text(value)
            except errors.Error as error:
                text = _short_text(f"<{error}>")
            words.append(f"{name}={text}" if name else text)
        pictures += list(drawing.annotate(own, leaves).values())[: _MOST_TILES - len(pictures)]
        say(f"{number}: {' '.join(words)}")
    if strips:
        return drawing.strip_sheet(strips + pictures)
    if pictures:
        return drawing.contact_sheet(pictures)
    return drawing.packed_sheet(rows) if rows else None
