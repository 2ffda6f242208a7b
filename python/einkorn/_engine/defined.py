"""The base of the ops and sources, which are described by a definition's name and its arguments."""

from typing import Any

from einkorn import _core
from einkorn._base.arguments import check_arguments, print_arguments

DEFINITIONS: dict[str, Any] = {
    definition.name: definition
    for definition in (*_core.op_definitions(), *_core.source_definitions())
}


class Defined:
    """It pickles and prints by its checked arguments, and makes its native object anew."""

    # Empty for one that has no definition, such as a plug-in's op.
    _definition_name = ""
    _arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        """The docstring of a class with more methods is that of its definition."""
        if cls.__doc__ is None and cls.__name__ in DEFINITIONS:
            cls.__doc__ = cls.__bases__[0].__doc__

    @property
    def _definition(self) -> Any:
        return DEFINITIONS[self._definition_name]

    def _define(self, definition: str, /, **arguments: Any) -> None:
        self._definition_name = definition
        self._arguments = check_arguments(self._definition, arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({print_arguments(self._definition, self._arguments)})"
