"""Reads many datasets in turn."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

from einkorn import _core
from einkorn._base.fingerprints import joined
from einkorn._dataset.iter_dataset import IterStage
from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.stage import Stage, builds, inputs_of, lower_map, lower_stream

T = TypeVar("T")


class InterleaveIterDataset(IterStage[T]):
    """Takes an element from each of `cycle_length` datasets in turn, and replaces those that end.

    `datasets` may be a `MapDataset` of datasets, which are then made as they are needed. The next
    `make_iter_buffer_size` start to read before their turn. One with no threads of its own reads
    `iter_buffer_size` elements ahead. With workers, each input lives in one of them.

    >>> import einkorn as ek
    >>> parts = [ek.MapDataset.source(letters) for letters in ("a", "bbb", "cc")]
    >>> "".join(ek.experimental.InterleaveIterDataset(parts, cycle_length=2))
    'abbcbc'
    """

    def __init__(
        self,
        datasets: Sequence[Any],
        *,
        cycle_length: int,
        num_make_iter_threads: int = 1,
        make_iter_buffer_size: int = 1,
        iter_buffer_size: int = 1,
    ) -> None:
        name = "dataset_of_datasets" if isinstance(datasets, MapDataset) else "datasets"
        super().__init__(
            "interleave",
            cycle_length=cycle_length,
            make_iter_buffer_size=make_iter_buffer_size if num_make_iter_threads else 0,
            iter_buffer_size=iter_buffer_size,
            **{name: list(datasets) if isinstance(datasets, list) else datasets},
        )


class InterleavedInput:
    """One input, and what its native stage needs kept."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self._keep_alive: list[Any] = []

    @property
    def stage(self) -> _core.StreamStage:
        return lower_stream(self.dataset, self._keep_alive)


class _Inputs:
    def __init__(self, datasets: Any) -> None:
        self._datasets = datasets

    def make_input(self, number: int, reseeding: tuple[Any, ...]) -> InterleavedInput:
        if not isinstance(self._datasets, MapDataset):
            return InterleavedInput(self._datasets[number])
        keep_alive: list[Any] = []
        stage = lower_map(self._datasets, keep_alive)
        return InterleavedInput(_core.read_reseeded(stage, number, reseeding))


def _fingerprint_of_first(datasets: Any) -> str:
    """An input that cannot be made fails at its turn, and not when a state is taken."""
    try:
        first = InterleavedInput(datasets[0])
        return joined(_core.list_fingerprints(first.stage))
    except Exception:
        return ""


@builds("interleave")
def _build_interleave(stage: Stage, keep_alive: list[Any]) -> _core.StreamStage:
    datasets = inputs_of(stage)
    if isinstance(datasets, list | tuple):
        described = datasets[: _core.most_described_inputs]
        may_have_seeds = len(datasets) > len(described)
    else:
        described = [datasets] if hasattr(datasets, "to_iter_dataset") else []
        may_have_seeds = getattr(datasets, "may_have_seeds", True)
    keep_alive.append(inputs := _Inputs(datasets))
    known = [lower_stream(dataset, keep_alive) for dataset in described]
    native = _core.interleave_stream(inputs, len(datasets), stage._arguments, known, may_have_seeds)
    if not isinstance(datasets, MapDataset):
        return native
    keep_alive.append(fingerprint := functools.partial(_fingerprint_of_first, datasets))
    return _core.fingerprinted_stream(native, fingerprint)
