"""A long run with workers, cloud faults and kills: soak.py [MINUTES]

A trainer reads files of many kinds from a bucket on loopback, through a proxy that spoils one
request in thirty, and saves checkpoints there. Its workers are killed throughout, and the trainer
itself in the first third. Every batch must be the reference's, and in the last trainer's life
memory and descriptors must stay flat.
"""

import io
import json
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import wave
import zipfile
import zlib

import numpy as np
import PIL.Image
import psutil

import einkorn as ek
import einkorn.arrays as ts
from einkorn import ops, sources

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "tests" / "python"))

SHARDS, RECORDS = 8, 500
# So that the run needs little of a core, and its length is the test.
SECONDS_A_STEP = 0.2


def augment(record: bytes, rng: np.random.Generator) -> np.ndarray:
    return np.frombuffer(record, np.uint8)[:256] + rng.integers(9, size=256)


def batches(folder: str) -> ek.IterDataset:
    read = ek.MapDataset.source
    sounds = read(sources.FileDataSource(f"{folder}/*.wav")).map(ops.DecodeAudio())
    pictures = read(sources.WebDatasetDataSource(f"{folder}/pictures.tar"))
    kinds = [
        read(sources.ArrayRecordDataSource(f"{folder}/data@{SHARDS}")),
        read(sources.FileDataSource(f"{folder}/files.zip|zip:*.raw")),
        read(sources.JsonLinesDataSource(f"{folder}/text.jsonl")).map(
            lambda it: it["text"].encode()
        ),
        read(sources.TokenFileDataSource(f"{folder}/tokens.bin")).map(
            lambda it: it["tokens"].tobytes()
        ),
        pictures.map(ops.DecodeImage(key="png")).map(lambda it: it["png"].tobytes()),
        sounds.map(lambda it: it.tobytes()),
    ]
    mixed = ek.MapDataset.mix([kind.shuffle(1).repeat() for kind in kinds])
    kept = mixed.random_map(augment, seed=2).filter(lambda row: row[0] % 7 > 0)
    return kept.to_iter_dataset().shuffle(32, seed=3).batch(8)


def train() -> None:
    iterator = iter(batches("gs://test").mp_prefetch(ek.MultiprocessingOptions(2)))
    state = {"step": 0, "total": np.zeros(256, np.int64), "data": iterator}
    manager = ek.checkpoint.Manager("gs://test/checkpoints", keep=2)
    if manager.latest_step() is not None:
        state = manager.restore(like=state)
    for batch in iterator:
        state.update(step=state["step"] + 1, total=state["total"] + batch.sum(0))
        print(state["step"], zlib.crc32(batch), zlib.crc32(state["total"]), flush=True)
        if state["step"] % 20 == 0:
            manager.save(state["step"], state)
        time.sleep(SECONDS_A_STEP)


def write_records(folder: str) -> None:
    rng = np.random.default_rng(0)
    for shard in range(SHARDS):
        with ek.records.ArrayRecordWriter(f"{folder}/data-{shard:05}-of-{SHARDS:05}") as writer:
            for _ in range(RECORDS):
                writer.write(rng.bytes(rng.integers(256, 4096)))
    with ek.records.TokenFileWriter(f"{folder}/tokens.bin", "uint16") as tokens:
        for _ in range(RECORDS):
            tokens.write(rng.integers(50_000, size=rng.integers(128, 2048)))


def write_files(folder: str) -> None:
    rng, store = np.random.default_rng(0), ts.KvStore.open(f"{folder}/").result()
    lines = (json.dumps({"text": rng.bytes(200).hex()}) for _ in range(RECORDS))
    store["text.jsonl"] = "\n".join(lines)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(RECORDS):
            archive.writestr(f"{number}.raw", rng.bytes(300))
    store["files.zip"] = packed.getvalue()
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for number in range(RECORDS):
            pixels = rng.integers(256, size=(16, 16, 3), dtype=np.uint8)
            PIL.Image.fromarray(pixels).save(png := io.BytesIO(), "png")
            member = tarfile.TarInfo(f"{number}.png")
            member.size = png.tell()
            tar.addfile(member, io.BytesIO(png.getvalue()))
    store["pictures.tar"] = packed.getvalue()
    for number in range(50):
        with wave.open(packed := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, 16_000, 0, "NONE", ""))
            sound.writeframes(rng.bytes(2000))
        store[f"{number}.wav"] = packed.getvalue()


class Reference:
    """What the trainer must print, from a run on local files with no workers."""

    def __init__(self, folder: str) -> None:
        self._batches, self._total = iter(batches(folder)), np.zeros(256, np.int64)
        self.lines: list[list[int]] = []

    def check(self, line: bytes) -> None:
        seen = [int(word) for word in line.split()]
        while len(self.lines) < seen[0]:
            batch = next(self._batches)
            self._total += batch.sum(0)
            self.lines.append([len(self.lines) + 1, zlib.crc32(batch), zlib.crc32(self._total)])
        if seen != self.lines[seen[0] - 1]:
            sys.exit(f"Step {seen[0]} differs from the reference")


def watch(reference: Reference, seconds: float, rng: random.Random) -> tuple[list, int]:
    """Runs one trainer and kills it. Returns its memory and descriptors, and the workers killed."""
    samples, kills, end = [], 0, time.monotonic() + seconds
    with subprocess.Popen([sys.executable, __file__, "train"], stdout=subprocess.PIPE) as trainer:
        try:
            process = psutil.Process(trainer.pid)
            while time.monotonic() < end:
                line = trainer.stdout.readline()
                if not line:
                    sys.exit("The trainer ended by itself")
                reference.check(line)
                samples.append((process.memory_info().rss >> 20, process.num_fds()))
                if rng.random() < 0.01 and (workers := process.children()):
                    rng.choice(workers).kill()
                    kills += 1
            time.sleep(rng.random() * SECONDS_A_STEP)
        finally:
            trainer.kill()
    return samples, kills


def soak(minutes: float, local: str) -> None:
    from support.servers import proxy
    from support.servers.gcs import FakeGcs

    rng = random.Random(0)
    with FakeGcs() as server, proxy.Proxy(server.url, logs=False) as faulty:
        os.environ.update(
            TENSORSTORE_GCS_HTTP_URL=faulty.url,
            STORAGE_EMULATOR_HOST=faulty.url,
            GOOGLE_AUTH_TOKEN_FOR_TESTING="test-token",
            NO_GCE_CHECK="true",
            GCE_METADATA_HOST="127.0.0.1:9",
        )
        faults = [proxy.reset, proxy.cut_body, proxy.lose_reply, *map(proxy.answer, [429, 503])]
        rules = [faulty.inject(fault, lambda _: random.random() < 1 / 150) for fault in faults]
        for folder in ["gs://test", local]:
            write_records(folder)
            write_files(folder)
        reference, trainers, workers = Reference(local), 0, 0
        last_start = time.monotonic() + 20 * minutes
        while time.monotonic() < last_start:
            workers += watch(reference, rng.uniform(2, 30), rng)[1]
            trainers += 1
        samples, kills = watch(reference, 40 * minutes, rng)

    quarter = len(samples) // 4
    (memory, files), (last_memory, last_files) = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(
        f"{len(reference.lines)} batches were the reference's, through "
        f"{sum(rule.hits for rule in rules)} faults and the kills of {trainers} trainers and "
        f"{workers + kills} workers. Memory went from {memory} to {last_memory} MiB, and "
        f"descriptors from {files} to {last_files}."
    )
    if last_memory > 1.05 * memory + 4 or last_files > files + 8:
        sys.exit("That is not flat")


if __name__ == "__main__":
    if sys.argv[1:] == ["train"]:
        train()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            soak(float(sys.argv[1]) if sys.argv[1:] else 30, f"file://{scratch}")
