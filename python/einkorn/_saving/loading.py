"""From the tree that C++ has read and checked to datasets. A parameter's type says how it loads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from einkorn import _core, errors, ops, samplers, transforms
from einkorn import sources as source_classes
from einkorn._base.options import ReadOptions
from einkorn._core import Holds

# These register the builders of their stages.
from einkorn._dataset import file_streams, interleave  # noqa: F401
from einkorn._dataset.iter_dataset import IterDataset, IterStage
from einkorn._dataset.map_dataset import MapDataset, MapStage
from einkorn._engine.defined import DEFINITIONS as OPS_AND_SOURCES
from einkorn._engine.stage import DEFINITIONS as STAGES
from einkorn._loader.data_loader import DataLoader
from einkorn._saving.registered import make_registered
from einkorn.ops._plugins import PREFIX, plugin_classes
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
            result = loader.transform(tree["transform"])
        loader.check_all_were_used()
    except errors.Error as error:
        raise type(error)(f"loads: {error}") from error.__cause__
    return result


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

    def _stage(self, parent: Any, stage: Tree) -> Any:
        name, is_stream = stage.pop("stage"), stage.pop("stream")
        if name == "placeholder":
            dataset, kind = self._bind(stage["name"]), IterDataset if is_stream else MapDataset
            if not isinstance(dataset, kind):
                raise errors.WrongTypeError(f"sources[{stage['name']!r}] must be a {kind.__name__}")
            return dataset
        definition = STAGES[name, is_stream]
        parents = [] if parent is None else [parent]
        if definition.joins:
            parents = list(map(self.chain, stage.pop("datasets")))
        arguments = self._arguments(definition.parameters, stage)
        dataset = (IterStage if is_stream else MapStage)(name, parents, **arguments)
        # A wrong value is refused now, while its place is known.
        dataset._lower()
        return dataset

    def _arguments(self, parameters: list[_core.Parameter], tree: Tree) -> Tree:
        return {it.name: self._argument(it, tree[it.name]) for it in parameters if it.name in tree}

    def _argument(self, parameter: _core.Parameter, value: Any) -> Any:
        match None if value is None else parameter.holds:
            case Holds.transform | Holds.callback:
                return self.transform(value)
            case Holds.transforms if parameter.detail == "named":
                return {name: self.transform(member) for name, member in value.items()}
            case Holds.transforms:
                return list(map(self.transform, value))
            case Holds.source:
                return self._source(value)
            case Holds.dataset:
                return self.chain(value)
            case Holds.datasets:
                return list(map(self.chain, value))
            case Holds.arrays:
                return self._arrays(value)
            case Holds.placeholder:
                return self._bind(value)
            case Holds.wide_seed:
                return int(value)
            case Holds.keywords if isinstance(value, list):
                return [self._arguments(parameter.members, item) for item in value]
            case Holds.keywords:
                return self._arguments(parameter.members, value)
        return value

    def _call(self, module: Any, name: str, tree: Tree) -> Any:
        parameters = OPS_AND_SOURCES[name].parameters
        arguments = self._arguments(parameters, tree)
        # A file cannot have the name that RandomApply gives its first parameter, which is "op".
        by_place = (it for it in parameters if it.is_variadic or it.holds is Holds.transform)
        unnamed = [arguments.pop(it.name) for it in by_place]
        return getattr(module, name)(*unnamed, **arguments)

    def transform(self, tree: Tree) -> Any:
        if "python" in tree:
            return make_registered(tree["python"], tree["parameters"])
        if (name := tree.pop("op")) in OPS_AND_SOURCES:
            return self._call(ops, name, tree)
        if (name := name.removeprefix(PREFIX)) not in plugin_classes:
            raise errors.UnsupportedError(f"load the plug-in of {name} with einkorn.load_plugin")
        return plugin_classes[name](**tree)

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
            self._sources[key] = self._call(source_classes, tree["type"], tree)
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

    def data_loader(self, tree: Tree) -> DataLoader:
        [definition] = _core.other_definitions()
        try:
            return _data_loader(**self._arguments(definition.parameters, tree))
        except errors.Error as error:
            raise type(error)(f"data_loader: {error}") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.InvalidArgumentError(f"data_loader: {error}") from error


def _sampler(
    placeholder: Any = None, type: Any = None, shard_options: Any = None, **keywords: Any
) -> Any:
    if placeholder is not None and type is None:
        return placeholder
    if type not in _SAMPLERS:
        raise errors.InvalidArgumentError(
            f"the sampler must be a placeholder, or have a type among {_SAMPLERS}"
        )
    shards = NoSharding() if shard_options is None else ShardOptions(**shard_options)
    return getattr(samplers, type)(**keywords, shard_options=shards)


def _operation(transform: Any = None, **batch: Any) -> Any:
    if transform is not None and batch:
        raise errors.InvalidArgumentError(f"an operation has both a transform and {list(batch)}")
    return transforms.Batch(**batch) if transform is None else transform


def _data_loader(
    source: Any,
    sampler: Tree,
    operations: list[Tree],
    shard_options: Any,
    read_options: Any,
    **keywords: Any,
) -> DataLoader:
    return DataLoader(
        data_source=source,
        sampler=_sampler(**sampler),
        operations=[_operation(**operation) for operation in operations],
        shard_options=None if shard_options is None else ShardOptions(**shard_options),
        read_options=None if read_options is None else ReadOptions(**read_options),
        **keywords,
    )
