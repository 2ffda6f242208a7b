"""What a DataLoader does to its records."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

from einkorn import transforms
from einkorn._base.record import Record
from einkorn._dataset.iter_dataset import IterDataset, IterStage
from einkorn._dataset.stage_classes import given_stream
from einkorn._engine.graph import stage_name
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.steps import Step, kind_of
from einkorn._engine.user_stream import UserStream
from einkorn._loader.replay import OperationIterator
from einkorn.errors import InvalidArgumentError, WrongTypeError

In = TypeVar("In")
Out = TypeVar("Out")


class Operation(Protocol):
    """A function from an iterator of `Record`s to another. It runs in the calling process."""

    def __call__(self, input_iterator: Iterator[Record[Any]]) -> Iterator[Record[Any]]:
        """Returns the new records."""


class _NativeOperation(Generic[In, Out]):
    def _apply_to(self, records: IterDataset[Any]) -> IterDataset[Any]:
        raise NotImplementedError

    def __call__(self, input_iterator: Iterator[Record[In]]) -> Iterator[Record[Out]]:
        iterator = NativeIterator[Out](
            self._apply_to(given_stream(iter(input_iterator), gives_records=True))
        )
        return map(_without_key, iter(iterator._next_record, None))


def _without_key(record: Record[In]) -> Record[In]:
    return Record(record.metadata.remove_record_key(), record.data)


class _RecordStep(IterStage[Any]):
    """As in Grain, a record keeps its key through a transform, but not through an `Operation`."""

    def __init__(
        self, records: IterDataset[Any], kind: str, transform: Any, *, keeps_keys: bool = False
    ) -> None:
        super().__init__("step", records, transform=Step(kind, transform), takes_none=True)
        self.keeps_keys = keeps_keys


def _keys_survive(records: IterDataset[Any]) -> bool:
    while isinstance(records, _RecordStep) and records.keeps_keys:
        records = records._parent
    return stage_name(records) in ("to_iter_dataset", "python_stream")


@dataclasses.dataclass
class MapOperation(_NativeOperation[In, Out]):
    """The older form of `transforms.Map`."""

    map_function: Callable[[In], Out]

    def _apply_to(self, records: IterDataset[Any]) -> IterDataset[Any]:
        return _RecordStep(records, "map", self.map_function)


@dataclasses.dataclass
class RandomMapOperation(_NativeOperation[In, Out]):
    """The older form of `transforms.RandomMap`."""

    random_map_function: Callable[[In, Any], Out]

    def _apply_to(self, records: IterDataset[Any]) -> IterDataset[Any]:
        return _RecordStep(records, "random_map", self.random_map_function)


@dataclasses.dataclass
class FilterOperation(_NativeOperation[In, In]):
    """The older form of `transforms.Filter`."""

    condition_function: Callable[[In], bool]

    def _apply_to(self, records: IterDataset[Any]) -> IterDataset[Any]:
        return _RecordStep(records, "filter", self.condition_function)


class _UnlikeRecordsError(InvalidArgumentError, WrongTypeError):
    """Grain's `BatchOperation` raises a TypeError, and its datasets a ValueError."""


def _next_batch(batches: Iterator[Record[Out]]) -> Record[Out]:
    try:
        return next(batches)
    except InvalidArgumentError as error:
        raise _UnlikeRecordsError(*error.args) from error.__cause__


@dataclasses.dataclass
class BatchOperation(_NativeOperation[In, Out]):
    """The older form of `transforms.Batch`."""

    batch_size: int
    drop_remainder: bool = False
    batch_fn: Callable[[Sequence[In]], Out] | None = None

    def __post_init__(self) -> None:
        if self.batch_size <= 0:
            raise InvalidArgumentError(
                f"batch_size must be a positive integer. Got {self.batch_size}."
            )

    def __call__(self, input_iterator: Iterator[Record[In]]) -> Iterator[Record[Out]]:
        return iter(functools.partial(_next_batch, super().__call__(input_iterator)), None)

    def disable_deprecation_message(self) -> None:
        """Does nothing: einkorn prints no such message."""

    def _apply_to(self, records: IterDataset[Any]) -> IterDataset[Any]:
        return records.batch(
            self.batch_size, drop_remainder=self.drop_remainder, batch_fn=self.batch_fn
        )


@dataclasses.dataclass
class PackAndBatchOperation(_NativeOperation[In, Any]):
    """Packs by first fit into `batch_size` rows, and gives (values, segment ids, positions).

    `FirstFitPackIterDataset` pads less.

    >>> import einkorn as ek, numpy as np
    >>> pack = ek.experimental.PackAndBatchOperation(length_struct=4, batch_size=1)
    >>> documents = [np.array([7, 8]), np.array([9])]
    >>> next(iter(ek.load(documents, num_epochs=1, transformations=[pack])))[0]
    array([[7, 8, 9, 0]])
    """

    length_struct: Any
    batch_size: int
    max_sequences_per_bin: int | None = None

    def _apply_to(self, records: IterDataset[Any]) -> IterDataset[Any]:
        return IterStage(
            "pack_and_batch",
            records,
            length_struct=self.length_struct,
            batch_size=self.batch_size,
            max_sequences_per_bin=self.max_sequences_per_bin,
        )


def _open_operation(parent: IterDataset[Any], operation: Operation) -> UserStream:
    outputs = OperationIterator(NativeIterator(parent), operation, keeps_keys=_keys_survive(parent))
    return UserStream(outputs, gives_records=True)


def apply_operation(records: IterDataset[Any], operation: Any) -> IterDataset[Any]:
    if (
        isinstance(operation, _NativeOperation)
        and type(operation).__call__ is _NativeOperation.__call__
    ):
        return operation._apply_to(records)
    if isinstance(operation, transforms.FlatMap):
        fan_out = getattr(operation, "max_fan_out", None) or 1
        return IterStage("flat_map", records, transform=operation, fan_out=fan_out)
    if isinstance(operation, transforms.Batch):
        return records.apply(operation)
    if (kind := kind_of(operation)) is not None:
        return _RecordStep(records, kind, operation, keeps_keys=True)
    if not callable(operation):
        raise WrongTypeError(
            f"DataLoader: {operation!r} is neither a transform nor a function of records"
        )
    return IterStage(
        "python_stream", records, open=functools.partial(_open_operation, records, operation)
    )
