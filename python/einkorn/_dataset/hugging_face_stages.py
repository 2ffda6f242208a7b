"""What the stages of a streaming Hugging Face data set allow. They are private to `datasets`."""

from collections.abc import Iterator
from typing import Any

# Each row that these give depends on one row of their input alone, and not on its place.
_ROW_BY_ROW = {
    "ArrowExamplesIterable",
    "BufferShuffledExamplesIterable",
    "ExamplesIterable",
    "FilteredExamplesIterable",
    "FormattedExamplesIterable",
    "InterleavedShardsExamplesIterable",
    "MappedExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "RepeatExamplesIterable",
    "SelectColumnsIterable",
    "ShuffledDataSourcesArrowExamplesIterable",
    "ShuffledDataSourcesExamplesIterable",
    "VerticallyConcatenatedMultiSourcesExamplesIterable",
}
_ACROSS_ROWS = ("batched", "with_indices", "drop_last_batch")


def _stages_of(stream: Any) -> Iterator[Any]:
    waiting = [getattr(stream, "_ex_iterable", None)]
    while waiting:
        if (stage := waiting.pop()) is not None:
            yield stage
            waiting += [getattr(stage, "ex_iterable", None), *getattr(stage, "ex_iterables", ())]


def has_shuffle_buffer(stream: Any) -> bool:
    return any("BufferShuffled" in type(stage).__name__ for stage in _stages_of(stream))


def shards_make_up(stream: Any) -> bool:
    """Whether the stream's own shards, which are of its files, together have its rows."""
    return getattr(stream, "_distributed", None) is None and all(
        type(stage).__name__ in _ROW_BY_ROW
        and not any(getattr(stage, option, False) for option in _ACROSS_ROWS)
        for stage in _stages_of(stream)
    )
