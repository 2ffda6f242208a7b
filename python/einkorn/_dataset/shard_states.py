"""The positions of the inputs of an interleave, or of a mix of interleaves, each by itself.

The library gives them as a tree of (positions, counts, branches), which has a branch for each
parent of a mix. `counts` are those of the stages after an interleave or a mix.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.graph import stage_name
from einkorn._engine.native_iterator import NativeIterator
from einkorn._engine.stage import inputs_of
from einkorn.errors import InvalidArgumentError, UnsupportedError
from einkorn.sharding import ShardOptions

Saved = dict[str, Any]
# The name or the number of the parent that is taken at each mix.
Branch = tuple[str | int, ...]


@dataclasses.dataclass
class _Part:
    """An interleave, which has inputs, or a mix, which has parts."""

    branch: Branch
    inputs: Any = ()
    parts: list[_Part] = dataclasses.field(default_factory=list)


def _find_parts(dataset: Any, method: str, branch: Branch = ()) -> _Part:
    while len(dataset._parents) == 1 and stage_name(dataset) != "mix":
        dataset = dataset._parent
    if stage_name(dataset) == "interleave":
        return _Part(branch, inputs_of(dataset))
    if stage_name(dataset) != "mix" or dataset._is_random_access:
        raise UnsupportedError(
            f"{method} is only supported for an ElasticIterator over one InterleaveIterDataset, "
            "or a mix of them."
        )
    names = dataset._arguments["names"] or range(len(dataset._parents))
    pairs = zip(dataset._parents, names, strict=True)
    return _Part(branch, parts=[_find_parts(it, method, (*branch, name)) for it, name in pairs])


class Inputs:
    """Those of all hosts. They are numbered through, one interleave after another."""

    def __init__(self, whole: Any, host: ShardOptions, method: str) -> None:
        self._whole, self._host, self._top = whole, host, _find_parts(whole, method)

    def _own_numbers(self, part: _Part) -> range:
        return range(self._host.shard_index, len(part.inputs), self._host.shard_count)

    def save(self, tree: Any, has_places: bool) -> dict[int, Saved]:
        _, whole_stamp = first_state(self._whole)
        states, first = {}, 0
        for part, positions, (*mix_counts, counts) in _leaves(self._top, tree):
            for number, (ended, saved, place) in zip(
                self._own_numbers(part), positions, strict=True
            ):
                start, stamp = first_state(part.inputs[number])
                own = {"pipeline": whole_stamp, "input": stamp, "counts": counts}
                if has_places and saved is not None:
                    own["next_place"] = place
                if part.branch:
                    own |= {"place": [*part.branch, number], "mix_counts": mix_counts}
                state = start if saved is None else saved
                states[first + number] = {"exhausted": int(ended), "state": state, "einkorn": own}
            first += len(part.inputs)
        return states

    def load(self, states: dict[Any, Saved], check: bool) -> Any:
        """Returns the tree for this host."""
        given = {}
        for number, saved in states.items():
            _check_form(number, saved)
            given[tuple(saved.get("einkorn", {}).get("place", [int(number)]))] = saved
        tree = self._load_part(self._top, given, check)
        if check and (own := next(iter(given.values()), {}).get("einkorn")):
            start, _ = first_state(self._whole)
            try_state(self._whole, {**start, "einkorn": own.get("pipeline")}, check)
        return tree

    def _load_part(
        self, part: _Part, given: dict[Branch, Saved], check: bool, is_new: bool = False
    ) -> Any:
        depth = len(part.branch)
        under = [it.get("einkorn", {}) for at, it in given.items() if at[:depth] == part.branch]
        # A named mix may have gained it.
        is_new |= bool(given and not under and isinstance(part.branch[-1], str))
        # Each stage that counts its elements goes on from the highest count of the earlier hosts.
        counted = ([*it.get("mix_counts", ()), it.get("counts")][depth : depth + 1] for it in under)
        counts = list(map(max, zip(*(it[0] for it in counted if it and it[0]), strict=False)))
        numbers = self._own_numbers(part)
        if is_new:
            positions = [(False, first_state(part.inputs[number])[0], 0) for number in numbers]
        elif missing := [number for number in numbers if (*part.branch, number) not in given]:
            of = "".join(f" of {name!r}" for name in reversed(part.branch))
            raise InvalidArgumentError(
                f"set_shard_states: there is no state for the inputs {missing}{of}"
            )
        else:
            positions = [
                _position(n, given[*part.branch, n], part.inputs[n], check) for n in numbers
            ]
        return positions, counts, [self._load_part(it, given, check, is_new) for it in part.parts]


def _leaves(
    part: _Part, tree: Any, above: tuple[Any, ...] = ()
) -> Iterator[tuple[_Part, Any, Any]]:
    """Each interleave, with its positions and the counts at each level down to it."""
    positions, counts, branches = tree
    if not part.parts:
        yield part, positions, (*above, counts)
    for inner, branch in zip(part.parts, branches, strict=True):
        yield from _leaves(inner, branch, (*above, counts))


def _check_form(number: Any, saved: Any) -> None:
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


def _position(number: int, saved: Saved, dataset: Any, check: bool) -> tuple[bool, Any, int]:
    """The interleave would find a wrong state only when the input's turn came."""
    stamp = {"einkorn": saved["einkorn"].get("input")} if "einkorn" in saved else {}
    try:
        try_state(dataset, {**saved["state"], **stamp}, check)
    except ValueError as error:
        raise InvalidArgumentError(f"set_shard_states: input {number}: {error}") from None
    return bool(saved["exhausted"]), saved["state"], saved.get("einkorn", {}).get("next_place", 0)


def _open_trial(dataset: Any) -> NativeIterator[Any]:
    """An iterator that is never run, and that stamps and checks states even for a user's class."""
    stream = dataset.to_iter_dataset() if isinstance(dataset, MapDataset) else dataset
    return NativeIterator(stream.seed(0))


def first_state(dataset: Any) -> tuple[dict[str, Any], Any]:
    """The state at the start, and apart from it the stamp of the dataset's order."""
    with _open_trial(dataset) as iterator:
        state = iterator.get_state()
    return state, state.pop("einkorn")


def try_state(dataset: Any, state: dict[str, Any], check: bool) -> None:
    with _open_trial(dataset) as iterator:
        iterator.set_state(state, check)
