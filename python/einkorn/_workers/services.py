"""What a worker does for its parent: a segment's tasks, or a whole stream."""

from __future__ import annotations

import time
from typing import Any, Protocol

from einkorn import _core
from einkorn._engine.graph import Dataset
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.stage import Stage, lower_stream
from einkorn._engine.steps import Step
from einkorn._engine.user_stream import UserStream, state_or_missing
from einkorn._workers import pickling
from einkorn._workers.transport import Parts


class Service(Protocol):
    def begin(self, request: Any) -> Any:
        """Called as each request arrives. It must not wait."""

    def finish(self, begun: Any) -> Parts:
        """Called on another thread, in the order of the requests. Returns the pickled result."""

    def cancel(self) -> None:
        """Makes `finish` return soon, if it can."""

    def close(self) -> None:
        """Called last, on the thread of `finish`."""


class SegmentService:
    """Builds the segment again. A step comes with its seed, and whether it takes None."""

    def __init__(
        self,
        head: tuple[Any, bool] | None,
        steps: list[tuple[Step | None, str, bool]],
        batch_size: int,
        threads: int,
    ) -> None:
        if head is None:
            self._last = Stage("python_stream", open=lambda: UserStream(iter(())))
        else:
            self._last = Stage("to_iter_dataset", head[0], allow_nones=head[1])
        for step, seed, takes_none in steps:
            self._last = Stage(
                "step", self._last, transform=step, seed=seed or None, takes_none=takes_none
            )
        stage = self._last._lower()
        self._server = _core.TaskServer(
            _core.expect_batches(stage, batch_size) if batch_size else stage, threads
        )

    def begin(self, request: Any) -> None:
        self._server.submit(*request)

    def finish(self, begun: None) -> Parts:
        result = self._server.collect()
        return pickling.dump_items(result, result[0], "leave its worker process")

    def cancel(self) -> None:
        self._server.cancel()

    def close(self) -> None:
        self._server.close()


class _Hosted(Dataset):
    """An input of an interleave, with the salts of the epoch that it is read in."""

    def __init__(self, parent: Any, reseeding: tuple[Any, ...]) -> None:
        super().__init__(parent)
        self._reseeding = reseeding
        self._keep_alive: list[Any] = []

    def _lower(self) -> _core.StreamStage:
        return _core.reseeded_stream(lower_stream(self._parent, self._keep_alive), self._reseeding)


class StreamService:
    """Reads a stream in chunks. A request holds the state to begin at, so it can be made again."""

    _CHUNK_BYTES = 16 << 20

    def __init__(self, dataset: Any, reseeding: tuple[Any, ...], chunk_seconds: float) -> None:
        self._dataset = _Hosted(dataset, reseeding)
        self._chunk_seconds = chunk_seconds
        self._iterator: NativeIterator[Any] | None = None
        self._position: object = None

    def begin(self, request: Any) -> Any:
        return request

    def finish(self, begun: tuple[object, Any, int, object]) -> Parts:
        """Returns the first state, each (failed, value, state), any end state, and the counted."""
        position, state, most, next_position = begun
        if self._iterator is None:
            self._iterator = NativeIterator(self._dataset, stamps_states=False)
        if position != self._position and state is not None:
            self._iterator.set_state(state[0])
        self._position = next_position
        first, entries, end = state_or_missing(self._iterator), list[list[Any]](), None
        deadline, size = time.monotonic() + self._chunk_seconds, 0
        while len(entries) < most and (
            not entries or (time.monotonic() < deadline and size < self._CHUNK_BYTES)
        ):
            try:
                entry = [False, next(self._iterator)]
                size += _core.estimate_bytes(entry[1])
            except StopIteration:
                end = (state_or_missing(self._iterator),)
                break
            except Exception as error:
                entry = [True, error]
            entries.append([*entry, state_or_missing(self._iterator)])

        def fail(i: int, error: Exception) -> None:
            entries[i][:2] = True, error

        result = first, entries, end, self._iterator._native.take_statistics()
        values = [entry[1] for entry in entries]
        return pickling.dump_elements(result, values, fail, "leave its worker process")

    def cancel(self) -> None:
        pass

    def close(self) -> None:
        if self._iterator is not None:
            self._iterator.close()
