"""An iterator that can resume on another number of hosts."""

from __future__ import annotations

import dataclasses
from typing import Any

from einkorn import _core
from einkorn._dataset.graph import walk
from einkorn._dataset.interleave import InterleaveIterDataset
from einkorn._dataset.iterator import DatasetIterator, NativeIterator
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.map_stages import lower_map
from einkorn._dataset.slicing import sliced
from einkorn._options import MultiprocessingOptions, ReadOptions
from einkorn.errors import InvalidArgumentError, UnsupportedError
from einkorn.sharding import ShardOptions

_DEFAULT_READ_OPTIONS = ReadOptions()


class ElasticIterator(DatasetIterator[Any]):
    """Shards and batches a dataset that is neither, so that the number of hosts may change.

    On a `MapDataset`, every host has the same state, which restores on any number of hosts and with
    any global batch size. On an interleave, each host takes a share of the inputs, and
    `get_shard_states` gives their positions.

    >>> import einkorn as ek
    >>> records = ek.MapDataset.range(12)
    >>> two = ek.experimental.ElasticIterator(records, 4, ek.sharding.ShardOptions(0, 2))
    >>> next(two)
    array([0, 2])
    >>> one = ek.experimental.ElasticIterator(records, 4, ek.sharding.NoSharding())
    >>> one.set_state(two.get_state())
    >>> next(one)
    array([4, 5, 6, 7])
    """

    def __init__(
        self,
        ds: Any,
        global_batch_size: int,
        shard_options: ShardOptions,
        *,
        read_options: ReadOptions = _DEFAULT_READ_OPTIONS,
        multiprocessing_options: MultiprocessingOptions | None = None,
    ) -> None:
        if global_batch_size < 1 or global_batch_size % shard_options.shard_count:
            raise InvalidArgumentError(
                f"Global batch size {global_batch_size} is not divisible by "
                f"shard count {shard_options.shard_count}."
            )
        self._whole = ds
        self._global_batch_size = int(global_batch_size)
        self._shard_options = shard_options
        self._read_options = read_options
        self._workers = multiprocessing_options or MultiprocessingOptions(0)
        self._is_map = isinstance(ds, MapDataset)
        if self._is_map and _core.stage_filters(lower_map(ds, [])):
            raise InvalidArgumentError("ElasticIterator does not support `filter` transformation.")
        self._start = 0
        super().__init__(self._open())

    def _open(self) -> NativeIterator[Any]:
        index, count = self._shard_options.shard_index, self._shard_options.shard_count
        size = self._global_batch_size // count
        if self._is_map:
            ahead = -(-self._read_options.prefetch_buffer_size // size)
            options = dataclasses.replace(
                self._read_options, prefetch_buffer_size=ahead and max(ahead, 2)
            )
            # A batch that fails does so whole, so the hosts stay in step.
            batches = (
                self._whole[self._start + index :: count]
                .batch(size, drop_remainder=True)
                .to_iter_dataset(options)
            )
        else:
            batches = sliced(self._whole, slice(index, None, count)).batch(size)
        return NativeIterator(batches.mp_prefetch(self._workers))

    @property
    def base_iterator(self) -> DatasetIterator[Any]:
        """The iterator over this host's batches."""
        iterator: DatasetIterator[Any] = self._parent
        return iterator

    @property
    def shard_options(self) -> ShardOptions:
        """Which host this is."""
        return self._shard_options

    def __next__(self) -> Any:
        for element in self._parent:  # See NativeIterator.
            return element
        raise StopIteration

    def get_state(self) -> dict[str, Any]:
        state = self.base_iterator.get_state()
        if not self._is_map:
            return state
        position = self._start + state["next_index"] * self._global_batch_size
        return {"global_next_index": position, "einkorn": _first_state(self._whole)[1]}

    def set_state(self, state: dict[str, Any], check: bool = True) -> None:
        """Moves to a saved position. A state that does not fit is refused, and changes nothing."""
        if not self._is_map:
            self._parent.set_state(state, check)
            return
        position = state.get("global_next_index") if isinstance(state, dict) else None
        if position is None or not hasattr(position, "__index__") or position < 0:
            raise InvalidArgumentError(
                "set_state: ElasticIterator needs a `global_next_index` of 0 or more, "
                f"but got {state!r:.200}"
            )
        if "einkorn" in state:
            _try_state(self._whole, {"next_index": 0, "einkorn": state["einkorn"]}, check)
        self._parent.close()
        self._start = int(position)
        self._parents = (self._open(),)

    def get_shard_states(self) -> dict[int, dict[str, Any]]:
        """Returns the position of each of this host's inputs, by its number among all of them."""
        inputs = self._own_inputs("get_shard_states")
        state = _interleave_state(self.get_state())
        known = {int(k): (saved is None, saved) for k, saved in state["future_states"].items()}
        slots = zip(state["exhausted"], state["iterators_in_use_states"], strict=True)
        known.update(zip(state["iterators_in_use_indices"], slots, strict=True))
        _, whole_stamp = _first_state(self._whole)
        states = {}
        for place, (number, dataset) in enumerate(inputs.items()):
            ended, saved = known.get(place, (place < state["next_index_in_datasets"], None))
            start, stamp = _first_state(dataset)
            states[number] = {
                "exhausted": int(ended),
                "state": start if saved is None else saved,
                "einkorn": {"pipeline": whole_stamp, "input": stamp},
            }
        return states

    def set_shard_states(self, shard_states: dict[Any, dict[str, Any]], check: bool = True) -> None:
        """Takes what `get_shard_states` gave on all the earlier hosts, in one dict."""
        inputs = self._own_inputs("set_shard_states")
        numbers = list(inputs)
        given = {int(number): saved for number, saved in shard_states.items()}
        if missing := [number for number in numbers if number not in given]:
            raise InvalidArgumentError(
                f"set_shard_states: there is no state for the inputs {missing}"
            )
        for number, dataset in inputs.items():
            _check_shard_state(number, given[number], dataset, check)
        if check and numbers and "einkorn" in (first := given[numbers[0]]):
            start, _ = _first_state(self._whole)
            _try_state(self._whole, {**start, "einkorn": first["einkorn"].get("pipeline")}, check)
        state = self.get_state()
        inner = _interleave_state(state)
        slots = len(inner["exhausted"])
        states = [
            None if given[number]["exhausted"] else given[number]["state"] for number in numbers
        ]
        inner.update(
            next_index_in_cycle=0,
            next_index_in_datasets=slots,
            iterators_in_use_indices=list(range(slots)),
            iterators_in_use_states=states[:slots],
            exhausted=[int(saved is None) for saved in states[:slots]],
            future_states={str(place): states[place] for place in range(slots, len(states))},
        )
        self.set_state(state)

    def _own_inputs(self, method: str) -> dict[int, Any]:
        found = [node for node in walk(self._whole) if isinstance(node, InterleaveIterDataset)]
        if self._is_map or len(found) != 1:
            raise UnsupportedError(
                f"{method} is only supported for an ElasticIterator over one InterleaveIterDataset."
            )
        datasets = found[0]._datasets
        numbers = range(
            self._shard_options.shard_index, len(datasets), self._shard_options.shard_count
        )
        return {number: datasets[number] for number in numbers}


def _open_trial(dataset: Any) -> NativeIterator[Any]:
    """An iterator that is never run, and that stamps and checks states even for a user's class."""
    stream = dataset.to_iter_dataset() if isinstance(dataset, MapDataset) else dataset
    return NativeIterator(stream.seed(0))


def _first_state(dataset: Any) -> tuple[dict[str, Any], Any]:
    """The state at the start, and apart from it the stamp of the dataset's order."""
    with _open_trial(dataset) as iterator:
        state = iterator.get_state()
    return state, state.pop("einkorn")


def _try_state(dataset: Any, state: dict[str, Any], check: bool) -> None:
    with _open_trial(dataset) as iterator:
        iterator.set_state(state, check)


def _check_shard_state(number: int, saved: Any, dataset: Any, check: bool) -> None:
    """The interleave would find a wrong state only when the input's turn came."""
    if not (
        isinstance(saved, dict)
        and saved.get("exhausted") in (0, 1)
        and isinstance(saved.get("state"), dict)
        and isinstance(saved.get("einkorn", {}), dict)
    ):
        raise InvalidArgumentError(
            f"set_shard_states: input {number} needs `exhausted` and `state`, "
            f"but has {saved!r:.200}"
        )
    stamp = {"einkorn": saved["einkorn"].get("input")} if "einkorn" in saved else {}
    try:
        _try_state(dataset, {**saved["state"], **stamp}, check)
    except ValueError as error:
        raise InvalidArgumentError(f"set_shard_states: input {number}: {error}") from None


def _interleave_state(state: dict[str, Any]) -> dict[str, Any]:
    while "future_states" not in state:
        if (
            not {"index_for_rng", "counter", "count_elements_read"} & set(state)
            or "next_row" in state
        ):
            raise UnsupportedError(
                "the inputs' positions are not the whole state, since a later stage "
                f"holds elements: {sorted(state)}"
            )
        state = state["parent"]
    return state
