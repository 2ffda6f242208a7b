"""Takes a tree's snapshot, and starts to write it."""

import contextlib
import operator
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._checkpoint import frameworks, iterators, structure
from einkorn._checkpoint.places import Place, find_host, open_place
from einkorn._checkpoint.structure import Path
from einkorn.arrays import Future
from einkorn.arrays._future import WriteFuture
from einkorn.errors import Error, InvalidArgumentError, LimitExceededError, WrongTypeError
from einkorn.sharding import ShardOptions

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
    def __init__(self, host: int, hosts: int) -> None:
        self.snapshot = _core.Snapshot(host, hosts)
        self._states: dict[str, iterators.Saved] = {}
        # These are for comparing the hosts' trees. `Description` in save.h says what they are.
        self._values: dict[str, Any] = {}
        self._outline: dict[str, int | None] = {}
        self._agreed: dict[str, str] = {}
        self._host, self._hosts = host, hosts
        self._arrays = 0
        self._fetches: list[tuple[int, int, frameworks.Source, Callable[[], np.ndarray]]] = []

    def describe(self, tree: Any) -> dict[str, Any]:
        return {
            "tree": self._add(tree, ()),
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
        name = ".".join(map(str, path)).encode("ascii", "replace").decode()
        leaf = structure.leaf_name(path)
        self._agreed |= {f"the part {box} of {leaf}": text for box, text in source.agreed.items()}
        for shard in self.snapshot.add_array(leaf, name, source.dtype, source.shape, source.shards):
            self._fetches.append((number, shard, source, source.begin_fetch(shard)))
        return {"type": "array", "number": number, **source.notes}

    def _add_iterator(self, iterator: Any, path: Path) -> Any:
        number = self._outline[structure.leaf_name(path)] = len(self._states)
        try:
            self._states[str(number)] = iterators.take_state(iterator)
        except TypeError as error:
            raise WrongTypeError(str(error)) from error
        return {"type": "iterator", "number": number}

    def fetch_shards(self) -> None:
        for number, shard, source, fetch in self._fetches:
            array = fetch()
            memory = _core.Memory.view(
                array, array.ctypes.data, source.dtype, array.shape, array.strides
            )
            self.snapshot.give_shard(number, shard, memory, source.may_change)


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


def check_timeout(timeout: float) -> float:
    if not float(timeout) > 0:
        raise InvalidArgumentError(f"`timeout` must be positive, and is {timeout}")
    return float(timeout)


def check_step(step: Any) -> int:
    try:
        number = operator.index(step)
    except TypeError:
        raise WrongTypeError(f"a step must be an integer, and is {step!r:.80}") from None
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
    step: int | None = None,
    job: _core.CheckpointJob | None = None,
) -> _core.Future:
    """With a job and a step, `folder` is that job's directory."""
    collector = _Collector(*find_host(hosts))
    description = collector.describe(tree)
    collector.fetch_shards()
    return collector.snapshot.save(folder, description, bool(overwrite), timeout, step, job)


def save(
    path: Place,
    tree: Any,
    *,
    overwrite: bool = False,
    hosts: ShardOptions | None = None,
    timeout: float = 600,
) -> Future[None]:
    """Saves a tree of arrays, scalars, strings and data iterators, whole or not at all.

    It returns once it has its snapshot, so the arrays may be changed or donated. The future is done
    when the checkpoint is durable.

    Every host calls it. The hosts are JAX's processes, unless `hosts` says which of how many this
    is. One that has nothing left to do gives up on the others after `timeout` seconds.

    >>> import numpy as np, einkorn as ek
    >>> ek.checkpoint.save("saved", {"weights": np.arange(3), "step": 7}).result()
    >>> ek.checkpoint.restore("saved")
    {'weights': array([0, 1, 2]), 'step': 7}
    """
    folder, timeout = open_place(path), check_timeout(timeout)
    place = _core.checkpoint_place(folder, None), find_host(hosts)[0]
    with _running_lock:
        for ended in [key for key, future in _running.items() if future.done()]:
            del _running[ended]
        earlier = _running.get(place)
    if earlier is not None:
        earlier.wait(None)
    future = start_save(folder, tree, overwrite=overwrite, hosts=hosts, timeout=timeout)
    with _running_lock:
        _running[place] = future
    return WriteFuture._of(future)
