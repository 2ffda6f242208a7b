"""Copies the elements of an array a box at a time, in bounded memory."""

import collections
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._cli import boxes
from einkorn._cli.terminal import progress
from einkorn.arrays._facts import size_text

_DEFAULT_MEMORY = 128 << 20
_THREADS_MEMORY = 8 << 20
_SECONDS_BETWEEN_NOTES = 0.25

# For each of the target's dimensions, the source's, or None for one of size 1 that it adds.
Order = Sequence[int | None]


def in_target_order(source: Any, order: Order) -> Any:
    if list(order) == list(range(source.rank)):
        return source
    added = iter(range(source.rank, len(order)))
    for _ in range(len(order) - source.rank):
        source = source[..., None][..., :1]
    return source.transpose([next(added) if dim is None else dim for dim in order])


def _in_source_order(target: Any, order: Order) -> Any:
    if list(order) == list(range(target.rank)):
        return target
    kept = target[tuple(slice(None) if dim is not None else 0 for dim in order)]
    return kept.transpose(np.argsort([dim for dim in order if dim is not None]).tolist())


def finish(writes: Iterable[Any]) -> None:
    """Waits for them all, and raises the first error, which stands for the others."""
    for error in [write.exception() for write in writes]:
        if error is not None:
            raise error


def _share_memory(source: Any, target: Any, memory: int | None) -> tuple[int, int]:
    """Returns the bytes for parts in all, and for one. One part is read while others are written,
    and each of those may have a rearranged and an encoded copy too."""
    size = boxes.element_bytes(source)
    read, written = boxes.chunk_of(source, "read_chunk"), boxes.chunk_of(target, "write_chunk")
    encoded = math.prod(boxes.chunk_of(target, "read_chunk")) * size
    cores = len(os.sched_getaffinity(0))
    encoders = _core.encoder_bytes(target._native, encoded) * cores
    coding = 2 * math.prod(read) * size * cores + encoders
    needed = 4 * math.prod(written) * size + coding
    if memory is not None and memory < needed:
        raise errors.LimitExceededError(
            f"these chunks, shards and codecs need --memory {math.ceil(needed / 2**20)}M, "
            f"which is more than {size_text(memory)}"
        )
    total = max(needed, (memory or _DEFAULT_MEMORY + encoders) - _THREADS_MEMORY) - coding
    # Small parts keep the cores busy while one waits for the disk, and large ones save decoding a
    # chunk of the source again.
    spanning = math.prod(map(max, read, written)) * size
    return total, max(total // 8, min(total // 4, 2 * spanning))


def _has_same_gaps(source: Any, target: Any) -> bool:
    """Whether what is not stored reads alike in both, so that it need not be copied."""

    def fill(array: Any) -> Any:
        if array.dtype.numpy_dtype.hasobject:
            return array.fill_value is not None and (array.fill_value.tolist() or False)
        return b"" if array.fill_value is None else array.fill_value.tobytes().rstrip(b"\0")

    return bool(fill(source) == fill(target))


class ArrayCopy:
    """`model` is the target, made from `spec` in memory. Its metadata will be in the folder `path`,
    and its chunks in `chunk_path`."""

    def __init__(
        self, source: Any, spec: Any, model: Any, path: str, order: Order, memory: int | None
    ) -> None:
        self.source, self.model, self.path, self._spec, self._order = (
            source,
            model,
            path,
            spec,
            order,
        )
        scale = model.spec().to_json().get("scale_metadata")
        self.chunk_path = f"{path}{scale['key']}/" if scale else path
        self._memory, self._part_bytes = _share_memory(source, model, memory)

    def look_at_source(self) -> None:
        """Sets `version` and `plan`, which take a look at every stored chunk."""
        self.version = _core.version_of_chunks(self.source._native)
        unit = boxes.chunk_of(
            _in_source_order(boxes.from_zero(self.model), self._order), "write_chunk"
        )
        # With no fill value, a gap that is copied along with its neighbours would be stored.
        stores_gaps = self.model.fill_value is None and self._spec.to_json()["driver"] == "zarr"
        self.plan = boxes.Plan(
            self.source,
            unit,
            self._part_bytes,
            _has_same_gaps(self.source, self.model),
            not stores_gaps,
        )

    def job(self) -> Any:
        return [self.source._native.spec(False), self.path, self.plan.part]

    def run(self, folder: ts.KvStore, done: int, note: Callable[[int], None]) -> None:
        """Copies the boxes after the first `done`, and calls `note` with how many are stored."""
        target = ts.open(self._spec, kvstore=folder + self.path, open=True, assume_metadata=True)
        view = _in_source_order(boxes.from_zero(target.result()), self._order)
        source, size = boxes.from_zero(self.source), boxes.element_bytes(self.source)
        most_writes = max((self._memory // (math.prod(self.plan.part) * size) - 1) // 3, 1)
        writes: collections.deque[Any] = collections.deque()
        noted = time.monotonic()
        elements, rest = self.plan.after(done)
        try:
            with progress(self.plan.elements * size, "B", elements * size) as advance:
                for box in rest:
                    data = source[box].read().result()
                    while writes and (len(writes) >= most_writes or writes[0].done()):
                        writes[0].result()
                        writes.popleft()
                        done += 1
                    writes.append(
                        view[box].write(data, can_reference_source_data_indefinitely=True)
                    )
                    del data
                    if time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
                        note(done)
                        noted = time.monotonic()
                    advance(boxes.box_size(box) * size)
            finish(writes)
        finally:
            for write in writes:
                if not write.cancel() and not write.cancelled():
                    write.exception()
