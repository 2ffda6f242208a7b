"""Arrays that are made of memory, of other arrays or of functions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from einkorn import _core, errors
from einkorn.arrays import _dtype
from einkorn.arrays._array import TensorStore, open_now
from einkorn.arrays._chunk_functions import ChunkFunctions, ReadFunction, WriteFunction
from einkorn.arrays._context import Context, native_context
from einkorn.arrays._memory import view_memory
from einkorn.arrays._schema import Schema
from einkorn.arrays._spec import Spec, VirtualSpec
from einkorn.arrays._transaction import Transaction, native_transaction

_Layers = Iterable[TensorStore | Spec]


def array(
    array: Any,
    dtype: Any = None,
    *,
    context: Context | None = None,
    copy: bool | None = None,
    write: bool | None = None,
) -> TensorStore:
    """A NumPy array as a `TensorStore`. They share their memory, unless the dtype is a string one.

    >>> import einkorn.arrays as ts
    >>> ts.array([[1, 2], [3, 4]]).T[0].read().result()
    array([1, 3])
    """
    if dtype is None:
        found = np.asarray(array).dtype
        dtype = {"U": "ustring", "O": "json"}.get(found.kind, found)
    element = _dtype.dtype(dtype)
    data = np.asarray(array, element.numpy_dtype)
    if copy is False and (data is not array or (write and not data.flags.writeable)):
        raise errors.InvalidArgumentError("the array cannot be used without a copy")
    if copy or (write and not data.flags.writeable):
        data = data.copy()
    writable = data.flags.writeable and write is not False
    native = _core.array_in_memory(view_memory(data, element.name), writable)
    return TensorStore(native, None if data.dtype == object else (_array_of, (data, element)))


def _array_of(data: np.ndarray, dtype: _dtype.dtype) -> TensorStore:
    return array(data, dtype)


def cast(store: Any, dtype: Any) -> Any:
    """A view, or the spec of one, that converts the elements as they are read and written.

    >>> import einkorn.arrays as ts
    >>> ts.cast(ts.array([1.5, 2.5]), ts.int32).read().result()
    array([1, 2], dtype=int32)
    """
    if isinstance(store, TensorStore):
        return store.astype(dtype)
    return _spec_over(store, driver="cast", dtype=_dtype.dtype(dtype))


def downsample(base: Any, downsample_factors: Iterable[int], method: str) -> Any:
    """A smaller view, or the spec of one. `method` is stride, mean, min, max, median or mode.

    >>> import einkorn.arrays as ts
    >>> ts.downsample(ts.array([1, 3, 5, 9]), [2], "mean").read().result()
    array([2, 7])
    """
    factors = list(downsample_factors)
    if isinstance(base, TensorStore):
        return TensorStore(
            base._native.downsample(factors, method), (downsample, (base, factors, method))
        )
    return _spec_over(
        base, driver="downsample", downsample_factors=factors, downsample_method=method
    )


def _spec_over(base: Any, **members: Any) -> Spec:
    spec = Spec(base)
    spec._json = Spec({**members, "base": spec})._json
    return spec


def overlay(layers: _Layers, **options: Any) -> TensorStore:
    """Arrays laid over each other at their own coordinates. The last one that covers a point shows.

    It takes `read`, `write`, `context`, `transaction` and the keywords of `Schema`.

    >>> import einkorn.arrays as ts
    >>> ts.overlay([ts.array([1, 2, 3]), ts.array([9]).translate_to[1]]).read().result()
    array([1, 9, 3])
    """
    return _join("overlay_arrays", layers, (), options)


def stack(layers: _Layers, axis: int = 0, **options: Any) -> TensorStore:
    """Arrays side by side along a new dimension. It takes the keywords of `overlay`.

    >>> import einkorn.arrays as ts
    >>> ts.stack([ts.array([1, 2]), ts.array([3, 4])]).shape
    (2, 2)
    """
    return _join("stack_arrays", layers, (axis,), options)


def concat(layers: _Layers, axis: int | str, **options: Any) -> TensorStore:
    """Arrays one after another along a dimension. It takes the keywords of `overlay`.

    >>> import einkorn.arrays as ts
    >>> ts.concat([ts.array([1, 2]), ts.array([3])], 0).read().result()
    array([1, 2, 3])
    """
    return _join("concat_arrays", layers, (axis,), options)


def _join(
    function: str, layers: _Layers, axis: tuple[Any, ...], options: dict[str, Any]
) -> TensorStore:
    constraints = dict(options)
    read, write, context = (constraints.pop(name, None) for name in ("read", "write", "context"))
    transaction = constraints.pop("transaction", None)
    arrays = []
    for layer in layers:
        if not isinstance(layer, TensorStore):
            layer = layer if isinstance(layer, VirtualSpec) else Spec(layer)
            layer.update(context=context)
            layer = open_now(layer, read, write, native_transaction(transaction))
        elif transaction not in (None, layer.transaction):
            layer = layer.with_transaction(transaction)
        arrays.append(layer)
    native = getattr(_core, function)(
        [each._native for each in arrays], *axis, Schema(**constraints)
    )
    if (read and not native.readable) or (write and not native.writable):
        raise errors.InvalidArgumentError("a layer was not opened in the mode that is asked for")
    native = native.with_mode(
        not write if read is None else read, not read if write is None else write
    )
    return TensorStore(native, (_join, (function, arrays, axis, options)))


def virtual_chunked(
    read_function: ReadFunction | None = None,
    write_function: WriteFunction | None = None,
    *,
    loop: Any = None,
    context: Context | None = None,
    transaction: Transaction | None = None,
    **constraints: Any,
) -> TensorStore:
    """An array whose chunks come from and go to functions, which may be async.

    It takes the keywords of `Schema`. Async functions run on `loop`, by default the one that is
    running now, and if there is none, each on a loop of its own. Chunks are cached in the
    context's `cache_pool`: until the time of the stamp that `read_function` returns, or for ever.

    >>> import einkorn.arrays as ts
    >>> def fill(domain, chunk, parameters):
    ...     chunk[...] = domain.origin[0]
    >>> layout = ts.ChunkLayout(chunk_shape=[2])
    >>> ts.virtual_chunked(fill, dtype=ts.int64, shape=[4], chunk_layout=layout).read().result()
    array([0, 0, 2, 2])
    """
    functions = ChunkFunctions(read_function, write_function, loop)
    return _virtual_of(functions, Schema(**constraints), context).with_transaction(transaction)


def _virtual_of(functions: ChunkFunctions, schema: Schema, context: Context | None) -> TensorStore:
    native = _core.virtual_chunked(*functions.for_library(), schema, native_context(context))
    return TensorStore(native, (_virtual_of, (functions, schema, context)))
