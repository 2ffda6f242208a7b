"""The one type that a column has when the files of a data set give it several."""

from typing import Any


def plain_type(kind: Any) -> Any:
    """Without what only Arrow tells apart: index widths, dictionaries and `not null`."""
    import pyarrow as pa

    types = pa.types
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if types.is_string(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary(kind) or types.is_binary_view(kind):
        return pa.large_binary()
    if types.is_map(kind):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.large_list(plain_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind


def joined_type(a: Any, b: Any) -> Any:
    """A plain type that holds the values of two unchanged, or None if there is none."""
    import pyarrow as pa

    types = pa.types
    if a == b or pa.null() in (a, b):
        return b if a == pa.null() else a
    if types.is_large_list(a) and types.is_large_list(b):
        inner = joined_type(a.value_type, b.value_type)
        return None if inner is None else pa.large_list(inner)
    if types.is_map(a) and types.is_map(b):
        keys, items = joined_type(a.key_type, b.key_type), joined_type(a.item_type, b.item_type)
        return None if keys is None or items is None else pa.map_(keys, items)
    if types.is_struct(a) and types.is_struct(b):
        fields = {field.name: field.type for field in a}
        for field in b:
            fields[field.name] = joined_type(fields.get(field.name, pa.null()), field.type)
        return None if any(kind is None for kind in fields.values()) else pa.struct(fields.items())
    families = types.is_signed_integer, types.is_unsigned_integer, types.is_floating
    if any(is_one(a) and is_one(b) for is_one in families):
        return max(a, b, key=lambda kind: kind.bit_width)
    if types.is_timestamp(a) and types.is_timestamp(b) and a.tz == b.tz:
        return max(a, b, key=lambda kind: ("s", "ms", "us", "ns").index(kind.unit))
    return None
