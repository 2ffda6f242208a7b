"""The names that Grain keeps in its `experimental` module. Here they are as stable as the rest."""

from einkorn._base.options import DatasetOptions, ExecutionTrackingMode
from einkorn._base.random import RngPool, index_shuffle
from einkorn._dataset.elastic import ElasticIterator
from einkorn._dataset.file_streams import (
    JsonLinesIterDataset,
    ParquetIterDataset,
    TFRecordIterDataset,
    WebDatasetIterDataset,
)
from einkorn._dataset.interleave import InterleaveIterDataset
from einkorn._dataset.packing import (
    BestFitPackIterDataset,
    BOSHandling,
    ConcatThenSplitIterDataset,
    FirstFitPackIterDataset,
)
from einkorn._dataset.positions import get_next_index, set_next_index
from einkorn._dataset.resume_check import assert_equal_output_after_checkpoint
from einkorn._dataset.stage_classes import (
    CacheIterDataset,
    FlatMapIterDataset,
    FlatMapMapDataset,
    HFIterableDatasetProtocol,
    HFIterDataset,
    LimitIterDataset,
    RebatchIterDataset,
    RepeatIterDataset,
    ThreadPrefetchDatasetIterator,
    ThreadPrefetchIterDataset,
    WindowShuffleIterDataset,
    WindowShuffleMapDataset,
    WithOptionsIterDataset,
    ZipIterDataset,
    ZipMapDataset,
    device_put,
    multithread_prefetch,
)
from einkorn._dataset.tuning import PerformanceConfig, pick_performance_config
from einkorn._elements.batching import batch_and_pad
from einkorn._elements.specs import ShapeDtypeStruct, ShapeDtypeStructProtocol, get_element_spec
from einkorn._engine.steps import apply_transformations
from einkorn._loader.operations import PackAndBatchOperation
from einkorn.transforms import FlatMap as FlatMapTransform
from einkorn.transforms import MapWithIndex as MapWithIndexTransform

__all__ = [
    "BOSHandling",
    "BestFitPackIterDataset",
    "CacheIterDataset",
    "ConcatThenSplitIterDataset",
    "DatasetOptions",
    "ElasticIterator",
    "ExecutionTrackingMode",
    "FirstFitPackIterDataset",
    "FlatMapIterDataset",
    "FlatMapMapDataset",
    "FlatMapTransform",
    "HFIterDataset",
    "HFIterableDatasetProtocol",
    "InterleaveIterDataset",
    "JsonLinesIterDataset",
    "LimitIterDataset",
    "MapWithIndexTransform",
    "PackAndBatchOperation",
    "ParquetIterDataset",
    "PerformanceConfig",
    "RebatchIterDataset",
    "RepeatIterDataset",
    "RngPool",
    "ShapeDtypeStruct",
    "ShapeDtypeStructProtocol",
    "TFRecordIterDataset",
    "ThreadPrefetchDatasetIterator",
    "ThreadPrefetchIterDataset",
    "WebDatasetIterDataset",
    "WindowShuffleIterDataset",
    "WindowShuffleMapDataset",
    "WithOptionsIterDataset",
    "ZipIterDataset",
    "ZipMapDataset",
    "apply_transformations",
    "assert_equal_output_after_checkpoint",
    "batch_and_pad",
    "device_put",
    "get_element_spec",
    "get_next_index",
    "index_shuffle",
    "multithread_prefetch",
    "pick_performance_config",
    "set_next_index",
]
