"""The argument classes by which Orbax finds the handler."""

import dataclasses
from typing import Any

import orbax.checkpoint as ocp

from einkorn._checkpoint.orbax_handler import CheckpointHandler


@ocp.args.register_with_handler(CheckpointHandler, for_save=True)
@dataclasses.dataclass
class CheckpointSave(ocp.args.CheckpointArgs):  # type: ignore[misc]
    """Asks Orbax to save an iterator."""

    item: Any


@ocp.args.register_with_handler(CheckpointHandler, for_restore=True)
@dataclasses.dataclass
class CheckpointRestore(ocp.args.CheckpointArgs):  # type: ignore[misc]
    """Asks Orbax to restore an iterator, in place."""

    item: Any
