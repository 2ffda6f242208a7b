"""An iterator that can resume on another number of hosts."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from einkorn import _core
from einkorn._base.options import MultiprocessingOptions, ReadOptions
from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.graph import stage_name, walk
from einkorn._engine.iterator import DatasetIterator
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.slicing import sliced
from einkorn._engine.stage import inputs_of, lower_map
from einkorn.errors import InvalidArgumentError, UnsupportedError
from einkorn.sharding import ShardOptions

_DEFAULT_READ_OPTIONS = ReadOptions()
_BY_PLACE = "draws_by_place"
# No two of their outputs come from one input.
_KEEP_PLACES = (
    *("map", "map_with_index", "random_map", "filter", "ignore_errors", "batch", "limit", "seed"),
    *("with_options", "prefetch", "multithread_prefetch", "mp_prefetch", "ray_prefetch"),
)


class ElasticIterator(DatasetIterator[Any]):
    """Shards and batches a dataset that is neither, so that the number of hosts may change.

    On a `MapDataset`, every host has the same state, which restores on any number of hosts and with
    any global batch size. On an interleave, each host takes a share of the inputs, and
    `get_shard_states` gives their positions. A `random_map` after it draws by an element's place in
    its input, on any host. Without `draws_by_place`, it counts the host's elements as in Grain.
    Over a stream, a `global_batch_size` of 0 gives single elements.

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
        draws_by_place: bool = True,
    ) -> None:
        self._is_map = isinstance(ds, MapDataset)
        if global_batch_size < int(self._is_map) or global_batch_size % shard_options.shard_count:
            raise InvalidArgumentError(
                f"Global batch size {global_batch_size} is not divisible by "
                f"shard count {shard_options.shard_count}."
            )
        self._whole = ds
        self._global_batch_size = int(global_batch_size)
        self._shard_options = shard_options
        self._read_options = read_options
        self._workers = multiprocessing_options or MultiprocessingOptions(0)
        if self._is_map and _core.stage_filters(lower_map(ds, [])):
            raise InvalidArgumentError("ElasticIterator does not support `filter` transformation.")
        self._start = 0
        self._map_stamp: Any = None
        self._wants_places = self._has_places = draws_by_place and len(_drawing_stages(ds)) > 1
        super().__init__(self._open(self._has_places))

    def _open(self, has_places: bool = False) -> NativeIterator[Any]:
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
            share = sliced(self._whole, slice(index, None, count))
            if has_places:
                interleave, *random_maps = _drawing_stages(share)
                interleave._replace(placed_shard=[index, count])
                for stage in random_maps:
                    stage._replace(by_place=True)
            batches = share.batch(size) if size else share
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
            return {**state, _BY_PLACE: True} if self._has_places else state
        if self._map_stamp is None:
            _, self._map_stamp = _first_state(self._whole)
        position = self._start + state["next_index"] * self._global_batch_size
        return {"global_next_index": position, "einkorn": copy.deepcopy(self._map_stamp)}

    def set_state(self, state: dict[str, Any], check: bool = True) -> None:
        """Moves to a saved position. A state that does not fit is refused, and changes nothing."""
        if not self._is_map:
            self._set_stream_state(state, check)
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
        self._parents, self._is_closed = (self._open(),), False

    def _set_stream_state(self, state: Any, check: bool) -> None:
        """The draws go on as they went before the state, which may be Grain's."""
        has_places = isinstance(state, dict) and _BY_PLACE in state
        if has_places:
            state = {key: value for key, value in state.items() if key != _BY_PLACE}
        if has_places == self._has_places and not self._is_closed:
            self._parent.set_state(state, check)
            return
        if has_places and not self._wants_places:
            raise InvalidArgumentError(
                "set_state: the state is from another pipeline, which draws by place after its "
                "interleave"
            )
        other = self._open(has_places)
        other.set_state(state, check)
        self._go_on_with(other, has_places)

    def _go_on_with(self, other: NativeIterator[Any], has_places: bool) -> None:
        earlier, self._parents, self._has_places = self._parent, (other,), has_places
        earlier.close()
        self._is_closed = False

    def get_shard_states(self) -> dict[int, dict[str, Any]]:
        """Returns the position of each of this host's inputs, by its number among all of them."""
        inputs = self._own_inputs("get_shard_states")
        positions, counts = _core.input_states_in(
            self._parent._dataset._lower(), self._parent.get_state()
        )
        _, whole_stamp = _first_state(self._whole)
        states = {}
        for (number, dataset), (ended, saved, place) in zip(inputs.items(), positions, strict=True):
            start, stamp = _first_state(dataset)
            own = {"pipeline": whole_stamp, "input": stamp, "counts": counts}
            if self._has_places and saved is not None:
                own["next_place"] = place
            states[number] = {
                "exhausted": int(ended),
                "state": start if saved is None else saved,
                "einkorn": own,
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
        positions = [
            (bool(it["exhausted"]), it["state"], it.get("einkorn", {}).get("next_place", 0))
            for it in (given[number] for number in numbers)
        ]
        # Each stage that counts its elements goes on from the highest count of the earlier hosts.
        counted = filter(None, (it.get("einkorn", {}).get("counts") for it in given.values()))
        counts = list(map(max, zip(*counted, strict=False)))
        resumed = self._open(self._wants_places)
        resumed.set_state(_core.state_with(resumed._dataset._lower(), positions, counts))
        self._go_on_with(resumed, self._wants_places)

    def _own_inputs(self, method: str) -> dict[int, Any]:
        found = [node for node in walk(self._whole) if stage_name(node) == "interleave"]
        if self._is_map or len(found) != 1:
            raise UnsupportedError(
                f"{method} is only supported for an ElasticIterator over one InterleaveIterDataset."
            )
        datasets = inputs_of(found[0])
        numbers = range(
            self._shard_options.shard_index, len(datasets), self._shard_options.shard_count
        )
        return {number: datasets[number] for number in numbers}


def _drawing_stages(dataset: Any) -> list[Any]:
    """The stream's interleave, and the random maps after it which its elements' places reach."""
    reached: list[Any] = []
    while len(getattr(dataset, "_parents", ())) == 1:
        if stage_name(dataset) not in _KEEP_PLACES:
            reached.clear()
        elif stage_name(dataset) == "random_map":
            reached.append(dataset)
        dataset = dataset._parent
    return [dataset, *reached] if stage_name(dataset) == "interleave" else []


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
