"""What a DataLoader's operations see."""

from __future__ import annotations

import dataclasses
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")


@dataclasses.dataclass(slots=True)
class RecordMetadata:
    """A record's position in the sampler, its key in the source, and its generator."""

    index: int
    record_key: int | None = None
    rng: np.random.Generator | None = None

    def remove_record_key(self) -> RecordMetadata:
        """Returns the same metadata with no key."""
        return self if self.record_key is None else dataclasses.replace(self, record_key=None)

    def __str__(self) -> str:
        return f"RecordMetadata(index={self.index}, record_key={self.record_key}, rng={self.rng})"


@dataclasses.dataclass(slots=True, weakref_slot=True)
class Record(Generic[T]):
    """An element with its metadata."""

    metadata: RecordMetadata
    data: T
