"""TensorStore's public names are all there, but for those that docs/compatibility.md leaves out."""

import enum

import pytest
import tensorstore

import einkorn.arrays as ours

LEFT_OUT = {
    *["ocdbt", "parse_tensorstore_flags"],
    # These two only leak from its imports.
    *["T", "annotations"],
}


def missing_from(our, their, prefix):
    for name in dir(their):
        if name.startswith(("_", "experimental_")) or name in LEFT_OUT:
            continue
        # A dataclass's fields and an enum's name and value are not attributes of the class.
        if name in getattr(our, "__annotations__", ()) or (
            isinstance(our, enum.EnumType) and name in ("name", "value")
        ):
            continue
        if not hasattr(our, name):
            yield prefix + name
        elif isinstance(getattr(their, name), type):
            yield from missing_from(getattr(our, name), getattr(their, name), f"{prefix}{name}.")


def test_no_name_is_missing():
    assert list(missing_from(ours, tensorstore, "")) == []


@pytest.mark.parametrize(
    "expression",
    [
        "ts.ocdbt",
        "ts.experimental_push_metrics_to_prometheus",
        "ts.open({'driver': 'avif', 'kvstore': 'memory://'}).result()",
        "ts.open('memory://a.bmp|bmp:').result()",
        "ts.KvStore.open({'driver': 'kvstack', 'base': 'memory://'}).result()",
    ],
)
def test_what_is_left_out_says_so(expression):
    with pytest.raises((AttributeError, ValueError), match="not supported"):
        eval(expression, {"ts": ours})
