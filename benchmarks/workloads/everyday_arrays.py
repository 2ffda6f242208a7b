"""Ordinary programs with arrays, beside TensorStore. None may be slower than it."""

import importlib
import pickle
import shutil
from functools import partial

import numpy as np

from benchmarks.inputs import scratch
from benchmarks.workload import Target, Workload, repeated
from benchmarks.workloads.arrays import MODULES

WORKLOADS = []


def everyday(program, name=None):
    def begin(who):
        return program(importlib.import_module(MODULES[who]))

    contenders = {who: partial(begin, who) for who in MODULES}
    targets = [Target("einkorn", 1, ["tensorstore"])]
    WORKLOADS.append(Workload(f"arrays:{name or program.__name__}", "calls", contenders, targets))
    return program


def array(ts, shape, chunk, inner=None, driver="zarr3", store=None, filled=True, **options):
    layout = ts.ChunkLayout(write_chunk_shape=chunk, read_chunk_shape=inner or chunk)
    spec = {"driver": driver, "kvstore": store or f"file://{scratch()}/"}
    made = ts.open(
        spec, create=True, dtype=ts.float32, shape=shape, chunk_layout=layout, **options
    ).result()
    if filled:
        made.write(np.random.default_rng(0).random(shape, "f4")).result()
    return made


def at_once(futures):
    return len([future.result() for future in list(futures)])


@everyday
def planes_at_once(ts):
    """Each 16 of the reads lie in one compressed chunk of 4 MiB."""
    volume = array(ts, [64, 256, 256], [16, 256, 256], driver="zarr")
    return lambda: at_once(volume[i].read() for i in range(64))


@everyday
def small_writes(ts):
    table, row = array(ts, [1000, 64], [100, 64]), np.ones(64, "f4")
    return repeated(200, lambda i: table[i].write(row + i).result())


@everyday
def small_writes_to_shard(ts):
    image = array(ts, [1024, 1024], [1024, 1024], inner=[32, 32])
    return repeated(20, lambda i: image[i, :32].write(i).result())


@everyday
def counters_in_transaction(ts):
    counts = array(ts, [16_000], [16_000], store="memory://")

    def run():
        with ts.Transaction() as transaction:
            held = counts.with_transaction(transaction)
            for i in range(16_000):
                held[i] = held[i].read().result() + 1
        return 16_000

    return run


@everyday
def append(ts):
    table = array(ts, [0, 64], [100, 64], filled=False)

    def step(_):
        nonlocal table
        table = table.resize(exclusive_max=[table.shape[0] + 1, None]).result()
        table[table.shape[0] - 1] = 1

    return repeated(100, step)


@everyday
def mask(ts):
    image, chosen = (
        array(ts, [1000, 1000], [250, 250]),
        np.random.default_rng(0).random((1000, 1000)) < 0.3,
    )
    return repeated(5, lambda _: image[chosen].read().result())


@everyday
def scatter(ts):
    image = array(ts, [1000, 1000], [250, 250], store="memory://")
    y, x = np.random.default_rng(0).integers(1000, size=(2, 100_000))
    return repeated(10, lambda _: image.vindex[y, x].write(np.ones(len(y), "f4")).result())


@everyday
def open_many(ts):
    folder = scratch()
    for i in range(200):
        array(ts, [10, 10], [10, 10], store=f"file://{folder}/{i}/", filled=False)
    return repeated(
        1000,
        lambda i: ts.open({"driver": "zarr3", "kvstore": f"file://{folder}/{i % 200}/"}).result(),
    )


@everyday
def create_many(ts):
    return repeated(50, lambda _: array(ts, [10, 10], [10, 10]))


@everyday
def stacked_layers(ts):
    stack = ts.stack([array(ts, [32, 32], [32, 32], store="memory://") for _ in range(1000)])
    return repeated(1000, lambda i: stack[i].read().result())


@everyday
def rechunk(ts):
    source = array(ts, [2048, 2048], [256, 256], driver="zarr")
    target = array(ts, [2048, 2048], [512, 128], driver="zarr", filled=False)
    return repeated(3, lambda _: target.write(source).result())


def handle(use, ts):
    volume = array(ts, [100] * 3, [50] * 3, filled=False)
    return repeated(3000, lambda _: use(ts, volume))


HANDLE_USES = {
    "shape": lambda ts, a: (a.shape, a.dtype, a.domain.inclusive_min, a.rank),
    "layout": lambda ts, a: a.chunk_layout.read_chunk.shape,
    "spec": lambda ts, a: a.spec().to_json(),
    "pickle": lambda ts, a: pickle.loads(pickle.dumps(a)),
    "domain": lambda ts, a: a[
        ts.IndexDomain(inclusive_min=[1, 2, 3], shape=[5] * 3).intersect(a.domain)
    ],
    "dims": lambda ts, a: a[ts.d[0, 1][5, 10:20]][ts.d[0].translate_to[0]],
    "view": lambda ts, a: (a[5, 10:20].shape, a.T.origin, a.oindex[[1, 2], 3].domain.exclusive_max),
}
for name, use in HANDLE_USES.items():
    everyday(partial(handle, use), f"handle_{name}")


def small_values(place, ts):
    store = ts.KvStore.open(place or f"file://{scratch()}/").result()
    for i in range(200):
        store[str(i)] = bytes(100)
    return repeated(3000, lambda i: store.read(str(i % 200)).result().value)


everyday(partial(small_values, None), "small_values")
everyday(partial(small_values, "memory://"), "small_values_in_memory")


@everyday
def values_written_in_memory(ts):
    store = ts.KvStore.open("memory://").result()
    return repeated(3000, lambda i: store.write(str(i % 200), b"value").result())


@everyday
def listing(ts):
    store = ts.KvStore.open(
        f"file://{scratch()}/", context=ts.Context({"file_io_sync": False})
    ).result()
    at_once(store.write(f"{i // 100}/{i}", b"") for i in range(3000))
    return lambda: len(store.list().result())


@everyday
def rows_at_once(ts):
    table = array(ts, [20_000, 64], [100, 64], driver="zarr")
    rows = np.random.default_rng(0).integers(20_000, size=2000).tolist()
    return lambda: at_once(table[i].read() for i in rows)


@everyday
def batches_of_rows(ts):
    table, rng = array(ts, [100_000, 64], [100, 64]), np.random.default_rng(0)
    return repeated(30, lambda _: table[rng.integers(100_000, size=256)].read().result())


@everyday
def cached_patches(ts):
    context = ts.Context({"cache_pool": {"total_bytes_limit": 1 << 28}})
    image = array(
        ts, [2048, 2048], [256, 256], driver="zarr", context=context, recheck_cached=False
    )
    corners = np.random.default_rng(0).integers(1980, size=(500, 2)).tolist()
    return lambda: len([image[y : y + 64, x : x + 64].read().result() for y, x in corners])


@everyday
def cast_whole(ts):
    image = array(ts, [2048, 2048], [512, 512])
    return repeated(3, lambda _: image.astype(ts.float64).read().result())


@everyday
def fill_with_a_number(ts):
    image = array(ts, [2048, 2048], [256, 256], driver="zarr", filled=False)
    return repeated(3, lambda i: image.write(i + 1).result())


@everyday
def strings_in_memory(ts):
    words = np.array([f"word {i}" for i in range(20_000)], object)
    return lambda: len(ts.array(words, ts.ustring)[::2].read().result())


@everyday
def small_transactions(ts):
    table = array(ts, [100, 64], [10, 64], store="memory://")

    def step(i):
        with ts.Transaction(atomic=True) as transaction:
            table.with_transaction(transaction)[i % 90 : i % 90 + 10] = i

    return repeated(500, step)


@everyday
def meshes_by_id(ts):
    sharding = {"@type": "neuroglancer_uint64_sharded_v1", "hash": "murmurhash3_x86_128"}
    sharding |= {
        "preshift_bits": 0,
        "minishard_bits": 4,
        "shard_bits": 2,
        "minishard_index_encoding": "gzip",
    }
    spec = {
        "driver": "neuroglancer_uint64_sharded",
        "base": f"file://{scratch()}/",
        "metadata": sharding,
    }
    store = ts.KvStore.open(spec).result()
    with ts.Transaction() as transaction:
        for i in range(5000):
            store.with_transaction(transaction)[i.to_bytes(8, "big")] = bytes(2000)
    return repeated(1000, lambda i: store.read((i * 5).to_bytes(8, "big")).result())


@everyday
def small_array_in_zip(ts):
    made = array(ts, [500, 500], [25, 25])
    archive = shutil.make_archive(f"{scratch()}/a", "zip", made.kvstore.path)
    return repeated(3, lambda _: ts.open(f"file://{archive}|zip:|zarr3:").result().read().result())


@everyday
def png_file(ts):
    from PIL import Image

    pixels = np.random.default_rng(0).integers(16, size=(512, 512, 3), dtype="u1")
    Image.fromarray(pixels).save(path := f"{scratch()}/a.png")
    return repeated(10, lambda _: ts.open(f"file://{path}|png:").result().read().result())


@everyday
def small_values_in_ocdbt(ts):
    store = ts.KvStore.open({"driver": "ocdbt", "base": f"file://{scratch()}/"}).result()
    at_once(store.write(str(i), bytes(100)) for i in range(2000))
    return repeated(1000, lambda i: store.read(str(i * 2)).result().value)
