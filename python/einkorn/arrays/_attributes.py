"""The JSON attributes of an array or a group."""

from collections.abc import ItemsView, Iterator, MutableMapping
from typing import Any

from einkorn import _core


class Attributes(MutableMapping[str, Any]):
    """Each access reads the store, and each change is written at once and merged with others'."""

    def __init__(self, node: _core.Array | _core.Group) -> None:
        self._node = node

    def __getitem__(self, name: str) -> Any:
        return self._node.attributes()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._node.change_attributes({name: value}, [])

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._node.change_attributes({}, [name])

    def update(self, other: Any = (), /, **more: Any) -> None:
        self._node.change_attributes(dict(other, **more), [])

    def items(self) -> ItemsView[str, Any]:
        """All of them as they are now, from one read."""
        attributes: dict[str, Any] = self._node.attributes()
        return attributes.items()

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.items())

    def __len__(self) -> int:
        return len(self._node.attributes())

    def __repr__(self) -> str:
        return repr(self._node.attributes())
