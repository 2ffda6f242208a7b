"""How arrays and datasets look in a notebook. Nothing here reads any data."""

import html
import sys
from typing import Any

from einkorn._array_facts import array_facts, fact_rows
from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.graph import Lowerable
from einkorn._native_transform import is_native

_MOST_INPUTS = 8
_MOST_STAGES = 200
_LEFT = ' style="text-align: left; vertical-align: top"'


def _table(title: str, rows: list[tuple[str, str]]) -> str:
    """The cells are HTML."""
    cells = "".join(f"<tr><td{_LEFT}>{a}</td><td{_LEFT}>{b}</td></tr>" for a, b in rows)
    head = f'<tr><th colspan="2"{_LEFT}>{html.escape(title)}</th></tr>' if title else ""
    return f"<table>{head}{cells}</table>"


def array_html(array: Any) -> str:
    rows = [(name, html.escape(text)) for name, text in fact_rows(array_facts(array))]
    return _table("einkorn array", rows)


def dataset_html(dataset: Any) -> str:
    kind = "MapDataset" if isinstance(dataset, MapDataset) else "IterDataset"
    return _table(f"einkorn {kind}", _stage_rows(dataset, [_MOST_STAGES]))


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
            tables = [_table("", _stage_rows(part, budget)) for part in inputs[:_MOST_INPUTS]]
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
