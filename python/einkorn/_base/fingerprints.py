"""Fingerprints of the data that Python maps: digests of a sample, which is the same if it is moved.

States store them, so the same data must always give the same one. An empty one means "not known".
"""

import mmap
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from einkorn import _core
from einkorn.errors import ConflictError

_STRETCH_BYTES = 4096


def require_same(known: str, found: str, name: str) -> None:
    """For a copy, such as a worker's, which must find what the original did."""
    if known and found and known != found:
        raise ConflictError(
            f"{name}: its data has changed since the source was made, as if a file had been "
            "replaced; make the source again"
        )


def joined(fingerprints: Iterable[str]) -> str:
    text = "".join(fingerprints)
    return text and f"#{_core.content_digest(text.encode())[:16]}"


def fingerprint_of(data: Any) -> str:
    """Of a memory-mapped array or a Hugging Face `Dataset`. Nothing else has one."""
    if isinstance(data, np.ndarray):
        return _of_array(data)
    is_dataset = isinstance(data, getattr(sys.modules.get("datasets"), "Dataset", ()))
    return _of_dataset(data) if is_dataset else ""


def _spread(length: int, count: int) -> list[int]:
    """That many places, from the first to the last."""
    return sorted({i * (length - 1) // (count - 1) for i in range(count)}) if length > 0 else []


def _of_array(array: np.ndarray) -> str:
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    # A map of mode "w+" is being written by this program.
    if not isinstance(root, np.memmap) or not isinstance(root.base, mmap.mmap) or root.mode == "w+":
        return ""
    if root.base.size() < root.offset + root.nbytes:
        raise ConflictError(f"{root.filename} has been cut short since it was mapped")
    items = np.asarray(array).view(f"V{array.itemsize}").flat
    count = min(max(_STRETCH_BYTES // array.itemsize, 1), array.size)
    sample = [items[at : at + count].tobytes() for at in _spread(array.size - count + 1, 8)]
    return joined([str(array.shape), *map(_core.content_digest, sample)])


def _of_dataset(dataset: Any) -> str:
    table, rows = dataset.data.table, _spread(len(dataset), 8)
    if dataset._indices is not None:
        rows = [dataset._indices.column(0)[row].as_py() for row in rows]
    names = sorted(table.column_names)
    columns = [table.column(names[i]) for i in _spread(len(names), 32)]
    return joined([str(len(dataset)), *(_of_value(c[row]) for c in columns for row in rows)])


def _of_value(value: Any) -> str:
    """Of an Arrow scalar."""
    import pyarrow as pa

    if not value.is_valid:
        return "null"
    if isinstance(value, pa.ExtensionScalar | pa.DictionaryScalar):
        return _of_value(value.value)
    if isinstance(value, pa.StructScalar):
        # That of an image or a sound changes when the data is moved.
        return joined(_of_value(field) for name, field in value.items() if name != "path")
    if isinstance(value, pa.ListScalar):
        items = value.values
        return joined([str(len(items)), *(_of_value(items[i]) for i in _spread(len(items), 4))])
    if isinstance(value, pa.BinaryScalar):
        return _core.content_digest(value.as_buffer()[:_STRETCH_BYTES].to_pybytes())
    is_number = pa.types.is_integer(value.type) or pa.types.is_floating(value.type)
    return f"{value.as_py()}," if is_number or pa.types.is_boolean(value.type) else ""
