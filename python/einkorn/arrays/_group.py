"""Folders of arrays."""

from collections.abc import Iterator, Mapping
from typing import Any

from einkorn import _core, errors
from einkorn.arrays._array import TensorStore
from einkorn.arrays._attributes import Attributes
from einkorn.arrays._context import Context
from einkorn.arrays._kvstore import KvStore
from einkorn.arrays._spec import Spec
from einkorn.arrays._transaction import Transaction, native_transaction


class Group(Mapping[str, "TensorStore | Group"]):
    """A Zarr or N5 group: a mapping from names, or paths, to arrays and other groups.

    >>> import einkorn.arrays as ts
    >>> group = ts.open_group("memory://", create=True)
    >>> _ = group.create_array("raw/image", dtype=ts.uint8, shape=[4, 5])
    >>> list(group), group["raw"]["image"].shape
    (['raw'], (4, 5))
    """

    def __init__(self, native: _core.Group) -> None:
        self._native = native

    @property
    def kvstore(self) -> KvStore:
        return KvStore(self._native.folder())

    @property
    def attrs(self) -> Attributes:
        """The group's attributes, as a mutable mapping."""
        return Attributes(self._native)

    @property
    def transaction(self) -> Transaction | None:
        return self.kvstore.transaction

    def with_transaction(self, transaction: Transaction | None) -> "Group":
        """The same group. It, and what is opened through it, use the transaction."""
        return Group(self._native.with_transaction(native_transaction(transaction)))

    def create_group(self, name: str) -> "Group":
        """Returns the group of that name, which is made if it does not exist."""
        return Group(self._native.open_group(name, True))

    def create_array(
        self, name: str, spec: Mapping[str, Any] | None = None, **options: Any
    ) -> TensorStore:
        """Creates an array. `spec` holds members such as "metadata", and `options` are `open`'s."""
        return self.open_array(name, spec, create=True, **options)

    def open_array(
        self,
        name: str,
        spec: Mapping[str, Any] | None = None,
        *,
        read: bool | None = None,
        write: bool | None = None,
        transaction: Transaction | None = None,
        **options: Any,
    ) -> TensorStore:
        """Like `group[name]`, with the options of `open`."""
        complete = Spec({**(spec or {}), "driver": self._native.driver()})
        complete.update(**options)
        group = (
            self if transaction in (None, self.transaction) else self.with_transaction(transaction)
        )
        return TensorStore(group._native.open_array(name, complete, read, write))

    def consolidate(self) -> None:
        """Gathers the metadata of everything below into one document, which xarray reads."""
        self._native.consolidate()

    def __getitem__(self, name: str) -> "TensorStore | Group":
        if self._native.has_array(name):
            return self.open_array(name)
        if self._native.has_group(name):
            return Group(self._native.open_group(name, False))
        raise errors.MissingKeyError(f"the group at {self.kvstore._name()} has no member {name!r}")

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (
            self._native.has_array(name) or self._native.has_group(name)
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.members())

    def __len__(self) -> int:
        return len(self._native.members())

    def __reduce__(self) -> tuple[Any, ...]:
        return open_group, (self.kvstore, self._native.driver())

    def __repr__(self) -> str:
        return f"Group({self.kvstore._name()!r}, driver={self._native.driver()!r})"


def open_group(
    url: Any,
    driver: str = "auto",
    *,
    create: bool = False,
    context: Context | None = None,
    transaction: Transaction | None = None,
) -> Group:
    """Opens the group at a URL, a path, a kvstore spec, a `KvStore` or a store in Python.

    `driver` is "zarr3", "zarr" or "n5". By default it is detected, and a new group is Zarr v3.

    >>> import einkorn.arrays as ts
    >>> ts.open_group("memory://", "n5", create=True)
    Group('memory://', driver='n5')
    """
    kvstore = url if isinstance(url, KvStore) else KvStore.open(url, context=context).result()
    if transaction not in (None, kvstore.transaction):
        kvstore = kvstore.with_transaction(transaction)
    return Group(_core.Group.open(kvstore._native, driver, create))
