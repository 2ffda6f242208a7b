"""Imports the packages that only some features need."""

import importlib
from typing import Any


def import_extra(module: str, extra: str, user: str) -> Any:
    """Returns the module, or says which of einkorn's extras has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != package:
            raise
        raise ModuleNotFoundError(
            f"{user} needs {package}; install it with: pip install 'einkorn[{extra}]'", name=package
        ) from None
