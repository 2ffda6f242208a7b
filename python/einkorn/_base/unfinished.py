"""The note that a conversion keeps beside its output, so that it can go on after a kill."""

import json
from typing import Any

from einkorn import errors

MARKER = "einkorn_convert.json"
_VERSION = 1


class Marker:
    """`job` is plain data that says what is converted to what, and `done` counts its steps."""

    def __init__(self, store: Any, key: str, job: dict[str, Any]) -> None:
        self._store, self._key, self._job = store, key, json.loads(json.dumps(job))
        found = store.read(key).result()
        self.exists = found.state == "value"
        # None unless it is this job that was stopped.
        self.done: int | None = None
        try:
            note = json.loads(found.value)
            if (note["version"], note["job"], type(note["done"])) == (_VERSION, self._job, int):
                self.done = note["done"] if note["done"] >= 0 else None
        except (ValueError, KeyError, TypeError):
            pass

    def refuse_other_job(self, target: str, option: str = "--overwrite") -> None:
        if self.exists:
            raise errors.AlreadyExistsError(
                f"{target} holds another conversion, unfinished; pass {option} to replace it"
            )

    def record(self, done: int | None) -> None:
        """None says that what was there before is still being removed."""
        self._store[self._key] = json.dumps({"version": _VERSION, "job": self._job, "done": done})

    def remove(self) -> None:
        del self._store[self._key]
