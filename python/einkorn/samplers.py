"""The order in which a DataLoader reads its records."""

from __future__ import annotations

import operator
import sys
from typing import Protocol

from einkorn import _core
from einkorn._base.record import RecordMetadata
from einkorn.errors import InvalidArgumentError, OutOfRangeError, WrongTypeError
from einkorn.sharding import NoSharding, ShardOptions

__all__ = ["IndexSampler", "Sampler", "SequentialSampler"]

_NO_SHARDING = NoSharding()


class Sampler(Protocol):
    """Maps a global position to a record. Without `__len__`, it ends where it raises IndexError."""

    def __getitem__(self, index: int) -> RecordMetadata:
        """Returns the key and the generator of the record at this position."""


def _native_shard(options: ShardOptions) -> _core.Shard:
    return _core.Shard(
        int(options.shard_index), int(options.shard_count), bool(options.drop_remainder)
    )


class _NativeSampler:
    def __init__(
        self,
        num_records: int,
        shard_options: ShardOptions,
        num_epochs: int | None,
        seed: int | None,
    ) -> None:
        if num_records <= 0:
            raise InvalidArgumentError(
                f"Invalid number of records in Sampler. Got {num_records} records, "
                "but number of records must be greater than 0."
            )
        if seed is not None and not hasattr(seed, "__index__"):
            raise WrongTypeError(f"Expected seed of int type. Got seed with type {type(seed)}")
        if seed is not None and seed < 0:
            raise InvalidArgumentError("Seed should be positive 32-bit integer.")
        self._num_records = operator.index(num_records)
        self._shard_options = shard_options
        self._num_epochs = num_epochs
        self._seed = seed

    def _lower(self) -> _core.Sampler:
        raise NotImplementedError

    def __len__(self) -> int:
        if self._num_epochs is None:
            return sys.maxsize
        unused = (
            self._num_records % self._shard_options.shard_count
            if self._shard_options.drop_remainder
            else 0
        )
        return min(int(self._num_epochs) * (self._num_records - unused), sys.maxsize)

    def __getitem__(self, index: int) -> RecordMetadata:
        if not 0 <= index < len(self):
            raise OutOfRangeError(
                f"RecordMetadata object index is out of bounds; Got index {index}, "
                f"allowed indices should be in [0, {len(self)})"
            )
        return self._lower().sample(int(index))  # type: ignore[return-value]


class SequentialSampler(_NativeSampler):
    """Each record once, in order. Shards take turns.

    >>> import einkorn as ek
    >>> ek.samplers.SequentialSampler(5)[3].record_key
    3
    """

    def __init__(
        self, num_records: int, shard_options: ShardOptions = _NO_SHARDING, seed: int | None = None
    ) -> None:
        super().__init__(num_records, shard_options, 1, seed)

    def _lower(self) -> _core.Sampler:
        return _core.Sampler(self._num_records, _native_shard(_NO_SHARDING), False, self._seed)

    def __repr__(self) -> str:
        return (
            f"SequentialSampler(num_records={self._num_records}, "
            f"shard_options={self._shard_options!r})"
        )


class IndexSampler(_NativeSampler):
    """Goes through a contiguous shard of the records once an epoch, shuffled if asked.

    Records never change shard. To shuffle across shards, shard only the DataLoader.

    >>> import einkorn as ek
    >>> sampler = ek.samplers.IndexSampler(5, shuffle=True, num_epochs=1, seed=1)
    >>> [sampler[i].record_key for i in range(len(sampler))]
    [1, 2, 3, 0, 4]
    """

    def __init__(
        self,
        num_records: int,
        shard_options: ShardOptions = _NO_SHARDING,
        shuffle: bool = False,
        num_epochs: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(num_records, shard_options, num_epochs, seed)
        if num_epochs is not None and num_epochs <= 0:
            raise InvalidArgumentError(
                f"Invalid number of epochs in Index Sampler. Got {num_epochs} epochs, "
                "but number of epochs must be greater than 0."
            )
        if shuffle and seed is None:
            raise InvalidArgumentError("Shuffling requires specifying a seed.")
        if seed is not None and seed >= 2**32:
            raise InvalidArgumentError("Seed should be positive 32-bit integer.")
        self._shuffle = shuffle

    def _lower(self) -> _core.Sampler:
        return _core.Sampler(
            self._num_records, _native_shard(self._shard_options), bool(self._shuffle), self._seed
        )

    def __repr__(self) -> str:
        return (
            f"IndexSampler(num_records={self._num_records}, shard_options={self._shard_options!r}, "
            f"shuffle={self._shuffle}, num_epochs={self._num_epochs}, seed={self._seed})"
        )
