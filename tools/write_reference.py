"""Writes docs/reference.md from the docstrings of the public names: write_reference.py [--check]"""

import enum
import importlib
import inspect
import pathlib
import re
import sys
import types

PAGE = pathlib.Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MODULES = ["", ".sources", ".records", ".ops", ".transforms", ".samplers", ".sharding"]
MODULES += [
    ".experimental",
    ".checkpoint",
    ".multiprocessing",
    ".arrays",
    ".xarray",
    ".dask",
    ".beam",
    ".errors",
]
OPENING = """# API reference

Each public name, with its parameters and the start of its docstring; `help()` shows the rest and an
example. `einkorn.python` has these names as `grain.python` arranges them. The page is written by
`tools/write_reference.py`.
"""


def summary(thing: object) -> str:
    text = (getattr(thing, "__doc__", None) or "").strip().split("\n\n")[0]
    return " ".join(text.split())


def parameters(function: object) -> str:
    if isinstance(function, enum.EnumType):
        return ""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    # A default that is an object prints with its address.
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature(bare)))


def entry(name: str, thing: object) -> str:
    text = summary(thing)
    return f"- `{name}{parameters(thing) if callable(thing) else ''}`" + (
        f": {text}" if text else ""
    )


def members(kind: type, public: set[type]) -> list[str]:
    """Its own, and those of its bases that have no entry."""
    names = {}
    for base in kind.__mro__:
        if (base is not kind and base in public) or not base.__module__.startswith("einkorn"):
            break
        for name, value in vars(base).items():
            if not name.startswith("_") and (
                inspect.isroutine(value) or isinstance(value, property)
            ):
                names.setdefault(name, getattr(kind, name))
    plain = [
        f"`{name}`"
        for name in sorted(names)
        if not summary(names[name]) and not callable(names[name])
    ]
    lines = [entry(name, names[name]) for name in sorted(names) if f"`{name}`" not in plain]
    return ["  " + line for line in lines + ([f"- {', '.join(plain)}"] if plain else [])]


def public_names(module: types.ModuleType) -> list[str]:
    own = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
    ]
    return sorted(getattr(module, "__all__", [name for name in own if not name.startswith("_")]))


def write_page() -> str:
    # Only the base classes of einkorn.beam are needed, and Beam is large.
    beam = sys.modules["apache_beam"] = types.ModuleType("apache_beam")
    beam.PTransform = beam.DoFn = type("Beam", (), {})
    modules = [importlib.import_module("einkorn" + name) for name in MODULES]
    things = {
        (module, name): getattr(module, name) for module in modules for name in public_names(module)
    }
    public = {thing for thing in things.values() if inspect.isclass(thing)}
    lines = [OPENING.rstrip()]
    for module in modules:
        lines += ["", f"## `{module.__name__}`", "", summary(module), ""]
        values = []
        for name in public_names(module):
            thing = things[module, name]
            if inspect.isclass(thing):
                lines += [entry(name, thing), *members(thing, public)]
            elif inspect.isroutine(thing):
                lines.append(entry(name, thing))
            elif not inspect.ismodule(thing):
                values.append(f"`{name}`")
        lines += [f"- {', '.join(values)}"] if values else []
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(write_page())
    elif PAGE.read_text() != write_page():
        sys.exit("docs/reference.md is out of date: run tools/write_reference.py")
