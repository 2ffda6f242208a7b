"""An iterator that can resume on another number of hosts."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from einkorn import _core
from einkorn._base.options import MultiprocessingOptions, ReadOptions
from einkorn._dataset.iter_dataset import IterStage
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.shard_states import Inputs, first_state, try_state
from einkorn._engine.graph import stage_name, walk
from einkorn._engine.iterator import DatasetIterator
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.slicing import sliced
from einkorn._engine.stage import lower_map
from einkorn.errors import InvalidArgumentError
from einkorn.sharding import ShardOptions

_DEFAULT_READ_OPTIONS = ReadOptions()
# The ways to share a stream out that are not Grain's. Each is a key of its states.
_BY_PLACE, _WHOLE = "draws_by_place", "whole_stream"
_WAYS = {_BY_PLACE: "draws by place after its interleave", _WHOLE: "packs the whole stream"}
_PACKERS = {"first_fit_pack", "best_fit_pack", "concat_then_split"}
# No two of their outputs come from one input.
_KEEP_PLACES = (
    *("map", "map_with_index", "random_map", "filter", "ignore_errors", "batch", "limit", "seed"),
    *("with_options", "prefetch", "multithread_prefetch", "mp_prefetch", "ray_prefetch"),
)


class ElasticIterator(DatasetIterator[Any]):
    """Shards and batches a dataset that is neither, so that the number of hosts may change.

    On a `MapDataset`, every host has the same state, which restores on any number of hosts and with
    any global batch size. So it is on a stream that has a packer and no interleave, all of which
    every host runs. On an interleave, or a mix of them, each host takes a share of the inputs, and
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
        self._wanted_way = self._way = _choose_way(ds, draws_by_place)
        super().__init__(self._open(self._way))

    def _open(self, way: str = "") -> NativeIterator[Any]:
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
            share = self._take_share(way, index, count)
            batches = share.batch(size) if size else share
        return NativeIterator(batches.mp_prefetch(self._workers))

    def _take_share(self, way: str, index: int, count: int) -> Any:
        if way == _WHOLE:
            shard = {"shard_index": index, "shard_count": count, "drop_remainder": True}
            return (
                IterStage("shard", self._whole, **shard, is_elastic=True)
                if count > 1
                else self._whole
            )
        share = sliced(self._whole, slice(index, None, count))
        for interleave, *random_maps in _drawing_stages(share) if way == _BY_PLACE else ():
            interleave._replace(placed_shard=[index, count])
            for stage in random_maps:
                stage._replace(by_place=True)
        return share

    def _fits_any_host(self, state: Any) -> bool:
        return self._is_map or (isinstance(state, dict) and _WHOLE in state)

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
            return {**state, self._way: True} if self._way else state
        if self._map_stamp is None:
            _, self._map_stamp = first_state(self._whole)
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
            reached = min(int(position), len(self._whole))
            try_state(self._whole, {"next_index": reached, "einkorn": state["einkorn"]}, check)
        batches, rest = divmod(int(position) - self._start, self._global_batch_size)
        if not rest and self._start <= position <= len(self._whole) and not self._is_closed:
            self._parent.set_state({"next_index": batches})
            return
        self._parent.close()
        self._start = int(position)
        self._parents, self._is_closed = (self._open(),), False

    def _set_stream_state(self, state: Any, check: bool) -> None:
        """It goes on in the way that it went before the state, which may be Grain's."""
        way = next((it for it in _WAYS if isinstance(state, dict) and it in state), "")
        if way:
            state = {key: value for key, value in state.items() if key != way}
        if way == self._way and not self._is_closed:
            self._parent.set_state(state, check)
            return
        if way and way != self._wanted_way:
            raise InvalidArgumentError(
                f"set_state: the state is from another pipeline, which {_WAYS[way]}"
            )
        other = self._open(way)
        other.set_state(state, check)
        self._go_on_with(other, way)

    def _go_on_with(self, other: NativeIterator[Any], way: str) -> None:
        earlier, self._parents, self._way = self._parent, (other,), way
        earlier.close()
        self._is_closed = False

    def get_shard_states(self) -> dict[int, dict[str, Any]]:
        """Returns the position of each of this host's inputs, by its number among all of them."""
        inputs = Inputs(self._whole, self._shard_options, "get_shard_states")
        tree = _core.input_states_in(self._parent._dataset._lower(), self._parent.get_state())
        return inputs.save(tree, self._way == _BY_PLACE)

    def set_shard_states(self, shard_states: dict[Any, dict[str, Any]], check: bool = True) -> None:
        """Takes what `get_shard_states` gave on all the earlier hosts, in one dict."""
        tree = Inputs(self._whole, self._shard_options, "set_shard_states").load(
            shard_states, check
        )
        resumed = self._open(self._wanted_way)
        resumed.set_state(_core.state_with(resumed._dataset._lower(), tree))
        self._go_on_with(resumed, self._wanted_way)


def _choose_way(dataset: Any, draws_by_place: bool) -> str:
    stages = set(map(stage_name, walk(dataset)))
    if stages & _PACKERS and "interleave" not in stages:
        return _WHOLE
    return _BY_PLACE if draws_by_place and _drawing_stages(dataset) else ""


def _drawing_stages(dataset: Any) -> list[list[Any]]:
    """Each interleave, with the random maps after it that its elements' places reach, if any."""
    reached: list[Any] = []
    while len(getattr(dataset, "_parents", ())) == 1 and stage_name(dataset) != "mix":
        if stage_name(dataset) not in _KEEP_PLACES:
            reached.clear()
        elif stage_name(dataset) == "random_map":
            reached.append(dataset)
        dataset = dataset._parent
    if stage_name(dataset) == "mix":
        return [stages for parent in dataset._parents for stages in _drawing_stages(parent)]
    return [[dataset, *reached]] if stage_name(dataset) == "interleave" and reached else []
