"""How datasets look in a notebook. Nothing here reads any data."""

import html
import sys
from typing import Any

from einkorn._base.html import html_table
from einkorn._engine.native_transform import is_native

_MOST_INPUTS = 8
_MOST_STAGES = 200


def dataset_html(dataset: Any) -> str:
    kind = "MapDataset" if dataset._is_random_access else "IterDataset"
    return html_table(f"einkorn {kind}", _stage_rows(dataset, [_MOST_STAGES]))


def _stage_rows(dataset: Any, budget: list[int]) -> list[tuple[str, str]]:
    """From the source on. A stage that joins datasets has a table for each."""
    rows = []
    while budget[0] > 0:
        budget[0] -= 1
        rows.append((f"<code>{html.escape(_stage_text(dataset))}</code>", _length_text(dataset)))
        inputs: Any = getattr(dataset, "_parents", [])
        if len(inputs) != 1:
            arguments = _arguments_of(dataset)
            inputs = (
                inputs or arguments.get("datasets") or arguments.get("dataset_of_datasets") or ()
            )
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) > _MOST_INPUTS:
                rows.append((f"and {len(inputs) - _MOST_INPUTS:,} more", ""))
            tables = [html_table("", _stage_rows(part, budget)) for part in inputs[:_MOST_INPUTS]]
            return [(table, "") for table in tables] + rows[::-1]
        dataset = inputs[0]
    return [("...", ""), *rows[::-1]]


def _arguments_of(dataset: Any) -> dict[str, Any]:
    """Empty for a user's own dataset."""
    return dict(dataset._arguments) if "_stage" in getattr(dataset, "__dict__", ()) else {}


def _stage_text(dataset: Any) -> str:
    transform = getattr(_arguments_of(dataset).get("transform"), "transform", None)
    if is_native(transform):
        return str(dataset).replace(f"={type(transform).__name__})", f"={transform!r})")
    return str(dataset) if hasattr(dataset, "_lower") else type(dataset).__name__


def _length_text(dataset: Any) -> str:
    if not getattr(dataset, "_is_random_access", False):
        return ""
    return "endless" if len(dataset) == sys.maxsize else f"{len(dataset):,} elements"
