"""Runs a user's function of records so that it resumes with the records that it held.

What it holds cannot be seen, so a restore runs it again from an earlier start, and compares its
outputs with a digest of those that it gave. A recent start is tried first. If it gives others from
there, it held something then, and it runs from where it began.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from einkorn import _core
from einkorn._base.blame import blame_for
from einkorn._base.record import Record
from einkorn._engine.iterator import DatasetIterator
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.steps import name_of
from einkorn.errors import InvalidArgumentError

# A state is that of the operation's input, and under this key one item for each operation so far.
REPLAYS = "replays"
# A start is tried only once the operation has taken this many records after it.
_LEAST_REPLAY = 128

State = dict[str, Any]
Records = Iterator[Record[Any]]


class ReplayError(InvalidArgumentError):
    """The operation does not give the outputs that it gave."""


class _Tally(NamedTuple):
    """What the operation had done at its latest output."""

    inputs: int = 0
    outputs: int = 0
    # Digests of the outputs' indices and of their data.
    order: int = 0
    data: int = 0
    # Whether each output has been the very data of the latest input, with no other record held.
    only_filters: bool = True


class _Start(NamedTuple):
    position: State
    tally: _Tally


class _Feed:
    """The input of one run of the operation. It notes where later runs may start."""

    def __init__(
        self, parent: NativeIterator[Any], keeps_keys: bool, start: _Start, failed: list[int]
    ) -> None:
        self._parent, self._keeps_keys = parent, keeps_keys
        self.tally, self.taken = start.tally, start.tally.inputs
        # The last is that of this run.
        self.starts = [start]
        # The numbers of the inputs whose errors ended a run, and have been reported.
        self.failed = {number for number in failed if number >= self.taken}
        self.limit: int | None = None
        self.latest: Any = None
        self.error: Exception | None = None
        self._alive = weakref.WeakValueDictionary[int, Record[Any]]()
        self._next_starts: list[_Start] = []
        self._due = self.taken + _LEAST_REPLAY
        self._before: _Start | None = None

    def take(self) -> Record[Any]:
        if self.taken >= self._due:
            self._note_start()
        while self.taken in self.failed:
            number = self.taken
            try:
                self._read()
            except Exception:
                if self.taken == number:
                    raise
        record = self._read()
        if not self._keeps_keys:
            record.metadata = record.metadata.remove_record_key()
        self._alive[self.taken - 1], self.latest = record, record.data
        return record

    def _read(self) -> Record[Any]:
        self.error = None
        try:
            record = self._parent._next_record()
        except StopIteration:
            raise
        except Exception as error:
            self.error = error
            self.taken += not _core.stands_for_no_element(error)
            raise
        self.taken += 1
        # From a wrong start, it might never give an output.
        if self.limit is not None and self.taken > self.limit:
            raise StopIteration
        return record

    def _note_start(self) -> None:
        """After an output it may hold nothing, or like a packer the record that did not fit."""
        here = _Start(self._parent.get_state(), self.tally._replace(inputs=self.taken))
        before, self._before = self._before, here
        if before is None or self.tally.inputs != self.taken:
            return
        earlier = self._next_starts
        if earlier and min(self._alive, default=self.taken) >= earlier[0].tally.inputs:
            self.starts = [*earlier, self.starts[-1]]
        ahead = _Start(before.position, self.tally._replace(inputs=before.tally.inputs))
        self._next_starts, self._before = [here, ahead], None
        self._due = self.taken + _LEAST_REPLAY

    def count(self, output: Record[Any]) -> _Tally:
        """The tally with this output."""
        inputs, outputs, order, data, only_filters = self.tally
        is_latest = output.data is self.latest and self.taken > inputs and len(self._alive) <= 1
        return _Tally(
            self.taken,
            outputs + 1,
            _core.digest_element(order, (output.metadata.index, self.taken)),
            _core.digest_element(data, output.data),
            only_filters and is_latest,
        )


class OperationIterator(DatasetIterator[Record[Any]]):
    def __init__(
        self,
        records: NativeIterator[Any],
        operation: Callable[[Records], Records],
        *,
        keeps_keys: bool,
    ) -> None:
        super().__init__(records)
        self._operation, self._keeps_keys = operation, keeps_keys
        self._stage_name = name_of(operation)
        self._begin(_Start(records.get_state(), _Tally()), [])
        # The state to go back to, once an error from outside has ended the run.
        self._pending: State | None = None
        self._has_ended = self._awaits_input = False

    def _begin(self, start: _Start, failed: list[int]) -> None:
        self._feed = _Feed(self._parent, self._keeps_keys, start, failed)
        self._outputs: Records | None = None

    def _run(self) -> Records:
        if self._outputs is None:
            self._outputs = iter(self._operation(iter(self._feed.take, None)))
        return self._outputs

    def __next__(self) -> Record[Any]:
        if self._has_ended:
            self._recover()
        feed = self._feed
        try:
            output = next(self._run())
            feed.tally = feed.count(output)
            return output
        except StopIteration:
            raise
        except BaseException as error:
            # A generator that has raised is over.
            self._has_ended = True
            if error is feed.error:
                self._note_failed_input()
            elif isinstance(error, Exception):
                # It would fail in the same place again.
                self._begin(_Start(self._parent.get_state(), _Tally()), [])
                self._has_ended = False
            raise

    def _note_failed_input(self) -> None:
        feed = self._feed
        self._awaits_input = feed.error is not None
        if feed.error is not None and not _core.stands_for_no_element(feed.error):
            feed.failed.add(feed.taken - 1)

    def _recover(self) -> None:
        if self._pending is None:
            self._pending = self.get_state()
        # Errors often come in runs, and one replay serves for them all.
        if self._awaits_input:
            self._awaits_input = False
            try:
                self._feed.take()
            except StopIteration:
                pass
            except Exception:
                self._note_failed_input()
                self._pending = None
                raise
        state = self._pending
        try:
            self.set_state(state)
        except ReplayError:
            self.set_state(_split(state)[0])
            raise

    def get_state(self) -> State:
        if self._pending is not None:
            return self._pending
        state: State = self._parent.get_state()
        feed = self._feed
        own = {
            "tally": feed.tally._asdict(),
            "starts": [{"position": at, "tally": tally._asdict()} for at, tally in feed.starts],
            "failed": sorted(feed.failed),
        }
        return {**state, REPLAYS: [*state.get(REPLAYS, ()), own]}

    def set_state(self, state: State) -> None:
        try:
            position, own = _split(state)
            if own is not None:
                tally, failed = _read_tally(own["tally"]), list(map(operator.index, own["failed"]))
                starts = [_Start(at["position"], _read_tally(at["tally"])) for at in own["starts"]]
        except (TypeError, KeyError, ValueError):
            raise InvalidArgumentError(
                f"set_state: the state is malformed: {state!r:.200}"
            ) from None
        self._pending, self._has_ended, self._awaits_input = state, True, False
        if own is None or not self._replay(starts, tally, failed):
            if own is not None and not tally.only_filters:
                raise ReplayError(
                    f"the operation {self._stage_name} may have held records back, and does not "
                    "give the same outputs when it is run again. Seed its random draws, and keep "
                    "what it holds in its local variables. To resume without what it held, call "
                    "set_state(state, check=False)"
                )
            self._parent.set_state(position)
            self._begin(_Start(position, _Tally()), [])
        self._pending, self._has_ended = None, False

    def _replay(self, starts: list[_Start], wanted: _Tally, failed: list[int]) -> bool:
        """Whether it has given those outputs again, from one of the starts."""
        for start in starts:
            if (first := self._replay_from(start, wanted, failed)) == wanted:
                return True
            # With unseeded draws, in it or before it, the data or even the order cannot be equal.
            second = self._replay_from(start, wanted, failed)
            if second.order != first.order:
                return False
            if second.data != first.data and second.order == wanted.order:
                return True
        return False

    def _replay_from(self, start: _Start, wanted: _Tally, failed: list[int]) -> _Tally:
        self._outputs = None
        self._parent.set_state(start.position)
        self._begin(start, failed)
        feed = self._feed
        feed.limit = wanted.inputs
        try:
            while feed.tally.outputs < wanted.outputs:
                feed.tally = feed.count(next(self._run()))
        except Exception as error:
            if blame_for(error) not in (_core.Blame.element, _core.Blame.damage):
                raise
        feed.limit = None
        return feed.tally


def _read_tally(fields: dict[str, Any]) -> _Tally:
    *counts, only_filters = map(operator.index, _Tally(**fields))
    if len(fields) != len(_Tally._fields) or not all(0 <= count < 2**63 for count in counts):
        raise ValueError
    inputs, outputs, order, data = counts
    return _Tally(inputs, outputs, order, data, bool(only_filters))


def _split(state: State) -> tuple[State, State | None]:
    """The input's state, and the operation's own. Grain's states, and release 0.1's, lack that."""
    position = {**state}
    *earlier, own = position.pop(REPLAYS, [None])
    return position | ({REPLAYS: earlier} if earlier else {}), own


def without_replays(state: Any) -> Any:
    """The state in which each operation goes on from its input's position."""
    if not isinstance(state, dict):
        return state
    return {key: without_replays(value) for key, value in state.items() if key != REPLAYS}
