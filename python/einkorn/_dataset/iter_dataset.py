"""The dataset that can only be iterated."""

from __future__ import annotations

import abc
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from einkorn import transforms
from einkorn._base.options import MultiprocessingOptions
from einkorn._engine.graph import Dataset
from einkorn._engine.iterator import DatasetIterator
from einkorn._engine.steps import Step, apply_transformations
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
        from einkorn._dataset import iterables

        if any(base.__module__.startswith("datasets.iterable") for base in type(source).__mro__):
            return iterables.HFIterDataset(source)  # type: ignore[arg-type]
        return iterables.IterableIterDataset(source)

    def mix(
        cls,
        datasets: Sequence[IterDataset[T]] | Mapping[str, IterDataset[T]],
        weights: Sequence[float] | Mapping[str, float] | None = None,
    ) -> IterDataset[T]:
        """Takes from the datasets in turn, in the proportions of `weights`, until one runs out.

        Dicts are taken in the order of their sorted keys.
        """
        return stream_stages.MixedIterDataset(datasets, weights)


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
        return stream_stages.StepIterDataset(self, Step("map", transform))

    def map_with_index(
        self, transform: transforms.MapWithIndex | Callable[[int, T], Any]
    ) -> IterDataset[Any]:
        """Like `map`, and also passes the number of elements that came before."""
        return stream_stages.StepIterDataset(self, Step("map_with_index", transform))

    def random_map(
        self,
        transform: transforms.RandomMap | transforms.TfRandomMap | Callable[[T, Any], Any],
        *,
        seed: int | None = None,
    ) -> IterDataset[Any]:
        """Like `map`, and also passes a `np.random.Generator` that is seeded for that position."""
        return stream_stages.StepIterDataset(self, Step("random_map", transform, seed))

    def filter(self, transform: transforms.Filter | Callable[[T], Any]) -> IterDataset[T]:
        """Drops the elements that the function rejects."""
        return stream_stages.StepIterDataset(self, Step("filter", transform, takes_none=True))

    def flat_map(self, transform: transforms.FlatMap | Callable[[T], Any]) -> IterDataset[Any]:
        """Turns each element into any number of elements."""
        return stream_stages.FlatMapIterDataset(self, transform)

    def ignore_errors(self) -> IterDataset[T]:
        """Drops the elements that fail. `iterator.stats()` counts them."""
        return stream_stages.StepIterDataset(self, Step("ignore_errors"))

    def batch(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        batch_fn: Callable[[Sequence[T]], Any] | None = None,
    ) -> IterDataset[Any]:
        """Stacks consecutive elements, leaf by leaf, or passes their list to `batch_fn`."""
        return stream_stages.BatchIterDataset(self, batch_size, drop_remainder, batch_fn)

    def unbatch(self) -> IterDataset[Any]:
        """Gives the rows of each batch."""
        return stream_stages.UnbatchIterDataset(self)

    def seed(self, seed: int) -> IterDataset[T]:
        """Gives each random stage after this one a seed of its own, derived from `seed`."""
        return stream_stages.SeedIterDataset(self, seed)

    def shuffle(self, window_size: int, seed: int | None = None) -> IterDataset[T]:
        """Permutes each window of consecutive elements."""
        return stream_stages.WindowShuffleIterDataset(self, window_size=window_size, seed=seed)

    def shard(self, shard_options: ShardOptions) -> IterDataset[T]:
        """One host's part: some files of a source that has enough, or else every nth element.

        With `drop_remainder` it is always every nth, and all parts are equally long.
        """
        from einkorn._dataset.stream_source import StrideIterDataset

        return StrideIterDataset(self, shard_options)

    def repeat(
        self, num_epochs: int | None = None, *, reseed_each_epoch: bool | None = None
    ) -> IterDataset[T]:
        """Goes through the dataset several times, or for ever, as `MapDataset.repeat` does."""
        return stream_stages.RepeatIterDataset(
            self, num_epochs, reseed_each_epoch=reseed_each_epoch
        )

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
        from einkorn._dataset.prefetch import ProcessPrefetchIterDataset

        options = options or MultiprocessingOptions(num_workers=10)
        return (
            ProcessPrefetchIterDataset(self, options, worker_init_fn)
            if options.num_workers
            else self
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
        from einkorn._dataset.prefetch import RayPrefetchIterDataset

        if operator.index(num_workers) < 0 or per_worker_buffer_size < 0 or not start_timeout > 0:
            raise InvalidArgumentError(
                "ray_prefetch: num_workers and per_worker_buffer_size must not be negative, and "
                "start_timeout must be positive"
            )
        options = MultiprocessingOptions(num_workers, per_worker_buffer_size)
        return (
            RayPrefetchIterDataset(self, options, worker_init_fn, start_timeout, actor_options)
            if num_workers
            else self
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
        from einkorn._dataset.devices import TorchIterDataset
        from einkorn._dataset.prefetch import ThreadPrefetchIterDataset

        tensors = TorchIterDataset(self, device, pin_memory)
        if device is None and not pin_memory:
            return tensors
        return ThreadPrefetchIterDataset(tensors, prefetch_buffer_size=buffer_size)

    def prefetch(self, multiprocessing_options: MultiprocessingOptions) -> IterDataset[T]:
        """The older name of `mp_prefetch`."""
        warnings.warn(
            "`prefetch` is deprecated; use `mp_prefetch`", DeprecationWarning, stacklevel=2
        )
        return self.mp_prefetch(multiprocessing_options)


# This module subclasses the class above.
from einkorn._dataset import stream_stages  # noqa: E402
