"""An iterator's state as files in a checkpoint's directory, under the names that Grain uses."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
import sys
from collections.abc import Awaitable
from typing import Any

from einkorn.errors import CorruptDataError, NotFoundError, UnsupportedError


class _MissingStateError(NotFoundError, ValueError):
    """Programs written for Grain catch ValueError."""


def _own_name() -> str:
    jax = sys.modules.get("jax")
    index, count = (0, 1) if jax is None else (jax.process_index(), jax.process_count())
    return f"process_{index}-of-{count}.json"


def _as_path(directory: Any) -> Any:
    """Orbax's own paths may be in a bucket, so they stay as they are."""
    return (
        pathlib.Path(directory)
        if isinstance(directory, str) or not hasattr(directory, "glob")
        else directory
    )


def to_json(state: Any) -> str:
    return (
        state.decode() if isinstance(state, bytes) else json.dumps(state, indent=4, default=_plain)
    )


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a state holds a {type(value).__name__}, which is not JSON")
    return value.tolist()


def take_files(iterator: Any) -> dict[str, str]:
    """The names and texts of the files that hold this host's state."""
    files = {_own_name(): to_json(iterator.get_state())}
    if hasattr(iterator, "get_shard_states"):
        try:
            shard_states = iterator.get_shard_states()
        except UnsupportedError:
            return files
        files.update({f"shard_state_{k}.json": to_json(state) for k, state in shard_states.items()})
    return files


def write_files(files: dict[str, str], directory: Any) -> None:
    """Orbax makes the directory appear whole, but does not sync what handlers write."""
    for name, text in files.items():
        path = _as_path(directory) / name
        path.write_text(text)
        if os.path.isfile(path):
            with open(path, "rb") as file:
                os.fsync(file.fileno())


def _read(path: Any) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise CorruptDataError(f"restore: {path} is cut or is not JSON: {error}") from None


def restore(iterator: Any, directory: Any) -> None:
    directory = _as_path(directory)
    path = directory / _own_name()
    if hasattr(iterator, "get_shard_states"):
        return _restore_elastic(iterator, directory, path)
    if not path.exists():
        others = sorted(other.name for other in directory.glob("process_*.json"))
        raise _MissingStateError(
            f"restore: File {path} does not exist."
            + (f" There is {others[0]}, from another number of hosts." if others else "")
        )
    state = _read(path)
    iterator.set_state(path.read_bytes() if isinstance(iterator.get_state(), bytes) else state)


def _restore_elastic(iterator: Any, directory: Any, own: Any) -> None:
    shards = {
        int(path.stem.rpartition("_")[2]): _read(path)
        for path in directory.glob("shard_state_*.json")
    }
    if not shards:
        other = min(directory.glob("process_*.json"), default=own)
        if not own.exists() and not (other.exists() and iterator._fits_any_host(_read(other))):
            raise _MissingStateError(f"restore: File {own} does not exist.")
        iterator.set_state(_read(own if own.exists() else other))
        return
    state = _read(own) if own.exists() else None
    iterator.set_shard_states(shards)
    if state is None:
        return
    # This host's own state also knows whose turn it is, but fits only if it has the same inputs.
    by_inputs, positions = iterator.get_state(), _positions(iterator)
    with contextlib.suppress(ValueError):
        iterator.set_state(state)
        if _positions(iterator) != positions:
            iterator.set_state(by_inputs)


def _positions(iterator: Any) -> list[Any]:
    states = iterator.get_shard_states().values()
    return [None if saved["exhausted"] else saved["state"] for saved in states]


def save_later(iterator: Any, directory: Any) -> Awaitable[None]:
    files = take_files(iterator)

    async def write() -> None:
        write_files(
            files,
            await directory.await_creation() if hasattr(directory, "await_creation") else directory,
        )

    return write()


async def load_later(iterator: Any, directory: Any) -> None:
    restore(iterator, directory)
