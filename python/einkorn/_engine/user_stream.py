"""Users' iterators, as the native stages call them."""

from __future__ import annotations

import copy
from typing import Any

from einkorn.errors import UnsupportedError


class _MissingState:
    """The state of an iterator that has none, which is an error only if it is asked for."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __deepcopy__(self, _: Any) -> _MissingState:
        return self


def refuse_if_missing(state: object) -> None:
    if isinstance(state, _MissingState):
        raise UnsupportedError(f"get_state: {state.reason}")


def state_or_missing(iterator: Any) -> Any:
    try:
        return iterator.get_state()
    except Exception as error:
        return _MissingState(f"{type(iterator).__name__} cannot save its state: {error!r}")


class UserStream:
    """Any Python iterator. With `gives_records`, its elements are `Record`s.

    One that only waits for stages which count their own time is not timed.
    """

    def __init__(
        self, iterator: Any, *, gives_records: bool = False, is_timed: bool = True
    ) -> None:
        self.is_timed = is_timed
        self.iterator = iterator
        self.name = getattr(iterator, "_stage_name", type(iterator).__name__)
        self.gives_records = gives_records

    def get_state(self) -> Any:
        return state_or_missing(self.iterator)

    def copy_state(self, state: Any) -> Any:
        try:
            return copy.deepcopy(state)
        except Exception as error:
            return _MissingState(f"the state of {self.name} cannot be copied: {error!r}")

    def set_state(self, state: Any) -> None:
        if isinstance(state, _MissingState):
            raise UnsupportedError(f"going back to an earlier position: {state.reason}")
        self.iterator.set_state(state)

    def start(self) -> None:
        if hasattr(self.iterator, "start_prefetch"):
            self.iterator.start_prefetch()

    def close(self) -> None:
        if hasattr(self.iterator, "close"):
            self.iterator.close()
        if hasattr(self.iterator, "_is_closed"):
            self.iterator._is_closed = True
