"""Everything that a program can name in Grain is there in einkorn, and is called the same way."""

import dataclasses
import enum
import importlib
import inspect
import subprocess
import sys

import grain
import grain.python
import pytest

import einkorn

MODULES = [
    "",
    ".checkpoint",
    ".constants",
    ".experimental",
    ".multiprocessing",
    ".python",
    ".python.experimental",
    ".samplers",
    ".sharding",
    ".sources",
    ".transforms",
]
LEFT_OUT = {"monitoring", "proto"}
# Where None tells that the argument was not given, and stands for Grain's default.
MEANING_OF_NONE = {"reseed_each_epoch": True}
PROTOCOL_METHODS = {
    "__call__",
    "__enter__",
    "__exit__",
    "__getitem__",
    "__iter__",
    "__len__",
    "__next__",
}
Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public_names(module):
    return [name for name in dir(module) if not name.startswith("_") and name not in LEFT_OUT]


def members(cls):
    """Factories such as MapDataset.source are on the metaclass, which dir() passes over."""
    names = set(dir(cls))
    for meta in type(cls).__mro__:
        if meta.__module__.startswith("grain"):
            names |= {name for name in vars(meta) if not name.startswith("_")}
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOL_METHODS)


def comparable(default):
    if isinstance(default, enum.Enum):
        return default.name
    if dataclasses.is_dataclass(default):
        return dataclasses.asdict(default)
    return default


def same_default(theirs, ours):
    # A marker for "not given" says nothing of the value, which a test below compares.
    if type(ours) is object:
        return type(theirs).__name__.startswith("_")
    theirs, ours = comparable(theirs), comparable(ours)
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return all(key in ours and ours[key] == value for key, value in theirs.items())
    return theirs == ours


def signature_gaps(path, theirs, ours):
    """The calls that `theirs` accepts and `ours` would refuse, or would take to mean otherwise."""
    try:
        expected = inspect.signature(theirs).parameters
    except ValueError:  # Written in C.
        return
    actual = inspect.signature(ours).parameters
    in_order = list(actual.values())
    for position, (name, parameter) in enumerate(expected.items()):
        if name.startswith("_"):
            continue
        if isinstance(parameter.default, property):  # A dataclass inherited it by accident.
            parameter = parameter.replace(default=Parameter.empty)
        if parameter.kind in VARIADIC:
            if all(other.kind != parameter.kind for other in in_order):
                yield f"{path} lacks {parameter}"
            continue
        if parameter.kind == Parameter.POSITIONAL_ONLY or name in ("self", "cls"):
            mine = in_order[position] if position < len(in_order) else None
        else:
            mine = actual.get(name)
            if mine is not None and mine.kind == Parameter.POSITIONAL_ONLY:
                yield f"{path} does not take {name} by keyword"
        if mine is None:
            yield f"{path} lacks the parameter {name}"
        elif parameter.kind in POSITIONAL and (
            mine.kind not in POSITIONAL or in_order.index(mine) != position
        ):
            yield f"{path} does not take {name} at position {position}"
        elif parameter.default is not Parameter.empty and not same_default(
            parameter.default, MEANING_OF_NONE.get(name) if mine.default is None else mine.default
        ):
            yield f"{path} has {name}={mine.default!r}, not {parameter.default!r}"
    for position, (name, parameter) in enumerate(actual.items()):
        required = parameter.default is Parameter.empty and parameter.kind not in VARIADIC
        renamed = position < len(expected) and name in ("self", "cls")
        renamed |= parameter.kind == Parameter.POSITIONAL_ONLY and position < len(expected)
        if required and name not in expected and not renamed:
            yield f"{path} requires {name}"


def class_gaps(path, theirs, ours):
    if not inspect.isclass(ours):
        yield f"{path} is not a class"
        return
    if not getattr(theirs, "_is_protocol", False) and not issubclass(theirs, enum.Enum):
        yield from signature_gaps(path, theirs, ours)
    for name in members(theirs):
        if not hasattr(ours, name):
            yield f"{path}.{name} is missing"
        elif inspect.isroutine(member := getattr(theirs, name)) and callable(member):
            mine = getattr(ours, name)
            # Python itself calls the others, and by position.
            if name == "__call__" or name not in PROTOCOL_METHODS:
                yield from signature_gaps(f"{path}.{name}", member, mine)
            if inspect.iscoroutinefunction(member) != inspect.iscoroutinefunction(mine):
                yield f"{path}.{name} differs in being async"


def module_gaps(theirs, ours):
    for name in public_names(theirs):
        path, value = f"{ours.__name__}.{name}", getattr(theirs, name)
        if not hasattr(ours, name):
            yield f"{path} is missing"
        elif inspect.isclass(value):
            yield from class_gaps(path, value, getattr(ours, name))
        elif inspect.isroutine(value):
            yield from signature_gaps(path, value, getattr(ours, name))
        elif isinstance(value, str | set | frozenset) and value != getattr(ours, name):
            yield f"{path} is not {value!r}"


@pytest.mark.parametrize("suffix", MODULES)
def test_no_name_method_or_parameter_is_missing(suffix):
    theirs, ours = (importlib.import_module(name + suffix) for name in ("grain", "einkorn"))
    assert public_names(theirs)
    gaps = list(module_gaps(theirs, ours))
    assert not gaps, "\n".join(gaps)


def test_every_submodule_is_walked():
    found = {f".{name}" for name in public_names(grain) if inspect.ismodule(getattr(grain, name))}
    assert found <= set(MODULES)


def test_classes_have_the_bases_that_programs_test_for():
    classes = {}
    for suffix in MODULES:
        theirs, ours = (importlib.import_module(name + suffix) for name in ("grain", "einkorn"))
        for name in public_names(theirs):
            if inspect.isclass(getattr(theirs, name)):
                classes[getattr(theirs, name)] = getattr(ours, name)
    missing = [
        (ours.__name__, classes[base].__name__)
        for theirs, ours in classes.items()
        for base in theirs.__mro__[1:]
        if base in classes and classes[base] not in ours.__mro__
    ]
    assert missing == []


@pytest.mark.parametrize(
    "changed",
    [
        lambda a, *, c=2: None,
        lambda b, a=1, *, c=2: None,
        lambda a, b=0, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=1, /, *, c=2: None,
        lambda a, b=1, *, c: None,
        lambda a, b=1, *, c=2, d: None,
    ],
)
def test_the_walk_sees_a_changed_signature(changed):
    def original(a, b=1, *, c=2): ...

    assert list(signature_gaps("f", original, changed))
    assert not list(signature_gaps("f", original, lambda a, b=1, c=2, d=3: None))


def test_unset_dataset_options_are_grains():
    theirs, ours = grain.experimental.DatasetOptions(), einkorn.experimental.DatasetOptions()
    for name in inspect.signature(type(theirs)).parameters:
        assert comparable(getattr(ours, name)) == comparable(getattr(theirs, name)), name


def test_the_version_is_given_both_ways():
    assert einkorn.__version__ == ".".join(map(str, einkorn.__version_info__))


def test_importing_einkorn_imports_no_framework():
    program = "import sys, einkorn, einkorn.python; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    imported = {name.split(".")[0] for name in output.stdout.decode().split()}
    assert "einkorn" in imported
    assert not imported & {
        "absl",
        "datasets",
        "grain",
        "jax",
        "orbax",
        "pyarrow",
        "tensorflow",
        "tensorstore",
        "torch",
        "zarr",
    }
