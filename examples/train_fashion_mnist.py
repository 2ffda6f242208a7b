"""Trains a small JAX model on Fashion-MNIST over 8 devices, fed by einkorn."""

import argparse
import itertools
import json
import pathlib
import tempfile
import time

import idx
import jax
import jax.numpy as jnp
import numpy as np
import tqdm
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import einkorn as ek
from einkorn import ops

BATCH_SIZE = 256

# The CPU stands in for 8 accelerators.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)


# The data.


def write_records(path, images, labels):
    with ek.records.ArrayRecordWriter(path, "group_size:1") as writer:
        for image, label in zip(images, labels, strict=True):
            writer.write(ek.records.encode_example({"image": image.tobytes(), "label": label}))


def read_examples(path, image_shape):
    """A dataset of {"image", "label"}. Nothing here runs in Python."""
    return ek.MapDataset.source(ek.sources.ArrayRecordDataSource(path)).apply(
        [
            ops.ParseExample({"image": bytes, "label": ("int32", ())}),
            ops.DecodeRaw("uint8", image_shape, key="image"),
            ops.Normalize(mean=73, std=90, key="image"),
        ]
    )


def training_batches(examples, epochs, sharding):
    """Reshuffles for each epoch, and spreads each batch over the devices ahead of its use."""
    batches = examples.shuffle(seed=0).repeat(epochs).batch(BATCH_SIZE, drop_remainder=True)
    return ek.experimental.device_put(batches.to_iter_dataset(), sharding)


# The model: one hidden layer, trained by gradient descent with momentum.


def initial_weights(inputs, classes, hidden=128):
    sizes = [(inputs, hidden), (hidden, classes)]
    keys = jax.random.split(jax.random.key(0))
    return [
        (jax.random.normal(key, size) / size[0] ** 0.5, jnp.zeros(size[1]))
        for key, size in zip(keys, sizes, strict=True)
    ]


@jax.jit
def predict(weights, images):
    (w1, b1), (w2, b2) = weights
    return jax.nn.relu(images.reshape(len(images), -1) @ w1 + b1) @ w2 + b2


@jax.jit
def train_step(weights, velocity, batch, rate):
    def loss_of(weights):
        scores = jax.nn.log_softmax(predict(weights, batch["image"]))
        return -jnp.take_along_axis(scores, batch["label"][:, None], axis=1).mean()

    loss, gradient = jax.value_and_grad(loss_of)(weights)
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradient)
    return jax.tree.map(lambda w, v: w - rate * v, weights, velocity), velocity, loss


# The job.


def train(weights, batches, steps):
    velocity = jax.tree.map(jnp.zeros_like, weights)
    iterator = iter(batches)
    started, waited = time.perf_counter(), 0.0
    for step in (progress := tqdm.trange(steps, desc="Training", unit="batch")):
        asked = time.perf_counter()
        batch = next(iterator)
        waited += time.perf_counter() - asked
        weights, velocity, loss = train_step(weights, velocity, batch, 0.05 * (1 - step / steps))
        progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
    elapsed = time.perf_counter() - started
    print(f"Examples a second: {steps * BATCH_SIZE / elapsed:,.0f}")
    print(f"Waiting for data: {waited / elapsed:.1%} of the time")
    return weights


def accuracy(weights, examples):
    right = sum(
        np.sum(np.argmax(predict(weights, batch["image"]), axis=1) == batch["label"])
        for batch in examples.batch(BATCH_SIZE).to_iter_dataset()
    )
    return right / len(examples)


def check_resuming(batches, position):
    """A job would store this JSON beside its model, and carry on from it after a restart."""
    original = iter(batches)
    for _ in range(position):
        next(original)
    saved = json.dumps(original.get_state())

    restored = iter(batches)
    restored.set_state(json.loads(saved))
    pairs = list(itertools.islice(zip(original, restored, strict=True), 20))
    for expected, batch in pairs:
        jax.tree.map(np.testing.assert_array_equal, batch, expected)
    print(f"Restored at batch {position}: the next {len(pairs)} batches are the same")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=pathlib.Path,
        default="/usr/share/datasets/fashion-mnist",
        help="a folder of IDX files, such as MNIST's (default: %(default)s)",
    )
    parser.add_argument("--epochs", type=int, default=4, help="default: %(default)s")
    arguments = parser.parse_args()
    try:
        (images, labels), test_split = idx.read_splits(arguments.data)
    except (OSError, EOFError, ValueError) as error:
        parser.error(str(error))
    steps = len(labels) * arguments.epochs // BATCH_SIZE
    if steps < 1:
        parser.error(f"there are too few images or epochs for one batch of {BATCH_SIZE}")

    with tempfile.TemporaryDirectory() as folder:
        print(f"Converting {arguments.data} to ArrayRecord")
        write_records(f"{folder}/train.array_record", images, labels)
        write_records(f"{folder}/test.array_record", *test_split)
        training = read_examples(f"{folder}/train.array_record", images.shape[1:])
        testing = read_examples(f"{folder}/test.array_record", images.shape[1:])

        mesh = Mesh(jax.devices(), ("data",))
        sharding = NamedSharding(mesh, PartitionSpec("data"))
        batches = training_batches(training, arguments.epochs, sharding)
        weights = initial_weights(images[0].size, classes=int(labels.max()) + 1)
        weights = train(
            jax.device_put(weights, NamedSharding(mesh, PartitionSpec())), batches, steps
        )

        print(f"Test accuracy: {accuracy(jax.device_get(weights), testing):.1%}")
        check_resuming(batches, position=len(labels) // BATCH_SIZE // 2)


if __name__ == "__main__":
    main()
