"""A dataset of einkorn's own: a stage's name, its checked arguments and its parents.

It is lowered to its native stage once, when that is first needed. The dataset owns every Python
object that the native stage calls, and the native stage refers to them weakly, so the garbage
collector can free a cycle through a running pipeline.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from einkorn import _core
from einkorn._base.arguments import check_arguments, find_paths, parameters_of
from einkorn._core import Holds
from einkorn._engine.chunked_arrays import lower_array
from einkorn._engine.element_specs import infer_element_spec
from einkorn._engine.graph import Dataset
from einkorn._engine.readers import Reader, lower_source
from einkorn._engine.steps import Step
from einkorn._engine.user_stream import UserStream
from einkorn.errors import WrongTypeError

# Returns the native stage, and adds to the list what only that would refer to.
Builder = Callable[["Stage", list[Any]], Any]

DEFINITIONS = {(it.name, it.gives_stream): it for it in _core.stage_definitions()}
_python_builders: dict[str, Builder] = {}


def builds(name: str) -> Callable[[Builder], Builder]:
    """Registers the builder of a stage that has to call Python."""
    return lambda builder: _python_builders.setdefault(name, builder)


class Stage(Dataset):
    """By itself, a stream with none of a dataset's methods, as workers and builders make them."""

    # Whether its class is the one for all stages, and so does not say which this is.
    _is_generic: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls._is_generic = vars(cls).get("_is_generic", False)

    def __init__(self, stage: str, parents: Dataset | Sequence[Any] = (), /, **given: Any) -> None:
        Dataset.__init__(self, parents)
        self._stage = stage
        definition = self._definition
        self._adds_depth = not definition.adds_no_depth
        for parameter in parameters_of(definition):
            value = given.get(parameter.name)
            if parameter.holds is Holds.transform and parameter.detail:
                if value is not None or not parameter.takes_none:
                    given[parameter.name] = Step(parameter.detail, value)
            elif parameter.is_derived:
                # It is kept as an argument, so that copies and pickles never derive it again.
                given[parameter.name] = self._seed_or_default(value, stage.removeprefix("window_"))
        self._arguments = check_arguments(definition, given)
        self._found_paths = find_paths(definition, self._arguments) if definition.is_native else {}
        if stage == "seed" and self._arguments["seed"] is not None:
            self._seed_rng_seed = int(self._arguments["seed"])
        if not definition.is_lazy:
            self._lower()

    @property
    def _definition(self) -> _core.StageDefinition:
        return DEFINITIONS[self._stage, not self._is_random_access]

    @property
    def _source(self) -> Any:
        return self._arguments["source"]

    @property
    def _element_spec(self) -> Any:
        return infer_element_spec(self)

    def _runs_natively(self) -> bool:
        """False for a user's subclass that changes what is read."""
        return True

    def _lower(self) -> Any:
        # The parents come first, without recursion, since a pipeline may be thousands deep.
        waiting = [self]
        while "_einkorn_lowered" not in vars(self):
            stage = waiting[-1]
            builder = _python_builders.get(stage._stage)
            if builder is None and (parents := list(filter(_is_unlowered, stage._parents))):
                waiting += reversed(parents)
            elif "_einkorn_lowered" not in vars(waiting.pop()):
                keep_alive: list[Any] = []
                native = (builder or Stage._build)(stage, keep_alive)
                # If two threads get here, both must use the one that is kept.
                vars(stage).setdefault("_einkorn_lowered", (native, keep_alive))
        return vars(self)["_einkorn_lowered"][0]

    def _lower_parents(self, keep_alive: list[Any]) -> list[Any]:
        lower = lower_map if self._definition.needs_random_access else lower_stream
        return [lower(parent, keep_alive) for parent in self._parents]

    def _build(self, keep_alive: list[Any]) -> Any:
        parents, arguments = self._lower_parents(keep_alive), self._arguments | self._found_paths
        for parameter in parameters_of(self._definition):
            if (value := arguments.get(parameter.name)) is None:
                continue
            if parameter.holds is Holds.transform:
                arguments[parameter.name] = value.lower()
            elif parameter.holds is Holds.source:
                arguments[parameter.name] = lower_source(self, keep_alive)
            elif parameter.holds is Holds.arrays:
                arguments[parameter.name] = {name: lower_array(it) for name, it in value.items()}
        return self._definition.build(arguments, parents, weakref.ref(self))

    def _replace(self, **arguments: Any) -> None:
        """For `set_slice`, which changes a dataset. Iterators may still use the old stage."""
        self._arguments = self._arguments | arguments
        retired = vars(self).setdefault("_einkorn_retired", [])
        retired.append(vars(self).pop("_einkorn_lowered", None))

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if not name.startswith("_einkorn_")
        }

    def __str__(self) -> str:
        kind = "MapDataset" if self._is_random_access else "IterDataset"
        form = self._definition.printed or self._stage.title().replace("_", "") + kind
        values = {k: tuple(v) if isinstance(v, list) else v for k, v in self._arguments.items()}
        if "datasets" in values:
            values["datasets"] = len(inputs_of(self))
        title, bracket, rest = form.format_map(values).partition("(")
        return (title if self._is_generic else type(self).__name__) + bracket + rest

    def __repr__(self) -> str:
        return f"<{self}>"


def _is_unlowered(dataset: Any) -> bool:
    is_native = isinstance(dataset, Stage) and dataset._runs_natively()
    return is_native and "_einkorn_lowered" not in vars(dataset)


def inputs_of(interleave: Stage) -> Any:
    listed = interleave._arguments["datasets"]
    return interleave._arguments["dataset_of_datasets"] if listed is None else listed


def lower_map(dataset: Any, keep_alive: list[Any]) -> _core.MapStage:
    if not (isinstance(dataset, Dataset) and dataset._is_random_access):
        raise WrongTypeError(
            f"expected a MapDataset, but got {type(dataset).__name__}; wrap a source in "
            "MapDataset.source"
        )
    if isinstance(dataset, Stage) and dataset._runs_natively():
        stage: _core.MapStage = dataset._lower()
        return stage
    keep_alive.append(reader := Reader(dataset, len(dataset), "_getitems"))  # type: ignore[arg-type]
    parents = [it for it in dataset._parents if getattr(it, "_is_random_access", False)]
    return _core.user_stage(reader, [lower_map(parent, keep_alive) for parent in parents])


def lower_stream(dataset: Any, keep_alive: list[Any]) -> _core.StreamStage:
    if not isinstance(dataset, Dataset):
        raise WrongTypeError(
            f"expected an IterDataset or a MapDataset, but got {type(dataset).__name__}"
        )
    own: Any = dataset
    if own._is_random_access and hasattr(own.__iter__, "is_default"):
        keep_alive.append(own := own.to_iter_dataset())
        return lower_stream(own, keep_alive)
    if not isinstance(own, Stage) or own._is_random_access or not own._runs_natively():
        parents = [parent for parent in own._parents if isinstance(parent, Dataset)]
        keep_alive.append(
            own := Stage("python_stream", parents, open=lambda: UserStream(iter(dataset)))  # type: ignore[call-overload]
        )
    stage: _core.StreamStage = own._lower()
    return stage


@builds("python_stream")
def _build_python_stream(stage: Stage, keep_alive: list[Any]) -> _core.StreamStage:
    return _core.user_stream(stage._arguments["open"], stage._lower_parents(keep_alive))
