"""The resources that arrays share."""

import copy
import weakref
from typing import Any, Self

from einkorn import _core
from einkorn.arrays._json import pretty

# The resource that the driver "python" opens.
PYTHON_STORE = "python_store"

# One object stands for each resource, so that those pickled together share it afterwards too.
_resources: "weakref.WeakValueDictionary[int, Context.Resource]" = weakref.WeakValueDictionary()


class _Options:
    def __init__(self, json: Any) -> None:
        self._json = copy.deepcopy(json)

    def to_json(self, include_defaults: bool = False) -> Any:
        return copy.deepcopy(self._json)

    def __repr__(self) -> str:
        return pretty(f"Context.{type(self).__name__}", self._json)


class Context:
    """A chunk cache, a memory store and options for stores, shared by the arrays opened with it.

    >>> import einkorn.arrays as ts
    >>> ts.Context({"cache_pool": {"total_bytes_limit": 10**8}})["cache_pool"]
    Context.Resource({'total_bytes_limit': 100000000})
    """

    class Spec(_Options):
        """The JSON that a context is made from."""

    class Resource(_Options):
        """One of a context's resources, which shows its options."""

        def __init__(self, name: str, native: _core.Resource) -> None:
            self._json, self._name, self._native = native.options(), name, native

        def __reduce__(self) -> tuple[Any, ...]:
            if self._name == PYTHON_STORE and (adapter := _core.adapter_of(self._native)):
                return _resource_of_adapter, (adapter,)
            return _rebuild_resource, (self._name, self._json)

    def __init__(
        self, json: Any = None, parent: "Context | None" = None, *, spec: Any = None
    ) -> None:
        given = json if spec is None else spec
        self._spec = given if isinstance(given, Context.Spec | None) else Context.Spec(given)
        self._parent = parent
        self._native: _core.Context = _core.Context.make(self._spec or {}, native_context(parent))

    @classmethod
    def _of(cls, native: _core.Context) -> Self:
        context = cls.__new__(cls)
        context._spec, context._parent, context._native = None, None, native
        return context

    @property
    def spec(self) -> Spec | None:
        return self._spec

    @property
    def parent(self) -> "Context | None":
        return self._parent

    def __getitem__(self, key: str) -> Resource:
        return _wrap_resource(key, self._native.find(key))

    def _options_for(self, spec: Any) -> dict[str, Any]:
        """What a spec's JSON must define, to open alone as it would in this context."""
        named = {
            name: resource.options()
            for name, resource in self._native.resources().items()
            if "#" in name and repr(name) in repr(spec)
        }
        return {**self._native.describe(), **named}

    def __reduce__(self) -> tuple[Any, ...]:
        distinct = self._native.distinct_resources().items()
        resources = {name: _wrap_resource(name, it) for name, it in distinct}
        state = (
            {"_spec": self._spec, "_parent": self._parent} if self._spec or self._parent else None
        )
        return _rebuild_context, (resources, _core.context_secrets(self._native)), state


def _wrap_resource(name: str, native: _core.Resource) -> Context.Resource:
    return _resources.setdefault(native.identity(), Context.Resource(name, native))


def _rebuild_resource(name: str, options: Any) -> Context.Resource:
    return _wrap_resource(name, _core.Resource.make(name, options))


def _resource_of_adapter(adapter: Any) -> Context.Resource:
    return _wrap_resource(PYTHON_STORE, _core.python_store(adapter))


def with_python_store(context: Context | None, store: _core.Resource) -> Context:
    resources = context._native.distinct_resources() if context else {}
    return Context._of(_core.Context.of({**resources, PYTHON_STORE: store}))


def _rebuild_context(resources: dict[str, Context.Resource], secrets: dict[str, str]) -> Context:
    if secrets:
        _core.learn_secrets(secrets)
    return Context._of(_core.Context.of({name: it._native for name, it in resources.items()}))


def shared_in(context: Context | None) -> set[int]:
    """Tells apart the caches and memory stores of contexts."""
    resources = context._native.resources().values() if context else ()
    return {resource.identity() for resource in resources if resource.is_shared()}


def native_context(context: Context | None) -> _core.Context | None:
    return None if context is None else context._native
