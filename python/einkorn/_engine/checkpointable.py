"""How Orbax saves and loads an iterator."""

from collections.abc import Awaitable
from typing import Any


class Checkpointable:
    """Orbax's protocol for an object that saves itself."""

    async def save(self, directory: Any) -> Awaitable[None]:
        """Takes the state now, and returns what writes it once Orbax has made the directory."""
        from einkorn._engine import state_files

        return state_files.save_later(self, directory)

    async def load(self, directory: Any) -> Awaitable[None]:
        """Returns what restores the state that `save` wrote."""
        from einkorn._engine import state_files

        return state_files.load_later(self, directory)
