"""The states of data iterators, which each host has for itself."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from einkorn._checkpoint.structure import decode_plain, encode_plain
from einkorn._dataset.elastic import ElasticIterator
from einkorn._engine import state_files
from einkorn.errors import InvalidArgumentError, UnsupportedError

Saved = dict[str, Any]


def is_iterator(value: Any) -> bool:
    methods = ("__next__", "get_state", "set_state")
    return not isinstance(value, type) and all(hasattr(value, name) for name in methods)


def take_state(iterator: Any) -> Saved:
    state = iterator.get_state()
    if isinstance(state, bytes):
        return {"bytes": encode_plain(state)}
    saved: Saved = {"json": state_files.to_json(state)}
    if isinstance(iterator, ElasticIterator):
        saved["shard"] = _shard_of(iterator)
        with contextlib.suppress(UnsupportedError):
            saved["inputs"] = state_files.to_json(iterator.get_shard_states())
    return saved


def _shard_of(iterator: ElasticIterator) -> list[int]:
    return [int(iterator.shard_options.shard_index), int(iterator.shard_options.shard_count)]


def state_in(saved: Saved) -> Any:
    return decode_plain(saved["bytes"]) if "bytes" in saved else json.loads(saved["json"])


def plan_move(
    iterator: Any,
    host: int,
    hosts: int,
    saved_hosts: int,
    owner: int | None,
    read: Callable[[list[int]], list[Saved]],
) -> Callable[[], None]:
    """Reads the states that this host needs, and returns what moves the iterator.

    On another number of hosts, an ordinary iterator can only take the state of `owner`.
    """
    is_elastic = isinstance(iterator, ElasticIterator)
    if not is_elastic and hosts != saved_hosts:
        if owner is None:
            raise InvalidArgumentError(
                f"it was saved by {saved_hosts} hosts, and there are {hosts} now; only an "
                "ElasticIterator restores on another number"
            )
        host = owner
    (own,) = read([host % saved_hosts])
    state = state_in(own)
    # Orbax's file does not say whether it is a dataset's state or a DataLoader's.
    if own.get("may_be_bytes") and isinstance(iterator.get_state(), bytes):
        state = own["json"].encode()
    if not is_elastic or iterator._fits_any_host(state) or own.get("shard") == _shard_of(iterator):
        return lambda: iterator.set_state(state)
    if "inputs" not in own:
        raise InvalidArgumentError(
            "its state is more than the positions of its inputs, so it restores only on the same "
            "hosts"
        )
    inputs: dict[str, Any] = {}
    for saved in read(list(range(saved_hosts))):
        inputs.update(json.loads(saved["inputs"]))
    return lambda: iterator.set_shard_states(inputs)
