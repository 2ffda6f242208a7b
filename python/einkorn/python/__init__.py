"""Grain's older, flat namespace: `import einkorn.python as grain`."""

from typing import Any

import einkorn
from einkorn import (
    DatasetIterator,
    IterDataset,
    MapDataset,
    MultiprocessingOptions,
    ReadOptions,
    Record,
    RecordMetadata,
    config,
)
from einkorn._loader.data_loader import DataLoader, load
from einkorn._loader.data_loader import DataLoaderIterator as PyGrainDatasetIterator
from einkorn._loader.operations import (
    BatchOperation,
    FilterOperation,
    MapOperation,
    Operation,
    RandomMapOperation,
)
from einkorn.checkpoint import CheckpointHandler as PyGrainCheckpointHandler
from einkorn.constants import DATASET_INDEX, EPOCH, INDEX, META_FEATURES, RECORD, RECORD_KEY, SEED
from einkorn.multiprocessing import SharedMemoryArray
from einkorn.python import experimental
from einkorn.samplers import IndexSampler, Sampler, SequentialSampler
from einkorn.sharding import NoSharding, ShardByJaxProcess, ShardOptions
from einkorn.sources import ArrayRecordDataSource, RandomAccessDataSource, RangeDataSource
from einkorn.sources import SharedMemoryDataSource as InMemoryDataSource
from einkorn.transforms import Batch, DatasetSelectionMap, Transformation, Transformations
from einkorn.transforms import Filter as FilterTransform
from einkorn.transforms import Map as MapTransform
from einkorn.transforms import MapWithIndex as MapWithIndexTransform
from einkorn.transforms import RandomMap as RandomMapTransform

__all__ = [
    "DATASET_INDEX",
    "EPOCH",
    "INDEX",
    "META_FEATURES",
    "RECORD",
    "RECORD_KEY",
    "SEED",
    "ArrayRecordDataSource",
    "Batch",
    "BatchOperation",
    "DataLoader",
    "DatasetIterator",
    "DatasetSelectionMap",
    "FilterOperation",
    "FilterTransform",
    "InMemoryDataSource",
    "IndexSampler",
    "IterDataset",
    "MapDataset",
    "MapOperation",
    "MapTransform",
    "MapWithIndexTransform",
    "MultiprocessingOptions",
    "NoSharding",
    "Operation",
    "PyGrainCheckpointHandler",
    "PyGrainDatasetIterator",
    "RandomAccessDataSource",
    "RandomMapOperation",
    "RandomMapTransform",
    "RangeDataSource",
    "ReadOptions",
    "Record",
    "RecordMetadata",
    "Sampler",
    "SequentialSampler",
    "ShardByJaxProcess",
    "ShardOptions",
    "SharedMemoryArray",
    "Transformation",
    "Transformations",
    "config",
    "experimental",
    "load",
]


def __getattr__(name: str) -> Any:
    if name in ("PyGrainCheckpointSave", "PyGrainCheckpointRestore"):
        return getattr(einkorn.checkpoint, name.removeprefix("PyGrain"))
    # What einkorn adds, such as `ops`, is here too.
    if name in einkorn.__all__:
        return getattr(einkorn, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
