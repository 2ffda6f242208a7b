"""Reads many datasets in turn."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from einkorn import _core
from einkorn._base.fingerprints import joined
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.map_stages import lower_map
from einkorn._dataset.stream_stages import NativeIterDataset, lower_stream
from einkorn.errors import InvalidArgumentError

T = TypeVar("T")


class InterleavedInput:
    """One input, and what its native stage needs kept."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self._kept: list[Any] = []

    @property
    def stage(self) -> _core.StreamStage:
        return lower_stream(self.dataset, self._kept)


def _fingerprint_of_first(datasets: MapDataset[Any]) -> str:
    """An input that cannot be made fails at its turn, and not when a state is taken."""
    try:
        first = InterleavedInput(datasets[0])
        return joined(_core.list_fingerprints(first.stage))
    except Exception:
        return ""


class InterleaveIterDataset(NativeIterDataset[T]):
    """Takes an element from each of `cycle_length` datasets in turn, and replaces those that end.

    `datasets` may be a `MapDataset` of datasets, which are then made as they are needed. The next
    `make_iter_buffer_size` start to read before their turn. One with no threads of its own reads
    `iter_buffer_size` elements ahead. With workers, each input lives in one of them.

    >>> import einkorn as ek
    >>> parts = [ek.MapDataset.source(letters) for letters in ("a", "bbb", "cc")]
    >>> "".join(ek.experimental.InterleaveIterDataset(parts, cycle_length=2))
    'abbcbc'
    """

    # Set by ElasticIterator, to the (index, count) of the slice that it has taken.
    _placed_shard: tuple[int, int] | None = None

    def __init__(
        self,
        datasets: Sequence[Any],
        *,
        cycle_length: int,
        num_make_iter_threads: int = 1,
        make_iter_buffer_size: int = 1,
        iter_buffer_size: int = 1,
    ) -> None:
        super().__init__()
        self._datasets = list(datasets) if isinstance(datasets, list) else datasets
        self._cycle_length = operator.index(cycle_length)
        self._opened_ahead = operator.index(make_iter_buffer_size) if num_make_iter_threads else 0
        self._buffer_size = operator.index(iter_buffer_size)
        if self._cycle_length < 1 or self._opened_ahead < 0 or self._buffer_size < 0:
            raise InvalidArgumentError(
                "interleave: cycle_length must be positive, and the buffer sizes not negative"
            )

    def set_slice(self, sl: slice, sequential_slice: bool = False) -> None:
        """Keeps only this slice of the datasets."""
        self._datasets = self._datasets[sl]
        self._forget_stage()

    def _make_input(self, number: int, reseeding: tuple[Any, ...]) -> InterleavedInput:
        if not isinstance(self._datasets, MapDataset):
            return InterleavedInput(self._datasets[number])
        kept: list[Any] = []
        stage = lower_map(self._datasets, kept)
        return InterleavedInput(_core.read_reseeded(stage, number, reseeding))

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        datasets = self._datasets
        if isinstance(datasets, list | tuple):
            described = datasets[: _core.most_described_inputs]
            may_have_seeds = len(datasets) > len(described)
        else:
            described = [datasets] if hasattr(datasets, "to_iter_dataset") else []
            may_have_seeds = getattr(datasets, "may_have_seeds", True)
        stage = _core.interleave_stream(
            self,
            len(datasets),
            self._cycle_length,
            self._opened_ahead,
            self._buffer_size,
            [lower_stream(dataset, kept) for dataset in described],
            may_have_seeds,
            self._placed_shard,
        )
        if not isinstance(datasets, MapDataset):
            return stage
        kept.append(fingerprint := functools.partial(_fingerprint_of_first, datasets))
        return _core.fingerprinted_stream(stage, fingerprint)

    def _arguments(self) -> str:
        return f"datasets={len(self._datasets)}, cycle_length={self._cycle_length}"

    @property
    def _element_spec(self) -> Any:
        return self._datasets[0]._element_spec
