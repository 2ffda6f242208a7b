"""Lets Orbax save and restore an iterator. It does not import Orbax."""

from typing import Any

from einkorn._engine import state_files
from einkorn.errors import InvalidArgumentError


def _iterator_in(item: Any, args: Any) -> Any:
    if item is None and args is None:
        raise InvalidArgumentError("CheckpointHandler needs the iterator, as `item` or in `args`")
    return args.item if item is None else item


class CheckpointHandler:
    """Orbax's handler for dataset and DataLoader iterators. Each host writes one JSON file."""

    # Orbax stores this name in its checkpoints.
    __module__ = "einkorn.checkpoint"

    def save(self, directory: Any, item: Any = None, args: Any = None) -> None:
        """Writes the iterator's state."""
        state_files.write_files(state_files.take_files(_iterator_in(item, args)), directory)

    def restore(self, directory: Any, item: Any = None, args: Any = None) -> Any:
        """Moves the iterator to the saved state, and returns it."""
        iterator = _iterator_in(item, args)
        state_files.restore(iterator, directory)
        return iterator

    def structure(self, directory: Any) -> None:
        """Part of Orbax's interface. A state has no structure to report."""

    def metadata(self, directory: Any) -> None:
        """Part of Orbax's interface. A state has no metadata."""

    def finalize(self, directory: Any) -> None:
        """Part of Orbax's interface. Nothing is left to do after `save`."""

    def close(self) -> None:
        """Part of Orbax's interface. The handler holds nothing."""

    @classmethod
    def typestr(cls) -> str:
        """The name under which Orbax records the handler."""
        return f"{cls.__module__}.{cls.__qualname__}"
