"""Matches a checkpoint with the tree that is wanted, and reads the parts that this host needs."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._checkpoint import frameworks, iterators, structure
from einkorn._checkpoint.places import Place, find_host, open_place
from einkorn._checkpoint.saving import check_integer, naming
from einkorn._checkpoint.stored import ArrayInfo, IteratorInfo, Stored, container_in_words
from einkorn._checkpoint.structure import Path
from einkorn.arrays._dtype import numpy_dtype
from einkorn.errors import Error, InvalidArgumentError, UnsupportedError
from einkorn.sharding import ShardOptions

# Makes one part of the result, once the arrays have been read.
Builder = Callable[[], Any]


def _like_in_words(like: Any) -> str:
    if frameworks.is_array_like(like):
        return f"an array of {frameworks.dtype_name(like.dtype)} and shape {tuple(like.shape)}"
    if structure.is_plain(like):
        return f"{like!r:.80}"
    if (container := structure.open_container(like)) is not None:
        return container_in_words(type(like).__name__, container.kind, container.keys)
    return f"a {type(like).__name__}"


class _Plan:
    """Nothing is read or moved until all of `like` has been found to fit."""

    def __init__(
        self, stored: Stored, hosts: ShardOptions | None, from_host: int | None, partial: bool
    ) -> None:
        self._host, self._hosts = find_host(hosts)
        # Whose values these are to be, if that is known.
        self._owner = self._host if self._hosts == stored.hosts else None
        if from_host is not None:
            self._owner = check_integer(from_host, "`from_host`")
            if not 0 <= self._owner < stored.hosts:
                raise InvalidArgumentError(
                    f"`from_host` is {from_host}, and the saved hosts are 0 to {stored.hosts - 1}"
                )
        self._stored, self._partial = stored.of_host(self._owner or 0), partial
        self._regions: list[tuple[int, frameworks.Box]] = []
        self._parts: list[Any] = []
        self._states: dict[int, Any] = {}
        self._moves: list[tuple[Path, Any, Callable[[], None]]] = []

    def run(self, like: Any) -> Any:
        build = self._match(self._stored.tree, like, ())
        self._parts = self._stored.reader.read_regions(self._regions)
        result = build()
        self._move_iterators()
        return result

    def _match(self, node: Any, like: Any, path: Path) -> Builder:
        kind = structure.kind_of(node)
        if kind not in structure.LEAF_KINDS:
            return self._match_container(node, like, path)
        with naming("restore", path):
            if kind == "foreign":
                raise UnsupportedError(f"{node['why']}; leave it out of `like` to restore the rest")
            leaf = structure.leaf_name(path) if self._stored.differing else None
            if leaf in self._stored.differing and self._owner is None:
                raise InvalidArgumentError(
                    f"it differs between the {self._stored.hosts} hosts that saved it, and there "
                    f"are {self._hosts} now; to take one host's values, pass from_host"
                )
            if kind == "plain":
                return self._match_plain(self._stored.own_values.get(leaf or "", node), like)
            if kind == "array":
                return self._match_array(node, like)
            return self._match_iterator(node, like, path)

    def _mismatch(self, node: Any, like: Any) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"the checkpoint has {self._stored.in_words(node)}, "
            f"and `like` has {_like_in_words(like)}"
        )

    def _match_container(self, node: Any, like: Any, path: Path) -> Builder:
        children = structure.children_of(node)
        # An optimizer that has taken no step has such a state.
        is_blank = isinstance(like, dict) and not like and "keys" in node
        if like is ... or is_blank:
            parts = {key: self._match(part, ..., (*path, key)) for key, part in children.items()}
            return lambda: structure.build_container(node, {k: get() for k, get in parts.items()})
        container = structure.open_container(like)
        if container is not None and node.get("loose"):
            by_text = {str(key): key for key in container.keys}
            children = {by_text.get(str(key), key): part for key, part in children.items()}
        with naming("restore", path):
            if container is None or not _has_same_form(node, container, children):
                raise self._mismatch(node, like)
        builders: list[Builder] = []
        for key, child in zip(container.keys, container.children, strict=True):
            if key not in children:
                raise InvalidArgumentError(
                    f"cannot restore {structure.leaf_name((*path, key))}: `like` has "
                    f"{_like_in_words(child)}, and the checkpoint has nothing; its "
                    f"{structure.leaf_name(path)} is {self._stored.in_words(node)}"
                )
            if node.get("loose") and _is_hollow(children[key]) and structure.has_no_leaves(child):
                builders.append(functools.partial(copy.copy, child))
            else:
                builders.append(self._match(children[key], child, (*path, key)))
        if not self._partial and len(builders) < len(children):
            wanted = set(container.keys)
            structure.check_left_out({k: v for k, v in children.items() if k not in wanted}, path)
        return lambda: container.rebuild([build() for build in builders])

    def _match_plain(self, node: Any, like: Any) -> Builder:
        value = structure.decode_plain(node)
        if like is ... or structure.is_plain(like):
            return lambda: value
        # A counter may begin as a Python number and go on as an array, or the reverse.
        if _is_number(value) and frameworks.is_array_like(like) and tuple(like.shape) == ():
            dtype = frameworks.dtype_name(like.dtype)
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                array = np.array(value, numpy_dtype(dtype))
                if array.item() == value or (value != value and array != array):
                    target = frameworks.find_target({}, dtype, (), like)
                    return lambda: target.build([array])
        raise self._mismatch(node, like)

    def _match_array(self, node: Any, like: Any) -> Builder:
        info, number = self._stored.array_info(node), node["number"]
        entry = self._stored.arrays[number]
        name = node.get("dtype", entry.dtype)
        if like is ... or (_is_number(like) and info.shape == () and "key" not in node):
            target = frameworks.find_target(node, name, tuple(entry.shape), None)
        elif not frameworks.is_array_like(like):
            raise self._mismatch(node, like)
        elif (tuple(like.shape), frameworks.dtype_name(like.dtype)) == (info.shape, info.dtype):
            like = None if isinstance(like, ArrayInfo) else like
            target = frameworks.find_target(node, name, tuple(entry.shape), like)
        elif frameworks.holds_in_pairs(like, info.dtype, info.shape):
            target = frameworks.paired_target(like)
        else:
            raise self._mismatch(node, like)
        first, dtype = len(self._regions), frameworks.memory_dtype(name)
        self._regions += [(number, box) for box in target.boxes]

        def take(place: int, box: frameworks.Box) -> np.ndarray:
            # On its way to a device, a part should not outlive its copy.
            data, self._parts[place] = self._parts[place], None
            return np.ndarray([stop - start for start, stop in box], dtype, data)

        return lambda: target.build([take(first + i, box) for i, box in enumerate(target.boxes)])

    def _match_iterator(self, node: Any, like: Any, path: Path) -> Builder:
        saved_hosts = self._stored.hosts

        def read(hosts: list[int]) -> list[iterators.Saved]:
            unread = [host for host in hosts if host not in self._states]
            states = self._stored.reader.read_states(unread)
            self._states.update(zip(unread, states, strict=True))
            return [self._states[host][str(node["number"])] for host in hosts]

        if like is ... or isinstance(like, IteratorInfo):
            if self._owner is not None:
                state = iterators.state_in(read([self._owner])[0])
            else:
                state = [iterators.state_in(saved) for saved in read(list(range(saved_hosts)))]
            return lambda: state
        if not iterators.is_iterator(like):
            raise self._mismatch(node, like)
        move = iterators.plan_move(like, self._host, self._hosts, saved_hosts, self._owner, read)
        self._moves.append((path, like, move))
        return lambda: like

    def _move_iterators(self) -> None:
        """If one refuses its state, those before it go back to where they were."""
        with contextlib.ExitStack() as undo:
            for path, iterator, move in self._moves:
                before = iterator.get_state() if len(self._moves) > 1 else None
                try:
                    with naming("restore", path):
                        move()
                except Exception as error:
                    if not isinstance(error, Error):
                        error.add_note(f"einkorn: while restoring {structure.leaf_name(path)}")
                    raise
                undo.callback(iterator.set_state, before)
            undo.pop_all()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def _has_same_form(node: Any, like: structure.Container, children: dict[Any, Any]) -> bool:
    """A dict may name only some keys, of a dict or a class. Anything else must have them all."""
    if node.get("loose") and (like.kind != "dict" or "keys" not in node):
        return set(like.keys) == set(children)
    if like.kind in ("list", "tuple"):
        return like.kind == node["type"] and len(like.keys) == len(children)
    return "keys" in node and (like.kind == "dict" or set(like.keys) == set(children))


def _is_hollow(node: Any) -> bool:
    return node is None or (isinstance(node, dict) and node.get("children") == [])


def restore_from(
    place: _core.KvStore,
    step: int | None,
    like: Any,
    hosts: ShardOptions | None,
    from_host: int | None,
    partial: bool,
) -> Any:
    like = ... if like is None else like
    return _Plan(Stored(place, step, like, partial), hosts, from_host, partial).run(like)


def restore(
    path: Place,
    like: Any = None,
    *,
    hosts: ShardOptions | None = None,
    from_host: int | None = None,
    partial: bool = False,
) -> Any:
    """Reads a checkpoint, or the part of it that `like` names.

    It may be einkorn's or Orbax's, a safetensors file, or a Hugging Face folder of those.

    `like` gives the classes, and each array's framework, device and sharding. Its arrays may be
    `jax.ShapeDtypeStruct`s, and its iterators are moved in place. `...` stands for whatever is
    stored. Without it, classes come back as dicts, and iterators as their states.

    `like` may leave out top-level items. Leaving out an inner key, or an array with a dot in its
    key, needs `partial`. Each host gets back the values that it saved, or those of `from_host`.

    >>> import numpy as np, einkorn as ek
    >>> ek.checkpoint.save("parts", {"model": [np.ones(2)], "moments": np.ones(9)}).result()
    >>> ek.checkpoint.restore("parts", like={"model": ...})
    {'model': [array([1., 1.])]}
    """
    return restore_from(open_place(path), None, like, hosts, from_host, partial)


def describe(path: Place) -> Any:
    """Returns a checkpoint's tree with an `ArrayInfo` or `IteratorInfo` for each of those.

    It reads no array, and imports no framework.

    >>> import numpy as np, einkorn as ek
    >>> ek.checkpoint.save("described", {"weights": np.ones((2, 3)), "step": 7}).result()
    >>> tree = ek.checkpoint.describe("described")
    >>> tree["step"], tree["weights"].shape, tree["weights"].dtype
    (7, (2, 3), 'float64')
    """
    return Stored(open_place(path), None).description


def read_metadata(path: Place) -> dict[str, str]:
    """Returns the strings that `save` was given as `metadata`.

    For safetensors these are the files' `__metadata__`, and for Orbax its `custom_metadata`.

    >>> import einkorn as ek
    >>> ek.checkpoint.save("noted", {"step": 7}, metadata={"run": "baseline"}).result()
    >>> ek.checkpoint.read_metadata("noted")
    {'run': 'baseline'}
    """
    reader = _core.CheckpointReader.open(open_place(path), None)
    metadata: dict[str, str] = reader.describing(None).metadata()
    return metadata
