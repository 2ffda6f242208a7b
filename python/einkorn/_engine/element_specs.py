"""The shapes and dtypes of what each stage gives, from its arguments and its parents'."""

from collections.abc import Callable
from typing import Any

import numpy as np

from einkorn._elements.specs import ShapeDtypeStruct, change_shapes


def infer_element_spec(stage: Any) -> Any:
    spec = None
    if stage._definition.keeps_elements:
        spec = stage._parents[0]._element_spec
    elif (infer := _RULES.get(stage._stage)) is not None:
        spec = infer(stage, **stage._arguments)
    if spec is None:
        name = str(stage).partition("(")[0]
        raise NotImplementedError(f"`element_spec` inference is not implemented for {name}")
    return spec


def _step(stage: Any, transform: Any, **_: Any) -> Any:
    spec = stage._parent._element_spec
    return spec if transform.kind == "filter" else transform.output_spec(spec)


def _batch(
    stage: Any, batch_size: int, drop_remainder: bool, batch_fn: Any, pad: Any, **_: Any
) -> Any:
    if pad:
        return None
    if batch_fn is not None:
        raise NotImplementedError(
            "Element spec inference is not supported with custom batching functions"
        )
    size = batch_size if drop_remainder else None
    return change_shapes(stage._parent._element_spec, lambda shape: (size, *shape))


def _rebatch(stage: Any, batch_size: int, **_: Any) -> Any:
    return change_shapes(stage._parent._element_spec, lambda shape: (batch_size, *shape[1:]))


def _patches(
    _: Any, arrays: dict[str, Any], axes: dict[str, list[int]], shape: list[int], **__: Any
) -> Any:
    spec = {}
    for name, array in arrays.items():
        sizes = list(array.shape)
        for axis, size in zip(axes.get(name, range(len(shape))), shape, strict=True):
            sizes[axis] = size
        spec[name] = ShapeDtypeStruct(
            tuple(sizes), getattr(array.dtype, "numpy_dtype", array.dtype)
        )
    return spec | {"origin": ShapeDtypeStruct((len(shape),), np.int64)}


def _interleave(_: Any, datasets: Any, dataset_of_datasets: Any, **__: Any) -> Any:
    return (dataset_of_datasets if datasets is None else datasets)[0]._element_spec


# Each takes the stage and its arguments, and gives None if the spec is not known.
_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("map", "map_with_index", "random_map", "flat_map", "step"), _step),
    "batch": _batch,
    "interleave": _interleave,
    "patches": _patches,
    "range": lambda *_, **__: ShapeDtypeStruct((), np.int64),
    "rebatch": _rebatch,
    "source": lambda _, source: getattr(source, "_element_spec", None),
    "unbatch": lambda stage: change_shapes(stage._parent._element_spec, lambda shape: shape[1:]),
    "zip": lambda stage, **_: tuple(parent._element_spec for parent in stage._parents),
}
