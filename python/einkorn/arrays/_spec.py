"""Which array to open, and how."""

import dataclasses
from typing import Any, NoReturn, Self

from einkorn import _core, errors
from einkorn._stores import is_python_store
from einkorn.arrays._context import Context, shared_in
from einkorn.arrays._index import IndexDomain, IndexTransform
from einkorn.arrays._json import names_python_store, refuse_python_store, without_none
from einkorn.arrays._kvstore import KvStore, split_objects
from einkorn.arrays._schema import SCHEMA_KEYWORDS, HasSchema, Schema, Unopened

_MODES = ("open", "create", "delete_existing", "assume_metadata", "assume_cached_metadata")
_RECHECKS = ("recheck_cached", "recheck_cached_data", "recheck_cached_metadata")
_METADATA = ("metadata", "scale_metadata", "multiscale_metadata")


@dataclasses.dataclass(kw_only=True, repr=False)
class OpenMode:
    """Whether an array may exist already, be created, or be replaced.

    >>> import einkorn.arrays as ts
    >>> ts.OpenMode(open=True, create=True)
    OpenMode(open=True, create=True)
    """

    open: bool = False
    create: bool = False
    delete_existing: bool = False
    assume_metadata: bool = False
    assume_cached_metadata: bool = False

    def __repr__(self) -> str:
        return f"OpenMode({', '.join(f'{name}=True' for name in _MODES if getattr(self, name))})"


class Spec(Unopened):
    """The JSON or URL of an array that has not been opened. It can be indexed like the array.

    >>> import einkorn.arrays as ts
    >>> ts.Spec("file:///data/|zarr3:")
    Spec({'driver': 'zarr3', 'kvstore': {'driver': 'file', 'path': '/data/'}})
    """

    def __init__(self, json: Any) -> None:
        self._context: Context | None = None
        # The context of a store that was given as an object.
        self._stores: Context | None = None
        if isinstance(json, KvStore) or is_python_store(json):
            json = {"driver": "auto", "kvstore": json}
        if isinstance(json, dict) and "kvstore" in json:
            kvstore, stores = split_objects(json["kvstore"])
            if isinstance(json["kvstore"], KvStore) or names_python_store(kvstore):
                json, self._stores = {**json, "kvstore": kvstore}, stores
        self._json = _core.normalize_spec(json)
        if isinstance(json, Spec):
            self._context, self._stores = json._context, json._stores

    @classmethod
    def _of(cls, normalized: Any) -> Self:
        spec = cls.__new__(cls)
        spec._json, spec._context, spec._stores = normalized, None, None
        return spec

    def update(
        self,
        *,
        open_mode: OpenMode | None = None,
        unbind_context: bool | None = None,
        strip_context: bool | None = None,
        context: Context | None = None,
        kvstore: Any = None,
        minimal_spec: bool | None = None,
        **options: Any,
    ) -> None:
        """Takes the keywords of `Schema` and `OpenMode`, and the `recheck_cached` ones."""
        if unknown := options.keys() - {*SCHEMA_KEYWORDS, *_MODES, *_RECHECKS}:
            raise errors.WrongTypeError(f"there is no keyword argument {unknown.pop()!r}")
        given = without_none(**options)
        changes = {name: given[name] for name in _RECHECKS if name in given}
        modes = dataclasses.asdict(open_mode) if open_mode else {}
        modes.update({name: given[name] for name in _MODES if name in given})
        if any(modes.values()):
            # A mode that is given replaces the spec's.
            self._json = {name: value for name, value in self._json.items() if name not in _MODES}
            modes = {name: True for name in modes if modes[name]}
        if constraints := {name: given[name] for name in SCHEMA_KEYWORDS if name in given}:
            if "fill_value" in constraints:
                # What a fill value stands for depends on the dtype.
                constraints.setdefault("dtype", self.dtype)
            changes["schema"] = Schema(**constraints)
        if kvstore is not None:
            changes["kvstore"] = KvStore.Spec(kvstore)
            self._stores = changes["kvstore"]._context
        changes |= modes
        json = _core.update_spec(self._json, changes) if changes else dict(self._json)
        for name in (_METADATA if minimal_spec else ()) + (("context",) if strip_context else ()):
            json.pop(name, None)
        if unbind_context and self._context and (resources := self._context._options_for(json)):
            json["context"] = resources | json.get("context", {})
        if unbind_context or strip_context:
            self._context = self._stores = None
        self._json, self._context = json, self._context or context

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Spec)
            and self._json == other._json
            and shared_in(self._stores or self._context)
            == shared_in(other._stores or other._context)
        )

    def _schema_json(self) -> Any:
        return _core.spec_schema(self._json)

    def _inner_json(self) -> Any:
        return self._json

    def to_json(self, include_defaults: bool = False) -> Any:
        refuse_python_store(self._json)
        return _core.spec_with_defaults(self._json) if include_defaults else super().to_json()

    def _transform(self) -> _core.IndexTransform:
        if (transform := _core.spec_transform(self._json)) is not None:
            return transform
        if (rank := self.rank) is None:
            raise errors.InvalidArgumentError("a spec of unknown rank cannot be indexed")
        return IndexTransform(rank)._native

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        indexed = self.copy()
        indexed._json = _core.update_spec({**self._json, "transform": transform.to_json()}, {})
        return indexed

    @property
    def transform(self) -> IndexTransform | None:
        transform = _core.spec_transform(self._json)
        return None if transform is None else IndexTransform._of(transform)

    @property
    def domain(self) -> IndexDomain | None:
        transform = self.transform
        return None if transform is None else transform.domain

    @property
    def schema(self) -> Schema:
        return Schema(self._schema_json())

    @property
    def open_mode(self) -> OpenMode:
        modes = {name: self._json.get(name, False) for name in _MODES}
        return OpenMode(**{**modes, "open": self._json.get("open", not modes["create"])})

    @property
    def kvstore(self) -> KvStore.Spec | None:
        if "kvstore" not in self._json:
            return None if self.base is None else self.base.kvstore
        spec = KvStore.Spec(self._json["kvstore"])
        spec._context = self._stores or self._context
        return spec

    @property
    def url(self) -> str:
        return _core.spec_url(self._json)

    @property
    def base(self) -> "Spec | None":
        """The spec under a cast or a downsampling."""
        if "base" not in self._json:
            return None
        base = self.copy()
        base._json = self._json["base"]
        if self._json["driver"] == "cast" and "transform" in self._json:
            return base[IndexTransform(json=self._json["transform"])]
        return base


class VirtualSpec(Spec):
    """The spec of a view of `virtual_chunked`. It holds the view: JSON cannot hold functions."""

    def __init__(self, view: HasSchema) -> None:
        self._view = view
        self._json = {"driver": "virtual_chunked", "schema": view._schema_json()}
        self._context = self._stores = None

    def update(self, **options: Any) -> None:
        """Checks the keywords of `Schema`. The others change nothing."""
        self.schema.update(**{name: options.get(name) for name in SCHEMA_KEYWORDS})

    def to_json(self, include_defaults: bool = False) -> NoReturn:
        raise errors.UnsupportedError("the functions of virtual_chunked cannot be part of JSON")

    _inner_json = to_json

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VirtualSpec) and self._view is other._view

    def _schema_json(self) -> Any:
        return self._json["schema"]

    def _transform(self) -> _core.IndexTransform:
        return self._view._transform()

    def _with_transform(self, transform: _core.IndexTransform) -> Self:
        return type(self)(self._view._with_transform(transform))

    @property
    def transform(self) -> IndexTransform:
        return IndexTransform._of(self._transform())
