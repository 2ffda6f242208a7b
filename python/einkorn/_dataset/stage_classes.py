"""The classes and functions by which Grain names some stages. Grain fixes their signatures."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

from einkorn._base.options import DatasetOptions
from einkorn._dataset.iter_dataset import IterDataset, IterStage
from einkorn._dataset.map_dataset import MapDataset, MapStage, flat_map_arguments
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.user_stream import UserStream
from einkorn.errors import InvalidArgumentError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class FlatMapMapDataset(MapStage[T]):
    """See `MapDataset.flat_map`."""

    def __init__(
        self, parent: MapDataset[Any], transform: Any, *, max_fan_out: int | None = None
    ) -> None:
        super().__init__("flat_map", parent, **flat_map_arguments(transform, max_fan_out))


class WindowShuffleMapDataset(MapStage[T]):
    """Permutes each window of consecutive elements, so that reads stay near each other.

    >>> import einkorn as ek
    >>> list(ek.experimental.WindowShuffleMapDataset(ek.MapDataset.range(6), window_size=4, seed=1))
    [1, 2, 3, 0, 4, 5]
    """

    def __init__(self, parent: MapDataset[T], *, window_size: int, seed: int) -> None:
        super().__init__("window_shuffle", parent, window_size=window_size, seed=seed)


class ZipMapDataset(MapStage[tuple[Any, ...]]):
    """Tuples of the elements at each index of datasets of one length.

    >>> import einkorn as ek
    >>> ek.experimental.ZipMapDataset([ek.MapDataset.range(3), ek.MapDataset.source("abc")])[1]
    (1, 'b')
    """

    def __init__(self, parents: Sequence[MapDataset[Any]]) -> None:
        super().__init__("zip", parents)


class FlatMapIterDataset(IterStage[T]):
    """See `IterDataset.flat_map`."""

    def __init__(self, parent: IterDataset[Any], transform: Any) -> None:
        super().__init__("flat_map", parent, transform=transform)


class RebatchIterDataset(IterStage[T]):
    """Cuts and joins batches to another size.

    >>> import einkorn as ek
    >>> pairs = ek.MapDataset.range(5).batch(2).to_iter_dataset()
    >>> list(ek.experimental.RebatchIterDataset(pairs, 3))
    [array([0, 1, 2]), array([3, 4])]
    """

    def __init__(
        self, parent: IterDataset[T], batch_size: int, drop_remainder: bool = False
    ) -> None:
        super().__init__("rebatch", parent, batch_size=batch_size, drop_remainder=drop_remainder)


class WithOptionsIterDataset(IterStage[T]):
    """Attaches options to the whole pipeline. Of two that set one option, the later wins."""

    def __init__(self, parent: IterDataset[T], options: DatasetOptions) -> None:
        super().__init__(
            "with_options",
            parent,
            **{
                name: getattr(options, name)
                for name in options._given
                if name.startswith("filter_")
            },
        )
        self._dataset_options = options


class ZipIterDataset(IterStage[tuple[Any, ...]]):
    """Tuples of one element from each dataset. With `strict`, unlike lengths are an error.

    >>> import einkorn as ek
    >>> list(ek.experimental.ZipIterDataset([ek.MapDataset.range(2), ek.MapDataset.source("ab")]))
    [(0, 'a'), (1, 'b')]
    """

    def __init__(self, parents: Sequence[IterDataset[Any]], *, strict: bool = True) -> None:
        super().__init__("zip", parents, strict=strict)


class LimitIterDataset(IterStage[T]):
    """The first `count` elements.

    >>> import einkorn as ek
    >>> list(ek.experimental.LimitIterDataset(ek.MapDataset.range(9).to_iter_dataset(), 2))
    [0, 1]
    """

    def __init__(self, parent: IterDataset[T], count: int) -> None:
        super().__init__("limit", parent, count=count)


class RepeatIterDataset(IterStage[T]):
    """`IterDataset.repeat`, but that by default each epoch is the same, as in Grain."""

    def __init__(
        self,
        parent: IterDataset[T],
        num_epochs: int | None = None,
        *,
        reseed_each_epoch: bool | None = False,
    ) -> None:
        super().__init__(
            "repeat", parent, num_epochs=num_epochs, reseed_each_epoch=reseed_each_epoch
        )


class CacheIterDataset(IterStage[T]):
    """Keeps an iterator's elements in memory, so that a `repeat` after it reads its parent once.

    >>> import einkorn as ek
    >>> list(ek.experimental.CacheIterDataset(ek.MapDataset.range(2).to_iter_dataset()).repeat(2))
    [0, 1, 0, 1]
    """

    def __init__(self, parent: IterDataset[T]) -> None:
        super().__init__("cache", parent)


class WindowShuffleIterDataset(IterStage[T]):
    """See `IterDataset.shuffle`. With `reverse=False` the order is `WindowShuffleMapDataset`'s."""

    def __init__(
        self,
        parent: IterDataset[T],
        *,
        window_size: int,
        seed: int | None,
        reverse: bool | None = None,
    ) -> None:
        super().__init__(
            "window_shuffle",
            parent,
            window_size=window_size,
            seed=seed,
            reverse=reverse is None or reverse,
        )


class ThreadPrefetchIterDataset(IterStage[T]):
    """Runs its parent on another thread, up to `prefetch_buffer_size` elements ahead.

    >>> import einkorn as ek
    >>> ds = ek.MapDataset.range(3).to_iter_dataset()
    >>> list(ek.experimental.ThreadPrefetchIterDataset(ds, prefetch_buffer_size=2))
    [0, 1, 2]
    """

    def __init__(self, parent: IterDataset[T], *, prefetch_buffer_size: int) -> None:
        super().__init__("prefetch", parent, prefetch_buffer_size=prefetch_buffer_size)


def given_stream(iterator: Iterator[Any], *, gives_records: bool = False) -> IterDataset[Any]:
    """An iterator that exists already, as a dataset to iterate once."""
    open_stream = functools.partial(UserStream, iterator, gives_records=gives_records)
    return IterStage("python_stream", open=open_stream)


class ThreadPrefetchDatasetIterator(NativeIterator[T]):
    """Runs an iterator on another thread, up to `prefetch_buffer_size` elements ahead."""

    def __init__(self, parent: Iterator[T], prefetch_buffer_size: int) -> None:
        dataset = ThreadPrefetchIterDataset(
            given_stream(parent), prefetch_buffer_size=prefetch_buffer_size
        )
        # The parent stamps and checks the states.
        super().__init__(dataset, stamps_states=False)


def multithread_prefetch(
    ds: IterDataset[T], num_threads: int, buffer_size: int, sequential_slice: bool = False
) -> IterDataset[T]:
    """Runs the stages before this one on threads, `buffer_size` elements ahead for each thread.

    The data is the same with any number of threads, so `sequential_slice` has no effect.

    >>> import einkorn as ek
    >>> list(ek.experimental.multithread_prefetch(ek.MapDataset.range(3).to_iter_dataset(), 2, 4))
    [0, 1, 2]
    """
    if num_threads < 0 or buffer_size < 0:
        raise InvalidArgumentError(
            "multithread_prefetch: num_threads and buffer_size must not be negative"
        )
    if not num_threads:
        return ds
    return IterStage(
        "multithread_prefetch", ds, num_threads=num_threads, buffer_size=max(buffer_size, 1)
    )


def device_put(
    ds: IterDataset[Any], device: Any, *, cpu_buffer_size: int = 4, device_buffer_size: int = 2
) -> IterDataset[Any]:
    """Moves each element to a JAX device or sharding, ahead of its use.

    >>> import einkorn as ek, jax
    >>> batches = ek.MapDataset.range(4).batch(2).to_iter_dataset()
    >>> next(iter(ek.experimental.device_put(batches, jax.devices()[0])))
    Array([0, 1], dtype=int32)
    """
    on_host = ThreadPrefetchIterDataset(ds, prefetch_buffer_size=cpu_buffer_size)
    moved = IterStage[Any]("device_put", on_host, placeholder=device)
    return ThreadPrefetchIterDataset(moved, prefetch_buffer_size=device_buffer_size)


@runtime_checkable
class HFIterableDatasetProtocol(Protocol[T_co]):
    """What `HFIterDataset` needs of a `datasets.IterableDataset`."""

    def __iter__(self) -> Iterator[T_co]:
        """Starts at the beginning, or at the state that was loaded."""

    def shard(self, num_shards: int, index: int, **kwargs: Any) -> HFIterableDatasetProtocol[T_co]:
        """Returns one shard."""

    def state_dict(self) -> dict[str, Any]:
        """Returns the position of the latest iterator."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Sets where the next iterator starts."""


class HFIterDataset(IterStage[T]):
    """A streaming Hugging Face data set, which resumes by its own state.

    That state leaves out the buffer of Hugging Face's `shuffle`, so such a data set resumes by
    replay. Shuffle with this dataset's `shuffle` to avoid that.

    >>> import datasets, einkorn as ek
    >>> words = datasets.Dataset.from_dict({"word": ["emmer", "spelt"]}).to_iterable_dataset()
    >>> list(ek.experimental.HFIterDataset(words))
    [{'word': 'emmer'}, {'word': 'spelt'}]
    """

    def __init__(self, hf_ds: HFIterableDatasetProtocol[T]) -> None:
        super().__init__("iterable", placeholder=hf_ds, hugging_face=True)
