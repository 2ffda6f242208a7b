"""A source, a sampler and a list of operations, as a resumable iterable."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from einkorn import _core, transforms
from einkorn._base.options import MultiprocessingOptions, ReadOptions
from einkorn._engine.checkpointable import Checkpointable
from einkorn._engine.keras import KnownToKeras
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.readers import check_source
from einkorn._loader.operations import (
    BatchOperation,
    MapOperation,
    RandomMapOperation,
    apply_operation,
)
from einkorn._loader.replay import REPLAYS, ReplayError, without_replays
from einkorn._loader.sampled import SampledMapDataset
from einkorn.errors import InvalidArgumentError, UnsupportedError
from einkorn.samplers import _NO_SHARDING, IndexSampler, Sampler
from einkorn.sharding import ShardOptions

if TYPE_CHECKING:
    from einkorn._engine.statistics import Stats

_STATE_VERSION = 2
_ONE_TO_ONE = (
    transforms.Map,
    transforms.RandomMap,
    transforms.TfRandomMap,
    transforms.MapWithIndex,
    MapOperation,
    RandomMapOperation,
)


class DataLoader(KnownToKeras):
    """Reads a source in a sampler's order, and applies operations to the records.

    The data and the saved states are the same for any `worker_count`; None means one for each core.
    `shard_options` default to the sampler's. `allow_accelerators` lets workers see GPUs and TPUs.

    >>> import einkorn as ek
    >>> loader = ek.DataLoader(
    ...     data_source="abcde",
    ...     sampler=ek.samplers.IndexSampler(5, shuffle=True, num_epochs=1, seed=1),
    ...     operations=[ek.transforms.Batch(2)],
    ... )
    >>> [batch.tolist() for batch in loader]
    [['b', 'c'], ['d', 'a'], ['e']]
    """

    def __init__(
        self,
        *,
        data_source: Any,
        sampler: Sampler,
        operations: Sequence[Any] = (),
        worker_count: int | None = 0,
        worker_buffer_size: int = 1,
        shard_options: ShardOptions | None = None,
        read_options: ReadOptions | None = None,
        enable_profiling: bool = False,
        allow_accelerators: bool = False,
    ) -> None:
        if worker_count is not None and worker_count < 0:
            raise InvalidArgumentError(
                "Worker count should be greater than or equal zero. "
                f"Current worker_count is {worker_count}."
            )
        check_source(data_source)
        self._data_source = data_source
        self._sampler = sampler
        self._operations = tuple(operations)
        self._read_options = dataclasses.replace(read_options or ReadOptions())
        self._shard_options: ShardOptions = shard_options or getattr(
            sampler, "_shard_options", _NO_SHARDING
        )
        self._multiprocessing_options = MultiprocessingOptions(
            _core.core_count() if worker_count is None else worker_count,
            worker_buffer_size,
            enable_profiling,
            allow_accelerators,
        )
        self._sampled = SampledMapDataset(data_source, sampler, self._shard_options)
        records = self._sampled.to_iter_dataset(self._read_options, allow_nones=True)
        for operation in self._operations:
            records = apply_operation(records, operation)
        self._dataset = records.mp_prefetch(self._multiprocessing_options)

    @property
    def multiprocessing_options(self) -> MultiprocessingOptions:
        """The settings of the worker processes."""
        return self._multiprocessing_options

    def __iter__(self) -> DataLoaderIterator:
        return DataLoaderIterator(self, None)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The number of elements, if none fails. Raises TypeError if that cannot be known."""
        length = len(self._sampled)
        if (length + 1) * self._shard_options.shard_count >= 2**63 - 1:
            raise TypeError("this DataLoader has no length: its sampler never ends")
        for operation in self._operations:
            if isinstance(operation, transforms.Batch | BatchOperation):
                length = (
                    length + (0 if operation.drop_remainder else operation.batch_size - 1)
                ) // operation.batch_size
            elif not isinstance(operation, _ONE_TO_ONE):
                raise TypeError(
                    f"this DataLoader has no length: {type(operation).__name__} "
                    "may change the count"
                )
        return length


class DataLoaderIterator(Checkpointable, Iterator[Any]):
    """An iterator whose state is JSON, as bytes. As a context manager, it closes itself."""

    def __init__(
        self,
        data_loader: DataLoader,
        state: bytes | dict[str, Any] | None,
        validate_state: bool = True,
    ) -> None:
        self._loader = data_loader
        self._validates = validate_state
        self._iterator = NativeIterator[Any](data_loader._dataset)
        if state is not None:
            self.set_state(state)

    def __next__(self) -> Any:
        for element in self._iterator:  # See NativeIterator.
            return element
        raise StopIteration

    def get_state(self) -> bytes:
        """Returns the position after the elements that were returned."""
        state = self._iterator.get_state()
        # Operations with a position of their own, such as a flat-map, keep the datasets' form.
        if "next_index" in state:
            shard, source = self._loader._shard_options, self._loader._data_source
            plain = isinstance(source, list | tuple | np.ndarray)
            state = {
                "version": _STATE_VERSION,
                "last_seen_indices": {
                    "0": int(shard.shard_index + shard.shard_count * (state["next_index"] - 1))
                },
                "last_worker_index": -1,
                "worker_count": 0,
                "sampler": repr(self._loader._sampler),
                "data_source": str(type(source)) if plain else repr(source),
                **_beyond_grains(state),
            }
        return json.dumps(state, indent=4).encode()

    def set_state(self, state: bytes | str | dict[str, Any], check: bool = True) -> None:
        """Moves to a saved position. A state that does not fit is refused, and changes nothing."""
        try:
            fields = state if isinstance(state, dict) else json.loads(state)
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidArgumentError(
                f"set_state: the state is cut or is not JSON: {error}"
            ) from None
        if isinstance(fields, dict) and "last_seen_indices" in fields:
            fields = {"next_index": self._records_seen(fields), **_beyond_grains(fields)}
        check = check and self._validates
        try:
            self._iterator.set_state(fields, check)
        except ReplayError:
            if check:
                raise
            self._iterator.set_state(without_replays(fields), check)

    def _records_seen(self, fields: dict[str, Any]) -> int:
        if fields.get("version") != _STATE_VERSION:
            raise UnsupportedError(
                f"set_state: the DataLoader state has version {fields.get('version')}, "
                f"not {_STATE_VERSION}"
            )
        if fields.get("worker_count") != 0:
            raise InvalidArgumentError(
                "set_state: Grain saved this state with "
                f"worker_count={fields.get('worker_count')}, and its workers change the order of "
                "the data; only a state that it saved with none can be restored"
            )
        seen, shard = fields["last_seen_indices"], self._loader._shard_options
        last = seen.get("0") if isinstance(seen, dict) and len(seen) == 1 else None
        if type(last) is not int or (last - shard.shard_index) % shard.shard_count:
            raise InvalidArgumentError(
                f"set_state: last_seen_indices is {seen!r}, "
                f"which is no position of shard {shard.shard_index}/{shard.shard_count}"
            )
        return (last - shard.shard_index) // shard.shard_count + 1

    def start_prefetch(self) -> None:
        """Starts to read ahead before the first `next`."""
        self._iterator.start_prefetch()

    def stats(self) -> Stats:
        """Returns the time, count and bytes of each stage so far, and the bottleneck."""
        return self._iterator.stats()

    def close(self) -> None:
        """Stops the work, and the workers if no other iterator uses them."""
        self._iterator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return f"PyGrainDatasetIterator(state={self.get_state().decode()})"


def _beyond_grains(state: dict[str, Any]) -> dict[str, Any]:
    return {key: state[key] for key in (REPLAYS, "einkorn") if key in state}


def load(
    source: Any,
    *,
    num_epochs: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    shard_options: ShardOptions = _NO_SHARDING,
    transformations: Sequence[Any] = (),
    batch_size: int | None = None,
    drop_remainder: bool = False,
    worker_count: int | None = 0,
    read_options: ReadOptions | None = None,
) -> DataLoader:
    """Makes a `DataLoader` with an `IndexSampler`. Without `num_epochs` it never ends.

    >>> import einkorn as ek
    >>> list(ek.load(range(4), num_epochs=1, batch_size=2))
    [array([0, 1]), array([2, 3])]
    """
    batching = [] if batch_size is None else [transforms.Batch(batch_size, drop_remainder)]
    return DataLoader(
        data_source=source,
        sampler=IndexSampler(len(source), shard_options, shuffle, num_epochs, seed),
        operations=[*transformations, *batching],
        worker_count=worker_count,
        read_options=read_options,
    )
