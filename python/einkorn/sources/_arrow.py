"""Hands PyArrow's tables to the native sources."""

from collections.abc import Callable, Collection
from typing import Any

# Takes the records, their rows in the table and what was read natively. Returns the whole values.
Completer = Callable[[list[int], list[int], list[dict[str, Any]]], list[Any]]

_NATIVE_LEAVES = (
    "null",
    "boolean",
    "integer",
    "floating",
    "string",
    "large_string",
    "string_view",
    "binary",
    "large_binary",
    "binary_view",
    "fixed_size_binary",
)
_MOST_AXES = 8
_NATIVE_PARENTS = ("list", "large_list", "fixed_size_list", "map", "struct")


def is_native(kind: Any) -> bool:
    """Whether an element can hold values of an Arrow type. One of timestamps cannot."""
    import pyarrow as pa

    def is_among(names: tuple[str, ...]) -> bool:
        return any(getattr(pa.types, f"is_{name}")(kind) for name in names)

    if isinstance(kind, pa.BaseExtensionType):
        name = kind.extension_name
        holds_arrays = name.endswith("DExtensionType")
        if isinstance(kind, pa.FixedShapeTensorType):
            axes = list(range(len(kind.shape)))
            holds_arrays = list(kind.permutation or axes) == axes and len(axes) < _MOST_AXES
        return holds_arrays and is_native(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return is_native(kind.value_type)
    if is_among(_NATIVE_PARENTS):
        return all(is_native(kind.field(i).type) for i in range(kind.num_fields))
    return is_among(_NATIVE_LEAVES)


class ArrowRows:
    """A table whose `foreign` columns read as None, until `complete` fills them in."""

    def __init__(
        self,
        table: Any,
        foreign: Collection[str],
        complete: Completer,
        *,
        like_grain: bool = False,
    ) -> None:
        import pyarrow as pa

        self.nbytes = table.get_total_buffer_size()
        for number, name in enumerate(table.column_names):
            if name in foreign:
                table = table.set_column(number, name, pa.nulls(table.num_rows))
        self.schema = table.schema
        self.batches = table.to_batches()
        self.complete = complete if foreign else None
        self.like_grain = like_grain
