"""The random-access dataset."""

from __future__ import annotations

import abc
import builtins
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from einkorn import _core, transforms
from einkorn._base.options import ReadOptions
from einkorn._dataset import lengths as _builders  # noqa: F401
from einkorn._dataset.iter_dataset import IterDataset, IterStage, shard_arguments
from einkorn._engine.graph import Dataset
from einkorn._engine.iterator import DatasetIterator
from einkorn._engine.readers import check_source
from einkorn._engine.slicing import slice_in_place
from einkorn._engine.stage import Stage, builds, lower_map
from einkorn._engine.steps import apply_transformations
from einkorn.errors import LimitExceededError, OutOfRangeError, WrongTypeError

if TYPE_CHECKING:
    from einkorn.sharding import ShardOptions

T = TypeVar("T")


class _MapDatasetMeta(abc.ABCMeta):
    """Holds the factories, so that they cannot be called on an instance by mistake."""

    def source(cls, source: Any) -> MapDataset[Any]:
        """The elements of any object with `__len__` and `__getitem__`."""
        check_source(source)
        return MapStage("source", source=source)

    def range(cls, start: int, stop: int | None = None, step: int = 1) -> MapDataset[int]:
        """The integers of Python's `range`."""
        numbers = range(0, start, step) if stop is None else range(start, stop, step)
        if numbers[sys.maxsize :]:
            raise LimitExceededError(f"the length of {numbers} is past 2**63 - 1")
        if max(map(abs, (numbers.start, numbers.stop, numbers.step))) > sys.maxsize:
            return MapStage("source", source=numbers)
        return MapStage("range", start=numbers.start, stop=numbers.stop, step=numbers.step)

    def mix(
        cls, datasets: Sequence[MapDataset[T]], weights: Sequence[float] | None = None
    ) -> MapDataset[T]:
        """Takes from the datasets in turn, in the proportions of `weights`, until one runs out."""
        return MapStage("mix", datasets, weights=() if weights is None else weights)

    def mix_in_phases(
        cls, datasets: Mapping[str, MapDataset[T]], phases: Mapping[int, Mapping[str, float]]
    ) -> MapDataset[T]:
        """An endless mix. `phases` has the weights by name that hold from each index on.

        Each dataset goes on from where the earlier phases left it. A saved state also fits a mix
        that has other phases after its position, and more datasets for those.

        >>> import einkorn as ek
        >>> parts = {"small": ek.MapDataset.source("abc"), "large": ek.MapDataset.source("ABC")}
        >>> mix = ek.MapDataset.mix_in_phases(parts, {0: {"small": 1}, 2: {"small": 1, "large": 1}})
        >>> "".join(mix[:6])
        'abAcBa'
        """
        if not isinstance(datasets, Mapping) or not isinstance(phases, Mapping):
            raise WrongTypeError("mix_in_phases: the datasets and the phases must be dicts")
        by_start = {str(operator.index(start)): weights for start, weights in phases.items()}
        return MapStage("mix_in_phases", [*datasets.values()], names=[*datasets], phases=by_start)

    def select_from_datasets(
        cls, datasets: Sequence[MapDataset[T]], selection_map: transforms.DatasetSelectionMap
    ) -> MapDataset[T]:
        """Takes each element from the dataset and the index that `selection_map` gives."""
        return MapStage("select_from_datasets", datasets, selection_map=selection_map)

    def concatenate(cls, datasets: Sequence[MapDataset[T]]) -> MapDataset[T]:
        """The datasets one after another."""
        return MapStage("concatenate", datasets)


class MapDataset(Dataset, Generic[T], metaclass=_MapDatasetMeta):
    """A dataset whose elements can be read by index. Its methods return new datasets.

    An index past the length means a later epoch. None stands for an element that was filtered out.
    A subclass supplies `__len__` and `__getitem__`, and passes its parents to `__init__`.

    >>> import einkorn as ek
    >>> ds = ek.MapDataset.range(10).shuffle(42).map(lambda x: 10 * x).batch(4)
    >>> ds[0]
    array([80, 60, 70, 90])
    """

    _is_random_access = True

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

    __iter__.is_default = True  # type: ignore[attr-defined]

    def map(self, transform: transforms.Map | Callable[[T], Any]) -> MapDataset[Any]:
        """Applies a function, or a `Map` such as a native op, to each element."""
        return MapStage("map", self, transform=transform)

    def map_with_index(
        self, transform: transforms.MapWithIndex | Callable[[int, T], Any]
    ) -> MapDataset[Any]:
        """Like `map`, and also passes the index, which goes on rising in later epochs."""
        return MapStage("map_with_index", self, transform=transform)

    def random_map(
        self,
        transform: transforms.RandomMap | transforms.TfRandomMap | Callable[[T, Any], Any],
        *,
        seed: int | None = None,
    ) -> MapDataset[Any]:
        """Like `map`, and also passes a `np.random.Generator` that is seeded for that index."""
        return MapStage("random_map", self, transform=transform, seed=seed)

    def filter(self, transform: transforms.Filter | Callable[[T], Any]) -> MapDataset[T]:
        """Replaces the elements that the function rejects by None, which iteration skips."""
        return MapStage("filter", self, transform=transform)

    def flat_map(
        self, transform: transforms.FlatMap | Callable[[T], Any], *, max_fan_out: int | None = None
    ) -> MapDataset[Any]:
        """Turns each element into at most `max_fan_out`, which a `FlatMap` has as an attribute."""
        return MapStage("flat_map", self, **flat_map_arguments(transform, max_fan_out))

    def ignore_errors(self) -> MapDataset[T]:
        """Replaces the elements that fail by None. `iterator.stats()` counts them."""
        return MapStage("ignore_errors", self)

    def batch(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        batch_fn: Callable[[Sequence[T]], Any] | None = None,
        pad: bool | str | Sequence[str] | Mapping[str, int] = False,
        pad_value: float | Mapping[str, float] = 0,
    ) -> MapDataset[Any]:
        """Stacks consecutive elements, leaf by leaf, or passes their list to `batch_fn`.

        With `pad`, arrays are padded to the batch's longest, and their lengths are in `KEY_length`.
        It is True for the first axis of every array, or some keys, or a dict of an axis for each.
        """
        return MapStage(
            "batch",
            self,
            batch_size=batch_size,
            drop_remainder=drop_remainder,
            batch_fn=batch_fn,
            pad=pad,
            pad_value=pad_value,
        )

    def seed(self, seed: int) -> MapDataset[T]:
        """Gives each random stage after this one a seed of its own, derived from `seed`."""
        return MapStage("seed", self, seed=seed)

    def shuffle(self, seed: int | None = None) -> MapDataset[T]:
        """Permutes all the elements, anew in each epoch, with no table in memory."""
        return MapStage("shuffle", self, seed=seed)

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
        return MapStage("block_shuffle", self, seed=seed, window=window, block_size=block_size)

    def shard(self, shard_options: ShardOptions) -> MapDataset[T]:
        """The elements from `shard_index` on, `shard_count` apart.

        >>> import einkorn as ek
        >>> list(ek.MapDataset.range(5).shard(ek.sharding.ShardOptions(0, 2, drop_remainder=True)))
        [0, 2]
        """
        return MapStage("shard", self, **shard_arguments(shard_options))

    def slice(self, sl: builtins.slice | Sequence[int], wrap_around: bool = False) -> MapDataset[T]:
        """The elements of a slice, or at a sequence of indices.

        With `wrap_around`, later epochs of a slice read the parent's first epoch again.
        """
        if not isinstance(sl, builtins.slice):
            return MapStage("gather", self, indices=sl)
        start, stop, step = (
            None if bound is None else max(-sys.maxsize, min(operator.index(bound), sys.maxsize))
            for bound in (sl.start, sl.stop, sl.step)
        )
        return MapStage("slice", self, start=start, stop=stop, step=step, wrap_around=wrap_around)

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
        shares = list(fractions)
        return tuple(
            MapStage(
                "split",
                self,
                fractions=shares,
                part=part,
                seed=seed,
                reseed_each_epoch=reseed_each_epoch,
            )
            for part in range(len(shares) or 1)
        )

    def repeat(
        self, num_epochs: int | None = None, *, reseed_each_epoch: bool | None = None
    ) -> MapDataset[T]:
        """Goes through the dataset several times, or for ever.

        Each epoch has its own order and draws, unless `reseed_each_epoch=False`. A slice of a
        shuffle would then take in what was held out, so it is refused unless you pass either value.
        """
        return MapStage("repeat", self, num_epochs=num_epochs, reseed_each_epoch=reseed_each_epoch)

    def pack(
        self,
        length: int,
        key: str | Sequence[str] = "tokens",
        *,
        overlap: int = 0,
        whole: bool = False,
        too_long: str = "error",
        drop_remainder: bool = False,
    ) -> MapDataset[dict[str, Any]]:
        """Rows of `length` tokens, from the documents of the first epoch, which have random access.

        The documents are joined and cut, and each row repeats the last `overlap` tokens of the one
        before. With `whole` none is cut, and `too_long` is "error", "drop" or "truncate". A row
        also has `<key>_segment_ids` (from 1; 0 is padding) and `<key>_positions`. Unless the
        documents' lengths are known, this call reads them all.

        >>> import einkorn as ek
        >>> documents = ek.MapDataset.source([{"tokens": [1, 2, 3]}, {"tokens": [4, 5, 6]}])
        >>> rows = documents.pack(4)
        >>> [(row["tokens"].tolist(), row["tokens_segment_ids"].tolist()) for row in rows]
        [([1, 2, 3, 4], [1, 1, 1, 2]), ([5, 6, 0, 0], [1, 1, 0, 0])]
        """
        return MapStage(
            "pack",
            self,
            length=length,
            key=key,
            overlap=overlap,
            whole=whole,
            too_long=too_long,
            drop_remainder=drop_remainder,
        )

    def with_lengths(self, lengths: Any) -> MapDataset[T]:
        """The same documents, with an array of their lengths for `pack`. It is not copied."""
        return MapStage("with_lengths", self, source=lengths)

    def measure_lengths(self, key: str = "tokens") -> np.ndarray:
        """The length of each document. Unless they are known, it reads all of them, in parallel.

        >>> import einkorn as ek
        >>> ek.MapDataset.source([{"tokens": [1, 2, 3]}, {"tokens": [4]}]).measure_lengths()
        array([3, 1])
        """
        keep_alive: list[Any] = []
        lengths: np.ndarray = _core.measure_lengths(lower_map(self, keep_alive), key)
        return lengths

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
        options = read_arguments(read_options or ReadOptions())
        return IterStage("to_iter_dataset", self, **options, allow_nones=allow_nones)

    def to_torch(self, device: Any = None, pin_memory: bool = False) -> IterDataset[Any]:
        """See `IterDataset.to_torch`."""
        return self.to_iter_dataset().to_torch(device, pin_memory)


class MapStage(Stage, MapDataset[T]):
    """Any random-access stage of the library's, by its name."""

    _is_generic = True

    def __len__(self) -> int:
        return _core.stage_size(self._lower())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.slice(index)
        return _core.read_element(self._lower(), index)

    def set_slice(self, sl: builtins.slice, sequential_slice: bool = False) -> None:
        """Keeps this slice. A sequential one is a run of each source."""
        slice_in_place(self, sl, sequential_slice)

    def _runs_natively(self) -> bool:
        kind = type(self)
        return (kind.__len__, kind.__getitem__) == (MapStage.__len__, MapStage.__getitem__)


def flat_map_arguments(transform: Any, max_fan_out: int | None) -> dict[str, Any]:
    most = getattr(transform, "max_fan_out", None) if max_fan_out is None else max_fan_out
    return {"transform": transform, "max_fan_out": most}


def read_arguments(options: ReadOptions) -> dict[str, Any]:
    names = "num_threads", "prefetch_buffer_size", "prefetch_buffer_bytes"
    given = {name: getattr(options, name) for name in names}
    return {name: it if it is None else min(int(it), sys.maxsize) for name, it in given.items()}


@builds("select_from_datasets")
def _build_selection(stage: Stage, keep_alive: list[Any]) -> _core.MapStage:
    selection_map, count = stage._arguments["selection_map"], len(stage._parents)

    def select(index: int) -> tuple[int, int]:
        dataset, inner = selection_map[index]
        if not -count <= dataset < count:
            raise OutOfRangeError(
                f"select_from_datasets: there is no dataset {dataset} among {count}"
            )
        return operator.index(dataset) % count, inner

    keep_alive.append(select)
    return _core.select_stage(stage._lower_parents(keep_alive), len(selection_map), select)
