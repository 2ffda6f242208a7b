"""The JSON attributes of an array or a group."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any


class Attributes(MutableMapping[str, Any]):
    """Each access reads the store, and each change is written at once and merged with others'."""

    def __init__(
        self,
        read: Callable[[], dict[str, Any]],
        change: Callable[[dict[str, Any], list[str]], None],
    ) -> None:
        self._read = read
        self._change = change

    def __getitem__(self, name: str) -> Any:
        return self._read()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._change({name: value}, [])

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._change({}, [name])

    def update(self, other: Any = (), /, **more: Any) -> None:
        self._change(dict(other, **more), [])

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __repr__(self) -> str:
        return repr(self._read())
