"""Python's iterables as streams: PyTorch's, Hugging Face's, or any other."""

from __future__ import annotations

import copy
import itertools
import json
import operator
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

from einkorn import _core
from einkorn._dataset.hugging_face_stages import has_shuffle_buffer, shards_make_up
from einkorn._engine.checkpointable import as_text
from einkorn._engine.stage import Stage, builds
from einkorn._engine.user_stream import UserStream
from einkorn.errors import InvalidArgumentError, WrongTypeError

_SetIterator = type(iter(set[Any]()))


def _has_state(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _refuse_set(thing: Any) -> None:
    if isinstance(thing, (set, frozenset, _SetIterator)):
        raise WrongTypeError(
            "a set cannot be a stream's source: its order differs from one process to the next, so "
            "shards would overlap and a saved position would be wrong; pass sorted(...)"
        )


@builds("iterable")
def _build_iterable(stage: Stage, keep_alive: list[Any]) -> _core.StreamStage:
    iterable, shards = stage._arguments["placeholder"], stage._arguments["shards"]
    kind = _HuggingFaceStream if stage._arguments["hugging_face"] else _Iterable
    source = kind(iterable)
    by_parts = source.take_shards(shards)
    keep_alive.append(open_stream := lambda: UserStream(_ResumingIterator(source)))
    return _core.shard_by_stride(_core.user_stream(open_stream, []), shards[by_parts:])


class _Iterable:
    state_key = "state_dict"

    def __init__(self, iterable: Any) -> None:
        if isinstance(iterable, Iterator) or not (
            isinstance(iterable, Iterable) or callable(iterable)
        ):
            raise WrongTypeError(
                "a stream's source must be able to start again: pass an iterable, or a function "
                f"that returns an iterator, not {type(iterable).__name__}"
            )
        _refuse_set(iterable)
        self.iterable = iterable

    def take_shards(self, shards: list[tuple[int, int]]) -> int:
        """Returns how many of the first it has taken by its own parts."""
        return 0

    def map_changing_parts(self, state: Any, change: Callable[[Any], Any]) -> Any:
        """Parts of a state whose keys come and go are kept as text, for PyTorch's checkpoints."""
        return state

    def open(self, state: Any) -> tuple[Iterator[Any], Any]:
        """Returns an iterator at `state` or at the start, and whatever can tell its state."""
        source = self.iterable
        if isinstance(source, Iterable) and _has_state(source):
            return _open_with_state(copy.copy(source), state)
        iterator: Any = iter(source if isinstance(source, Iterable) else source())
        _refuse_set(iterator)
        if not _has_state(iterator):
            return iterator, None
        if state is not None:
            iterator.load_state_dict(state)
        return iterator, iterator


class _HuggingFaceStream(_Iterable):
    state_key = "hf_state_dict"

    def __init__(self, stream: Any) -> None:
        if hasattr(stream, "__len__") and hasattr(stream, "__getitem__"):
            hint = "read a datasets.Dataset with sources.HuggingFaceDataSource"
            if isinstance(stream, Mapping):
                hint = f"choose one of its splits: {', '.join(map(repr, stream))}"
            raise WrongTypeError(
                f"HFIterDataset: {type(stream).__name__} is no streaming data set; {hint}"
            )
        super().__init__(stream)

    def take_shards(self, shards: list[tuple[int, int]]) -> int:
        if not (shards and hasattr(self.iterable, "shard") and shards_make_up(self.iterable)):
            return 0
        parts = getattr(self.iterable, "num_shards", sys.maxsize)
        by_parts = _core.count_shards_by_parts(parts, shards)
        for index, count in shards[:by_parts]:
            if count > 1:
                self.iterable = self.iterable.shard(num_shards=count, index=index)
        return by_parts

    def map_changing_parts(self, state: Any, change: Callable[[Any], Any]) -> Any:
        if isinstance(state, list):
            return [self.map_changing_parts(it, change) for it in state]
        if not isinstance(state, dict):
            return state
        return {
            key: change(it)
            if it is not None and key in ("previous_state", "previous_states")
            else self.map_changing_parts(it, change)
            for key, it in state.items()
        }

    def open(self, state: Any) -> tuple[Iterator[Any], Any]:
        # Its position lives in the objects that it is made of, so each iterator needs its own.
        source = copy.deepcopy(self.iterable)
        if has_shuffle_buffer(source) or not _can_tell_state(source):
            return iter(source), None
        return _open_with_state(source, state)


def _can_tell_state(source: Any) -> bool:
    try:
        return _has_state(source) and source.state_dict() is not None
    except NotImplementedError:
        return False


def _open_with_state(source: Any, state: Any) -> tuple[Iterator[Any], Any]:
    if state is not None:
        source.load_state_dict(state)
    return iter(source), source


class _ResumingIterator:
    """Resumes by the source's own state if it has one, and else by reading up to the count.

    Then a digest of the elements stands in that state's place, to tell if they are the same.
    """

    def __init__(self, source: _Iterable) -> None:
        self._source = source
        self._stage_name = type(source.iterable).__name__
        self._open(None)
        self._count = self._digest = 0
        # A source may not take up a state until it is read.
        self._restored: Any = None
        # An interrupt ends a generator, or comes between an element and its count.
        self._was_interrupted = False

    def _open(self, state: Any) -> None:
        self._iterator, self._keeper = self._source.open(state)
        # A loop calls `__iter__`, with which some iterators begin again.
        self._elements = map(next, itertools.repeat(self._iterator))

    def __next__(self) -> Any:
        if self._was_interrupted:
            self.set_state(self.get_state())
        try:
            for element in self._elements:  # See NativeIterator.
                if self._keeper is None:
                    self._digest = _core.digest_element(self._digest, element)
                self._count, self._restored = self._count + 1, None
                return element
        except Exception as error:
            # A generator that has raised is over, and whatever it had left is lost.
            if isinstance(self._iterator, Generator):
                _core.mark_as_gap(error)
            self._count, self._restored = self._count + 1, None
            raise
        except BaseException:
            self._was_interrupted = True
            raise
        raise StopIteration

    def get_state(self) -> dict[str, Any]:
        own = {"digest": self._digest} if self._keeper is None else self._restored
        if own is None:
            own = self._keeper.state_dict()
        own = self._source.map_changing_parts(own, lambda part: as_text(part) or part)
        return {"count_elements_read": self._count, self._source.state_key: own}

    def set_state(self, state: Any) -> None:
        keys = ["count_elements_read", self._source.state_key]
        if not isinstance(state, Mapping) or set(state) != set(keys):
            raise InvalidArgumentError(f"set_state: expected the keys {keys}, not {state!r:.200}")
        count, own = operator.index(state[keys[0]]), state[keys[1]]
        own = self._source.map_changing_parts(
            own, lambda part: json.loads(part) if isinstance(part, str) else part
        )
        if count < 0:
            raise InvalidArgumentError(f"set_state: {keys[0]} must not be negative: {count}")
        digest = own["digest"] if isinstance(own, Mapping) and set(own) == {"digest"} else None
        seeks = self._keeper is not None and count > 0 and own is not None
        self._was_interrupted = True
        self.close()
        self._open(copy.deepcopy(own) if seeks else None)
        read = 0 if seeks else self._read_again(count)
        if self._keeper is None and digest not in (None, read):
            raise InvalidArgumentError(
                f"set_state: the first {count} elements of {self._stage_name} are not those that "
                "it gave when the state was saved. Each pass must give the same elements in the "
                "same order, so seed or sort them. To go on anyway, set the state's `digest` to "
                "None"
            )
        self._count, self._digest = count, read
        self._restored, self._was_interrupted = copy.deepcopy(own) if seeks else None, False

    def _read_again(self, count: int) -> int:
        """Returns the elements' digest."""
        digest = 0
        for read in range(count):
            try:
                element = next(self._iterator)
            except StopIteration:
                raise InvalidArgumentError(
                    f"set_state: {self._stage_name} ends after {read} elements, not {count}"
                ) from None
            except Exception:
                continue  # It has been reported already.
            digest = _core.digest_element(digest, element)
        return digest

    def close(self) -> None:
        if hasattr(self._iterator, "close") and not getattr(self._iterator, "gi_running", False):
            self._iterator.close()
