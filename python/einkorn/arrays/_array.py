"""Open arrays."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, Self, cast

import numpy

from einkorn import _core, errors
from einkorn._base.remembered import remembered
from einkorn.arrays import _dtype
from einkorn.arrays._attributes import Attributes
from einkorn.arrays._batch import Batch, native_batch
from einkorn.arrays._chunk_functions import ChunkFunctions
from einkorn.arrays._context import Context, native_context
from einkorn.arrays._dim_expression import Brackets, DimExpression
from einkorn.arrays._facts import array_html
from einkorn.arrays._future import Future, WriteFutures, start
from einkorn.arrays._index import IndexDomain, IndexTransform
from einkorn.arrays._json import pretty
from einkorn.arrays._kvstore import KvStore, as_given
from einkorn.arrays._layout import ChunkLayout
from einkorn.arrays._memory import as_array, view_memory
from einkorn.arrays._numpy_view import NumpyView
from einkorn.arrays._schema import HasSchema, Schema
from einkorn.arrays._spec import Spec, VirtualSpec
from einkorn.arrays._transaction import Transaction, native_transaction, wrap_transaction

# A function and its arguments, which make an array with the same driver again.
Recipe = tuple[Callable[..., "TensorStore"], tuple[Any, ...]]
_NUMPY = _core.IndexMode.numpy


class TensorStore(HasSchema):
    """A view of an N-dimensional array. Indexing gives another view, and reads nothing.

    >>> import einkorn.arrays as ts
    >>> a = ts.open("memory://|zarr3:", create=True, dtype=ts.int32, shape=[10**6, 10**6]).result()
    >>> a[5, 1:3] = [7, 8]
    >>> a[5, :4].read().result()
    array([0, 7, 8, 0], dtype=int32)
    """

    __slots__ = ("__dict__", "__weakref__", "_native", "_recipe")

    @dataclasses.dataclass
    class StorageStatistics:
        """Whether none, and whether all, of a view's chunks are stored, if that was asked."""

        not_stored: bool | None = None
        fully_stored: bool | None = None

    def __init__(self, native: _core.Array, recipe: Recipe | None = None) -> None:
        self._native = native
        self._recipe = recipe

    def _transform(self) -> _core.IndexTransform:
        return self._native.transform()

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        return type(self)(self._native.with_transform(transform), self._recipe)

    def _schema_json(self) -> Any:
        return self._native.schema()

    def __getitem__(self, key: Any) -> Self:
        if type(key) in (tuple, slice, int, numpy.ndarray, list):
            return type(self)(self._native.index(key, _NUMPY), self._recipe)
        if type(key) is DimExpression:
            return self._with_transform(key._apply(self._native.transform()))
        if type(key) is IndexDomain:
            return self._with_transform(self._native.transform().slice_by(key._native))
        return super().__getitem__(key)

    def _index(self, mode: _core.IndexMode) -> Brackets[Self]:
        return Brackets(lambda key: type(self)(self._native.index(key, mode), self._recipe))

    def __setitem__(self, key: Any, source: Any) -> None:
        write = self[key].write(source, can_reference_source_data_indefinitely=True)
        try:
            write.result()
        finally:
            # After Ctrl-C, the source is the caller's again.
            write.cancel()

    def read(
        self, *, order: Literal["C", "F"] = "C", batch: Batch | None = None
    ) -> Future[numpy.ndarray]:
        """Reads the view into a new NumPy array."""
        if order not in ("C", "F"):
            raise errors.WrongTypeError(f"the order must be 'C' or 'F', not {order!r}")
        read = self._native.read(order == "F", None if batch is None else native_batch(batch))
        if self._recipe:
            read.keep_until_done(self._recipe)
            for functions in _functions_in(self._recipe) if batch else ():
                functions.note_batched_read(read)
        return Future._of(read)

    def write(
        self,
        source: Any,
        *,
        batch: Batch | None = None,
        can_reference_source_data_indefinitely: bool | None = None,
    ) -> WriteFutures:
        """Writes an array, another `TensorStore` or a number, broadcast to the view.

        Writes land in the order of these calls. The source may be changed once this returns. With
        `can_reference_source_data_indefinitely` it is not copied, and is used until `.copy`.
        """
        native_batch(batch)
        stays = bool(can_reference_source_data_indefinitely)
        if isinstance(source, TensorStore):
            write = self._native.copy_from(source._native, stays)
            write.keep_until_done((self._recipe, source._recipe))
            return WriteFutures(write, True)
        name = self._native.dtype()
        write = self._native.write(view_memory(as_array(source, name, self._native), name), stays)
        if self._recipe:
            write.keep_until_done(self._recipe)
        return WriteFutures(write, stays)

    def resize(
        self,
        inclusive_min: Iterable[int | None] | None = None,
        exclusive_max: Iterable[int | None] | None = None,
        resize_metadata_only: bool = False,
        resize_tied_bounds: bool = False,
        expand_only: bool = False,
        shrink_only: bool = False,
    ) -> "Future[TensorStore]":
        """Moves implicit bounds, and deletes the chunks that end up wholly outside them."""
        lower = [None] * self.rank if inclusive_min is None else list(inclusive_min)
        upper = [None] * self.rank if exclusive_max is None else list(exclusive_max)
        options = resize_metadata_only, resize_tied_bounds, expand_only, shrink_only
        return start(
            lambda: TensorStore(self._native.resize(lower, upper, *options), self._recipe),
            writes=True,
            claims=self._native.resize_claims(),
            transaction=self._native.transaction(),
        )

    def resolve(
        self, fix_resizable_bounds: bool = False, batch: Batch | None = None
    ) -> "Future[TensorStore]":
        """The view with its implicit bounds where the stored array's are now."""
        native_batch(batch)
        return start(
            lambda: TensorStore(self._native.resolve(fix_resizable_bounds), self._recipe),
            transaction=self._native.transaction(),
        )

    def storage_statistics(
        self, *, query_not_stored: bool = False, query_fully_stored: bool = False
    ) -> Future[StorageStatistics]:
        def work() -> TensorStore.StorageStatistics:
            none, every = self._native.query_storage(query_not_stored, query_fully_stored)
            return TensorStore.StorageStatistics(
                none if query_not_stored else None, every if query_fully_stored else None
            )

        return start(work, transaction=self._native.transaction())

    def with_transaction(self, transaction: Transaction | None) -> "TensorStore":
        """The same view, whose reads and writes go through the transaction."""
        native = self._native.with_transaction(native_transaction(transaction))
        for functions in _functions_in(self._recipe):
            if transaction:
                transaction._native.future().keep_until_done(functions)
        return TensorStore(native, self._recipe)

    @property
    def transaction(self) -> Transaction | None:
        native = self._native.transaction()
        return None if native is None else wrap_transaction(native)

    def astype(self, dtype: Any) -> "TensorStore":
        """A view that converts the elements as they are read and written."""
        name = _dtype.dtype(dtype).name
        if name == self._native.dtype():
            return self
        return TensorStore(self._native.cast(name), (TensorStore.astype, (self, name)))

    def spec(
        self,
        *,
        minimal_spec: bool | None = None,
        retain_context: bool | None = None,
        **options: Any,
    ) -> Spec:
        """The spec that opens this view again. It takes the keywords of `Spec.update` too."""
        if self._recipe and any(_functions_in(self._recipe)):
            return VirtualSpec(self)
        json = _with_given_path(self._native.spec(bool(minimal_spec)), self._native.kvstore())
        return self._spec_from(json, retain_context, **options)

    def _spec_from(self, json: Any, retain_context: bool | None = None, **options: Any) -> Spec:
        spec = Spec._of(json)
        if (retain_context or options.get("unbind_context")) and (
            kvstore := self._native.kvstore()
        ):
            spec._context = Context._of(kvstore.context())
        if options:
            spec.update(**options)
        return spec

    rank = ndim = remembered(lambda self: self._native.rank())
    shape = remembered(lambda self: self._native.shape())
    domain = remembered(lambda self: IndexDomain._of(self._native.transform()))
    dtype = remembered(lambda self: _dtype.named(self._native.dtype()))
    _layout = remembered(lambda self: self._native.layout())

    @property
    def chunk_layout(self) -> ChunkLayout:
        return ChunkLayout._of(self._layout, self.rank)

    @property
    def schema(self) -> Schema:
        return Schema(self._schema_json())

    @property
    def readable(self) -> bool:
        return self._native.readable

    @property
    def writable(self) -> bool:
        return self._native.writable

    @property
    def mode(self) -> str:
        return "r" * self.readable + "w" * self.writable

    @property
    def kvstore(self) -> KvStore | None:
        native = self._native.kvstore()
        return None if native is None else KvStore(native)

    @property
    def url(self) -> str:
        return Spec(self._native.spec(False)).url

    @property
    def base(self) -> "TensorStore | None":
        """The array under a cast or a downsampling."""
        native = self._native.base()
        if native is None:
            return None
        return TensorStore(
            native.with_mode(self.readable, self.writable),
            self._recipe and self._recipe[1][0]._recipe,
        )

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape that is best written at once, which Dask looks for."""
        shape: tuple[int, ...] = self.chunk_layout.write_chunk.shape
        return None if None in shape else shape

    @property
    def attrs(self) -> Attributes:
        """The stored array's attributes, as a mutable mapping."""
        if self._native.kvstore() is None:
            raise errors.UnsupportedError("only a stored array has attributes")
        return Attributes(self._native)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        if copy is False:
            raise errors.InvalidArgumentError("a stored array cannot be had without a copy")
        return numpy.asarray(self.read().result(), dtype)

    def __len__(self) -> int:
        if self.rank == 0:
            raise errors.WrongTypeError("an array of rank 0 has no length")
        return int(self.shape[0])

    def __bool__(self) -> bool:
        return True

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self._native.transaction():
            raise errors.InvalidArgumentError("an array in a transaction cannot be pickled")
        if self._recipe is None:
            kvstore = self._native.kvstore()
            context = kvstore and Context._of(kvstore.context())
            return _reopen, (self._native.spec(True), context, self.readable, self.writable)
        return _rebuild, (
            self._recipe,
            IndexTransform._of(self._transform()),
            self.readable,
            self.writable,
        )

    def __repr__(self) -> str:
        if any(_functions_in(self._recipe)):
            return pretty("TensorStore", VirtualSpec(self)._json)
        json = _with_given_path(self._native.printed_spec(), self._native.kvstore())
        return pretty("TensorStore", self._spec_from(json, unbind_context=True)._json)

    def _repr_html_(self) -> str:
        return array_html(self)

    @property
    def np(self) -> NumpyView:
        """The array with NumPy's own indexing: `a.np[-1, :100]` reads, and can be assigned to."""
        return NumpyView(self)


def _functions_in(part: object) -> Iterator[ChunkFunctions]:
    """Those of the virtual arrays that a recipe is made of."""
    if isinstance(part, ChunkFunctions):
        yield part
    elif isinstance(part, TensorStore):
        yield from _functions_in(part._recipe)
    elif isinstance(part, tuple | list):
        for each in part:
            yield from _functions_in(each)


def _with_given_path(json: Any, store: _core.KvStore | None) -> Any:
    if store is None or not json.keys() & {"kvstore", "base"}:
        return json
    if "kvstore" in json:
        return {**json, "kvstore": as_given(json["kvstore"], store)}
    return {**json, "base": _with_given_path(json["base"], store)}


def _reopen(json: Any, context: Context | None, read: bool, write: bool) -> TensorStore:
    return TensorStore(_core.open_array(json, read, write, native_context(context), None, None))


def _rebuild(
    recipe: Recipe, transform: IndexTransform, readable: bool, writable: bool
) -> TensorStore:
    native = recipe[0](*recipe[1])._native.with_transform(transform._native)
    return TensorStore(native.with_mode(readable, writable), recipe)


def open_now(
    spec: Spec, read: bool | None, write: bool | None, transaction: _core.Transaction | None = None
) -> TensorStore:
    if isinstance(spec, VirtualSpec):
        view = cast(TensorStore, spec._view)
        if (read and not view.readable) or (write and not view.writable):
            raise errors.InvalidArgumentError("the virtual array lacks the function for that mode")
        mode = not write if read is None else read, not read if write is None else write
        view = TensorStore(view._native.with_mode(*mode), view._recipe)
        return view.with_transaction(wrap_transaction(transaction)) if transaction else view
    contexts = native_context(spec._context), native_context(spec._stores)
    return TensorStore(_core.open_array(spec._json, read, write, *contexts, transaction))


def open(
    spec: Any,
    *,
    read: bool | None = None,
    write: bool | None = None,
    transaction: Transaction | None = None,
    batch: Batch | None = None,
    **options: Any,
) -> Future[TensorStore]:
    """Opens or creates an array, from a `Spec`, its JSON, a URL, a path or a store.

    It takes `context`, `kvstore`, `open_mode`, the keywords of `OpenMode` and of `Schema`, and
    `recheck_cached`, `recheck_cached_data` and `recheck_cached_metadata`.

    >>> import einkorn.arrays as ts
    >>> spec = {"driver": "n5", "kvstore": "memory://"}
    >>> ts.open(spec, create=True, dtype=ts.uint8, shape=[4, 5]).result().domain
    { [0, 4*), [0, 5*) }
    """
    kvstore = options.get("kvstore", spec.get("kvstore") if isinstance(spec, dict) else spec)
    if isinstance(kvstore, KvStore) and kvstore.transaction:
        if transaction not in (None, kvstore.transaction):
            raise errors.InvalidArgumentError("the kvstore is in another transaction")
        transaction = kvstore.transaction
    native = native_transaction(transaction)
    native_batch(batch)
    complete = spec if isinstance(spec, VirtualSpec) else Spec(spec)
    if options:
        complete.update(**options)
    creates = complete._json.get("create", False)
    return start(
        lambda: open_now(complete, read, write, native),
        writes=creates,
        inline=not (creates or native) and _core.is_on_local_disk(complete._json.get("kvstore")),
        transaction=native,
    )
