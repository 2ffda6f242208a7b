"""One suite for every op, source and stage that the library defines, with none of them listed.

An op's or a source's arguments are those of the examples in its docstring.
"""

import doctest
import inspect
import json
import pickle
import re

import pytest

import einkorn as ek
from einkorn import _core, errors, ops, sources
from einkorn import experimental as x
from einkorn._core import Holds
from einkorn._dataset.iter_dataset import IterStage
from einkorn._dataset.map_dataset import MapStage
from einkorn._engine.defined import Defined

OPS = {it.name: it for it in _core.op_definitions() if it.doc}
DEFINED = OPS | {it.name: it for it in _core.source_definitions()}
STAGES = {
    f"{it.name} of a {'stream' if it.gives_stream else 'map'}": it
    for it in _core.stage_definitions()
    if not it.is_internal
}


class Wrong:
    """No parameter's type takes it."""


def class_of(name):
    return getattr(ops if name in OPS else sources, name)


@pytest.fixture(params=DEFINED)
def example(request, monkeypatch, tmp_path):
    """The last object of its class that the docstring makes."""
    kind, made, define = class_of(request.param), [], Defined._define
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        Defined, "_define", lambda self, *a, **k: (made.append(self), define(self, *a, **k))[1]
    )
    test = doctest.DocTestParser().get_doctest(kind.__doc__, {}, request.param, None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0
    return [it for it in made if type(it) is kind][-1]


def saved(thing):
    return ek.dumps(thing if thing._definition_name in OPS else ek.MapDataset.source(thing))


def test_it_prints_as_the_call_that_makes_it(example):
    if type(example).__repr__ is not Defined.__repr__:
        assert repr(example).startswith(type(example).__name__ + "(")
        return
    again = eval(repr(example), vars(ops) | {type(example).__name__: type(example)})
    assert again._arguments == example._arguments


def test_it_pickles(example):
    copy = pickle.loads(pickle.dumps(example))
    assert type(copy) is type(example)
    assert (repr(copy), saved(copy)) == (repr(example), saved(example))


def test_it_is_saved_and_loaded(example):
    text = saved(example)
    bound = {"source": example} if '"placeholder"' in text else {}
    assert ek.dumps(ek.loads(text, bound)) == text


def test_a_wrong_type_for_any_parameter_is_refused_by_name(example):
    name, arguments = example._definition_name, example._arguments
    for parameter in DEFINED[name].parameters:
        # Python takes any value for a flag, as `if` does, and any object for an object.
        if parameter.holds is not Holds.flag and parameter.holds.value < Holds.transform.value:
            with pytest.raises(errors.WrongTypeError, match=f'^{name}: "{parameter.name}" must'):
                type(example).__new__(type(example))._define(
                    name,
                    **arguments | {parameter.name: [Wrong()] if parameter.is_variadic else Wrong()},
                )


def wrong_in_file(parameter):
    """A plain value of another type, if there is one."""
    is_tree = parameter.holds is Holds.plain and parameter.annotation == "Any"
    return None if is_tree else [{"wrong": [{}]}, "wrong"]


def test_a_wrong_type_in_a_file_is_refused_with_its_place(example):
    for parameter in DEFINED[example._definition_name].parameters:
        tree = json.loads(saved(example))
        arguments = tree.get("transform") or tree["dataset"][0]["source"]
        if "placeholder" in arguments or (wrong := wrong_in_file(parameter)) is None:
            continue
        arguments[parameter.name] = wrong
        with pytest.raises(errors.InvalidArgumentError, match=rf"line 1, .*{parameter.name}"):
            ek.loads(json.dumps(tree))


@pytest.mark.parametrize("name", DEFINED)
def test_its_signature_is_its_definitions(name):
    signature = inspect.signature(class_of(name)).parameters
    assert list(signature) == [it.name for it in DEFINED[name].parameters]
    for parameter in DEFINED[name].parameters:
        default = signature[parameter.name].default
        if parameter.has_default:
            assert (list(default) if isinstance(default, tuple) else default) == parameter.default


# A value for each kind of parameter that has no default, as a file has it.
TRANSFORMS = {
    "map": {"op": "Wrap", "name": "a"},
    "random_map": {"op": "RandomFlip"},
    "other": {"python": "tests.any"},
}
ek.register_transform("tests.any", repr)
FIRST = [{"stage": "range", "stop": 6}]


def some_value(parameter):
    match parameter.holds:
        case Holds.transform | Holds.callback:
            return TRANSFORMS.get(parameter.detail, TRANSFORMS["other"])
        case Holds.source:
            return {"placeholder": "source"}
        case Holds.arrays:
            return {"a": {"placeholder": "a"}}
        case Holds.paths:
            return ["somewhere"]
        case Holds.placeholder:
            return "source"
    if parameter.name in ("names", "phases"):
        return ["a", "b"] if parameter.name == "names" else {"0": {"b": 1}}
    return "a" if parameter.annotation in ("str", "str | None") else 1


def some_stage(definition):
    """A file's stages, of which the last is of this definition."""
    stage = {"stage": definition.name, "stream": definition.gives_stream}
    for parameter in definition.parameters:
        if not (parameter.has_default or parameter.may_be_absent) or parameter.is_derived:
            stage[parameter.name] = some_value(parameter)
    if definition.joins:
        stage["datasets"] = [FIRST, FIRST]
    return [stage] if definition.is_first else [*FIRST, stage]


def checked(stages):
    return _core.read_saved(json.dumps({"einkorn": 2, "dataset": stages}).encode(), [])["dataset"]


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_is_saved_with_all_its_arguments(name):
    def without_places(tree):
        return re.sub(r"'place': '[^']*'", "", repr(tree))

    stages = some_stage(STAGES[name])
    again = json.loads(_core.write_saved({"dataset": stages}))["dataset"]
    assert without_places(checked(again)) == without_places(checked(stages))


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_refuses_a_wrong_or_unknown_argument_by_name(name):
    *before, stage = some_stage(STAGES[name])
    wrong = {it.name: wrong_in_file(it) for it in STAGES[name].parameters} | {"unknown": 1}
    for parameter in (parameter for parameter, value in wrong.items() if value is not None):
        with pytest.raises(errors.InvalidArgumentError, match=parameter):
            checked([*before, stage | {parameter: wrong[parameter]}])


FITTING = {
    "split of a map": {"part": 0},
    "flat_map of a map": {"max_fan_out": 1},
    "shard of a map": {"shard_index": 0},
    "shard of a stream": {"shard_index": 0},
}
# These open files, or take arguments that mean something only together.
NEEDS_REAL_ARGUMENTS = re.compile("paths|arrays|length_struct|selection_map|datasets|name$")


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, definition in STAGES.items()
        if not any(NEEDS_REAL_ARGUMENTS.match(it.name) for it in definition.parameters)
    ],
)
def test_a_stage_prints_pickles_and_loads(name):
    stages = some_stage(STAGES[name])
    stages[-1] |= FITTING.get(name, {})
    if name == "pack of a map":
        stages[1:1] = [{"stage": "with_lengths", "source": {"placeholder": "source"}}]
    text = json.dumps({"einkorn": 2, "dataset": stages})
    bound = {"source": [1, 2] * 3} if '"placeholder": "source"' in text else {}
    dataset = ek.loads(text, bound)
    copy = pickle.loads(pickle.dumps(dataset))
    assert re.match(r"[A-Z]\w+Dataset\b", str(dataset)) and str(copy) == str(dataset)
    assert ek.dumps(copy) == ek.dumps(dataset) == ek.dumps(ek.loads(ek.dumps(dataset), bound))


# Where Grain's signature fixes a default that is not the stage's, or that stands for the stage's.
OWN_DEFAULTS = {("RepeatIterDataset", "reseed_each_epoch"), ("WindowShuffleIterDataset", "reverse")}


def makers_of(definition):
    """The methods and Grain's classes that are named for the stage."""
    kind = ek.IterDataset if definition.gives_stream else ek.MapDataset
    title = definition.name.title().replace("_", "") + kind.__name__
    owners = (
        (ek.MapDataset if definition.name == "to_iter_dataset" else kind, definition.name),
        (x, title),
    )
    return [getattr(owner, name) for owner, name in owners if hasattr(owner, name)]


def test_the_defaults_of_methods_and_classes_are_their_stages():
    compared = 0
    for definition in STAGES.values():
        for maker in makers_of(definition):
            signature = inspect.signature(maker).parameters
            for parameter in definition.parameters:
                default = getattr(signature.get(parameter.name), "default", inspect.Parameter.empty)
                if (
                    default is inspect.Parameter.empty
                    or (maker.__name__, parameter.name) in OWN_DEFAULTS
                ):
                    continue
                if parameter.default == [] or (definition.name, parameter.name) == (
                    "range",
                    "stop",
                ):
                    assert not default, (maker, parameter.name)
                else:
                    assert parameter.has_default and parameter.default in (default, [default]), (
                        maker,
                        parameter.name,
                    )
                compared += 1
    assert compared > 40


@pytest.mark.parametrize("kind", [MapStage, IterStage])
def test_a_derived_seed_is_an_argument_that_copies_keep(kind):
    shuffled = kind("window_shuffle", ek.MapDataset.range(9).seed(3), window_size=4)
    seed = shuffled._arguments["seed"]
    assert isinstance(seed, int) and f'"seed": {seed}' in ek.dumps(
        pickle.loads(pickle.dumps(shuffled))
    )
