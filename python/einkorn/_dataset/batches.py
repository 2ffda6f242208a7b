"""What the batches of both kinds of dataset share."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from einkorn._elements.specs import change_shapes
from einkorn._engine.graph import Dataset
from einkorn._engine.steps import Step
from einkorn.errors import InvalidArgumentError


class Batches(Dataset):
    """With a `batch_fn`, the native stage gives lists, and `_step` maps each to its batch."""

    def __init__(
        self,
        parent: Dataset,
        batch_size: int,
        drop_remainder: bool,
        batch_fn: Callable[..., Any] | None,
    ) -> None:
        super().__init__(parent)
        self._batch_size = operator.index(batch_size)
        self._drop_remainder = bool(drop_remainder)
        self._step = None if batch_fn is None else Step("map", batch_fn)
        if self._batch_size < 1:
            raise InvalidArgumentError(f"batch: batch_size must be positive, but is {batch_size}")

    def _arguments(self) -> str:
        return f"batch_size={self._batch_size}, drop_remainder={self._drop_remainder}"

    @property
    def _element_spec(self) -> Any:
        if self._step is not None:
            raise NotImplementedError(
                "Element spec inference is not supported with custom batching functions"
            )
        size = self._batch_size if self._drop_remainder else None
        return change_shapes(self._parent._element_spec, lambda shape: (size, *shape))
