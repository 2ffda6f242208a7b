"""How datasets look in a notebook. Nothing here reads any data."""

import html
import sys
from typing import Any

from einkorn._base.html import html_table
from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.graph import Lowerable
from einkorn._native_transform import is_native

_MOST_INPUTS = 8
_MOST_STAGES = 200


def dataset_html(dataset: Any) -> str:
    kind = "MapDataset" if isinstance(dataset, MapDataset) else "IterDataset"
    return html_table(f"einkorn {kind}", _stage_rows(dataset, [_MOST_STAGES]))


def _stage_rows(dataset: Any, budget: list[int]) -> list[tuple[str, str]]:
    """From the source on. A stage that joins datasets has a table for each."""
    rows = []
    while budget[0] > 0:
        budget[0] -= 1
        rows.append((f"<code>{html.escape(_stage_text(dataset))}</code>", _length_text(dataset)))
        inputs: Any = getattr(dataset, "_parents", [])
        if len(inputs) != 1:
            inputs = inputs or getattr(dataset, "_datasets", ())
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) > _MOST_INPUTS:
                rows.append((f"and {len(inputs) - _MOST_INPUTS:,} more", ""))
            tables = [html_table("", _stage_rows(part, budget)) for part in inputs[:_MOST_INPUTS]]
            return [(table, "") for table in tables] + rows[::-1]
        dataset = inputs[0]
    return [("...", ""), *rows[::-1]]


def _stage_text(dataset: Any) -> str:
    transform = getattr(getattr(dataset, "_step", None), "transform", None)
    if is_native(transform):
        return str(dataset).replace(f"={type(transform).__name__})", f"={transform!r})")
    return str(dataset) if isinstance(dataset, Lowerable) else type(dataset).__name__


def _length_text(dataset: Any) -> str:
    if not isinstance(dataset, MapDataset):
        return ""
    return "endless" if len(dataset) == sys.maxsize else f"{len(dataset):,} elements"
