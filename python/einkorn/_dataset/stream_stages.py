"""The IterDatasets that einkorn provides, but for packing, interleaving and prefetching."""

from __future__ import annotations

import dataclasses
import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from einkorn import _core
from einkorn._base.options import DatasetOptions, ReadOptions
from einkorn._base.random import narrow_seed
from einkorn._dataset import map_stages
from einkorn._dataset.batches import Batches
from einkorn._dataset.iter_dataset import IterDataset
from einkorn._dataset.map_dataset import MapDataset
from einkorn._elements.specs import change_shapes
from einkorn._engine.graph import Dataset, Lowerable
from einkorn._engine.iterator import DatasetIterator, NativeIterator
from einkorn._engine.steps import Step
from einkorn._engine.user_stream import UserStream
from einkorn.errors import InvalidArgumentError, WrongTypeError

T = TypeVar("T")


class NativeIterDataset(Lowerable[_core.StreamStage], IterDataset[T]):
    """Constructors that call `_lower` do so to refuse wrong arguments at once."""

    def __iter__(self) -> DatasetIterator[T]:
        return NativeIterator(self)

    def _lower_parent(self, kept: list[Any]) -> _core.StreamStage:
        return lower_stream(self._parent, kept)

    def _lower_parents(self, kept: list[Any]) -> list[_core.StreamStage]:
        return [lower_stream(parent, kept) for parent in self._parents]

    @property
    def _element_spec(self) -> Any:
        return self._parents[0]._element_spec if self._parents else super()._element_spec


def lower_stream(dataset: Any, kept: list[Any]) -> _core.StreamStage:
    kind = type(dataset)
    if isinstance(dataset, MapDataset) and kind.__iter__ is MapDataset.__iter__:
        kept.append(dataset := dataset.to_iter_dataset())
        return lower_stream(dataset, kept)
    if isinstance(dataset, NativeIterDataset) and kind.__iter__ is NativeIterDataset.__iter__:
        return dataset._lower()
    if not isinstance(dataset, Dataset):
        raise WrongTypeError(f"expected an IterDataset or a MapDataset, but got {kind.__name__}")
    parents = [
        lower_stream(parent, kept) for parent in dataset._parents if isinstance(parent, Dataset)
    ]
    iterable: Any = dataset
    return lower_user_stream(lambda: UserStream(iter(iterable)), parents, kept)


def lower_user_stream(
    open_stream: Callable[[], UserStream], parents: list[_core.StreamStage], kept: list[Any]
) -> _core.StreamStage:
    """`parents` only lend their order to saved states."""
    kept.append(open_stream)
    return _core.user_stream(open_stream, parents)


class PrefetchIterDataset(NativeIterDataset[T]):
    def __init__(
        self, parent: MapDataset[T], read_options: ReadOptions | None, allow_nones: bool
    ) -> None:
        super().__init__(parent)
        self._read_options = dataclasses.replace(read_options or ReadOptions())
        self._allow_nones = bool(allow_nones)

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        options = self._read_options
        return _core.iterate_stream(
            map_stages.lower_map(self._parent, kept),
            min(int(options.num_threads), 1 << 16),
            int(options.prefetch_buffer_size),
            int(options.prefetch_buffer_bytes),
            self._allow_nones,
            weakref.ref(self),
        )

    def _arguments(self) -> str:
        return f"read_options={self._read_options}, allow_nones={self._allow_nones}"


class StepIterDataset(NativeIterDataset[T]):
    # Set by ElasticIterator, on a random map.
    _draws_by_place = False

    def __init__(self, parent: Dataset, step: Step, *, in_loader: bool = False) -> None:
        super().__init__(parent)
        if not in_loader:
            step.settle_seed(self)
        self._step = step

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        make = _core.placed_step_stream if self._draws_by_place else _core.step_stream
        return make(self._lower_parent(kept), self._step.lower())

    def __str__(self) -> str:
        return self._step.dataset_name("IterDataset")

    @property
    def _element_spec(self) -> Any:
        return self._step.output_spec(self._parent._element_spec)


class FlatMapIterDataset(StepIterDataset[T]):
    """See `IterDataset.flat_map`."""

    def __init__(self, parent: IterDataset[Any], transform: Any) -> None:
        super().__init__(parent, Step("flat_map", transform, takes_none=True))

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        fan_out = int(getattr(self._step.transform, "max_fan_out", None) or 1)
        return _core.flat_map_stream(self._lower_parent(kept), self._step.lower(), fan_out)


class BatchIterDataset(Batches, NativeIterDataset[T]):
    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        stage = _core.batch_stream(
            self._lower_parent(kept), self._batch_size, self._drop_remainder, self._step is not None
        )
        return stage if self._step is None else _core.step_stream(stage, self._step.lower())


class UnbatchIterDataset(NativeIterDataset[T]):
    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.unbatch_stream(self._lower_parent(kept))

    @property
    def _element_spec(self) -> Any:
        return change_shapes(self._parent._element_spec, lambda shape: shape[1:])


class RebatchIterDataset(BatchIterDataset[T]):
    """Cuts and joins batches to another size.

    >>> import einkorn as ek
    >>> pairs = ek.MapDataset.range(5).batch(2).to_iter_dataset()
    >>> list(ek.experimental.RebatchIterDataset(pairs, 3))
    [array([0, 1, 2]), array([3, 4])]
    """

    def __init__(
        self, parent: IterDataset[T], batch_size: int, drop_remainder: bool = False
    ) -> None:
        super().__init__(parent, batch_size, drop_remainder, None)

    def _lower_parent(self, kept: list[Any]) -> _core.StreamStage:
        return _core.unbatch_stream(super()._lower_parent(kept))

    @property
    def _element_spec(self) -> Any:
        return change_shapes(
            self._parent._element_spec, lambda shape: (self._batch_size, *shape[1:])
        )


class SeedIterDataset(NativeIterDataset[T]):
    def __init__(self, parent: IterDataset[T], seed: int) -> None:
        super().__init__(parent)
        self._seed_rng_seed = seed

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return self._lower_parent(kept)


class WithOptionsIterDataset(NativeIterDataset[T]):
    """Attaches options to the whole pipeline. Of two that set one option, the later wins."""

    def __init__(self, parent: IterDataset[T], options: DatasetOptions) -> None:
        super().__init__(parent)
        self._dataset_options = options

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return self._lower_parent(kept)


class MixedIterDataset(NativeIterDataset[T]):
    def __init__(self, datasets: Sequence[Any] | Mapping[str, Any], weights: Any) -> None:
        self._names: list[str] = []
        if isinstance(datasets, Mapping):
            names = sorted(datasets)
            if weights is not None and (
                not isinstance(weights, Mapping) or sorted(weights) != names
            ):
                raise InvalidArgumentError(f"mix: the weights must be a dict with the keys {names}")
            weights = None if weights is None else [weights[name] for name in names]
            datasets, self._names = (
                [datasets[name] for name in names],
                [str(name) for name in names],
            )
        super().__init__(datasets)
        self._weights = [] if weights is None else [float(weight) for weight in weights]
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.mix_stream(self._lower_parents(kept), self._weights, self._names)


class ZipIterDataset(NativeIterDataset[tuple[Any, ...]]):
    """Tuples of one element from each dataset. With `strict`, unlike lengths are an error.

    >>> import einkorn as ek
    >>> list(ek.experimental.ZipIterDataset([ek.MapDataset.range(2), ek.MapDataset.source("ab")]))
    [(0, 'a'), (1, 'b')]
    """

    def __init__(self, parents: Sequence[IterDataset[Any]], *, strict: bool = True) -> None:
        super().__init__(parents)
        self._strict = bool(strict)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.zip_stream(self._lower_parents(kept), self._strict)

    def set_slice(self, sl: slice, sequential_slice: bool = False) -> None:
        """Keeps only this slice of each parent."""
        from einkorn._dataset.slicing import sliced

        self._parents = tuple(sliced(parent, sl) for parent in self._parents)
        self._forget_stage()

    @property
    def _element_spec(self) -> Any:
        return tuple(parent._element_spec for parent in self._parents)


class LimitIterDataset(NativeIterDataset[T]):
    """The first `count` elements.

    >>> import einkorn as ek
    >>> list(ek.experimental.LimitIterDataset(ek.MapDataset.range(9).to_iter_dataset(), 2))
    [0, 1]
    """

    def __init__(self, parent: IterDataset[T], count: int) -> None:
        super().__init__(parent)
        self._count = operator.index(count)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.limit_stream(self._lower_parent(kept), self._count)


class RepeatIterDataset(NativeIterDataset[T]):
    """`IterDataset.repeat`, but that by default each epoch is the same, as in Grain."""

    def __init__(
        self,
        parent: IterDataset[T],
        num_epochs: int | None = None,
        *,
        reseed_each_epoch: bool | None = False,
    ) -> None:
        super().__init__(parent)
        self._num_epochs = None if num_epochs is None else operator.index(num_epochs)
        self._reseed_each_epoch = None if reseed_each_epoch is None else bool(reseed_each_epoch)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.repeat_stream(
            self._lower_parent(kept), self._num_epochs, self._reseed_each_epoch
        )


class CacheIterDataset(NativeIterDataset[T]):
    """Keeps an iterator's elements in memory, so that a `repeat` after it reads its parent once.

    >>> import einkorn as ek
    >>> list(ek.experimental.CacheIterDataset(ek.MapDataset.range(2).to_iter_dataset()).repeat(2))
    [0, 1, 0, 1]
    """

    def __init__(self, parent: IterDataset[T]) -> None:
        super().__init__(parent)

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.cache_stream(self._lower_parent(kept))


class WindowShuffleIterDataset(NativeIterDataset[T]):
    """See `IterDataset.shuffle`. With `reverse=False` the order is `WindowShuffleMapDataset`'s."""

    def __init__(
        self,
        parent: IterDataset[T],
        *,
        window_size: int,
        seed: int | None,
        reverse: bool | None = None,
    ) -> None:
        super().__init__(parent)
        self._window_size = operator.index(window_size)
        self._seed = narrow_seed(self._seed_or_default(seed, "shuffle"))
        self._reverse = reverse is None or bool(reverse)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.window_shuffle_stream(
            self._lower_parent(kept), self._window_size, self._seed, self._reverse
        )
