"""The dataset that can only be iterated."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from einkorn import transforms
from einkorn._base.extras import import_extra
from einkorn._base.options import MultiprocessingOptions

# These register the builders of the stages that the methods below make.
from einkorn._dataset import devices, iterables, workers  # noqa: F401
from einkorn._engine.graph import Dataset
from einkorn._engine.iterator import DatasetIterator
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.slicing import slice_in_place, sliced
from einkorn._engine.stage import Stage
from einkorn._engine.steps import apply_transformations
from einkorn.errors import InvalidArgumentError

if TYPE_CHECKING:
    from einkorn.sharding import ShardOptions

T = TypeVar("T")


class _IterDatasetMeta(abc.ABCMeta):
    """Holds the factories, so that they cannot be called on an instance by mistake."""

    def source(cls, source: Iterable[T] | Callable[[], Iterable[T]]) -> IterDataset[T]:
        """The elements of an iterable, such as PyTorch's, or of a generator function.

        It resumes by `state_dict` and `load_state_dict` if the source or its iterator has them, and
        else by reading again up to the position. Then a pass with other elements is refused.

        >>> import einkorn as ek
        >>> list(ek.IterDataset.source(lambda: (n * n for n in range(4))).batch(2))
        [array([0, 1]), array([4, 9])]
        """
        modules = (base.__module__ for base in type(source).__mro__)
        is_hugging_face = any(module.startswith("datasets.iterable") for module in modules)
        return IterStage("iterable", placeholder=source, hugging_face=is_hugging_face)

    def mix(
        cls,
        datasets: Sequence[IterDataset[T]] | Mapping[str, IterDataset[T]],
        weights: Sequence[float] | Mapping[str, float] | None = None,
    ) -> IterDataset[T]:
        """Takes from the datasets in turn, in the proportions of `weights`, until one runs out.

        Dicts are taken in the order of their sorted keys.
        """
        if not isinstance(datasets, Mapping):
            return IterStage("mix", datasets, weights=() if weights is None else weights)
        names = sorted(datasets)
        if weights is not None and (not isinstance(weights, Mapping) or sorted(weights) != names):
            raise InvalidArgumentError(f"mix: the weights must be a dict with the keys {names}")
        shares = [] if weights is None else [weights[name] for name in names]
        parents = [datasets[name] for name in names]
        return IterStage("mix", parents, weights=shares, names=list(map(str, names)))


class IterDataset(Dataset, Iterable[T], metaclass=_IterDatasetMeta):
    """A dataset that gives resumable iterators. Its methods return new datasets.

    A subclass supplies `__iter__`, which returns a `DatasetIterator`.

    >>> import einkorn as ek
    >>> ds = ek.MapDataset.range(10).to_iter_dataset().filter(lambda x: x % 2).batch(3)
    >>> list(ds)
    [array([1, 3, 5]), array([7, 9])]
    """

    @abc.abstractmethod
    def __iter__(self) -> DatasetIterator[T]:
        """Returns a new iterator, at the start."""

    def map(self, transform: transforms.Map | Callable[[T], Any]) -> IterDataset[Any]:
        """Applies a function, or a `Map` such as a native op, to each element."""
        return IterStage("map", self, transform=transform)

    def map_with_index(
        self, transform: transforms.MapWithIndex | Callable[[int, T], Any]
    ) -> IterDataset[Any]:
        """Like `map`, and also passes the number of elements that came before."""
        return IterStage("map_with_index", self, transform=transform)

    def random_map(
        self,
        transform: transforms.RandomMap | transforms.TfRandomMap | Callable[[T, Any], Any],
        *,
        seed: int | None = None,
    ) -> IterDataset[Any]:
        """Like `map`, and also passes a `np.random.Generator` that is seeded for that position."""
        return IterStage("random_map", self, transform=transform, seed=seed)

    def filter(self, transform: transforms.Filter | Callable[[T], Any]) -> IterDataset[T]:
        """Drops the elements that the function rejects."""
        return IterStage("filter", self, transform=transform)

    def flat_map(self, transform: transforms.FlatMap | Callable[[T], Any]) -> IterDataset[Any]:
        """Turns each element into any number of elements."""
        return IterStage("flat_map", self, transform=transform)

    def ignore_errors(self) -> IterDataset[T]:
        """Drops the elements that fail. `iterator.stats()` counts them."""
        return IterStage("ignore_errors", self)

    def batch(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        batch_fn: Callable[[Sequence[T]], Any] | None = None,
        pad: bool | str | Sequence[str] | Mapping[str, int] = False,
        pad_value: float | Mapping[str, float] = 0,
    ) -> IterDataset[Any]:
        """Stacks consecutive elements, leaf by leaf, or passes their list to `batch_fn`.

        With `pad`, arrays are padded to the batch's longest, and their lengths are in `KEY_length`.
        It is True for the first axis of every array, or some keys, or a dict of an axis for each.
        """
        return IterStage(
            "batch",
            self,
            batch_size=batch_size,
            drop_remainder=drop_remainder,
            batch_fn=batch_fn,
            pad=pad,
            pad_value=pad_value,
        )

    def bucket_by_length(
        self,
        key: str | None,
        boundaries: Sequence[int],
        batch_sizes: int | Sequence[int],
        *,
        axis: int = 0,
        drop_remainder: bool = False,
        pad: bool | str | Sequence[str] | Mapping[str, int] = True,
        pad_value: float | Mapping[str, float] = 0,
    ) -> IterDataset[Any]:
        """Batches elements whose `key` has about one length along `axis`.

        An element joins the first bucket whose boundary it does not pass, and `key` is padded to
        that boundary. A longer element is an error. `pad` is for the other arrays, as in `batch`.
        At the end, each bucket gives what it has.

        >>> import einkorn as ek
        >>> rows = ek.MapDataset.source([{"ids": [7] * n} for n in (1, 4, 2)]).to_iter_dataset()
        >>> [batch["ids_length"].tolist() for batch in rows.bucket_by_length("ids", [2, 4], 2)]
        [[1, 2], [4]]
        """
        return IterStage(
            "bucket_by_length",
            self,
            key=key,
            boundaries=boundaries,
            batch_sizes=batch_sizes,
            axis=axis,
            drop_remainder=drop_remainder,
            pad=pad,
            pad_value=pad_value,
        )

    def unbatch(self) -> IterDataset[Any]:
        """Gives the rows of each batch."""
        return IterStage("unbatch", self)

    def seed(self, seed: int) -> IterDataset[T]:
        """Gives each random stage after this one a seed of its own, derived from `seed`."""
        return IterStage("seed", self, seed=seed)

    def shuffle(self, window_size: int, seed: int | None = None) -> IterDataset[T]:
        """Permutes each window of consecutive elements."""
        return IterStage("window_shuffle", self, window_size=window_size, seed=seed)

    def shard(self, shard_options: ShardOptions) -> IterDataset[T]:
        """One host's part: some files of a source that has enough, or else every nth element.

        With `drop_remainder` it is always every nth, and all parts are equally long.
        """
        has_parts = isinstance(self, Stage) and "shards" in self._arguments
        if has_parts and not shard_options.drop_remainder:
            part = slice(shard_options.shard_index, None, shard_options.shard_count)
            result: IterDataset[T] = sliced(self, part)
            return result
        return IterStage("shard", self, **shard_arguments(shard_options))

    def repeat(
        self, num_epochs: int | None = None, *, reseed_each_epoch: bool | None = None
    ) -> IterDataset[T]:
        """Goes through the dataset several times, or for ever, as `MapDataset.repeat` does."""
        return IterStage("repeat", self, num_epochs=num_epochs, reseed_each_epoch=reseed_each_epoch)

    def apply(
        self, transformations: transforms.Transformation | transforms.Transformations
    ) -> IterDataset[Any]:
        """Applies one transform, or several in order, each by the method for its class."""
        result: IterDataset[Any] = apply_transformations(self, transformations)
        return result

    def mp_prefetch(
        self,
        options: MultiprocessingOptions | None = None,
        worker_init_fn: Callable[[int, int], None] | None = None,
        sequential_slice: bool = False,
    ) -> IterDataset[T]:
        """Runs the Python functions before this stage in worker processes: ten, without `options`.

        The data and the saved state are the same with any number of workers, so `sequential_slice`
        has no effect. Each worker first calls `worker_init_fn(its index, the count)`.
        """
        options = options or MultiprocessingOptions(num_workers=10)
        if not options.num_workers:
            return self
        return IterStage(
            "mp_prefetch",
            self,
            num_workers=options.num_workers,
            per_worker_buffer_size=options.per_worker_buffer_size,
            worker_init_fn=worker_init_fn,
            allow_accelerators=options.allow_accelerators,
        )

    def ray_prefetch(
        self,
        num_workers: int,
        *,
        per_worker_buffer_size: int = 2,
        worker_init_fn: Callable[[int, int], None] | None = None,
        start_timeout: float = 120,
        **actor_options: Any,
    ) -> IterDataset[T]:
        """Like `mp_prefetch`, on actors of the Ray cluster that `ray.init` has connected to.

        `actor_options` are Ray's, such as `num_cpus`, `resources` and `runtime_env`. An actor that
        dies is replaced, and until then the others take its tasks. If none is running for
        `start_timeout` seconds, the iterator raises a `WorkerError`.
        """
        if not start_timeout > 0:
            raise InvalidArgumentError("ray_prefetch: start_timeout must be positive")
        if num_workers == 0:
            return self
        amounts = {name: actor_options.pop(name, None) for name in workers.ACTOR_AMOUNTS}
        return IterStage(
            "ray_prefetch",
            self,
            num_workers=num_workers,
            per_worker_buffer_size=per_worker_buffer_size,
            worker_init_fn=worker_init_fn,
            start_timeout=start_timeout,
            **amounts,
            actor_options=actor_options or None,
        )

    def to_torch(
        self, device: Any = None, pin_memory: bool = False, *, buffer_size: int = 2
    ) -> IterDataset[Any]:
        """Turns arrays of numbers into PyTorch tensors that share their memory.

        With a `device` or `pin_memory`, another thread copies `buffer_size` elements ahead.

        >>> import einkorn as ek
        >>> next(iter(ek.MapDataset.range(4).to_iter_dataset().batch(2).to_torch()))
        tensor([0, 1])
        """
        torch = import_extra("torch", "torch", "to_torch")
        name = None if device is None else str(torch.device(device))
        tensors = IterStage[Any]("to_torch", self, device=name, pin_memory=pin_memory)
        if device is None and not pin_memory:
            return tensors
        return IterStage("prefetch", tensors, prefetch_buffer_size=buffer_size)

    def prefetch(self, multiprocessing_options: MultiprocessingOptions) -> IterDataset[T]:
        """The older name of `mp_prefetch`."""
        warnings.warn(
            "`prefetch` is deprecated; use `mp_prefetch`", DeprecationWarning, stacklevel=2
        )
        return self.mp_prefetch(multiprocessing_options)


class IterStage(Stage, IterDataset[T]):
    """Any stream stage of the library's, by its name."""

    _is_generic = True

    def __iter__(self) -> DatasetIterator[T]:
        return NativeIterator(self)

    def set_slice(self, sl: slice, sequential_slice: bool = False) -> None:
        """Keeps this slice of what it begins with. A sequential one is a run of each source."""
        slice_in_place(self, sl, sequential_slice)

    def _runs_natively(self) -> bool:
        return type(self).__iter__ is IterStage.__iter__


def shard_arguments(options: ShardOptions) -> dict[str, Any]:
    names = "shard_index", "shard_count", "drop_remainder"
    return {name: getattr(options, name) for name in names}
