"""Keeps named shared memory alive when a process that only opened it ends.

Python removes a name when any process that opened it exits, so one worker's end would take the
memory from all the others.
"""

import os
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory

# The names that each process made. Python still removes these if their maker never does.
_made: set[tuple[int, str]] = set()


def note_made(memory: SharedMemory) -> SharedMemory:
    _made.add((os.getpid(), memory.name))
    return memory


def note_opened(memory: SharedMemory) -> SharedMemory:
    if (os.getpid(), memory.name) not in _made:
        resource_tracker.unregister(f"/{memory.name}", "shared_memory")
    return memory


def unlink(name: str) -> None:
    """Removes a name, whoever made it. Raises FileNotFoundError if it is gone."""
    _made.discard((os.getpid(), name))
    # Python complains about removing a name that it does not track, and opening it tracks it.
    memory = SharedMemory(name)
    memory.close()
    memory.unlink()
