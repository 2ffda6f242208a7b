"""Python's iterables as streams: PyTorch's, Hugging Face's, or any other."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

from einkorn import _core
from einkorn._dataset.hugging_face_stages import has_shuffle_buffer, shards_make_up
from einkorn._dataset.stream_source import StreamSource
from einkorn._dataset.stream_stages import lower_user_stream
from einkorn._engine.user_stream import UserStream
from einkorn.errors import InvalidArgumentError, WrongTypeError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
_SetIterator = type(iter(set[Any]()))


def _has_state(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _refuse_set(thing: Any) -> None:
    if isinstance(thing, (set, frozenset, _SetIterator)):
        raise WrongTypeError(
            "a set cannot be a stream's source: its order differs from one process to the next, so "
            "shards would overlap and a saved position would be wrong; pass sorted(...)"
        )


class IterableIterDataset(StreamSource[T]):
    """See `IterDataset.source`."""

    _state_key = "state_dict"

    def __init__(self, iterable: Any) -> None:
        super().__init__()
        if isinstance(iterable, Iterator) or not (
            isinstance(iterable, Iterable) or callable(iterable)
        ):
            raise WrongTypeError(
                "a stream's source must be able to start again: pass an iterable, or a function "
                f"that returns an iterator, not {type(iterable).__name__}"
            )
        _refuse_set(iterable)
        self._iterable = self._unsharded = iterable

    def _keep_parts(self, index: int, count: int) -> bool:
        return False

    def _open(self, state: Any) -> tuple[Iterator[T], Any]:
        """Returns an iterator at `state` or at the start, and whatever can tell its state."""
        source = self._iterable
        if isinstance(source, Iterable) and _has_state(source):
            return _open_with_state(copy.copy(source), state)
        iterator: Any = iter(source if isinstance(source, Iterable) else source())
        _refuse_set(iterator)
        if not _has_state(iterator):
            return iterator, None
        if state is not None:
            iterator.load_state_dict(state)
        return iterator, iterator

    def _make_stream(self, kept: list[Any]) -> _core.StreamStage:
        # A copy, which a later `set_slice` does not reach.
        own = copy.copy(self)
        return lower_user_stream(lambda: UserStream(_ResumingIterator(own)), [], kept)


def _open_with_state(source: Any, state: Any) -> tuple[Iterator[Any], Any]:
    if state is not None:
        source.load_state_dict(state)
    return iter(source), source


class _ResumingIterator:
    """Resumes by the source's own state if it has one, and else by reading up to the count.

    Then a digest of the elements stands in that state's place, to tell if they are the same.
    """

    def __init__(self, dataset: IterableIterDataset[Any]) -> None:
        self._dataset = dataset
        self._stage_name = type(dataset._iterable).__name__
        self._open(None)
        self._count = self._digest = 0
        # A source may not take up a state until it is read.
        self._restored: Any = None
        # An interrupt ends a generator, or comes between an element and its count.
        self._was_interrupted = False

    def _open(self, state: Any) -> None:
        self._iterator, self._keeper = self._dataset._open(state)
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
        return {"count_elements_read": self._count, self._dataset._state_key: own}

    def set_state(self, state: Any) -> None:
        keys = ["count_elements_read", self._dataset._state_key]
        if not isinstance(state, Mapping) or set(state) != set(keys):
            raise InvalidArgumentError(f"set_state: expected the keys {keys}, not {state!r:.200}")
        count, own = operator.index(state[keys[0]]), state[keys[1]]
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


@runtime_checkable
class HFIterableDatasetProtocol(Protocol[T_co]):
    """What `HFIterDataset` needs of a `datasets.IterableDataset`."""

    def __iter__(self) -> Iterator[T_co]:
        """Starts at the beginning, or at the state that was loaded."""

    def shard(self, num_shards: int, index: int, **kwargs: Any) -> HFIterableDatasetProtocol[T_co]:
        """Returns one shard."""

    def state_dict(self) -> dict[str, Any]:
        """Returns the position of the latest iterator."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Sets where the next iterator starts."""


class HFIterDataset(IterableIterDataset[T]):
    """A streaming Hugging Face data set, which resumes by its own state.

    That state leaves out the buffer of Hugging Face's `shuffle`, so such a data set resumes by
    replay. Shuffle with this dataset's `shuffle` to avoid that.

    >>> import datasets, einkorn as ek
    >>> words = datasets.Dataset.from_dict({"word": ["emmer", "spelt"]}).to_iterable_dataset()
    >>> list(ek.experimental.HFIterDataset(words))
    [{'word': 'emmer'}, {'word': 'spelt'}]
    """

    _state_key = "hf_state_dict"

    def __init__(self, hf_ds: HFIterableDatasetProtocol[T]) -> None:
        if not _has_state(hf_ds):
            hint = "read a datasets.Dataset with sources.HuggingFaceDataSource"
            if isinstance(hf_ds, Mapping):
                hint = f"choose one of its splits: {', '.join(map(repr, hf_ds))}"
            raise WrongTypeError(
                f"HFIterDataset: {type(hf_ds).__name__} is no streaming data set; {hint}"
            )
        super().__init__(hf_ds)

    def _keep_parts(self, index: int, count: int) -> bool:
        if getattr(self._iterable, "num_shards", count) < count or not shards_make_up(
            self._iterable
        ):
            return False
        self._iterable = self._iterable.shard(num_shards=count, index=index)
        return True

    def _open(self, state: Any) -> tuple[Iterator[T], Any]:
        # Its position lives in the objects that it is made of, so each iterator needs its own.
        source = copy.deepcopy(self._iterable)
        if has_shuffle_buffer(source):
            return iter(source), None
        return _open_with_state(source, state)
