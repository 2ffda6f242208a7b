"""From datasets to the tree that a saved pipeline holds."""

from __future__ import annotations

import dataclasses
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any

from einkorn import _core, errors, ops, samplers, sources, transforms
from einkorn._dataset import (
    devices,
    file_streams,
    iterables,
    map_stages,
    packing,
    prefetch,
    stream_source,
    stream_stages,
)
from einkorn._dataset.interleave import InterleaveIterDataset
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.patches import PatchesMapDataset
from einkorn._engine.graph import Dataset
from einkorn._engine.steps import kind_of, name_of
from einkorn._loader.data_loader import DataLoader
from einkorn._loader.operations import BatchOperation
from einkorn._native_transform import is_native
from einkorn._saving.registered import describe_registered
from einkorn.sharding import NoSharding, ShardOptions
from einkorn.sources._array import map_arrays
from einkorn.sources._chunked import is_chunked, lower_array

Tree = dict[str, Any]


def dumps(dataset_or_transform: Any, sources: Mapping[str, Any] | None = None) -> str:
    """Returns a dataset, a DataLoader or a transform as JSON, which `loads` and the C++ API read.

    A source that is not in files becomes a placeholder, and so does any that is in `sources`, under
    its key. The others are named "source", "source_2" and so on. A Python transform must have been
    given to `register_transform`.

    >>> import einkorn as ek
    >>> print(ek.dumps(ek.MapDataset.source([3, 1, 2]).shuffle(7).map(ek.ops.OneHot(4))), end="")
    {
      "einkorn": 2,
      "dataset": [
        {"stage": "source", "source": {"placeholder": "source"}},
        {"stage": "shuffle", "seed": 7},
        {"stage": "map", "transform": {"op": "OneHot", "depth": 4, "dtype": "float32"}}
      ]
    }
    """
    thing, dumper = dataset_or_transform, _Dumper(sources or {})
    try:
        if isinstance(thing, Dataset):
            tree: Tree = {"dataset": dumper.chain(thing)}
        elif type(thing) is DataLoader:
            tree = {"data_loader": _data_loader(thing, dumper)}
        elif kind_of(thing) is not None or callable(thing):
            tree = {"transform": _transform(thing)}
        else:
            hint = "; put a list of transforms in ops.Compose" * isinstance(thing, list | tuple)
            raise errors.WrongTypeError(
                f"expected a dataset or a transform, not {type(thing).__name__}{hint}"
            )
        dumper.check_all_were_used()
        return _core.write_saved(tree)
    except errors.Error as error:
        raise type(error)(f"dumps: {error}") from None


def _transform(transform: Any) -> Tree | None:
    if transform is None:
        return None
    if (registered := describe_registered(transform)) is not None:
        return registered
    if isinstance(transform, ops.Compose):
        return {"op": "Compose", "transforms": list(map(_transform, transform._transforms))}
    if is_native(transform):
        described: Tree = _core.describe_op(transform._native)
        return described
    raise errors.UnsupportedError(
        f"{name_of(transform)} is Python code with no name; give it one with "
        "einkorn.register_transform"
    )


def _path(path: str | bytes) -> str | bytes:
    """As bytes if it is not Unicode."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        return os.fsencode(path)


def _seed(seed: int) -> int | str:
    """JSON's readers cannot be trusted with larger integers."""
    return operator.index(seed) if seed < 2**63 else str(seed)


def _stored_array(array: Any) -> Tree | None:
    described: Tree | None = _core.describe_array(lower_array(array)) if is_chunked(array) else None
    return described


def _array_source(source: Any) -> Tree | None:
    leaves = {name: _stored_array(array) for name, array in source._named_arrays().items()}
    if None in leaves.values():
        return None
    arrays = map_arrays(lambda name, _: leaves[name], source._arrays)
    return {"arrays": arrays, "cache_bytes": source._cache_bytes}


def _parquet_source(source: Any) -> Tree | None:
    if source._filesystem is not None:
        return None
    return {
        "paths": list(map(_path, source._paths)),
        "columns": source._columns,
        "cache_bytes": source._cache_bytes,
        "read_options": source._read_options,
        "partition_columns": source._partition_columns,
    }


# Each gives the source's keywords, or None if files do not hold all of it.
_SOURCES: dict[type, Callable[[Any], Tree | None]] = {
    sources.ArrayDataSource: _array_source,
    sources.ArrayRecordDataSource: lambda s: {
        "paths": [_path(path + (f"[{cut[0]}:{cut[1]}]" if cut else "")) for path, cut in s._files]
    },
    sources.ParquetDataSource: _parquet_source,
    sources.RangeDataSource: lambda s: {"start": s._start, "stop": s._stop, "step": s._step},
    sources.TFDSDataSource: lambda s: {
        "directory": _path(s._directory),
        "split": s._split,
        "decode_images": s._decode_images,
        "raw_features": s._raw_features,
        "index_dir": _path(s._index_dir) or None,
    },
    sources.TFRecordDataSource: lambda s: {
        "paths": list(map(_path, s._paths)),
        "index_dir": _path(s._index_dir) or None,
    },
}


class _Dumper:
    def __init__(self, named: Mapping[str, Any]) -> None:
        self._given = dict(named)
        self._used: dict[str, Any] = {}

    def check_all_were_used(self) -> None:
        if unused := [name for name in self._given if name not in self._used]:
            raise errors.InvalidArgumentError(f"the pipeline does not read sources[{unused[0]!r}]")

    def is_named(self, thing: Any) -> bool:
        return any(thing is given for given in self._given.values())

    def placeholder(self, thing: Any, stem: str = "source") -> str:
        taken = self._given | self._used
        name = next((name for name, known in taken.items() if known is thing), None)
        if name is None:
            names = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2)))
            name = next(name for name in names if name not in taken)
        self._used[name] = thing
        return name

    def chain(self, last: Any) -> list[Tree]:
        datasets = [last]
        while self._has_a_stage_before(datasets[-1]):
            datasets.append(datasets[-1]._parent)
        return [self._stage(dataset) for dataset in reversed(datasets)]

    def _has_a_stage_before(self, dataset: Any) -> bool:
        return len(dataset._parents) == 1 and not (
            type(dataset) in _JOINS or self.is_named(dataset)
        )

    def _stage(self, dataset: Any) -> Tree:
        kind = type(dataset)
        try:
            if self.is_named(dataset) or not (kind in _STAGES or dataset._parents):
                stage: Tree = {"stage": "placeholder", "name": self.placeholder(dataset)}
            elif kind in _STAGES:
                stage = _STAGES[kind](dataset, self)
            else:
                raise errors.UnsupportedError("it is Python code; add it after loading")
        except errors.Error as error:
            if str(error).startswith("the stage "):
                raise
            name = dataset if kind in _STAGES else kind.__name__
            raise type(error)(f"the stage {name} cannot be saved: {error}") from None
        if kind in _JOINS and stage["stage"] != "placeholder":
            stage["datasets"] = list(map(self.chain, dataset._parents))
        return stage | {"stream": not isinstance(dataset, MapDataset)}


def _source_of(source: Any, dumper: _Dumper) -> Tree:
    describe = None if dumper.is_named(source) else _SOURCES.get(type(source))
    if keywords := describe and describe(source):
        return {"type": type(source).__name__, **keywords}
    return {"placeholder": dumper.placeholder(source)}


def _source(ds: Any, dumper: _Dumper) -> Tree:
    source = ds._source
    if type(source) is range and not dumper.is_named(source):
        return {"stage": "range", "start": source.start, "stop": source.stop, "step": source.step}
    return {"stage": "source", "source": _source_of(source, dumper)}


def _without_nones(tree: Tree) -> Tree:
    return {key: value for key, value in tree.items() if value is not None}


def _read_options(options: Any) -> Tree:
    return {name: int(value) for name, value in dataclasses.asdict(options).items()}


def _shard_keywords(index: int, count: int, drops: bool) -> Tree:
    return {"shard_index": int(index), "shard_count": int(count), "drop_remainder": bool(drops)}


def _shard_options(options: ShardOptions) -> Tree:
    return _shard_keywords(options.shard_index, options.shard_count, options.drop_remainder)


def _sampler(sampler: Any, dumper: _Dumper) -> Tree:
    kind = type(sampler)
    if dumper.is_named(sampler) or kind not in (samplers.IndexSampler, samplers.SequentialSampler):
        return {"placeholder": dumper.placeholder(sampler, "sampler")}
    shards = sampler._shard_options
    tree = {
        "type": kind.__name__,
        "num_records": sampler._num_records,
        "shard_options": None if isinstance(shards, NoSharding) else _shard_options(shards),
        "seed": sampler._seed and _seed(sampler._seed),
    }
    if kind is samplers.IndexSampler:
        epochs = sampler._num_epochs
        tree |= {"shuffle": bool(sampler._shuffle), "num_epochs": epochs and int(epochs)}
    return _without_nones(tree)


def _operation(operation: Any) -> Tree:
    if type(operation) not in (transforms.Batch, BatchOperation):
        return {"transform": _transform(operation)}
    batch = {
        "batch_size": int(operation.batch_size),
        "drop_remainder": bool(operation.drop_remainder),
        "batch_fn": _transform(operation.batch_fn),
    }
    return _without_nones(batch)


def _data_loader(loader: DataLoader, dumper: _Dumper) -> Tree:
    workers = loader.multiprocessing_options
    return {
        "source": _source_of(loader._data_source, dumper),
        "sampler": _sampler(loader._sampler, dumper),
        "operations": list(map(_operation, loader._operations)),
        "shard_options": _shard_options(loader._shard_options),
        "read_options": _read_options(loader._read_options),
        "worker_count": int(workers.num_workers),
        "worker_buffer_size": int(workers.per_worker_buffer_size),
        "allow_accelerators": bool(workers.allow_accelerators),
    }


def _patches(ds: Any, dumper: _Dumper) -> Tree:
    def leaf(name: str, array: Any) -> Tree:
        stored = None if dumper.is_named(array) else _stored_array(array)
        return stored or {"placeholder": dumper.placeholder(array, name)}

    return {
        "stage": "patches",
        "arrays": {name: leaf(name, array) for name, (array, _) in ds._inputs.items()},
        "axes": {name: axes for name, (_, axes) in ds._inputs.items()},
        "shape": ds._shape,
        "count": ds._count,
        "seed": ds._seed,
        "cache_bytes": ds._cache_bytes,
        "sweeps": ds._sweeps,
    }


def _step(ds: Any, _: _Dumper) -> Tree:
    step = ds._step
    stage = {
        "stage": step.kind,
        "transform": _transform(step.transform),
        "seed": None if step.seed is None else _seed(step.seed),
        "max_fan_out": getattr(ds, "_fan_out", None),
    }
    return _without_nones(stage)


def _batch(ds: Any, _: _Dumper) -> Tree:
    return {
        "stage": "batch",
        "batch_size": ds._batch_size,
        "drop_remainder": ds._drop_remainder,
        "batch_fn": _transform(ds._step and ds._step.transform),
    }


def _slice(ds: Any, _: _Dumper) -> Tree:
    if ds._slice is None:
        return {"stage": "gather", "indices": ds._selection.tolist()}
    bounds = {name: getattr(ds._slice, name) for name in ("start", "stop", "step")}
    most = 2**63 - 1
    given = {
        k: max(-most, min(operator.index(v), most)) for k, v in bounds.items() if v is not None
    }
    return {"stage": "slice", **given, "wrap_around": ds._wrap_around}


def _shard(ds: Any, _: _Dumper) -> Tree:
    return {"stage": "shard", **_shard_keywords(*ds._shard)}


def _shards(ds: Any) -> list[list[int]]:
    return [[int(index), int(count)] for index, count in ds._shards]


def _parquet_stream(ds: Any, dumper: _Dumper) -> Tree:
    if ds._filesystem is not None:
        return {"stage": "placeholder", "name": dumper.placeholder(ds)}
    return {
        "stage": "parquet",
        "paths": list(map(_path, ds._given_paths)),
        "columns": [ds._columns]
        if isinstance(ds._columns, str)
        else ds._columns and list(ds._columns),
        "read_options": ds._options,
        "partition_columns": ds._partition_columns,
        "shards": _shards(ds),
    }


def _iterable(ds: Any, dumper: _Dumper) -> Tree:
    return {
        "stage": "iterable",
        "placeholder": dumper.placeholder(ds._unsharded),
        "hugging_face": isinstance(ds, iterables.HFIterDataset),
        "shards": _shards(ds),
    }


def _interleave(ds: Any, dumper: _Dumper) -> Tree:
    inputs = ds._datasets
    if not isinstance(inputs, MapDataset | list | tuple):
        raise errors.UnsupportedError("its datasets must be a list or a MapDataset")
    return {
        "stage": "interleave",
        "cycle_length": ds._cycle_length,
        "make_iter_buffer_size": ds._opened_ahead,
        "iter_buffer_size": ds._buffer_size,
    } | (
        {"dataset_of_datasets": dumper.chain(inputs)}
        if isinstance(inputs, MapDataset)
        else {"datasets": list(map(dumper.chain, inputs))}
    )


def _to_iter_dataset(ds: Any, _: _Dumper) -> Tree:
    options = _read_options(ds._read_options)
    return {"stage": "to_iter_dataset", **options, "allow_nones": ds._allow_nones}


def _with_options(ds: Any, _: _Dumper) -> Tree:
    options = ds._dataset_options
    given = [name for name in options._given if name.startswith("filter_")]
    return {"stage": "with_options"} | {name: getattr(options, name) for name in given}


def _mp_prefetch(ds: Any, _: _Dumper) -> Tree:
    return {
        "stage": "mp_prefetch",
        "num_workers": int(ds._options.num_workers),
        "per_worker_buffer_size": int(ds._options.per_worker_buffer_size),
        "allow_accelerators": bool(ds._options.allow_accelerators),
        "worker_init_fn": _transform(ds._worker_init_fn),
    }


def _ray_prefetch(ds: Any, _: _Dumper) -> Tree:
    return {
        **ds._actor_options,
        "stage": "ray_prefetch",
        "num_workers": int(ds._options.num_workers),
        "per_worker_buffer_size": int(ds._options.per_worker_buffer_size),
        "worker_init_fn": _transform(ds._worker_init_fn),
        "start_timeout": float(ds._start_timeout),
    }


def _device_put(ds: Any, dumper: _Dumper) -> Tree:
    name = None if ds._device is None else dumper.placeholder(ds._device, "device")
    return {"stage": "device_put", "placeholder": name}


def _bin_packing(ds: Any, _: _Dumper) -> Tree:
    return {
        "stage": "best_fit_pack" if ds._best_fit else "first_fit_pack",
        "length_struct": ds._lengths,
        "num_packing_bins": ds._bins,
        "seed": ds._seed or 0,
        "shuffle_bins": ds._seed is not None,
        "shuffle_bins_group_by_feature": ds._group,
        "meta_features": ds._meta_features,
        "pack_alignment_struct": ds._alignments,
        "padding_struct": ds._paddings,
        "max_sequences_per_bin": ds._most_documents,
    }


def _kept(stage: str, *names: str, **attributes: str) -> Callable[[Any, _Dumper], Tree]:
    """For a stage whose parameters are its attributes, after an underscore or under other names."""
    attributes = {name: f"_{name}" for name in names} | attributes
    return lambda ds, _: {"stage": stage} | {k: getattr(ds, v) for k, v in attributes.items()}


# The stages that begin a chain, and hold their parents as "datasets".
_JOINS: dict[type, Callable[[Any, _Dumper], Tree]] = {
    map_stages.ConcatenateMapDataset: _kept("concatenate"),
    map_stages.MixedMapDataset: _kept("mix", "weights"),
    map_stages.SelectedMapDataset: lambda ds, _: {
        "stage": "select_from_datasets",
        "selection_map": _transform(ds._selection_map),
    },
    map_stages.ZipMapDataset: _kept("zip"),
    stream_stages.MixedIterDataset: _kept("mix", "weights", "names"),
    stream_stages.ZipIterDataset: _kept("zip", "strict"),
}

# By exact class: a subclass may do anything.
_STAGES: dict[type, Callable[[Any, _Dumper], Tree]] = _JOINS | {
    map_stages.BatchMapDataset: _batch,
    map_stages.BlockShuffleMapDataset: _kept("block_shuffle", "seed", "window", "block_size"),
    map_stages.FlatMapMapDataset: _step,
    map_stages.RangeMapDataset: _source,
    map_stages.RepeatMapDataset: _kept("repeat", "num_epochs", "reseed_each_epoch"),
    map_stages.SeedMapDataset: lambda ds, _: {"stage": "seed", "seed": _seed(ds._seed_rng_seed)},
    map_stages.ShardMapDataset: _shard,
    map_stages.ShuffleMapDataset: _kept("shuffle", "seed"),
    map_stages.SliceMapDataset: _slice,
    map_stages.SourceMapDataset: _source,
    map_stages.SplitMapDataset: lambda ds, _: {
        "stage": "split",
        "fractions": list(ds._fractions),
        "part": ds._part,
        "seed": ds._seed,
        "reseed_each_epoch": ds._reseed_each_epoch,
    },
    map_stages.StepMapDataset: _step,
    map_stages.WindowShuffleMapDataset: _kept("window_shuffle", "window_size", "seed"),
    PatchesMapDataset: _patches,
    stream_stages.BatchIterDataset: _batch,
    stream_stages.CacheIterDataset: _kept("cache"),
    stream_stages.FlatMapIterDataset: _step,
    stream_stages.LimitIterDataset: _kept("limit", "count"),
    stream_stages.PrefetchIterDataset: _to_iter_dataset,
    stream_stages.RebatchIterDataset: _kept("rebatch", "batch_size", "drop_remainder"),
    stream_stages.RepeatIterDataset: _kept("repeat", "num_epochs", "reseed_each_epoch"),
    stream_stages.SeedIterDataset: lambda ds, _: {
        "stage": "seed",
        "seed": _seed(ds._seed_rng_seed),
    },
    stream_stages.StepIterDataset: _step,
    stream_stages.UnbatchIterDataset: _kept("unbatch"),
    stream_stages.WindowShuffleIterDataset: _kept(
        "window_shuffle", "window_size", "seed", "reverse"
    ),
    stream_stages.WithOptionsIterDataset: _with_options,
    stream_source.StrideIterDataset: _shard,
    devices.DevicePutIterDataset: _device_put,
    devices.TorchIterDataset: _kept("to_torch", "device", "pin_memory"),
    file_streams.ParquetIterDataset: _parquet_stream,
    file_streams.TFRecordIterDataset: lambda ds, _: {
        "stage": "tfrecord",
        "paths": list(map(_path, ds._paths)),
        "shards": _shards(ds),
    },
    iterables.HFIterDataset: _iterable,
    iterables.IterableIterDataset: _iterable,
    InterleaveIterDataset: _interleave,
    packing.BestFitPackIterDataset: _bin_packing,
    packing.ConcatThenSplitIterDataset: _kept(
        "concat_then_split",
        "meta_features",
        "bos_features",
        "bos_token_id",
        length_struct="_lengths",
        split_full_length_features="_splits_full_length",
    ),
    packing.FirstFitPackIterDataset: _bin_packing,
    prefetch.MultithreadPrefetchIterDataset: _kept(
        "multithread_prefetch", "num_threads", "buffer_size"
    ),
    prefetch.ProcessPrefetchIterDataset: _mp_prefetch,
    prefetch.RayPrefetchIterDataset: _ray_prefetch,
    prefetch.ThreadPrefetchIterDataset: _kept("prefetch", prefetch_buffer_size="_buffer_size"),
}
