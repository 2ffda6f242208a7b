"""Makes `import grain` and `import tensorstore` give einkorn, in code that cannot be edited."""

import importlib
import importlib.abc
import importlib.machinery
import os
import pathlib
import sys
import types
from typing import Any

from einkorn.errors import ConflictError


def folder_for(library: str) -> str:
    """It holds a package of that name, and nothing else."""
    return str(pathlib.Path(__file__).resolve().parents[1] / "_stand_ins" / f"for_{library}")


def _replace(library: str) -> None:
    folder = folder_for(library)
    if (known := sys.modules.get(library)) and not str(known.__file__).startswith(folder):
        raise ConflictError(
            f"replace_{library}: the real {library} has been imported already; call this first, "
            f'or set PYTHONPATH="$(einkorn config --{library}-dir)"'
        )
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *(e for e in others if e and e != folder)])


def replace_grain() -> None:
    """From now on `import grain` gives einkorn, here and in the processes that this one starts."""
    _replace("grain")


def replace_tensorstore() -> None:
    """The same for `import tensorstore`, which then gives `einkorn.arrays`."""
    _replace("tensorstore")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, library: str, modules: dict[str, str]) -> None:
        self._library, self._modules = library, modules

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if not name.startswith(self._library + "."):
            return None
        if name not in self._modules and not any(it.startswith(name + ".") for it in self._modules):
            raise ModuleNotFoundError(
                f"there is no {name}: einkorn stands in for {self._library} here, and has only "
                "its public modules",
                name=name,
            )
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: types.ModuleType) -> None:
        if (ours := self._modules.get(module.__name__)) is not None:
            sys.modules[module.__name__] = importlib.import_module(ours)
        else:
            vars(module)["__getattr__"] = lambda name: self._submodule(module.__name__, name)

    def _submodule(self, package: str, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return importlib.import_module(f"{package}.{name}")


def stand_in(library: str, ours: str, modules: dict[str, str]) -> None:
    """Gives the package that is being imported the names of `ours`, and these submodules."""
    real = importlib.import_module(ours)
    vars(sys.modules[library]).update(
        __all__=real.__all__, __dir__=lambda: dir(real), __getattr__=lambda it: getattr(real, it)
    )
    named = {f"{library}.{name}": module for name, module in modules.items()}
    sys.meta_path.insert(0, _Finder(library, named))
