"""The MapDatasets that einkorn provides."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from einkorn import _core, errors
from einkorn._base.random import narrow_seed
from einkorn._dataset.batches import Batches
from einkorn._dataset.map_dataset import MapDataset
from einkorn._elements.specs import ShapeDtypeStruct
from einkorn._engine.graph import Lowerable
from einkorn._engine.readers import Reader, check_source, lower_source
from einkorn._engine.steps import Step, name_of
from einkorn.errors import InvalidArgumentError, OutOfRangeError, WrongTypeError

if TYPE_CHECKING:
    from einkorn.sharding import ShardOptions

T = TypeVar("T")


class NativeMapDataset(Lowerable[_core.MapStage], MapDataset[T]):
    """Constructors that call `_lower` do so to refuse wrong arguments at once."""

    def __len__(self) -> int:
        return _core.stage_size(self._lower())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.slice(index)
        return _core.read_element(self._lower(), index)

    def _lower_parent(self, kept: list[Any]) -> _core.MapStage:
        return lower_map(self._parent, kept)

    def _lower_parents(self, kept: list[Any]) -> list[_core.MapStage]:
        return [lower_map(parent, kept) for parent in self._parents]

    @property
    def _element_spec(self) -> Any:
        return self._parents[0]._element_spec if self._parents else super()._element_spec


def lower_map(dataset: Any, kept: list[Any]) -> _core.MapStage:
    kind = type(dataset)
    if not isinstance(dataset, MapDataset):
        raise WrongTypeError(
            f"expected a MapDataset, but got {kind.__name__}; wrap a source in MapDataset.source"
        )
    if isinstance(dataset, NativeMapDataset) and (kind.__len__, kind.__getitem__) == (
        NativeMapDataset.__len__,
        NativeMapDataset.__getitem__,
    ):
        return dataset._lower()
    kept.append(reader := Reader(dataset, len(dataset), "_getitems"))
    parents = [
        lower_map(parent, kept) for parent in dataset._parents if isinstance(parent, MapDataset)
    ]
    return _core.user_stage(reader, parents)


class SourceMapDataset(NativeMapDataset[T]):
    def __init__(self, source: Any) -> None:
        super().__init__()
        check_source(source)
        self._source = source

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.source_stage(lower_source(self, kept))

    def _arguments(self) -> str:
        return f"source={type(self._source).__name__}"

    @property
    def _element_spec(self) -> Any:
        spec = getattr(self._source, "_element_spec", None)
        return super()._element_spec if spec is None else spec


class RangeMapDataset(SourceMapDataset[int]):
    def __init__(self, start: int, stop: int | None, step: int) -> None:
        numbers = range(0, start, step) if stop is None else range(start, stop, step)
        if numbers[sys.maxsize :]:
            raise errors.LimitExceededError(f"the length of {numbers} is past 2**63 - 1")
        super().__init__(numbers)

    def _arguments(self) -> str:
        return f"start={self._source.start}, stop={self._source.stop}, step={self._source.step}"

    @property
    def _element_spec(self) -> Any:
        return ShapeDtypeStruct((), np.int64)


class StepMapDataset(NativeMapDataset[T]):
    def __init__(self, parent: MapDataset[Any], step: Step) -> None:
        super().__init__(parent)
        step.settle_seed(self)
        self._step = step

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.transform_stage(self._lower_parent(kept), self._step.lower())

    def __str__(self) -> str:
        return self._step.dataset_name("MapDataset")

    @property
    def _element_spec(self) -> Any:
        return self._step.output_spec(self._parent._element_spec)


class FlatMapMapDataset(StepMapDataset[T]):
    """See `MapDataset.flat_map`."""

    def __init__(
        self, parent: MapDataset[Any], transform: Any, *, max_fan_out: int | None = None
    ) -> None:
        super().__init__(parent, Step("flat_map", transform))
        fan_out = getattr(transform, "max_fan_out", None) if max_fan_out is None else max_fan_out
        if fan_out is None:
            raise InvalidArgumentError(
                f"flat_map: on a MapDataset, {name_of(transform)} needs `max_fan_out`: the most "
                "outputs of one element"
            )
        self._fan_out = operator.index(fan_out)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.flat_map_stage(self._lower_parent(kept), self._step.lower(), self._fan_out)


class BatchMapDataset(Batches, NativeMapDataset[T]):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        stage = _core.batch_stage(
            self._lower_parent(kept), self._batch_size, self._drop_remainder, self._step is not None
        )
        return stage if self._step is None else _core.transform_stage(stage, self._step.lower())


class SeedMapDataset(NativeMapDataset[T]):
    def __init__(self, parent: MapDataset[T], seed: int) -> None:
        super().__init__(parent)
        self._seed_rng_seed = seed

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return self._lower_parent(kept)


class ShuffleMapDataset(NativeMapDataset[T]):
    def __init__(self, parent: MapDataset[T], seed: int | None) -> None:
        super().__init__(parent)
        self._seed = narrow_seed(self._seed_or_default(seed, "shuffle"))

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.shuffle_stage(self._lower_parent(kept), self._seed)


class BlockShuffleMapDataset(NativeMapDataset[T]):
    def __init__(
        self, parent: MapDataset[T], seed: int | None, window: int, block_size: int | None
    ) -> None:
        super().__init__(parent)
        self._seed = narrow_seed(self._seed_or_default(seed, "block_shuffle"))
        self._window = operator.index(window)
        self._block_size = None if block_size is None else operator.index(block_size)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        parent = self._lower_parent(kept)
        return _core.block_shuffle_stage(parent, self._window, self._block_size, self._seed)


class WindowShuffleMapDataset(NativeMapDataset[T]):
    """Permutes each window of consecutive elements, so that reads stay near each other.

    >>> import einkorn as ek
    >>> list(ek.experimental.WindowShuffleMapDataset(ek.MapDataset.range(6), window_size=4, seed=1))
    [1, 2, 3, 0, 4, 5]
    """

    def __init__(self, parent: MapDataset[T], *, window_size: int, seed: int) -> None:
        super().__init__(parent)
        self._window_size = operator.index(window_size)
        self._seed = narrow_seed(seed)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.window_shuffle_stage(self._lower_parent(kept), self._window_size, self._seed)


class SliceMapDataset(NativeMapDataset[T]):
    def __init__(
        self, parent: MapDataset[T], selection: slice | Sequence[int], wrap_around: bool
    ) -> None:
        super().__init__(parent)
        self._wrap_around = bool(wrap_around)
        self._selection: range | np.ndarray
        self._slice = selection if isinstance(selection, slice) else None
        if isinstance(selection, slice):
            self._selection = range(len(parent))[selection]
            return
        self._selection = np.array(selection)
        if self._selection.ndim != 1 or (
            len(self._selection) and self._selection.dtype.kind not in "iu"
        ):
            raise WrongTypeError(
                f"slice: expected a slice or a sequence of integers, but got {selection!r:.80}"
            )

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        parent, picked = self._lower_parent(kept), self._selection
        if not isinstance(picked, range):
            return _core.gather_stage(parent, picked.tolist())
        step = max(-sys.maxsize, min(picked.step, sys.maxsize))
        return _core.slice_stage(parent, picked.start, step, len(picked), self._wrap_around)


class ShardMapDataset(SliceMapDataset[T]):
    def __init__(self, parent: MapDataset[T], options: ShardOptions) -> None:
        index, count = options.shard_index, options.shard_count
        end = len(parent) // count * count if options.drop_remainder else None
        super().__init__(parent, slice(index, end, count), False)
        self._shard = index, count, bool(options.drop_remainder)


class SplitMapDataset(NativeMapDataset[T]):
    def __init__(
        self,
        parent: MapDataset[T],
        fractions: tuple[float, ...],
        part: int,
        seed: int,
        reseed_each_epoch: bool,
    ) -> None:
        super().__init__(parent)
        self._fractions, self._part, self._seed = fractions, part, narrow_seed(seed)
        self._reseed_each_epoch = bool(reseed_each_epoch)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.split_stage(
            self._lower_parent(kept),
            self._fractions,
            self._part,
            self._seed,
            self._reseed_each_epoch,
        )


class RepeatMapDataset(NativeMapDataset[T]):
    def __init__(
        self, parent: MapDataset[T], num_epochs: int | None, reseed_each_epoch: bool | None
    ) -> None:
        super().__init__(parent)
        self._num_epochs = None if num_epochs is None else operator.index(num_epochs)
        self._reseed_each_epoch = None if reseed_each_epoch is None else bool(reseed_each_epoch)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.repeat_stage(
            self._lower_parent(kept), self._num_epochs, self._reseed_each_epoch
        )

    def _arguments(self) -> str:
        return f"num_epochs={self._num_epochs}"


class MixedMapDataset(NativeMapDataset[T]):
    def __init__(self, parents: Sequence[MapDataset[T]], weights: Sequence[float] | None) -> None:
        super().__init__(parents)
        self._weights = [] if weights is None else [float(weight) for weight in weights]
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.mix_stage(self._lower_parents(kept), self._weights)


class SelectedMapDataset(NativeMapDataset[T]):
    def __init__(self, parents: Sequence[MapDataset[T]], selection_map: Any) -> None:
        super().__init__(parents)
        self._selection_map = selection_map

    def _select(self, index: int) -> tuple[int, int]:
        dataset, inner = self._selection_map[index]
        if not -len(self._parents) <= dataset < len(self._parents):
            raise OutOfRangeError(
                f"select_from_datasets: there is no dataset {dataset} among {len(self._parents)}"
            )
        return operator.index(dataset) % len(self._parents), inner

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.select_stage(self._lower_parents(kept), len(self._selection_map), self)


class ConcatenateMapDataset(NativeMapDataset[T]):
    def __init__(self, parents: Sequence[MapDataset[T]]) -> None:
        super().__init__(parents)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.concatenate_stage(self._lower_parents(kept))


class ZipMapDataset(NativeMapDataset[tuple[Any, ...]]):
    """Tuples of the elements at each index of datasets of one length.

    >>> import einkorn as ek
    >>> ek.experimental.ZipMapDataset([ek.MapDataset.range(3), ek.MapDataset.source("abc")])[1]
    (1, 'b')
    """

    def __init__(self, parents: Sequence[MapDataset[Any]]) -> None:
        super().__init__(parents)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.MapStage:
        return _core.zip_stage(self._lower_parents(kept))

    @property
    def _element_spec(self) -> Any:
        return tuple(parent._element_spec for parent in self._parents)
