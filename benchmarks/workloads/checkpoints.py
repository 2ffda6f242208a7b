"""Saving and restoring models: in einkorn's format, as safetensors, and from Orbax's."""

import concurrent.futures
import mmap
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Target, Workload

# A job saves minutes apart. By then a virtual machine has given its free pages back to its host,
# and filling the page cache costs ten times as much.
REST_SECONDS = 4
STEP_BYTES = 8 << 20


def megabytes(arrays):
    return sum(array.nbytes for array in arrays) / 1e6


def rested(write, size):
    """A pass that calls `write` with an empty folder, after a rest that is not timed."""
    folder = inputs.scratch()

    def prepare():
        shutil.rmtree(folder)
        os.mkdir(folder)
        os.sync()
        time.sleep(REST_SECONDS)

    def run():
        write(folder)
        return size

    run.prepare = prepare
    return run


def writing_directly(arrays):
    """The disk's limit: four threads copy the bytes to aligned buffers, and write with O_DIRECT."""
    data = np.concatenate([np.asarray(array).reshape(-1).view(np.uint8) for array in arrays])
    buffers = [np.frombuffer(mmap.mmap(-1, STEP_BYTES), np.uint8) for _ in range(4)]
    pool = concurrent.futures.ThreadPoolExecutor(len(buffers))

    def write_share(file, thread):
        for at in range(thread * STEP_BYTES, data.size, len(buffers) * STEP_BYTES):
            piece = data[at : at + STEP_BYTES]
            buffers[thread][: piece.size] = piece
            os.pwrite(file, buffers[thread][: -(-piece.size // 4096) * 4096], at)

    def write(folder):
        file = os.open(f"{folder}/bytes", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        os.posix_fallocate(file, 0, data.size)
        list(pool.map(partial(write_share, file), range(len(buffers))))
        os.ftruncate(file, data.size)
        os.fsync(file)
        os.close(file)

    return rested(write, data.size / 1e6)


def model(layers):
    """JAX arrays of 16.8 MB for each layer, which is a matrix and a vector."""
    import jax.numpy as jnp

    normal = partial(np.random.default_rng(0).standard_normal, (2048, 2048), np.float32)
    weights = [normal() for _ in range(layers)] * inputs.SCALE
    return {f"layer{i}": {"w": jnp.array(w), "b": jnp.ones(2048)} for i, w in enumerate(weights)}


class Saver:
    """`start` begins a save, and returns what waits until that is durable."""

    def __init__(self, who, in_background=False, layers=32):
        self.tree = model(layers)
        self.arrays = [array for layer in self.tree.values() for array in layer.values()]
        self.megabytes, self._root = megabytes(self.arrays), inputs.scratch()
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
    saver = Saver("einkorn" if who == "direct" else who, layers=16)
    if who == "direct":
        return writing_directly(saver.arrays)
    return rested(lambda folder: saver.start(f"{folder}/checkpoint")(), saver.megabytes)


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


def transformer(dtype):
    """About 400 MB of NumPy arrays, whatever the dtype."""
    import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.

    shapes = {"qkv": (3072, 1024), "out": (1024, 1024), "up": (4096, 1024), "down": (1024, 4096)}
    shapes |= {"norm1": (1024,), "norm2": (1024,)}
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    return {
        f"layer{i}_{name}": (0.02 * normal(shape)).astype(dtype)
        for i in range(32 // np.dtype(dtype).itemsize * inputs.SCALE)
        for name, shape in shapes.items()
    }


def saving_safetensors(who):
    tree = transformer("bfloat16")
    if who == "direct":
        return writing_directly(tree.values())

    def write(folder):
        path = f"{folder}/model.safetensors"
        if who == "einkorn":
            from einkorn import checkpoint

            checkpoint.save(path, tree).result()
            return
        import safetensors.numpy

        safetensors.numpy.save_file(tree, path)
        with open(path, "rb") as file:
            os.fsync(file.fileno())

    return rested(write, megabytes(tree.values()))


def loading_safetensors(who):
    import ml_dtypes  # noqa: F401
    import safetensors.numpy

    path = inputs.cached(
        "model.safetensors", lambda new: safetensors.numpy.save_file(transformer("bfloat16"), new)
    )
    if who == "einkorn":
        from einkorn import checkpoint

        return lambda: megabytes(checkpoint.restore(path).values())
    if who == "safetensors":
        return lambda: megabytes(safetensors.numpy.load_file(path).values())
    if who == "safetensors-torch":
        from safetensors.torch import load_file

        # Alone, it maps the file and reads nothing.
        return lambda: megabytes([tensor.clone() for tensor in load_file(path).values()])
    size, file = os.path.getsize(path), os.open(path, os.O_RDONLY)
    pool = concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)))

    def run():
        out = np.empty(size, np.uint8)
        starts = range(0, size, STEP_BYTES)
        return (
            sum(pool.map(lambda at: os.preadv(file, [out[at : at + STEP_BYTES]], at), starts)) / 1e6
        )

    return run


def restoring_orbax(who):
    import jax
    import orbax.checkpoint as ocp

    def make(path):
        with ocp.StandardCheckpointer() as saver:
            saver.save(path, jax.device_put(transformer("float32")))

    path, orbax = inputs.cached("model-orbax", make), ocp.StandardCheckpointer()
    device = jax.sharding.SingleDeviceSharding(jax.devices()[0])
    like = {
        name: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=device)
        for name, array in orbax.metadata(path).item_metadata.tree.items()
    }
    restore = orbax.restore
    if who == "einkorn":
        from einkorn.checkpoint import restore
    return lambda: megabytes(jax.block_until_ready(restore(path, like)).values())


SIDE, RANKS, MATRICES = 4096, 8, [f"w{i}" for i in range(4)]


def save_by_rows(path):
    """For a process that has a JAX device for each rank."""
    import jax

    from einkorn import checkpoint

    normal = partial(np.random.default_rng(0).standard_normal, (SIDE, SIDE), np.float32)
    rows = jax.NamedSharding(jax.make_mesh((RANKS,), ("x",)), jax.P("x"))
    checkpoint.save(path, jax.device_put({name: normal() for name in MATRICES}, rows)).result()


def save_rank_by_rows(rank, path):
    import torch
    from torch.distributed import checkpoint, tensor

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group(
        "gloo", f"file://{path}.meeting", rank=rank, world_size=RANKS
    )
    mesh, rows = tensor.init_device_mesh("cpu", (RANKS,)), [tensor.Shard(0)]
    tree = {
        name: tensor.DTensor.from_local(torch.randn(SIDE // RANKS, SIDE), mesh, rows)
        for name in MATRICES
    }
    checkpoint.save(tree, checkpoint_id=path)
    torch.distributed.destroy_process_group()


def resharding(who):
    import torch
    from torch.distributed import checkpoint, tensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def make(path):
        if who == "torch":
            torch.multiprocessing.start_processes(
                save_rank_by_rows, (path,), RANKS, start_method="fork"
            )
            return
        devices = {"XLA_FLAGS": f"--xla_force_host_platform_device_count={RANKS}"}
        program = f"import {__name__} as it; it.save_by_rows({path!r})"
        subprocess.run([sys.executable, "-c", program], env=os.environ | devices, check=True)

    path = inputs.cached(f"rows-{who}", make)
    # One rank, with no others.
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=3, world_size=RANKS)
    mesh, columns = tensor.init_device_mesh("cpu", (RANKS,)), [tensor.Shard(1)]
    like = {
        name: tensor.DTensor.from_local(torch.zeros(SIDE, SIDE // RANKS), mesh, columns)
        for name in MATRICES
    }
    size = megabytes(part.to_local() for part in like.values())

    def run():
        if who == "torch":
            checkpoint.load(like, checkpoint_id=path, no_dist=True)
        else:
            import einkorn as ek

            ek.checkpoint.restore(path, like, hosts=ek.sharding.ShardByTorchRank())
        return size

    return run


def share_read(who):
    """Its rate is the percentage of the bytes read that were wanted, whatever the time."""
    restore = resharding(who)

    def bytes_read():
        return int(pathlib.Path("/proc/self/io").read_text().split()[1])

    def run():
        started, before = time.perf_counter(), bytes_read()
        share = 1e6 * restore() / (bytes_read() - before)
        return 100 * share * (time.perf_counter() - started)

    return run


PEERS = ["orbax", "orbax-raw"]
COMPRESSION = '"orbax" compresses, as it does by default, and "orbax-raw" does not.'


def workload(name, contender, peers, targets, note, unit="MB"):
    contenders = {who: partial(contender, who) for who in ["einkorn", *peers]}
    targets = [Target("einkorn", factor, against) for factor, against in targets]
    return Workload(name, unit, contenders, targets, note, grows=not name.startswith("reshard"))


WORKLOADS = [
    workload(
        "checkpoint:rested",
        saving,
        [*PEERS, "direct"],
        [(5, ["orbax"]), (0.7, ["direct"])],
        f"saves durably after a rest, and must meet one of its targets. {COMPRESSION} "
        '"direct" is the limit of the disk.',
    ),
    workload("checkpoint:restore", restoring, PEERS, [(2, PEERS)], COMPRESSION),
    workload(
        "checkpoint:blocked",
        blocking,
        PEERS,
        [(1, PEERS)],
        "counts only the time until `save` returns.",
    ),
    workload(
        "safetensors:save",
        saving_safetensors,
        ["safetensors", "direct"],
        [(2, ["safetensors"])],
        "ends when the file is synced, and begins after a rest.",
    ),
    workload(
        "safetensors:load",
        loading_safetensors,
        ["safetensors", "safetensors-torch", "pread"],
        [(3, ["safetensors"]), (0.9, ["pread"])],
        'ends with the tensors in memory, not mapped. "pread" reads the bytes, on every core.',
    ),
    workload("orbax:restore", restoring_orbax, ["orbax"], [(1.05, ["orbax"])], "is bound by zstd."),
    workload(
        "reshard",
        resharding,
        ["torch"],
        [(20, ["torch"])],
        "is one of eight readers by columns, which wants 33.6 of 268 MB that were saved by rows.",
    ),
    workload(
        "reshard:wanted",
        share_read,
        ["torch"],
        [(84, [])],
        "is no rate, but the share of the bytes read that were wanted. 84% stands for 40 MB.",
        unit="%",
    ),
]
