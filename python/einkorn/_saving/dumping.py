"""From datasets to the tree that a saved pipeline holds, by the types of their parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from einkorn import _core, errors, samplers, transforms
from einkorn._base.arguments import plain
from einkorn._core import Holds
from einkorn._dataset.iter_dataset import shard_arguments
from einkorn._dataset.map_dataset import read_arguments
from einkorn._engine.chunked_arrays import is_chunked, lower_array, map_arrays
from einkorn._engine.graph import Dataset
from einkorn._engine.native_transform import is_native
from einkorn._engine.stage import Stage
from einkorn._engine.steps import Step, kind_of, name_of
from einkorn._loader.data_loader import DataLoader
from einkorn._loader.operations import BatchOperation
from einkorn._saving.registered import describe_registered
from einkorn.ops._holders import Holder
from einkorn.sharding import NoSharding

Tree = dict[str, Any]
[LOADER] = _core.other_definitions()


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
            tree = {
                "data_loader": dumper.arguments(LOADER.parameters, _loader_arguments(thing, dumper))
            }
        elif kind_of(thing) is not None or callable(thing):
            tree = {"transform": dumper.transform(thing)}
        else:
            hint = "; put a list of transforms in ops.Compose" * isinstance(thing, list | tuple)
            raise errors.WrongTypeError(
                f"expected a dataset or a transform, not {type(thing).__name__}{hint}"
            )
        dumper.check_all_were_used()
        return _core.write_saved(tree)
    except errors.Error as error:
        raise type(error)(f"dumps: {error}") from None


def _is_ours(thing: Any) -> bool:
    """A user's subclass may do anything."""
    return type(thing).__module__.startswith("einkorn.")


def _unsaved_argument(thing: Any) -> str | None:
    unsaved = (it.name for it in thing._definition.parameters if it.holds is Holds.unsaved)
    return next((name for name in unsaved if thing._arguments[name] is not None), None)


def _stored_array(array: Any) -> Tree | None:
    described: Tree | None = _core.describe_array(lower_array(array)) if is_chunked(array) else None
    return described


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

    def arguments(self, parameters: list[_core.Parameter], values: Mapping[str, Any]) -> Tree:
        saved = (it for it in parameters if not it.is_internal and it.holds is not Holds.unsaved)
        return {it.name: self._argument(it, values[it.name]) for it in saved if it.name in values}

    def _argument(self, parameter: _core.Parameter, value: Any) -> Any:
        match None if value is None else parameter.holds:
            case Holds.transform | Holds.callback:
                return self.transform(value.transform if isinstance(value, Step) else value)
            case Holds.source:
                return self._source(value)
            case Holds.dataset:
                return self.chain(value)
            case Holds.datasets if not isinstance(value, list | tuple):
                raise errors.UnsupportedError("its datasets must be a list or a MapDataset")
            case Holds.datasets:
                return list(map(self.chain, value))
            case Holds.arrays:
                return {name: self._array(name, array) for name, array in value.items()}
            case Holds.placeholder:
                return self.placeholder(value, parameter.detail)
            case Holds.indices:
                return value.tolist()
            case Holds.keywords if isinstance(value, list):
                return [self.arguments(parameter.members, item) for item in value]
            case Holds.keywords:
                return self.arguments(parameter.members, value)
        return value

    def transform(self, transform: Any) -> Tree:
        if (registered := describe_registered(transform)) is not None:
            return registered
        if isinstance(transform, Holder):
            return {"op": transform._name, **transform._arguments_with(self.transform)}
        if is_native(transform):
            return {"op": transform._definition_name, **transform._arguments}
        raise errors.UnsupportedError(
            f"{name_of(transform)} is Python code with no name; give it one with "
            "einkorn.register_transform"
        )

    def _array(self, name: str, array: Any) -> Tree:
        stored = None if self.is_named(array) else _stored_array(array)
        return stored or {"placeholder": self.placeholder(array, name)}

    def _source(self, source: Any) -> Tree:
        """One that files do not hold all of is a placeholder."""
        is_defined = _is_ours(source) and bool(getattr(source, "_definition_name", None))
        if is_defined and not self.is_named(source) and _unsaved_argument(source) is None:
            values, leaves = dict(source._arguments), dict[str, Tree | None]()
            arrays = values.pop("arrays", None)
            tree = self.arguments(source._definition.parameters, values)
            if arrays is not None:
                tree["arrays"] = map_arrays(
                    lambda name, it: leaves.setdefault(name, _stored_array(it)), arrays
                )
            if None not in leaves.values():
                return {"type": source._definition_name, **tree}
        return {"placeholder": self.placeholder(source)}

    def chain(self, last: Any) -> list[Tree]:
        datasets = [last]
        while self._has_a_stage_before(datasets[-1]):
            datasets.append(datasets[-1]._parent)
        return [
            self._stage(dataset) | {"stream": not dataset._is_random_access}
            for dataset in reversed(datasets)
        ]

    def _has_a_stage_before(self, dataset: Any) -> bool:
        joins = isinstance(dataset, Stage) and dataset._definition.joins
        return len(dataset._parents) == 1 and not joins and not self.is_named(dataset)

    def _stage(self, dataset: Any) -> Tree:
        is_own = (
            isinstance(dataset, Stage) and _is_ours(dataset) and not dataset._definition.is_internal
        )
        unsaved = _unsaved_argument(dataset) if is_own else None
        if self.is_named(dataset) or (not dataset._parents and (unsaved or not is_own)):
            return {"stage": "placeholder", "name": self.placeholder(dataset)}
        try:
            if not is_own:
                raise errors.UnsupportedError("it is Python code; add it after loading")
            if unsaved:
                raise errors.InvalidArgumentError(
                    f"{dataset._stage}: no file can hold {dataset._arguments[unsaved]}"
                )
            return self._own_stage(dataset)
        except errors.Error as error:
            if str(error).startswith("the stage "):
                raise
            name = dataset if is_own else type(dataset).__name__
            raise type(error)(f"the stage {name} cannot be saved: {error}") from None

    def _own_stage(self, stage: Stage) -> Tree:
        numbers = stage._arguments.get("source")
        if type(numbers) is range and not self.is_named(numbers):
            return {
                "stage": "range",
                "start": numbers.start,
                "stop": numbers.stop,
                "step": numbers.step,
            }
        tree = self.arguments(stage._definition.parameters, stage._arguments)
        if stage._definition.joins:
            tree["datasets"] = list(map(self.chain, stage._parents))
        return {"stage": stage._stage, **tree}


def _sampler_arguments(sampler: Any, dumper: _Dumper) -> Tree:
    kind = type(sampler)
    if dumper.is_named(sampler) or kind not in (samplers.IndexSampler, samplers.SequentialSampler):
        return {"placeholder": sampler}
    shards, seed = sampler._shard_options, sampler._seed
    tree = {
        "type": kind.__name__,
        "num_records": sampler._num_records,
        "shard_options": None if isinstance(shards, NoSharding) else shard_arguments(shards),
        "seed": str(seed) if seed is not None and seed >= 2**63 else seed,
    }
    if kind is samplers.IndexSampler:
        tree |= {"shuffle": bool(sampler._shuffle), "num_epochs": sampler._num_epochs}
    return dict(plain(tree))


def _operation_arguments(operation: Any) -> Tree:
    if type(operation) not in (transforms.Batch, BatchOperation):
        return {"transform": operation}
    batch = {
        "batch_size": int(operation.batch_size),
        "drop_remainder": bool(operation.drop_remainder),
    }
    return batch | ({} if operation.batch_fn is None else {"batch_fn": operation.batch_fn})


def _loader_arguments(loader: DataLoader, dumper: _Dumper) -> Tree:
    workers = loader.multiprocessing_options
    return {
        "source": loader._data_source,
        "sampler": _sampler_arguments(loader._sampler, dumper),
        "operations": list(map(_operation_arguments, loader._operations)),
        "shard_options": plain(shard_arguments(loader._shard_options)),
        "read_options": read_arguments(loader._read_options),
        "worker_count": int(workers.num_workers),
        "worker_buffer_size": int(workers.per_worker_buffer_size),
        "allow_accelerators": bool(workers.allow_accelerators),
    }
