"""Fashion-MNIST as tf.Examples in a file: shuffle, parse, scale to floats, and batch by 256."""

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import contenders_for, each_epoch
from benchmarks.workload import Target, Workload
from benchmarks.workloads.memory import batching_in_a_loop, scale


def shuffled_records(grain):
    path = inputs.array_record("small.array_record", inputs.fashion_mnist_examples, "group_size:1")
    return grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path)).shuffle(0)


def make_parser():
    from tensorflow.core.example import example_pb2

    def parse(record):
        features = example_pb2.Example.FromString(record).features.feature
        image = np.frombuffer(features["image"].bytes_list.value[0], np.uint8).reshape(28, 28)
        return scale({"image": image, "label": features["label"].int64_list.value[0]})

    return parse


def in_python(grain, options):
    examples = shuffled_records(grain).map(make_parser())
    return each_epoch(examples.to_iter_dataset(options).batch(256), "label")


def plain_loop():
    """It reads no file: the records are in memory."""
    parse, records = make_parser(), list(inputs.fashion_mnist_examples())
    return batching_in_a_loop(lambda index: parse(records[index]), len(records))


def native():
    import einkorn as ek

    examples = shuffled_records(ek).apply(
        [
            ek.ops.ParseExample(),
            ek.ops.DecodeRaw("uint8", (28, 28), key="image"),
            ek.ops.Normalize(mean=0, std=255, key="image"),
        ]
    )
    return each_epoch(examples.to_iter_dataset().batch(256), "label")


def tf_data():
    import tensorflow as tf

    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse_batch(records):
        batch = tf.io.parse_example(records, features)
        images = tf.io.decode_raw(batch["image"], tf.uint8)
        return {"image": tf.cast(images, tf.float32) / 255, "label": batch["label"]}

    path = inputs.tfrecord("small.tfrecord", inputs.fashion_mnist_examples)
    records = tf.data.TFRecordDataset(path).shuffle(10_000)
    batches = records.batch(256).map(parse_batch, tf.data.AUTOTUNE).prefetch(4)
    return lambda: each_epoch(batches.as_numpy_iterator(), "label")()


WORKLOADS = [
    Workload(
        "records",
        "images",
        {
            "einkorn-native": native,
            "tf.data": tf_data,
            "plain-loop": plain_loop,
            **contenders_for(in_python, "einkorn", "grain-tuned", "grain"),
        },
        [
            Target("einkorn-native", 2.5, ["tf.data"]),
            Target("einkorn", 5.5, ["grain-tuned"]),
            Target("einkorn", 0.85, ["plain-loop"]),
        ],
        "tf.data reads an uncompressed TFRecord in order and shuffles a window of 10,000; the "
        "others shuffle all of a compressed ArrayRecord.",
        grows=True,
    )
]
