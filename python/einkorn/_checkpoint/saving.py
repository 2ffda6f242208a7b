"""Takes a tree's snapshot, and starts to write it."""

import contextlib
import math
import numbers
import operator
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._checkpoint import flat, frameworks, iterators, structure
from einkorn._checkpoint.places import Place, find_host, open_place
from einkorn._checkpoint.structure import Path
from einkorn.arrays import Future
from einkorn.arrays._future import WriteFuture
from einkorn.errors import Error, InvalidArgumentError, LimitExceededError, WrongTypeError
from einkorn.sharding import ShardOptions

DEFAULT_SHARD_BYTES = 5_000_000_000

# The last save of each host to each folder, while it may be running.
_running: dict[tuple[str, int], _core.Future] = {}
_running_lock = threading.Lock()


def _forget_parents_saves() -> None:
    global _running_lock
    _running.clear()
    _running_lock = threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_saves)


@contextlib.contextmanager
def naming(operation: str, path: Path) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"cannot {operation} {structure.leaf_name(path)}: {error}") from None


class _Collector:
    def __init__(self, snapshot: Any, host: int, hosts: int) -> None:
        self.snapshot = snapshot
        self._states: dict[str, iterators.Saved] = {}
        # These are for comparing the hosts' trees. `Description` in save.h says what they are.
        self._values: dict[str, Any] = {}
        self._outline: dict[str, int | None] = {}
        self._agreed: dict[str, str] = {}
        self._host, self._hosts = host, hosts
        self._arrays = 0
        self._fetches: list[tuple[int, int, frameworks.Source, Callable[[], np.ndarray]]] = []

    def take(self, tree: Any, metadata: dict[str, str]) -> dict[str, Any]:
        """Gives the snapshot the tree's arrays, and returns the description of the rest."""
        node = self._add(tree, ())
        self._fetch_shards()
        return {
            "tree": node,
            "metadata": metadata,
            "states": self._states,
            "values": self._values,
            "outline": self._outline,
            "agreed": self._agreed,
        }

    def _add(self, value: Any, path: Path) -> Any:
        """Returns the JSON that stands for the value."""
        with naming("save", path):
            if len(path) > structure.DEEPEST:
                raise LimitExceededError(
                    f"it lies more than {structure.DEEPEST} levels deep, or in a cycle"
                )
            is_text = isinstance(value, str | bytes)
            if not is_text and (source := frameworks.find_source(value, self._host, self._hosts)):
                return self._add_array(source, path)
            if structure.is_plain(value):
                return self._add_plain(value, path)
            if iterators.is_iterator(value):
                return self._add_iterator(value, path)
            container = _open_for_saving(value)
        if not container.keys:
            self._outline[structure.leaf_name(path)] = None
        pairs = zip(container.keys, container.children, strict=True)
        children = [self._add(child, (*path, key)) for key, child in pairs]
        return structure.encode_container(container, type(value).__name__, children)

    def _add_plain(self, value: Any, path: Path) -> Any:
        node = structure.encode_plain(value)
        if self._hosts > 1:
            self._values[structure.leaf_name(path)] = node
        return node

    def _add_array(self, source: frameworks.Source, path: Path) -> Any:
        number, self._arrays = self._arrays, self._arrays + 1
        leaf = structure.leaf_name(path)
        self._agreed |= {f"the part {box} of {leaf}": text for box, text in source.agreed.items()}
        for shard in self._plan_array(source, leaf, path):
            self._fetches.append((number, shard, source, source.begin_fetch(shard)))
        return {"type": "array", "number": number, **source.notes}

    def _plan_array(self, source: frameworks.Source, leaf: str, path: Path) -> Any:
        name = folder_name(path)
        return self.snapshot.add_array(leaf, name, source.dtype, source.shape, source.shards)

    def _add_iterator(self, iterator: Any, path: Path) -> Any:
        number = self._outline[structure.leaf_name(path)] = len(self._states)
        try:
            self._states[str(number)] = iterators.take_state(iterator)
        except TypeError as error:
            raise WrongTypeError(str(error)) from error
        return {"type": "iterator", "number": number}

    def _fetch_shards(self) -> None:
        for number, shard, source, fetch in self._fetches:
            array = fetch()
            memory = _core.Memory.view(
                array, array.ctypes.data, source.dtype, array.shape, array.strides
            )
            self.snapshot.give_shard(number, shard, memory, source.may_change)


class _TensorCollector(_Collector):
    """For safetensors, which holds only arrays."""

    def _plan_array(self, source: frameworks.Source, leaf: str, path: Path) -> Any:
        if "key" in source.notes:
            raise WrongTypeError("safetensors has no dtype for a PRNG key; save its key_data")
        dtype, may_span = source.notes.get("dtype", source.dtype), source.notes["origin"] == "jax"
        name = tensor_name(path)
        return self.snapshot.add_array(leaf, name, dtype, source.shape, source.shards, may_span)

    def _add_plain(self, value: Any, path: Path) -> Any:
        raise WrongTypeError(f"it is {value!r:.80}, and safetensors holds only arrays")

    def _add_iterator(self, iterator: Any, path: Path) -> Any:
        raise WrongTypeError("it is a data iterator, and safetensors holds only arrays")


def folder_name(path: Path) -> str:
    return flat.joined(path).encode("ascii", "replace").decode()


def tensor_name(path: Path) -> str:
    if not path:
        raise InvalidArgumentError("safetensors needs a name for it; put it in a dict")
    return _check_text(flat.joined(path), "its name")


def _check_text(text: Any, what: str) -> str:
    if not isinstance(text, str):
        raise WrongTypeError(f"{what} must be a string, and is {text!r:.80}")
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what}, {text!r:.80}, is not valid Unicode") from None


def _check_metadata(metadata: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(metadata, Mapping | None):
        raise WrongTypeError(f"`metadata` must be a dict of strings, and is {metadata!r:.80}")
    return {
        _check_text(name, "a name in `metadata`"): _check_text(text, f"metadata[{name!r}]")
        for name, text in (metadata or {}).items()
    }


def default_format(place: _core.KvStore) -> str:
    return "safetensors" if _core.names_safetensors_file(place) else "zarr"


def tensor_snapshot(
    place: _core.KvStore, host: int, hosts: int, max_shard_bytes: int
) -> _core.SafetensorsSnapshot:
    most = 2**63 if _core.names_safetensors_file(place) else min(max_shard_bytes, 2**63)
    return _core.SafetensorsSnapshot(host, hosts, most)


def _check_shard_bytes(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Real):
        raise WrongTypeError(f"`max_shard_bytes` must be a number, and is {count!r:.80}")
    if not 1 <= float(count) < math.inf:
        raise InvalidArgumentError(f"`max_shard_bytes` must be at least 1, and is {count}")
    return int(float(count))


def _open_for_saving(value: Any) -> structure.Container:
    container = structure.open_container(value)
    if container is None:
        raise WrongTypeError(
            f"a {type(value).__name__} is no array, scalar, string, data iterator, dict, list, "
            "tuple or class that JAX knows, and no pickle is stored"
        )
    keys = [int(key) if isinstance(key, np.integer) else key for key in container.keys]
    for key in keys:
        if not structure.is_plain(key):
            raise WrongTypeError(f"its key {key!r:.80} is no string or number")
    container.keys = keys
    return container


def check_integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise WrongTypeError(f"{what} must be an integer, and is {value!r:.80}") from None


def check_timeout(timeout: Any) -> float:
    try:
        seconds = float(timeout)
    except (TypeError, ValueError, OverflowError):
        raise WrongTypeError(
            f"`timeout` must be a number of seconds, and is {timeout!r:.80}"
        ) from None
    if not seconds > 0:
        raise InvalidArgumentError(f"`timeout` must be positive, and is {timeout}")
    return seconds


def check_step(step: Any) -> int:
    number = check_integer(step, "a step")
    if not 0 <= number < 2**63:
        raise InvalidArgumentError(f"a step must be from 0 to 2**63 - 1, and is {number}")
    return number


def start_save(
    folder: _core.KvStore,
    tree: Any,
    *,
    overwrite: bool,
    hosts: ShardOptions | None,
    timeout: float,
    metadata: dict[str, str] | None = None,
    step: int | None = None,
    job: _core.CheckpointJob | None = None,
) -> _core.Future:
    """With a job and a step, `folder` is that job's directory."""
    host, count = find_host(hosts)
    snapshot = _core.Snapshot(host, count)
    description = _Collector(snapshot, host, count).take(tree, metadata or {})
    return snapshot.save(folder, description, bool(overwrite), timeout, step, job)


def save(
    path: Place,
    tree: Any,
    *,
    format: str | None = None,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int = DEFAULT_SHARD_BYTES,
    overwrite: bool = False,
    hosts: ShardOptions | None = None,
    timeout: float = 600,
) -> Future[None]:
    """Saves a tree of arrays, scalars, strings and data iterators, whole or not at all.

    It returns once it has its snapshot, so the arrays may be changed or donated. The future is done
    when the checkpoint is durable.

    `format` is "zarr" or, by default for a name that ends in ".safetensors", "safetensors". That
    holds only arrays, under their keys joined with dots. With any other name it makes a Hugging
    Face folder, whose files have up to `max_shard_bytes` of tensors each. `metadata` is a dict of
    strings, for `read_metadata`.

    Every host calls it. The hosts are JAX's processes, unless `hosts` says which of how many this
    is. One that has nothing left to do gives up on the others after `timeout` seconds.

    >>> import numpy as np, einkorn as ek
    >>> ek.checkpoint.save("saved", {"weights": np.arange(3), "step": 7}).result()
    >>> ek.checkpoint.restore("saved")
    {'weights': array([0, 1, 2]), 'step': 7}
    """
    folder, timeout = open_place(path), check_timeout(timeout)
    format = default_format(folder) if format is None else format
    if format not in ("zarr", "safetensors"):
        raise InvalidArgumentError(
            f"`format` must be 'zarr' or 'safetensors', and is {format!r:.80}"
        )
    texts, most = _check_metadata(metadata), _check_shard_bytes(max_shard_bytes)
    host, count = find_host(hosts)
    place = _core.checkpoint_place(folder, None), host
    with _running_lock:
        for ended in [key for key, future in _running.items() if future.done()]:
            del _running[ended]
        earlier = _running.get(place)
    if earlier is not None:
        earlier.wait(None)
    if format == "zarr":
        future = start_save(
            folder, tree, overwrite=overwrite, hosts=hosts, timeout=timeout, metadata=texts
        )
    else:
        tensors = tensor_snapshot(folder, host, count, most)
        description = _TensorCollector(tensors, host, count).take(tree, texts)
        future = tensors.save(folder, description, bool(overwrite), timeout)
    with _running_lock:
        _running[place] = future
    return WriteFuture._of(future)
