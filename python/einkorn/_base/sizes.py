"""How much memory an unfamiliar object holds, for the bound on prefetching."""

import sys


def contents(value: object) -> object:
    """Returns the object's size in bytes, or a container of what it holds."""
    try:
        size = getattr(value, "nbytes", None)
        if isinstance(size, int):
            return max(size, 0)
        images = sys.modules.get("PIL.Image")
        if images is not None and isinstance(value, images.Image):
            return value.width * value.height * len(value.getbands())
        fields = getattr(value, "__dict__", None)
        if isinstance(fields, dict) and fields:
            return fields
        slots = getattr(type(value), "__slots__", ())
        return [getattr(value, name, None) for name in slots] or sys.getsizeof(value)
    except Exception:  # An estimate must never fail an element.
        return 0
