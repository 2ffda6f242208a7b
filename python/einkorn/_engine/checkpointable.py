"""How Orbax and PyTorch save and load an iterator."""

import json
from collections.abc import Awaitable, Mapping
from typing import Any

from einkorn.errors import InvalidArgumentError


def as_text(state: Any) -> str:
    """Its JSON, or nothing if that would not give it back."""
    try:
        return text if json.loads(text := json.dumps(state)) == state else ""
    except (TypeError, ValueError):
        return ""


class Checkpointable:
    """Their protocols for an object that saves itself, on top of `get_state` and `set_state`."""

    get_state: Any
    set_state: Any

    def state_dict(self) -> dict[str, Any]:
        """The state under the one key "state", at every position, as PyTorch's checkpoints need."""
        state = self.get_state()
        # PyTorch looks into dicts and lists, and pickles a tuple whole.
        return {"state": as_text(state) or (state,)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Moves to the position that `state_dict` gave."""
        state = state_dict.get("state") if isinstance(state_dict, Mapping) else None
        try:
            [fields] = [json.loads(state)] if isinstance(state, str) else state  # type: ignore[misc]
        except (TypeError, ValueError):
            raise InvalidArgumentError(
                f"load_state_dict: expected what state_dict gave, not {state_dict!r:.200}"
            ) from None
        self.set_state(fields)

    async def save(self, directory: Any) -> Awaitable[None]:
        """Takes the state now, and returns what writes it once Orbax has made the directory."""
        from einkorn._engine import state_files

        return state_files.save_later(self, directory)

    async def load(self, directory: Any) -> Awaitable[None]:
        """Returns what restores the state that `save` wrote."""
        from einkorn._engine import state_files

        return state_files.load_later(self, directory)
