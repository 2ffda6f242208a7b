"""Fashion-MNIST in RAM: shuffle, scale to floats, and batch by 256."""

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import contenders_for, each_epoch
from benchmarks.workload import Target, Workload


class Rows:
    def __init__(self):
        self.images, self.labels = inputs.fashion_mnist()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return {"image": self.images[index], "label": self.labels[index]}


class ScaledRows(Rows):
    def __getitem__(self, index):
        return scale(super().__getitem__(index))


def scale(example):
    return {"image": example["image"].astype(np.float32) / 255, "label": example["label"]}


def in_python(grain, options):
    examples = grain.MapDataset.source(Rows()).shuffle(0).map(scale)
    return each_epoch(examples.to_iter_dataset(options).batch(256), "label")


def data_loader():
    import einkorn.python as grain

    rows = Rows()
    operations = [grain.MapOperation(scale), grain.Batch(256)]
    loader = grain.load(rows, num_epochs=1, shuffle=True, seed=0, transformations=operations)
    return each_epoch(loader, "label")


def native():
    import einkorn as ek

    images, labels = inputs.fashion_mnist()
    examples = ek.MapDataset.source(ek.sources.ArrayDataSource({"image": images, "label": labels}))
    examples = examples.shuffle(0).map(ek.ops.Normalize(mean=0, std=255, key="image"))
    return each_epoch(examples.to_iter_dataset().batch(256), "label")


def tf_data():
    import tensorflow as tf

    def scale_batch(batch):
        return {"image": tf.cast(batch["image"], tf.float32) / 255, "label": batch["label"]}

    images, labels = inputs.fashion_mnist()
    examples = tf.data.Dataset.from_tensor_slices({"image": images, "label": labels})
    batches = (
        examples.shuffle(len(labels)).batch(256).map(scale_batch, tf.data.AUTOTUNE).prefetch(4)
    )
    return lambda: each_epoch(batches.as_numpy_iterator(), "label")()


def pytorch():
    from torch.utils.data import DataLoader

    return each_epoch(DataLoader(ScaledRows(), 256, shuffle=True), "label")


def batching_in_a_loop(example_at, count):
    """The unchanged program's own Python, with no library around it."""

    def run():
        order = np.random.default_rng(0).permutation(count).tolist()
        for first in range(0, count, 256):
            examples = list(map(example_at, order[first : first + 256]))
            {key: np.array([example[key] for example in examples]) for key in examples[0]}
        return count

    return run


def plain_loop():
    rows = Rows()
    return batching_in_a_loop(lambda index: scale(rows[index]), len(rows))


def numpy_on_one_thread():
    images, labels = inputs.fashion_mnist()
    scaled = np.empty((256, 28, 28), np.float32)

    def run():
        order = np.random.default_rng(0).permutation(len(labels))
        count = 0
        for rows in np.split(order, range(256, len(order), 256)):
            np.divide(images[rows], np.float32(255), out=scaled[: len(rows)])
            count += len(labels[rows])
        return count

    return run


WORKLOADS = [
    Workload(
        "memory",
        "images",
        {
            "einkorn-native": native,
            "tf.data": tf_data,
            **contenders_for(in_python, "einkorn", "grain-tuned", "grain"),
            "einkorn-loader": data_loader,
            "pytorch": pytorch,
            "plain-loop": plain_loop,
            "numpy": numpy_on_one_thread,
        },
        [
            Target("einkorn-native", 20, ["tf.data"]),
            Target("einkorn", 6.5, ["grain-tuned"]),
            Target("einkorn", 0.85, ["plain-loop"]),
            Target("einkorn-loader", 0.9, ["einkorn"]),
        ],
        grows=True,
    )
]
