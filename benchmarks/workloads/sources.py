"""Data as other libraries leave it: TFDS, Hugging Face, Parquet, and a Zarr volume for patches."""

import json
import os
import pathlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import contenders_for, each_epoch
from benchmarks.workload import Target, Workload
from benchmarks.workloads import arrays

PATCHES, PATCH_CACHE = 1024 * inputs.SCALE, (64 << 20) * inputs.SCALE


def repeat_shard(folder, times):
    """Grows a data set of one shard, in far less time than TFDS would take to write it."""
    (shard,) = folder.glob("*-00000-of-00001")
    data = shard.read_bytes()
    shard.unlink()
    for i in range(times):
        (folder / shard.name.replace("00000-of-00001", f"{i:05}-of-{times:05}")).write_bytes(data)
    info = json.loads((folder / "dataset_info.json").read_text())
    info["splits"][0]["shardLengths"] *= times
    (folder / "dataset_info.json").write_text(json.dumps(info))


def prepared_fashion_mnist():
    def make(path):
        import tensorflow_datasets as tfds

        class Fashion(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                image = tfds.features.Image(shape=(28, 28, 1))
                features = {"image": image, "label": tfds.features.ClassLabel(num_classes=10)}
                return tfds.core.DatasetInfo(
                    builder=self, features=tfds.features.FeaturesDict(features)
                )

            def _split_generators(self, dl_manager):
                return {"train": self._generate_examples()}

            def _generate_examples(self):
                images, labels = inputs.fashion_mnist()
                for i in range(len(labels) // inputs.SCALE):
                    yield i, {"image": images[i, ..., None], "label": labels[i]}

        config = tfds.download.DownloadConfig(try_download_gcs=False)
        Fashion(data_dir=path, file_format="array_record").download_and_prepare(
            download_config=config
        )
        repeat_shard(pathlib.Path(path, "fashion/1.0.0"), inputs.SCALE)

    return inputs.cached("tfds", make) + "/fashion/1.0.0"


def token_table(rows=100_000 * inputs.SCALE):
    import pyarrow as pa

    rng = np.random.default_rng(0)
    tokens = pa.array(rng.integers(50_000, size=rows * 128, dtype=np.int32))
    return pa.table(
        {
            "label": rng.integers(10, size=rows),
            "weight": rng.random(rows, np.float32),
            "tokens": pa.ListArray.from_arrays(
                np.arange(0, len(tokens) + 1, 128, np.int32), tokens
            ),
        }
    )


def hugging_face_table():
    import datasets

    path = inputs.cached(
        "hugging-face", lambda path: datasets.Dataset(token_table()).save_to_disk(path)
    )
    return datasets.load_from_disk(path)


def parquet_file(has_tokens):
    import pyarrow.parquet as pq

    def make(path):
        table = token_table()
        pq.write_table(table if has_tokens else table.drop_columns("tokens"), path, 10_000)

    return inputs.cached("tokens.parquet" if has_tokens else "numbers.parquet", make)


def shuffled(source, grain, options):
    rows = grain.MapDataset.source(source).shuffle(0)
    return each_epoch(rows.to_iter_dataset(options).batch(256), "label")


def tfds_source(grain, options):
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(prepared_fashion_mnist())
    return shuffled(builder.as_data_source("train"), grain, options)


def tfds_native():
    import einkorn as ek

    return shuffled(ek.sources.TFDSDataSource(prepared_fashion_mnist()), ek, None)


def hugging_face_source(grain, options):
    return shuffled(hugging_face_table().with_format("numpy"), grain, options)


def hugging_face_native():
    import einkorn as ek

    return shuffled(ek.sources.HuggingFaceDataSource(hugging_face_table()), ek, None)


# Each pass opens the file again, so that nothing is left in a cache.
def parquet_stream(has_tokens, grain, _):
    path = parquet_file(has_tokens)
    return lambda: each_epoch(grain.experimental.ParquetIterDataset(path).batch(256), "label")()


def parquet_native(has_tokens):
    import einkorn as ek

    def run():
        rows = ek.MapDataset.source(ek.sources.ParquetDataSource(parquet_file(has_tokens)))
        return each_epoch(rows.to_iter_dataset().batch(256), "label")()

    return run


def parquet_decoding():
    """The limit: only what PyArrow does for both, on every core."""
    import pyarrow.parquet as pq

    path, pool = parquet_file(True), ThreadPoolExecutor(os.cpu_count())

    def decode(group):
        return len(pq.ParquetFile(path).read_row_group(group, use_threads=False))

    return lambda: sum(pool.map(decode, range(pq.ParquetFile(path).num_row_groups)))


def open_volume(module, **options):
    arrays.reader("tensorstore", "zstd")
    return module.open(f"file://{inputs.ROOT}/volume-zstd/|zarr3:", **options).result()


def patches_by_index():
    import grain
    import tensorstore as ts

    volume = open_volume(ts, context=ts.Context({"cache_pool": {"total_bytes_limit": PATCH_CACHE}}))

    def patch(_, rng):
        z, y, x = rng.integers(np.subtract(volume.shape, 63))
        return {"image": volume[z : z + 64, y : y + 64, x : x + 64].read().result()}

    patches = grain.MapDataset.range(PATCHES).random_map(patch, seed=0)
    return each_epoch(patches.to_iter_dataset(grain.ReadOptions(4, 16)).batch(8), "image")


def patches_native():
    import einkorn as ek

    volume = {"image": open_volume(ek.arrays)}
    patches = ek.patches(volume, shape=(64,) * 3, count=PATCHES, seed=0, cache_bytes=PATCH_CACHE)
    return each_epoch(patches.batch(8), "image")


def beside_grain(name, native, program, note="", **others):
    contenders = {"einkorn-native": native, **contenders_for(program, "einkorn", "grain-tuned")}
    contenders |= others
    targets = [Target("einkorn-native", 10, ["grain-tuned"])]
    return Workload(name, "rows", contenders, targets, note, grows=True)


WORKLOADS = [
    beside_grain("tfds", tfds_native, tfds_source, "Fashion-MNIST as PNGs in an ArrayRecord."),
    beside_grain(
        "hugging_face",
        hugging_face_native,
        hugging_face_source,
        "Two numbers and 128 tokens a row. Grain reads the data set in its NumPy format.",
    ),
    beside_grain(
        "parquet:tokens",
        partial(parquet_native, True),
        partial(parquet_stream, True),
        "The same rows, in the file's order. PyArrow decodes for both.",
        pyarrow=parquet_decoding,
    ),
    beside_grain(
        "parquet:numbers",
        partial(parquet_native, False),
        partial(parquet_stream, False),
        "Only the two numbers of each row.",
    ),
    Workload(
        "patches",
        "patches",
        {"einkorn-native": patches_native, "grain-tensorstore": patches_by_index},
        [Target("einkorn-native", 4, ["grain-tensorstore"])],
        "Both have a cache of a quarter of the volume. einkorn reads in its own order, and Grain "
        "in an independent one.",
        grows=True,
    ),
]
