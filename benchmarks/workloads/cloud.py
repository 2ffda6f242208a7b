"""Arrays and records in a bucket, with 100 ms added to each request."""

import atexit
import importlib
import itertools
import multiprocessing
import os
from functools import partial

import numpy as np

from benchmarks import inputs, servers
from benchmarks.workload import Target, Workload
from benchmarks.workloads.arrays import MODULES

CHUNKS, CHUNK_BYTES = 1024 * inputs.SCALE, 16 << 10
# MinIO reads up to 1 MiB of an object for any range, so larger files would measure only it.
FILES, RECORDS_A_FILE, RECORD_BYTES = 512, 200, 1000
RECORDS_A_PASS = 2048 * inputs.SCALE
CHUNKS_A_WRITER = 64


def in_s3(endpoint, path, **context):
    context["aws_credentials"] = {"type": "environment"}
    place = {"driver": "s3", "bucket": "test", "endpoint": endpoint, "aws_region": "us-east-1"}
    return {**place, "path": path, "context": context}


def create(kvstore, chunks):
    import einkorn.arrays as ts

    return ts.open(
        {"driver": "zarr3", "kvstore": kvstore},
        create=True,
        dtype=ts.uint8,
        shape=[chunks, CHUNK_BYTES],
        chunk_layout=ts.ChunkLayout(chunk_shape=[1, CHUNK_BYTES]),
    ).result()


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def read_chunks(who, **context):
    direct, delayed = servers.start("s3")
    data = noise(CHUNKS, CHUNK_BYTES)
    create(in_s3(direct, "array/"), CHUNKS).write(data).result()
    spec = {"driver": "zarr3", "kvstore": in_s3(delayed, "array/", **context)}
    array = importlib.import_module(MODULES[who]).open(spec).result()
    np.testing.assert_array_equal(array[:8].read().result(), data[:8])
    return lambda: len(array.read().result())


def serve_records():
    """Stores the same records as an ArrayRecord, and end to end. Returns the delayed endpoint."""
    import einkorn.arrays as ts

    direct, delayed = servers.start("s3")
    bucket = ts.KvStore.open(in_s3(direct, "")).result()
    writes = []
    for number, records in enumerate(noise(FILES, RECORDS_A_FILE, RECORD_BYTES)):
        name = f"noise-{number:05}-of-{FILES:05}"
        each = partial(map, np.ndarray.tobytes, records)
        with open(inputs.array_record(name, each, "group_size:1,uncompressed"), "rb") as file:
            writes.append(bucket.write(name, file.read()))
        writes.append(bucket.write(f"raw-{number}", records.tobytes()))
    for write in writes:
        write.result()
    return delayed


def shuffled(grain, source):
    """Each pass starts an iterator of its own, so that nothing has been fetched before it."""
    seeds = itertools.count()

    def run():
        records = grain.MapDataset.source(source).shuffle(next(seeds))[:RECORDS_A_PASS]
        return sum(len(record) == RECORD_BYTES for record in records.to_iter_dataset())

    return run


def records_native():
    import einkorn as ek

    os.environ["AWS_ENDPOINT_URL"] = serve_records()
    return shuffled(ek, ek.sources.ArrayRecordDataSource(f"s3://test/noise@{FILES}"))


class RangedSource:
    """One ranged request a record, by TensorStore's client, which does not hold the GIL."""

    def __init__(self, endpoint):
        import tensorstore

        self._bucket = tensorstore.KvStore.open(in_s3(endpoint, "")).result()

    def __len__(self):
        return FILES * RECORDS_A_FILE

    def __getitem__(self, index):
        number, index = divmod(index, RECORDS_A_FILE)
        span = slice(index * RECORD_BYTES, (index + 1) * RECORD_BYTES)
        return self._bucket.read(f"raw-{number}", byte_range=span).result().value


def records_by_range():
    import grain

    return shuffled(grain, RangedSource(serve_records()))


def write_own_chunks(kvstore, number, connection):
    import einkorn.arrays as ts

    array = ts.open({"driver": "zarr3", "kvstore": kvstore}).result()
    own = array[number * CHUNKS_A_WRITER : (number + 1) * CHUNKS_A_WRITER]
    data = noise(CHUNKS_A_WRITER, CHUNK_BYTES)
    while connection.recv():
        own.write(data).result()
        connection.send(len(data))


def write_chunks(count):
    direct, delayed = servers.start("gcs")
    place = {"driver": "gcs", "bucket": "test", "path": "array/"}
    create({**place, "endpoint": direct}, count * CHUNKS_A_WRITER)
    kvstore = {**place, "endpoint": delayed, "gcs_request_concurrency": {"limit": 4}}
    processes, writers = multiprocessing.get_context("spawn"), []
    for number in range(count):
        ours, theirs = processes.Pipe()
        arguments = (kvstore, number, theirs)
        processes.Process(target=write_own_chunks, args=arguments, daemon=True).start()
        theirs.close()
        atexit.register(ours.send, False)
        writers.append(ours)

    def run():
        for writer in writers:
            writer.send(True)
        return sum(writer.recv() for writer in writers)

    return run


WORKLOADS = [
    Workload(
        "cloud:chunks",
        "chunks",
        {who: partial(read_chunks, who) for who in MODULES},
        [Target("einkorn", 2, ["tensorstore"])],
        "1,024 chunks of 16 KiB from MinIO, each library on its defaults.",
        grows=True,
    ),
    Workload(
        "cloud:chunks_64",
        "chunks",
        {who: partial(read_chunks, who, s3_request_concurrency={"limit": 64}) for who in MODULES},
        [Target("einkorn", 1, ["tensorstore"])],
        "The same, with 64 requests at once for both.",
    ),
    Workload(
        "cloud:records",
        "records",
        {"einkorn-native": records_native, "grain-ranges": records_by_range},
        [Target("einkorn-native", 5, ["grain-ranges"])],
        "Shuffled records of 1 kB in 512 files on MinIO. Grain makes a ranged request for each.",
        grows=True,
    ),
    Workload(
        "cloud:writers",
        "chunks",
        {f"einkorn-{count}": partial(write_chunks, count) for count in (1, 2, 4, 8)},
        [Target(f"einkorn-{count}", count * 7 / 8, ["einkorn-1"]) for count in (2, 4, 8)],
        "Processes that write their own chunks to the GCS fake, each 4 requests at a time.",
    ),
]
