"""The base of Python objects that are described by their attributes and run as a native one."""

from typing import Any

from einkorn._base.paths import shown


class NativeObject:
    """Pickles and prints by its attributes. The native object is made again where it is needed.

    Attributes whose names begin with `_found` are no arguments, and are not printed.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __repr__(self) -> str:
        fields = (
            f"{name.lstrip('_')}={_printable(value)!r}"
            for name, value in vars(self).items()
            if name != "_native" and not name.startswith("_found")
        )
        return f"{type(self).__name__}({', '.join(fields)})"


def _printable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_printable, value))
    return shown(value) if isinstance(value, str) else value
