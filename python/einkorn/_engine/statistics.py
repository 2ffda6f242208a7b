"""Where a pipeline's time goes, and what to do about it."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

from einkorn import _core
from einkorn._engine.graph import stage_name, walk
from einkorn._engine.native_source import NativeSource

_KINDS = ("native", "files", "Python")


@dataclasses.dataclass(frozen=True)
class StageStats:
    """One stage's work so far, with what was read ahead. Stages of one name share a row.

    Attributes:
        name: Ops that were fused are joined by " + ".
        kind: "native", "files" or "Python".
        seconds: Summed over threads and workers.
        count: The elements that it gave.
        bytes: The size of those elements, estimated from some of them.
        errors: The elements that failed in it.
    """

    name: str
    kind: str
    seconds: float
    count: int
    bytes: int
    errors: int


@dataclasses.dataclass(frozen=True)
class Stats:
    """What `iterator.stats()` returns. Print it for a table.

    Attributes:
        stages: One entry for each stage that has done work.
        ignored_errors: How many elements `ignore_errors` has skipped.
        seconds_waited: The time that the consumer has spent in `next`.
        seconds_running: The time from the first `next` to the end of the last.
        bottleneck: The name of the stage that took the most time, if any has run.
        advice: What to try.
    """

    stages: tuple[StageStats, ...]
    ignored_errors: int
    seconds_waited: float
    seconds_running: float
    bottleneck: str | None
    advice: str

    def __str__(self) -> str:
        total = sum(stage.seconds for stage in self.stages) or 1
        rows = [("stage", "kind", "time", "share", "count", "each", "bytes", "errors")]
        rows += [
            (
                stage.name,
                stage.kind,
                f"{stage.seconds:.3f} s",
                f"{stage.seconds / total:.0%}",
                f"{stage.count:,}",
                f"{stage.seconds / max(stage.count, 1) * 1e6:,.1f} us",
                f"{stage.bytes:,}",
                f"{stage.errors:,}",
            )
            for stage in self.stages
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(f"{cell:{'<' if i < 2 else '>'}{widths[i]}}" for i, cell in enumerate(row))
            for row in rows
        ]
        lines.append(
            f"Waited {self.seconds_waited:.3f} s of {self.seconds_running:.3f} s for data."
        )
        if self.ignored_errors:
            lines.append(f"Ignored errors: {self.ignored_errors:,}.")
        if self.bottleneck is not None:
            lines.append(f"Bottleneck: {self.bottleneck}. {self.advice}")
        return "\n".join(lines)

    __repr__ = __str__


def summarise(counts: Any, has_workers: bool, dataset: Any) -> Stats:
    """Makes the report from what `_core.Iterator.statistics` returns."""
    (rows, python_seconds, python_cpu_seconds), waited, running = counts
    stages = tuple(
        StageStats(name, _KINDS[kind], seconds, count, count * size // max(measured, 1), errors)
        for name, kind, seconds, count, errors, _, measured, size in rows
    )
    slowest = max(stages, key=lambda stage: stage.seconds, default=None)
    # The threads' CPU time against the clock, which their waits for the GIL do not distort.
    sleeps = python_cpu_seconds < 0.3 * min(python_seconds, running)
    advice = ""
    if slowest is not None:
        keeps_up = waited < 0.1 * running
        advice = _advise(slowest, keeps_up, sleeps, has_workers)
        if not keeps_up and _shuffles_blocks_by_row(dataset, slowest.name):
            advice = (
                "A global shuffle decodes a whole block for each row that is not in the cache: "
                "use block_shuffle in place of shuffle."
            )
    ignored = sum(row[5] for row in rows)
    return Stats(stages, ignored, waited, running, slowest.name if slowest else None, advice)


def _shuffles_blocks_by_row(dataset: Any, name: str) -> bool:
    """Whether the source of this name is decoded in blocks, and is under a global shuffle."""
    sources = []
    for node in walk(dataset):
        if stage_name(node) == "shuffle":
            sources += [above._source for above in walk(node) if stage_name(above) == "source"]
        elif stage_name(node) == "sampled" and getattr(
            node._arguments["sampler"], "_shuffle", False
        ):
            sources.append(node._source)
    return any(
        1 < _core.count_blocks(source._native) < len(source)
        for source in sources
        if isinstance(source, NativeSource) and name in (k.__name__ for k in type(source).__mro__)
    )


def _advise(slowest: StageStats, keeps_up: bool, sleeps: bool, has_workers: bool) -> str:
    if keeps_up:
        return "The pipeline keeps up with its consumer, so there is nothing to gain here."
    if slowest.kind == "files":
        return (
            "Reading is the cost: raise ReadOptions.num_threads if the storage is slow, "
            "or use cheaper compression."
        )
    if slowest.kind == "native":
        return "It is native and has every core that it may: do less in it, or use more cores."
    if sleeps:
        return "It is Python that mostly waits: raise ReadOptions.num_threads."
    if not has_workers and not getattr(sys, "_is_gil_enabled", lambda: True)():
        return (
            "It is Python, on free threads: put it before to_iter_dataset, raise "
            "ReadOptions.num_threads, or use an op from einkorn.ops."
        )
    if has_workers:
        return "It is Python: use more workers, or an op from einkorn.ops."
    return (
        "It is Python, and holds the GIL: add workers with mp_prefetch or worker_count, "
        "or use an op from einkorn.ops."
    )
