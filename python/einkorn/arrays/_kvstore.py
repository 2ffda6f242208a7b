"""Keys and values, in files, in memory, on a web server or in a bucket."""

import contextlib
import copy
import dataclasses
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

from einkorn import _core, errors
from einkorn._stores import adapter_for, is_python_store
from einkorn.arrays._batch import Batch, native_batch
from einkorn.arrays._context import (
    PYTHON_STORE,
    Context,
    native_context,
    shared_in,
    with_python_store,
)
from einkorn.arrays._future import Future, start
from einkorn.arrays._json import names_python_store, pretty, refuse_python_store
from einkorn.arrays._transaction import Transaction, native_transaction, wrap_transaction

_T = TypeVar("_T")
_Key = str | bytes
_Keys = list[bytes]

# Generations are TensorStore's where it gives them a meaning: empty for "unknown", and this one.
_NO_VALUE = b"\x02"


def _as_bytes(value: _Key) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def _condition(generation: _Key | None) -> bytes | None:
    return _as_bytes(generation)[1:] if generation else None


def _stamp(generation: bytes | None, begun: float) -> "KvStore.TimestampedStorageGeneration":
    shown = b"" if generation is None else b"\x01" + generation if generation else _NO_VALUE
    return KvStore.TimestampedStorageGeneration(shown, begun)


class _HasPath:
    def _spec_json(self) -> Any:
        raise NotImplementedError

    def _set_path(self, path: str) -> None:
        raise NotImplementedError

    @property
    def path(self) -> str:
        """What every key is put after."""
        return str(self._spec_json().get("path", ""))

    @path.setter
    def path(self, path: str) -> None:
        self._set_path(path)

    @property
    def url(self) -> str:
        return _core.kvstore_url(self._spec_json())

    def copy(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    __copy__ = copy

    def __add__(self, suffix: str) -> Self:
        moved = self.copy()
        moved.path += suffix
        return moved

    def __truediv__(self, component: str) -> Self:
        moved = self.copy()
        moved.path = _core.join_path(self.path, component)
        return moved


class KvStore(_HasPath):
    """A key-value store. Writes are durable, keep their order, and can be conditional.

    >>> import einkorn.arrays as ts
    >>> store = ts.KvStore.open("memory://").result()
    >>> stamp = store.write("key", "old").result()
    >>> _ = store.write("key", "new", if_equal=stamp.generation).result()
    >>> store["key"]
    b'new'
    """

    class Spec(_HasPath):
        """Which store to open: JSON or a URL."""

        def __init__(self, json: Any) -> None:
            plain, self._context = split_objects(json)
            self._json = _core.normalize_kvstore_spec(plain)

        def update(
            self,
            *,
            unbind_context: bool | None = None,
            strip_context: bool | None = None,
            context: Context | None = None,
        ) -> None:
            """Binds the spec to a context's resources, or lets go of them."""
            if (
                unbind_context
                and self._context
                and (options := self._context._options_for(self._json))
            ):
                self._json = {**self._json, "context": options | self._json.get("context", {})}
            if strip_context:
                self._json = _core.kvstore_spec_without_context(self._json)
            self._context = (None if unbind_context or strip_context else self._context) or context

        def _spec_json(self) -> Any:
            return self._json

        _inner_json = _spec_json

        def _set_path(self, path: str) -> None:
            self._json = _core.normalize_kvstore_spec({**self._json, "path": path})

        @property
        def base(self) -> "KvStore.Spec | None":
            """The store under an adapter."""
            if "base" not in self._json:
                return None
            base = KvStore.Spec(self._json["base"])
            base._context = self._context
            return base

        def to_json(self, include_defaults: bool = False) -> Any:
            refuse_python_store(self._json)
            if include_defaults:
                return _core.kvstore_spec_with_defaults(self._json)
            return copy.deepcopy(self._json)

        def __eq__(self, other: object) -> bool:
            return (
                isinstance(other, KvStore.Spec)
                and self._json == other._json
                and shared_in(self._context) == shared_in(other._context)
            )

        def __repr__(self) -> str:
            return pretty("KvStore.Spec", self._json)

    @dataclasses.dataclass(repr=False)
    class KeyRange:
        """The keys from `inclusive_min` up to `exclusive_max`. An empty bound is no limit."""

        inclusive_min: _Key = b""
        exclusive_max: _Key = b""

        def __setattr__(self, name: str, value: _Key) -> None:
            super().__setattr__(name, _as_bytes(value))

        def _bounds(self) -> tuple[bytes, bytes]:
            return _as_bytes(self.inclusive_min), _as_bytes(self.exclusive_max)

        @property
        def empty(self) -> bool:
            begin, end = self._bounds()
            return bool(end) and begin >= end

        def copy(self) -> Self:
            return dataclasses.replace(self)

        def __repr__(self) -> str:
            return f"KvStore.KeyRange{self._bounds()}"

    @dataclasses.dataclass(repr=False)
    class TimestampedStorageGeneration:
        """A version of a value, and when it was current. It is empty after a failed condition."""

        generation: _Key = b""
        time: float = -math.inf

        def __repr__(self) -> str:
            return f"KvStore.TimestampedStorageGeneration({self.generation!r}, {self.time!r})"

    @dataclasses.dataclass
    class ReadResult:
        """`state` is "value", "missing", or "unspecified" if `if_not_equal` was equal."""

        state: str = "unspecified"
        value: bytes = b""
        stamp: "KvStore.TimestampedStorageGeneration" = dataclasses.field(
            default_factory=lambda: KvStore.TimestampedStorageGeneration()
        )

        def __getattr__(self, name: str) -> Any:
            """Few readers want the stamp, so a quick read leaves it to be made here."""
            if name != "stamp":
                raise AttributeError(name)
            self.stamp = _stamp(*vars(self).pop("_stamp_parts"))
            return self.stamp

    def __init__(self, native: _core.KvStore) -> None:
        self._native = native

    @staticmethod
    def open(
        spec: Any, *, context: Context | None = None, transaction: Transaction | None = None
    ) -> "Future[KvStore]":
        """Opens a store from its spec, its JSON, a URL, a path or a store written in Python."""
        parsed = KvStore.Spec(spec)
        if context and parsed._context and names_python_store(parsed._json):
            parsed._context = with_python_store(context, parsed._context._native.find(PYTHON_STORE))
        return start(
            lambda: _open_kvstore(parsed._json, parsed._context or context).with_transaction(
                transaction
            ),
            inline=True,
        )

    @staticmethod
    def from_python(store: Any, *, single_writer: bool = False) -> "KvStore":
        """Wraps a zarr-python `Store`, an obstore store or an fsspec mapper.

        Few of them write conditionally. In the others, only `single_writer` allows a change to part
        of a stored value. It says that no other process writes to the store meanwhile.

        >>> import einkorn.arrays as ts, zarr
        >>> store = ts.KvStore.from_python(zarr.storage.MemoryStore())
        >>> store["key"] = "value"
        >>> list(store)
        [b'key']
        """
        return kvstore_over(_core.python_store(adapter_for(store, single_writer)))

    def with_transaction(self, transaction: Transaction | None) -> "KvStore":
        """The same store, whose reads and writes go through the transaction."""
        return KvStore(self._native.with_transaction(native_transaction(transaction)))

    @property
    def transaction(self) -> Transaction | None:
        native = self._native.transaction()
        return None if native is None else wrap_transaction(native)

    @transaction.setter
    def transaction(self, transaction: Transaction | None) -> None:
        moved = _core.KvStore.open(self._spec_json(), self._native.context())
        self._native = moved.with_transaction(native_transaction(transaction))

    @property
    def base(self) -> "KvStore | None":
        """The store under an adapter."""
        base = self._whole_spec().base
        return None if base is None else KvStore.open(base, transaction=self.transaction).result()

    @property
    def url(self) -> str:
        return self._whole_spec().url

    def _name(self) -> str:
        """For messages, since some stores have no URL."""
        try:
            return self.url
        except errors.UnsupportedError:
            return os.fsdecode(self._native.describe())

    def _spec_json(self) -> Any:
        return as_given(self._native.spec(), self._native)

    def _whole_spec(self) -> Spec:
        """It opens this store from any working folder."""
        spec = KvStore.Spec(self._native.spec())
        spec._context = Context._of(self._native.context())
        return spec

    def _set_path(self, path: str) -> None:
        self._native = _core.KvStore.open(
            {**self._spec_json(), "path": path}, self._native.context()
        ).with_transaction(self._native.transaction())

    def spec(
        self, *, retain_context: bool | None = None, unbind_context: bool | None = None
    ) -> Spec:
        spec = KvStore.Spec(self._spec_json())
        if retain_context or unbind_context:
            spec._context = Context._of(self._native.context())
            spec.update(unbind_context=unbind_context)
        return spec

    def _start(self, work: Callable[[_core.KvStore], _T], *claims: _core.Claim) -> Future[_T]:
        """It is a write if it has claims."""
        native, writes = self._native, bool(claims)
        transaction = native.transaction()
        # A transaction holds its writes in the order of the calls.
        inline = not native.may_block() or (writes and transaction is not None)
        return start(
            lambda: work(native),
            writes=writes,
            claims=claims,
            inline=inline,
            transaction=transaction,
        )

    def read(
        self,
        key: _Key,
        *,
        if_not_equal: _Key | None = None,
        staleness_bound: float | None = None,
        batch: Batch | None = None,
        byte_range: slice | None = None,
    ) -> Future[ReadResult]:
        """Reads a value or a range of its bytes. Nothing is cached, so it is never stale."""
        if if_not_equal is None and byte_range is None and batch is None:
            begun = time.time()
            # An error belongs in the future, so the read is then made again below.
            try:
                found = self._native.read_if_quick(key)
            except Exception:
                found = None
            if found is not None:
                result = object.__new__(KvStore.ReadResult)
                result.state, result.value = "value" if found[1] else "missing", found[0]
                result._stamp_parts = found[1], begun  # type: ignore[attr-defined]
                return Future._holding(result)
        native_batch(batch)
        name, known, span = _as_bytes(key), _condition(if_not_equal), byte_range or slice(None)
        if span.step not in (None, 1):
            raise errors.InvalidArgumentError("a byte range cannot have a step")

        def work(native: _core.KvStore) -> KvStore.ReadResult:
            begun = time.time()
            generation, value = native.read(name, known, span.start, span.stop)
            state = "missing" if not generation else "unspecified" if value is None else "value"
            return KvStore.ReadResult(state, value or b"", _stamp(generation, begun))

        return self._start(work)

    def write(
        self, key: _Key, value: _Key | None, *, if_equal: _Key | None = None
    ) -> Future[TimestampedStorageGeneration]:
        """Stores a value, or with None deletes it."""
        begun = time.time()
        if if_equal is None and (generation := self._native.write_if_quick(key, value)):
            return Future._holding(
                KvStore.TimestampedStorageGeneration(b"\x01" + generation, begun)
            )
        name, expected = _as_bytes(key), _condition(if_equal)
        data = value if value is None or isinstance(value, bytes) else _as_bytes(value)
        return self._start(
            lambda it: _stamp(it.write(name, data, expected), begun), self._native.claim(name)
        )

    def list(self, range: KeyRange | None = None, strip_prefix_length: int = 0) -> Future[_Keys]:
        """The keys, sorted."""
        bounds = (range or KvStore.KeyRange())._bounds()
        return self._start(lambda it: [key[strip_prefix_length:] for key in it.list(*bounds)])

    def delete_range(self, range: KeyRange) -> Future[None]:
        bounds = range._bounds()
        return self._start(lambda native: native.delete_range(*bounds), self._native.claim(None))

    def experimental_copy_range_to(
        self,
        target: "KvStore",
        source_range: KeyRange | None = None,
        source_staleness_bound: float | None = None,
    ) -> Future[None]:
        """Copies keys to the same names in `target`. No key may be both read and written."""
        bounds = (source_range or KvStore.KeyRange())._bounds()
        claims = target._native.claim(None), self._native.claim(None, only_reads=True)
        return target._start(lambda native: self._native.copy_range(native, *bounds), *claims)

    def __getitem__(self, key: _Key) -> bytes:
        value = self._native.read(_as_bytes(key), None, None, None)[1]
        if value is None:
            raise errors.MissingKeyError(f"{self._name()} has no key {key!r}")
        return value

    def __setitem__(self, key: _Key, value: _Key | None) -> None:
        self.write(key, value).result()

    def __delitem__(self, key: _Key) -> None:
        self.write(key, None).result()

    def __contains__(self, key: _Key) -> bool:
        return bool(self._native.read(_as_bytes(key), None, 0, 0)[0])

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.list().result())

    def __reduce__(self) -> tuple[Any, ...]:
        if self._native.transaction():
            raise errors.InvalidArgumentError("a store in a transaction cannot be pickled")
        return _open_kvstore, (self._native.spec(), Context._of(self._native.context()))

    def __repr__(self) -> str:
        return pretty("KvStore", self.spec(unbind_context=True)._json)


def _open_kvstore(json: Any, context: Context | None) -> KvStore:
    return KvStore(_core.KvStore.open(json, native_context(context)))


def kvstore_over(store: _core.Resource) -> KvStore:
    return _open_kvstore({"driver": "python"}, with_python_store(None, store))


def split_objects(json: Any) -> tuple[Any, Context | None]:
    """A store's spec with JSON in place of an object, and the context that the object needs."""
    if isinstance(json, dict):
        base, context = split_objects(json["base"]) if "base" in json else (None, None)
        return ({**json, "base": base}, context) if names_python_store(base) else (json, None)
    if is_python_store(json):
        json = KvStore.from_python(json)
    if isinstance(json, KvStore):
        json = json._whole_spec()
    return (json._json, json._context) if isinstance(json, KvStore.Spec) else (json, None)


def open_folder(place: Any, context: Context | None = None) -> KvStore:
    """Takes all that `KvStore.open` does, and an open store."""
    folder = place if isinstance(place, KvStore) else KvStore.open(place, context=context).result()
    return folder + "/" if folder.path and not folder.path.endswith("/") else folder


def as_given(json: Any, store: _core.KvStore) -> Any:
    """A spec of the store, with its path relative if it was given so and still means the same."""
    folder = os.fsdecode(store.working_folder())
    path = json.get("path", "")
    if folder and path.startswith(folder) and path != folder:
        with contextlib.suppress(OSError):
            if os.path.samefile(folder, "."):
                return {**json, "path": path.removeprefix(folder)}
    return json
