"""From the tree that C++ has read and checked to datasets."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from einkorn import _core, errors, ops, samplers, transforms
from einkorn import experimental as more
from einkorn import sources as source_classes
from einkorn._base.options import DatasetOptions, MultiprocessingOptions, ReadOptions
from einkorn._dataset.devices import DevicePutIterDataset, TorchIterDataset
from einkorn._dataset.iter_dataset import IterDataset
from einkorn._dataset.iterables import IterableIterDataset
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.map_stages import SplitMapDataset
from einkorn._dataset.patches import patches
from einkorn._engine.graph import Lowerable
from einkorn._loader.data_loader import DataLoader
from einkorn._saving.registered import make_registered
from einkorn.ops._plugins import plugin_classes
from einkorn.sharding import NoSharding, ShardOptions

Tree = dict[str, Any]
_Path = str | os.PathLike[str]
_SAMPLERS = ("IndexSampler", "SequentialSampler")


def loads(
    text: str | bytes,
    sources: Mapping[str, Any] | None = None,
    *,
    paths: Mapping[_Path, _Path] | None = None,
) -> Any:
    """Returns what `dumps` saved. It runs no code that the text names.

    `sources` gives what each placeholder stands for. With `paths`, a saved path that begins with a
    key begins with its value instead.

    >>> import einkorn as ek
    >>> text = ek.dumps(ek.MapDataset.source([1, 2, 3]).batch(2))
    >>> list(ek.loads(text, sources={"source": [7, 8, 9]}))
    [array([7, 8]), array([9])]
    """
    if not isinstance(text, str | bytes):
        raise errors.WrongTypeError(f"loads: expected a file's text, not {type(text).__name__}")
    if not isinstance(sources, Mapping | None) or not isinstance(paths, Mapping | None):
        raise errors.WrongTypeError('loads: sources and paths must be dicts, like {"source": data}')
    moves = [(os.fsencode(old), os.fsencode(new)) for old, new in (paths or {}).items()]
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    try:
        tree, loader = _core.read_saved(data, moves), _Loader(sources or {})
        if "dataset" in tree:
            result = loader.chain(tree["dataset"])
        elif "data_loader" in tree:
            result = loader.data_loader(tree["data_loader"])
        else:
            result = _transform(tree["transform"])
        loader.check_all_were_used()
    except errors.Error as error:
        raise type(error)(f"loads: {error}") from error.__cause__
    return result


def _transform(tree: Tree) -> Any:
    if "python" in tree:
        return make_registered(tree["python"], tree["parameters"])
    name = tree.pop("op")
    if name == "Compose":
        return ops.Compose(map(_transform, tree["transforms"]))
    if name == "Select":
        return ops.Select(*tree["keys"])
    kind = getattr(ops, name) if name in ops.__all__ else plugin_classes.get(name)
    if kind is None:
        raise errors.UnsupportedError(f"load the plug-in of {name} with einkorn.load_plugin")
    return kind(**tree)


class _Loader:
    def __init__(self, bound: Mapping[str, Any]) -> None:
        self._bound = bound
        self._used: set[str] = set()
        # A source that is read in several places is opened once, and has one cache.
        self._sources: dict[str, Any] = {}
        self._has_placed_error = False

    def check_all_were_used(self) -> None:
        if unused := [name for name in self._bound if name not in self._used]:
            raise errors.InvalidArgumentError(f"the file has no placeholder {unused[0]!r}")

    def chain(self, stages: list[Tree]) -> Any:
        dataset = None
        for stage in stages:
            place = stage.pop("place")
            try:
                dataset = self._stage(dataset, stage)
            except (errors.Error, TypeError, ValueError, OverflowError) as error:
                if self._has_placed_error:
                    raise
                self._has_placed_error = True
                kind = (
                    type(error) if isinstance(error, errors.Error) else errors.InvalidArgumentError
                )
                raise kind(f"{place}: {error}") from error
        return dataset

    def data_loader(self, tree: Tree) -> DataLoader:
        """C++ has checked only its source and its transforms."""
        try:
            return _data_loader(self._sampler(tree.pop("sampler", None)), **self._keywords(tree))
        except errors.Error as error:
            raise type(error)(f"data_loader: {error}") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.InvalidArgumentError(f"data_loader: {error}") from error

    def _sampler(self, tree: Any) -> Any:
        if isinstance(tree, dict) and list(tree) == ["placeholder"]:
            return self._bind(tree["placeholder"])
        if not isinstance(tree, dict) or tree.get("type") not in _SAMPLERS:
            raise errors.InvalidArgumentError(
                f"the sampler must be a placeholder, or have a type among {_SAMPLERS}"
            )
        kind, shards = getattr(samplers, tree.pop("type")), tree.pop("shard_options", None)
        seed = self._parameter("seed", tree.pop("seed", None))
        return kind(
            **tree, seed=seed, shard_options=ShardOptions(**shards) if shards else NoSharding()
        )

    def _keywords(self, tree: Tree) -> Tree:
        return {key: self._parameter(key, value) for key, value in tree.items()}

    def _stage(self, parent: Any, stage: Tree) -> Any:
        name, is_stream = stage.pop("stage"), stage.pop("stream")
        if name == "placeholder":
            dataset, kind = self._bind(stage["name"]), IterDataset if is_stream else MapDataset
            if not isinstance(dataset, kind):
                raise errors.WrongTypeError(f"sources[{stage['name']!r}] must be a {kind.__name__}")
            return dataset
        make = (_STREAM_STAGES if is_stream else _MAP_STAGES)[name]
        keywords = self._keywords(stage)
        dataset = make(**keywords) if parent is None else make(parent, **keywords)
        # A wrong value is refused now, while its place is known.
        if isinstance(dataset, Lowerable):
            dataset._lower()
        return dataset

    def _parameter(self, key: str, value: Any) -> Any:
        """As in C++, a parameter's name says what it holds."""
        if value is None:
            return None
        match key:
            case "transform" | "batch_fn" | "selection_map" | "worker_init_fn":
                return _transform(value)
            case "datasets":
                return list(map(self.chain, value))
            case "dataset_of_datasets":
                return self.chain(value)
            case "operations":
                return [_operation(**self._keywords(operation)) for operation in value]
            case "placeholder":
                return self._bind(value)
            case "source":
                return self._source(value)
            case "arrays":
                return self._arrays(value)
            case "seed":
                return int(value)
        return value

    def _bind(self, name: str) -> Any:
        if name not in self._bound:
            raise errors.MissingKeyError(
                f"the placeholder {name!r} is not bound; pass sources={{{name!r}: ...}}"
            )
        self._used.add(name)
        return self._bound[name]

    def _source(self, tree: Tree) -> Any:
        if "placeholder" in tree:
            return self._bind(tree["placeholder"])
        if (key := repr(tree)) not in self._sources:
            kind = getattr(source_classes, tree.pop("type"))
            self._sources[key] = kind(**self._keywords(tree))
        return self._sources[key]

    def _arrays(self, tree: Any) -> Any:
        if not isinstance(tree, dict):
            return tuple(map(self._arrays, tree))
        if not any(isinstance(value, str | bytes) for value in tree.values()):
            return {key: self._arrays(child) for key, child in tree.items()}
        if "placeholder" in tree:
            return self._bind(tree["placeholder"])
        from einkorn.arrays import TensorStore

        return TensorStore(_core.open_described_array(tree))


def _operation(transform: Any = None, **batch: Any) -> Any:
    if transform is not None and batch:
        raise errors.InvalidArgumentError(f"an operation has both a transform and {list(batch)}")
    return transforms.Batch(**batch) if transform is None else transform


def _data_loader(
    sampler: Any, source: Any, shard_options: Any = None, read_options: Any = None, **keywords: Any
) -> DataLoader:
    return DataLoader(
        data_source=source,
        sampler=sampler,
        shard_options=None if shard_options is None else ShardOptions(**shard_options),
        read_options=None if read_options is None else ReadOptions(**read_options),
        **keywords,
    )


def _listed(value: Any) -> Any:
    """A file may have a lone item in place of a list."""
    return value if isinstance(value, list | tuple) else [value]


def _sharded(source: Any, shards: list[list[int]]) -> Any:
    for index, count in shards:
        source.set_slice(slice(index, None, count))
    return source


def _iterable(placeholder: Any, hugging_face: bool, shards: list[list[int]]) -> Any:
    return _sharded(
        (more.HFIterDataset if hugging_face else IterableIterDataset)(placeholder), shards
    )


def _parquet(paths: Any, read_options: Tree, shards: list[list[int]], **keywords: Any) -> Any:
    return _sharded(more.ParquetIterDataset(paths, **keywords, **read_options), shards)


def _mix_streams(datasets: list[Any], weights: Any, names: Any) -> Any:
    weights, names = _listed(weights) or None, _listed(names)
    if not names:
        return IterDataset.mix(datasets, weights)
    shares = weights and dict(zip(names, weights, strict=True))
    return IterDataset.mix(dict(zip(names, datasets, strict=True)), shares)


def _interleave(dataset_of_datasets: Any, datasets: Any = None, **keywords: Any) -> Any:
    inputs = datasets if dataset_of_datasets is None else dataset_of_datasets
    return more.InterleaveIterDataset(inputs, **keywords)


def _pack(packer: Any, parent: Any, meta_features: Any, **keywords: Any) -> Any:
    if "bos_features" in keywords and keywords["bos_token_id"] is not None:
        keywords["bos_handling"] = more.BOSHandling.REPLACE_FIRST_TOKEN_WITH_BOS
        keywords["bos_features"] = _listed(keywords["bos_features"])
    return packer(parent, meta_features=_listed(meta_features), **keywords)


def _methods(kind: type, *names: str) -> dict[str, Callable[..., Any]]:
    shared = "map", "map_with_index", "random_map", "filter", "flat_map", "ignore_errors", "batch"
    return {name: getattr(kind, name) for name in (*shared, "seed", "repeat", *names)}


# Each takes the parent, unless it is a first stage, and then the saved parameters as keywords.
_MAP_STAGES: dict[str, Callable[..., Any]] = {
    **_methods(MapDataset, "source", "range", "concatenate", "select_from_datasets"),
    **_methods(MapDataset, "shuffle", "block_shuffle"),
    "gather": lambda parent, indices: parent.slice(_listed(indices)),
    "mix": lambda datasets, weights: MapDataset.mix(datasets, _listed(weights) or None),
    "patches": patches,
    "shard": lambda parent, **options: parent.shard(ShardOptions(**options)),
    "slice": lambda parent, start, stop, step, wrap_around: parent.slice(
        slice(start, stop, step), wrap_around
    ),
    "split": lambda parent, fractions, **keywords: SplitMapDataset(
        parent, tuple(_listed(fractions)), **keywords
    ),
    "window_shuffle": more.WindowShuffleMapDataset,
    "zip": lambda datasets: more.ZipMapDataset(datasets),
}

_STREAM_STAGES: dict[str, Callable[..., Any]] = {
    **_methods(IterDataset, "unbatch"),
    "best_fit_pack": functools.partial(_pack, more.BestFitPackIterDataset),
    "cache": more.CacheIterDataset,
    "concat_then_split": functools.partial(_pack, more.ConcatThenSplitIterDataset),
    "device_put": lambda parent, placeholder: DevicePutIterDataset(parent, placeholder),
    "first_fit_pack": functools.partial(_pack, more.FirstFitPackIterDataset),
    "interleave": _interleave,
    "iterable": _iterable,
    "limit": more.LimitIterDataset,
    "mix": _mix_streams,
    "mp_prefetch": lambda parent, worker_init_fn, **options: IterDataset.mp_prefetch(
        parent, MultiprocessingOptions(**options), worker_init_fn
    ),
    "multithread_prefetch": more.multithread_prefetch,
    "parquet": _parquet,
    "prefetch": more.ThreadPrefetchIterDataset,
    "ray_prefetch": lambda parent, **options: IterDataset.ray_prefetch(
        parent, **{name: value for name, value in options.items() if value is not None}
    ),
    "rebatch": more.RebatchIterDataset,
    "shard": lambda parent, **options: IterDataset.shard(parent, ShardOptions(**options)),
    "tfrecord": lambda paths, shards: _sharded(more.TFRecordIterDataset(paths), shards),
    "to_iter_dataset": lambda parent, allow_nones, **options: parent.to_iter_dataset(
        ReadOptions(**options), allow_nones=allow_nones
    ),
    "to_torch": TorchIterDataset,
    "window_shuffle": more.WindowShuffleIterDataset,
    "with_options": lambda parent, **options: more.WithOptionsIterDataset(
        parent, DatasetOptions(**options)
    ),
    "zip": lambda datasets, strict: more.ZipIterDataset(datasets, strict=strict),
}
