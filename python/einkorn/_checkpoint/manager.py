"""A checkpoint for each of a job's last few steps."""

from __future__ import annotations

from typing import Any, Self

from einkorn import _core
from einkorn._checkpoint.places import Place, find_host, open_place
from einkorn._checkpoint.restoring import restore_from
from einkorn._checkpoint.saving import check_integer, check_step, check_timeout, start_save
from einkorn.arrays import Future
from einkorn.arrays._future import WriteFuture
from einkorn.errors import InvalidArgumentError, NotFoundError
from einkorn.sharding import ShardOptions


class Manager:
    """Keeps the checkpoints of the `keep` highest steps, or with None all, in `directory`.

    Each call first waits for the save before it, and raises that one's error if it failed. Only
    `save` and `rollback` change anything. The first of those takes the directory from any older
    job, whose saves are then a `ConflictError`. `hosts` and `timeout` are those of
    `einkorn.checkpoint.save`. Steps that Orbax has saved there are listed and restored too, and
    never removed.

    >>> import einkorn as ek
    >>> with ek.checkpoint.Manager("steps", keep=2) as manager:
    ...     for step in (10, 20, 30):
    ...         _ = manager.save(step, {"seen": 8 * step})
    >>> manager.steps(), manager.latest_step(), manager.restore()
    ([20, 30], 30, {'seen': 240})
    """

    def __init__(
        self,
        directory: Place,
        keep: int | None = 3,
        *,
        hosts: ShardOptions | None = None,
        timeout: float = 600,
    ) -> None:
        kept = None if keep is None else min(check_integer(keep, "Manager: `keep`"), 2**62)
        if kept is not None and kept < 1:
            raise InvalidArgumentError(f"Manager: `keep` must be at least 1 or None, and is {keep}")
        self._directory = open_place(directory)
        self._job = _core.CheckpointJob.of(self._directory, kept)
        self._hosts = hosts
        self._timeout = check_timeout(timeout)
        self._saving: Future[None] | None = None

    def save(self, step: int, tree: Any, *, overwrite: bool = False) -> Future[None]:
        """Returns once it has the tree's snapshot, which it writes in the background.

        A step below the highest is refused. To go back, call `rollback` first.
        """
        self.wait()
        self._job.admit(check_step(step), bool(overwrite))
        native = start_save(
            self._directory,
            tree,
            overwrite=overwrite,
            hosts=self._hosts,
            timeout=self._timeout,
            step=check_step(step),
            job=self._job,
        )
        self._saving = WriteFuture._of(native)
        return self._saving

    def rollback(self, step: int) -> None:
        """Abandons every higher step at once, and removes them. Every host calls it.

        >>> import einkorn as ek
        >>> manager = ek.checkpoint.Manager("diverged")
        >>> _ = manager.save(1, "good"), manager.save(2, "bad")
        >>> manager.rollback(1)
        >>> manager.restore()
        'good'
        """
        self.wait()
        self._job.rollback(check_step(step), find_host(self._hosts)[0], self._timeout)

    def restore(
        self,
        step: int | None = None,
        like: Any = None,
        *,
        from_host: int | None = None,
        partial: bool = False,
    ) -> Any:
        """Reads a step, by default the latest. The rest is as for `einkorn.checkpoint.restore`."""
        self.wait()
        if step is None and (step := self.latest_step()) is None:
            place = _core.checkpoint_place(self._directory, None)
            raise NotFoundError(f"Manager.restore: there is no checkpoint in {place}")
        return restore_from(
            self._directory, check_step(step), like, self._hosts, from_host, partial
        )

    def steps(self) -> list[int]:
        """The steps whose checkpoints are whole, in rising order."""
        self.wait()
        return _core.list_checkpoint_steps(self._directory)

    def latest_step(self) -> int | None:
        """The highest of those, if there is any."""
        return max(self.steps(), default=None)

    def path(self, step: int) -> str:
        """Where that step's checkpoint is, or would be."""
        return _core.locate_checkpoint_step(self._directory, check_step(step))

    def wait(self) -> None:
        """Returns once the last save is durable, or raises its error."""
        if (saving := self._saving) is None:
            return
        try:
            if not saving.cancelled():
                saving.result()
        finally:
            # After Ctrl-C it is still running.
            if saving.done():
                self._saving = None

    def close(self) -> None:
        """The same as `wait`."""
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()
