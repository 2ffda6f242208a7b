"""Writes the extension module's type stub, and a class for each op and source, from its definition.

Usage: write_python.py MODULE_FILE PACKAGE_FOLDER
"""

import importlib.util
import pathlib
import sys
import textwrap
from typing import Any

from nanobind.stubgen import StubGen

HEAD = '''"""The build has written this from the definitions in cpp/einkorn/{folder}."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from einkorn._base.paths import Path
from einkorn._engine.{module} import {bases}

__all__ = {names}
'''
OP_BASES = {
    "map": "NativeMap",
    "random_map": "NativeRandomMap",
    "filter": "NativeFilter",
    "flat_map": "NativeFlatMap",
}


def signature(parameters: list[Any]) -> str:
    words = ["self"]
    for parameter in parameters:
        if parameter.is_keyword_only and "*" not in words:
            words.append("*")
        word = f"{'*' * parameter.is_variadic}{parameter.name}: {parameter.annotation}"
        if parameter.has_default:
            default = parameter.default
            word += f" = {tuple(default) if isinstance(default, list) else default!r}"
        words.append(word)
    return ", ".join(words)


def class_text(name: str, base: str, definition: Any) -> str:
    doc = textwrap.indent(definition.doc.strip(), "    ").lstrip()
    arguments = "".join(f", {it.name}={it.name}" for it in definition.parameters)
    return (
        f'\n\nclass {name}({base}):\n    r"""{doc}\n    """\n\n'
        f"    def __init__({signature(definition.parameters)}) -> None:\n"
        f'        self._define("{definition.name}"{arguments})\n'
    )


def write_classes(
    package: pathlib.Path, folder: str, module: str, classes: dict[str, tuple[str, Any]]
) -> None:
    """`classes` has the base and the definition for each name."""
    bases = ", ".join(sorted({base for base, _ in classes.values()}))
    names = sorted(name for name, (_, definition) in classes.items() if name == definition.name)
    text = HEAD.format(folder=folder, module=module, bases=bases, names=names)
    text += "".join(class_text(name, *classes[name]) for name in sorted(classes))
    (package / folder).mkdir(exist_ok=True)
    (package / folder / "_classes.py").write_text(text)


def main(module_file: str, package: pathlib.Path) -> None:
    spec = importlib.util.spec_from_file_location("_core", module_file)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    generator = StubGen(core)
    generator.put(core)
    (package / "_core.pyi").write_text(generator.get())
    ops = {
        op.name + "Base" * (op.is_extended_in_python or not op.is_native): (
            OP_BASES[op.role.name],
            op,
        )
        for op in core.op_definitions()
        if op.doc
    }
    write_classes(package, "ops", "native_transform", ops)
    sources = {
        source.name + "Base" * source.is_extended_in_python: ("NativeSource", source)
        for source in core.source_definitions()
    }
    write_classes(package, "sources", "native_source", sources)


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
