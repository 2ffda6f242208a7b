"""Saving and restoring 537 MB of JAX arrays: 32 layers, each a matrix and a vector."""

import atexit
import shutil
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Target, Workload


def model():
    import jax.numpy as jnp

    normal = partial(np.random.default_rng(0).standard_normal, (2048, 2048), np.float32)
    weights = [normal() for _ in range(32)] * inputs.SCALE
    return {f"layer{i}": {"w": jnp.array(w), "b": jnp.ones(2048)} for i, w in enumerate(weights)}


class Saver:
    """`start` begins a save, and returns what waits until that is durable."""

    def __init__(self, who, in_background=False):
        self.tree = model()
        self.megabytes = sum(x.nbytes for layer in self.tree.values() for x in layer.values()) / 1e6
        inputs.ROOT.mkdir(parents=True, exist_ok=True)
        self._root = tempfile.mkdtemp(dir=inputs.ROOT)
        atexit.register(shutil.rmtree, self._root)
        if who == "einkorn":
            from einkorn import checkpoint

            self.start = lambda path: checkpoint.save(path, self.tree).result
            self.restore = partial(checkpoint.restore, like=self.tree)
            return
        import orbax.checkpoint as ocp

        handler = ocp.PyTreeCheckpointHandler(use_compression=who == "orbax")
        orbax = (ocp.AsyncCheckpointer if in_background else ocp.Checkpointer)(handler)

        def start(path):
            orbax.save(path, self.tree)
            return orbax.wait_until_finished if in_background else lambda: None

        self.start, self.restore = start, orbax.restore

    def fresh_path(self):
        return tempfile.mkdtemp(dir=self._root) + "/checkpoint"


def saving(who):
    saver = Saver(who)

    def run():
        saver.start(saver.fresh_path())()
        return saver.megabytes

    return run


def restoring(who):
    import jax

    saver = Saver(who)
    saver.start(path := saver.fresh_path())()

    def run():
        jax.block_until_ready(saver.restore(path))
        return saver.megabytes

    return run


def blocking(who):
    saver = Saver(who, in_background=True)

    def run():
        path, started = saver.fresh_path(), time.perf_counter()
        wait = saver.start(path)
        blocked = time.perf_counter() - started
        wait()
        # The runner divides by the time of the whole pass, and only the blocked part is to count.
        return saver.megabytes * (time.perf_counter() - started) / blocked

    return run


PEERS = ["orbax", "orbax-raw"]
NOTE = '"orbax" compresses, as it does by default, and "orbax-raw" does not.'


def workload(name, contender, factor, peers, note=NOTE):
    contenders = {who: partial(contender, who) for who in ["einkorn", *PEERS]}
    targets = [Target("einkorn", factor, peers)]
    return Workload(f"checkpoint:{name}", "MB", contenders, targets, note, grows=True)


WORKLOADS = [
    workload("save", saving, 1.1, ["orbax"]),
    workload("restore", restoring, 2, PEERS),
    workload("blocked", blocking, 1, PEERS, "counts only the time until `save` returns."),
]
