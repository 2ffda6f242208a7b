"""Checkpoints of version 1. Running this module with release 0.1 stores them as samples:
`python -m support.released_checkpoints FOLDER`.
"""

import pathlib
import shutil
import sys
import tempfile

import numpy as np

import einkorn as ek
from einkorn.sharding import ShardOptions


def tree_of(step):
    layers = [{"w": np.full((2, 3), step + i, np.float32), "name": f"é{i}"} for i in range(2)]
    return {"step": step, "layers": layers, "extras": (None, 0.5, b"\0", 2**70, np.int8(3))}


def records_of(host):
    return ek.MapDataset.range(20).shuffle(1)[host::2]


def _save_all(folder):
    ek.checkpoint.save(folder / "plain", tree_of(7)).result()
    with ek.checkpoint.Manager(folder / "run", keep=None) as manager:
        for step in (10, 20, 30):
            manager.save(step, tree_of(step))
    # As a kill leaves it.
    (folder / "run/step_30/checkpoint.json").unlink()
    saves = []
    for host in range(2):
        iterator = iter(records_of(host))
        for _ in range(host + 2):
            next(iterator)
        tree = tree_of(host) | {"data": iterator}
        saves.append(ek.checkpoint.save(folder / "hosts", tree, hosts=ShardOptions(host, 2)))
    for save in saves:
        save.result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        _save_all(pathlib.Path(name))
        shutil.make_archive(pathlib.Path(sys.argv[1], "checkpoints"), "zip", name)
