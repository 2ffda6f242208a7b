"""Python transforms that a program has given names, so that a file need name no code."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

from einkorn import _core, errors
from einkorn._elements.batching import batch_and_pad

T = TypeVar("T")

_registered: dict[str, Any] = {"einkorn.batch_and_pad": batch_and_pad}


@overload
def register_transform(name: str) -> Callable[[T], T]: ...
@overload
def register_transform(name: str, transform: T) -> T: ...
def register_transform(name: str, transform: Any = None) -> Any:
    """Gives a Python function, class or object the name that `dumps` saves and `loads` looks up.

    A class's instances are saved with the arguments of `__init__`, which must be attributes of the
    same names, perhaps after an underscore, or else what `get_config()` returns. A function is
    saved with the keywords of a `functools.partial` of it.

    >>> import dataclasses, einkorn as ek
    >>> @ek.register_transform("shift")
    ... @dataclasses.dataclass
    ... class Shift(ek.transforms.Map):
    ...     by: int
    ...     def map(self, element):
    ...         return element + self.by
    >>> print(ek.dumps(Shift(3)), end="")
    {"einkorn": 2, "transform": {"python": "shift", "parameters": {"by": 3}}}
    """
    if not isinstance(name, str) or not name:
        raise errors.WrongTypeError(
            f'register_transform: give a name first, as in @register_transform("x"), not {name!r}'
        )
    if transform is None:
        return functools.partial(register_transform, name)
    known = _registered.get(name, transform)
    if known is not transform and not _is_redefinition(known, transform):
        raise errors.AlreadyExistsError(f"register_transform: {name!r} is {known!r} already")
    _registered[name] = transform
    return transform


def _is_redefinition(old: Any, new: Any) -> bool:
    """As when a notebook's cell is run again."""
    names = [
        (getattr(x, "__module__", None), getattr(x, "__qualname__", "<lambda>")) for x in (old, new)
    ]
    return names[0] == names[1] and "<lambda>" not in names[0][1]


def _name_of(thing: Any) -> str | None:
    return next((name for name, known in _registered.items() if known is thing), None)


def describe_registered(transform: Any) -> dict[str, Any] | None:
    """Returns None unless the transform, its class or its function is registered."""
    if not isinstance(transform, type) and (name := _name_of(transform)):
        return {"python": name}
    if isinstance(transform, functools.partial) and (name := _name_of(transform.func)):
        if transform.args or isinstance(transform.func, type):
            raise errors.UnsupportedError(f"a partial of {name!r} must bind a function's keywords")
        return _with_parameters(name, transform.keywords)
    if (name := _name_of(type(transform))) is None:
        return None
    described = _with_parameters(name, parameters := _read_parameters(transform))
    # A constructor that changes an argument before it keeps it would change it again.
    again = _read_parameters(type(transform)(**parameters))
    if _as_text(name, again) != _as_text(name, parameters):
        raise errors.UnsupportedError(
            f"{name!r} does not keep its arguments as they were given; add `get_config()` to it"
        )
    return described


def _as_text(name: str, parameters: dict[str, Any]) -> str:
    return _core.write_saved({"transform": {"python": name, "parameters": parameters}})


def _with_parameters(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    for key, value in parameters.items():
        try:
            _core.check_saveable(value)
        except errors.Error as error:
            raise type(error)(f"the parameter {key!r} of {name!r}: {error}") from None
    return {"python": name, "parameters": dict(parameters)}


def _read_parameters(transform: Any) -> dict[str, Any]:
    if hasattr(transform, "get_config"):
        return dict(transform.get_config())
    parameters = {}
    for name, parameter in inspect.signature(type(transform)).parameters.items():
        attribute = next((a for a in (name, f"_{name}") if hasattr(transform, a)), None)
        by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        # An InitVar's default stays behind as an attribute of the class.
        is_dropped = isinstance(parameter.annotation, dataclasses.InitVar)
        if attribute is None or not by_keyword or is_dropped:
            raise errors.UnsupportedError(
                f"{type(transform).__name__} does not keep its argument {name!r} as an attribute; "
                "add `get_config()` to it, which returns its keywords"
            )
        parameters[name] = getattr(transform, attribute)
    return parameters


def make_registered(name: str, parameters: dict[str, Any]) -> Any:
    if name not in _registered:
        raise errors.InvalidArgumentError(
            f"no Python transform is registered as {name!r}; call register_transform first"
        )
    known = _registered[name]
    try:
        if isinstance(known, type):
            return known(**parameters)
        if parameters:
            inspect.signature(known).bind_partial(**parameters)
    except TypeError as error:
        raise errors.InvalidArgumentError(f"{name}: {error}") from error
    return functools.partial(known, **parameters) if parameters else known
