"""Checks that the Python package has no circle of imports, and that its folders are in order.

Every import statement counts, also inside a function or under `TYPE_CHECKING`.
"""

import ast
import graphlib
import importlib.util
import pathlib

# As in docs/architecture.md. Each imports only those before it. PUBLIC stands for the package
# itself, and for each public module that is not listed.
LAYERS = """
    _core errors constants _base transforms sharding samplers _elements _stores arrays _engine
    _workers ops records sources _dataset _loader _saving _checkpoint _xarray PUBLIC _stand_ins
    _demo _cli __main__
""".split()  # noqa: SIM905

WRITTEN_BY_THE_BUILD = ("_core", "ops._classes", "sources._classes")

Imports = dict[str, set[str]]


def read_imports(package: pathlib.Path) -> Imports:
    """For each module of the package, those of its modules that it imports."""
    files = {
        ".".join(file.relative_to(package.parent).with_suffix("").parts): file
        for file in sorted(package.rglob("*.py"))
    }
    files = {name.removesuffix(".__init__"): file for name, file in files.items()}
    modules = {*files, *(f"{package.name}.{name}" for name in WRITTEN_BY_THE_BUILD)}
    imports: Imports = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imports[name] |= {alias.name for alias in node.names} & modules
            elif isinstance(node, ast.ImportFrom):
                folder = ".".join(file.relative_to(package.parent).parent.parts)
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), folder)
                # `from a import b` takes either the module `a.b`, or a name that `a` defines.
                inner = (f"{base}.{alias.name}" for alias in node.names)
                imports[name] |= {it if it in modules else base for it in inner} & modules
    return imports


def find_circles(imports: Imports) -> list[str]:
    """Each circle that is reported is broken, so that the next is another one."""
    left, faults = {name: sorted(imported) for name, imported in imports.items()}, []
    while True:
        try:
            graphlib.TopologicalSorter(left).prepare()
            return faults
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            faults.append(f"these import each other in a circle: {' -> '.join(circle)}")
            left[circle[0]].remove(circle[1])


def _layer_of(module: str) -> str:
    folder = module.partition(".")[2].partition(".")[0]
    return folder if folder in LAYERS or folder.startswith("_") else "PUBLIC"


def find_late_imports(imports: Imports) -> list[str]:
    ranks = {layer: rank for rank, layer in enumerate(LAYERS)}
    faults = []
    for name, imported in imports.items():
        if (rank := ranks.get(_layer_of(name))) is None:
            faults.append(f"{name} has no place in tools/check_python_layers.py")
            continue
        late = [other for other in sorted(imported) if ranks.get(_layer_of(other), 0) > rank]
        faults += [f"{name} must not import {other}" for other in late]
    return faults


def find_faults(package: pathlib.Path) -> list[str]:
    imports = read_imports(package)
    return find_circles(imports) + find_late_imports(imports)
