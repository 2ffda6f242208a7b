"""TensorStore's counters, which Orbax asks for at each save and restore."""

from typing import Any


def experimental_collect_matching_metrics(
    metric_prefix: str = "", include_zero_metrics: bool = False
) -> list[Any]:
    """Returns the metrics whose names have the prefix. einkorn keeps none, so the list is empty.

    >>> import einkorn.arrays as ts
    >>> ts.experimental_collect_matching_metrics("/tensorstore/")
    []
    """
    return []
