"""Copies the elements of an array, or makes a pyramid of them, in bounded memory."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable
from typing import Any

import einkorn.arrays as ts
from einkorn import _core, errors
from einkorn._cli import boxes
from einkorn.arrays import _copy
from einkorn.arrays._facts import size_text
from einkorn.arrays._images.axes import Order, in_source_order
from einkorn.arrays._images.pyramid import Pyramid
from einkorn.arrays._images.writer import version_of

_DEFAULT_MEMORY = 128 << 20
_THREADS_MEMORY = 8 << 20


def finish(writes: Iterable[Any]) -> None:
    """Waits for them all, and raises the first error, which stands for the others."""
    for error in [write.exception() for write in writes]:
        if error is not None:
            raise error


def _memory_for_blocks(source: Any, target: Any, memory: int | None) -> int:
    """What is left once each core has a chunk to decode and an encoder."""
    size = boxes.element_bytes(source)
    read, written = boxes.chunk_of(source, "read_chunk"), boxes.chunk_of(target, "write_chunk")
    encoded = math.prod(boxes.chunk_of(target, "read_chunk")) * size
    cores = _core.core_count()
    encoders = _core.encoder_bytes(target._native, encoded) * cores
    coding = 2 * math.prod(read) * size * cores + encoders
    needed = 4 * math.prod(written) * size + coding
    if memory is not None and memory < needed:
        raise errors.LimitExceededError(
            f"these chunks, shards and codecs need --memory {math.ceil(needed / 2**20)}M, "
            f"which is more than {size_text(memory)}"
        )
    return max(needed, (memory or _DEFAULT_MEMORY + encoders) - _THREADS_MEMORY) - coding


class ArrayCopy:
    """`models` are the targets, made in memory, by the folders that their metadata will be in."""

    def __init__(self, source: Any, models: list[tuple[str, Any]], memory: int | None) -> None:
        self.source, self.paths = source, [path for path, _ in models]
        self.models: dict[str, Any] = {}  # By the folders of their chunks.
        for path, model in models:
            scale = model.spec().to_json().get("scale_metadata")
            self.models[f"{path}{scale['key']}/" if scale else path] = model
        self._memory = _memory_for_blocks(source, models[0][1], memory)

    def version(self) -> bytes:
        """It takes a look at every stored chunk."""
        text = json.dumps(version_of(self.source), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32].encode()

    def job(self) -> Any:
        return [self.source._native.spec(False), self.paths, self._memory]

    def run(self, folder: ts.KvStore, done: int, note: Callable[[int], None]) -> None:
        """Makes the steps after the first `done`, and calls `note` with how many are stored."""
        job = _copy.new_job(self._memory, steps=done)
        _copy.finish(job, self._start(job, folder), note)

    def _start(self, job: _core.Copy, folder: ts.KvStore) -> _core.Future:
        raise NotImplementedError


class PlainCopy(ArrayCopy):
    def __init__(
        self, source: Any, spec: Any, model: Any, path: str, order: Order, memory: int | None
    ) -> None:
        super().__init__(source, [(path, model)], memory)
        self._spec, self._order = spec, order

    def _start(self, job: _core.Copy, folder: ts.KvStore) -> _core.Future:
        place = folder + self.paths[0]
        target = ts.open(self._spec, kvstore=place, open=True, assume_metadata=True).result()
        views = self.source, in_source_order(boxes.from_zero(target), self._order)
        return job.start(*(boxes.from_zero(it).label[[""] * it.rank]._native for it in views))


class PyramidCopy(ArrayCopy):
    def __init__(self, pyramid: Pyramid, metadata: ts.KvStore, memory: int | None) -> None:
        models = [(pyramid.path(level), it) for level, it in enumerate(pyramid.create(metadata))]
        super().__init__(pyramid.source, models, memory)
        self._pyramid = pyramid

    def job(self) -> Any:
        return [*super().job(), self._pyramid.describe()]

    def _start(self, job: _core.Copy, folder: ts.KvStore) -> _core.Future:
        return self._pyramid.start(job, folder)
