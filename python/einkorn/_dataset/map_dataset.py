"""The random-access dataset."""

from __future__ import annotations

import abc
import builtins
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from einkorn import transforms
from einkorn._base.options import ReadOptions
from einkorn._engine.graph import Dataset
from einkorn._engine.steps import Step, apply_transformations

if TYPE_CHECKING:
    from einkorn._dataset.iter_dataset import IterDataset
    from einkorn._engine.iterator import DatasetIterator
    from einkorn.sharding import ShardOptions

T = TypeVar("T")


class _MapDatasetMeta(abc.ABCMeta):
    """Holds the factories, so that they cannot be called on an instance by mistake."""

    def source(cls, source: Any) -> MapDataset[Any]:
        """The elements of any object with `__len__` and `__getitem__`."""
        return map_stages.SourceMapDataset(source)

    def range(cls, start: int, stop: int | None = None, step: int = 1) -> MapDataset[int]:
        """The integers of Python's `range`."""
        return map_stages.RangeMapDataset(start, stop, step)

    def mix(
        cls, datasets: Sequence[MapDataset[T]], weights: Sequence[float] | None = None
    ) -> MapDataset[T]:
        """Takes from the datasets in turn, in the proportions of `weights`, until one runs out."""
        return map_stages.MixedMapDataset(datasets, weights)

    def select_from_datasets(
        cls, datasets: Sequence[MapDataset[T]], selection_map: transforms.DatasetSelectionMap
    ) -> MapDataset[T]:
        """Takes each element from the dataset and the index that `selection_map` gives."""
        return map_stages.SelectedMapDataset(datasets, selection_map)

    def concatenate(cls, datasets: Sequence[MapDataset[T]]) -> MapDataset[T]:
        """The datasets one after another."""
        return map_stages.ConcatenateMapDataset(datasets)


class MapDataset(Dataset, Generic[T], metaclass=_MapDatasetMeta):
    """A dataset whose elements can be read by index. Its methods return new datasets.

    An index past the length means a later epoch. None stands for an element that was filtered out.
    A subclass supplies `__len__` and `__getitem__`, and passes its parents to `__init__`.

    >>> import einkorn as ek
    >>> ds = ek.MapDataset.range(10).shuffle(42).map(lambda x: 10 * x).batch(4)
    >>> ds[0]
    array([80, 60, 70, 90])
    """

    def __init__(self, parents: MapDataset[Any] | Sequence[MapDataset[Any]] = ()) -> None:
        super().__init__(parents)

    @abc.abstractmethod
    def __len__(self) -> int:
        """Returns the number of elements in an epoch."""

    @abc.abstractmethod
    def __getitem__(self, index: Any) -> Any:
        """Returns the element at an index, or the dataset for a slice."""

    def _getitems(self, indices: Sequence[int]) -> Sequence[T | None]:
        """Returns several elements. If a subclass overrides it, it gets whole runs of indices."""
        return [self[index] for index in indices]

    _getitems.is_default = True  # type: ignore[attr-defined]

    def __iter__(self) -> DatasetIterator[T]:
        return iter(self.to_iter_dataset())

    def map(self, transform: transforms.Map | Callable[[T], Any]) -> MapDataset[Any]:
        """Applies a function, or a `Map` such as a native op, to each element."""
        return map_stages.StepMapDataset(self, Step("map", transform))

    def map_with_index(
        self, transform: transforms.MapWithIndex | Callable[[int, T], Any]
    ) -> MapDataset[Any]:
        """Like `map`, and also passes the index, which goes on rising in later epochs."""
        return map_stages.StepMapDataset(self, Step("map_with_index", transform))

    def random_map(
        self,
        transform: transforms.RandomMap | transforms.TfRandomMap | Callable[[T, Any], Any],
        *,
        seed: int | None = None,
    ) -> MapDataset[Any]:
        """Like `map`, and also passes a `np.random.Generator` that is seeded for that index."""
        return map_stages.StepMapDataset(self, Step("random_map", transform, seed))

    def filter(self, transform: transforms.Filter | Callable[[T], Any]) -> MapDataset[T]:
        """Replaces the elements that the function rejects by None, which iteration skips."""
        return map_stages.StepMapDataset(self, Step("filter", transform))

    def flat_map(
        self, transform: transforms.FlatMap | Callable[[T], Any], *, max_fan_out: int | None = None
    ) -> MapDataset[Any]:
        """Turns each element into at most `max_fan_out`, which a `FlatMap` has as an attribute."""
        return map_stages.FlatMapMapDataset(self, transform, max_fan_out=max_fan_out)

    def ignore_errors(self) -> MapDataset[T]:
        """Replaces the elements that fail by None. `iterator.stats()` counts them."""
        return map_stages.StepMapDataset(self, Step("ignore_errors"))

    def batch(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        batch_fn: Callable[[Sequence[T]], Any] | None = None,
    ) -> MapDataset[Any]:
        """Stacks consecutive elements, leaf by leaf, or passes their list to `batch_fn`."""
        return map_stages.BatchMapDataset(self, batch_size, drop_remainder, batch_fn)

    def seed(self, seed: int) -> MapDataset[T]:
        """Gives each random stage after this one a seed of its own, derived from `seed`."""
        return map_stages.SeedMapDataset(self, seed)

    def shuffle(self, seed: int | None = None) -> MapDataset[T]:
        """Permutes all the elements, anew in each epoch, with no table in memory."""
        return map_stages.ShuffleMapDataset(self, seed)

    def block_shuffle(
        self, seed: int | None = None, *, window: int = 8, block_size: int | None = None
    ) -> MapDataset[T]:
        """A shuffle for data that is decoded in blocks, which decodes each once an epoch.

        It permutes the blocks, and then the elements of each `window` of them, which the source's
        cache must hold. The blocks are the source's row groups, record groups or chunks, unless
        `block_size` is given. Without any, it is `shuffle`.

        >>> import einkorn as ek
        >>> ds = ek.MapDataset.range(12).block_shuffle(0, window=2, block_size=3)
        >>> len({ds[i] // 3 for i in range(6)})
        2
        """
        return map_stages.BlockShuffleMapDataset(self, seed, window, block_size)

    def shard(self, shard_options: ShardOptions) -> MapDataset[T]:
        """The elements from `shard_index` on, `shard_count` apart.

        >>> import einkorn as ek
        >>> list(ek.MapDataset.range(5).shard(ek.sharding.ShardOptions(0, 2, drop_remainder=True)))
        [0, 2]
        """
        return map_stages.ShardMapDataset(self, shard_options)

    def slice(self, sl: builtins.slice | Sequence[int], wrap_around: bool = False) -> MapDataset[T]:
        """The elements of a slice, or at a sequence of indices.

        With `wrap_around`, later epochs of a slice read the parent's first epoch again.
        """
        return map_stages.SliceMapDataset(self, sl, wrap_around)

    def split(
        self, fractions: Sequence[float], seed: int = 0, *, reseed_each_epoch: bool = True
    ) -> tuple[MapDataset[T], ...]:
        """Disjoint random parts, which hold the same elements in every epoch.

        After a shuffle, each epoch of a part has its own order and draws, or with
        `reseed_each_epoch=False` those of the first.

        >>> import einkorn as ek
        >>> train, validation = ek.MapDataset.range(10).split([0.8, 0.2])
        >>> len(train), sorted([*train, *validation]) == list(range(10))
        (8, True)
        """
        shares = tuple(float(fraction) for fraction in fractions)
        return tuple(
            map_stages.SplitMapDataset(self, shares, part, seed, reseed_each_epoch)
            for part in range(len(shares) or 1)
        )

    def repeat(
        self, num_epochs: int | None = None, *, reseed_each_epoch: bool | None = None
    ) -> MapDataset[T]:
        """Goes through the dataset several times, or for ever.

        Each epoch has its own order and draws, unless `reseed_each_epoch=False`. A slice of a
        shuffle would then take in what was held out, so it is refused unless you pass either value.
        """
        return map_stages.RepeatMapDataset(self, num_epochs, reseed_each_epoch)

    def apply(
        self, transformations: transforms.Transformation | transforms.Transformations
    ) -> MapDataset[Any]:
        """Applies one transform, or several in order, each by the method for its class."""
        result: MapDataset[Any] = apply_transformations(self, transformations)
        return result

    def to_iter_dataset(
        self, read_options: ReadOptions | None = None, *, allow_nones: bool = False
    ) -> IterDataset[T]:
        """The elements in order, read ahead on threads."""
        return stream_stages.PrefetchIterDataset(self, read_options, allow_nones)

    def to_torch(self, device: Any = None, pin_memory: bool = False) -> IterDataset[Any]:
        """See `IterDataset.to_torch`."""
        return self.to_iter_dataset().to_torch(device, pin_memory)


# These modules subclass the class above.
from einkorn._dataset import map_stages, stream_stages  # noqa: E402
