"""A training job that can be killed at any moment, and goes on exactly where it stopped.

    python examples/resume_after_kill.py /tmp/run

Kill it as often as you like, and run it again, with any --workers. It ends with the same weights,
bit for bit, as a run that was left alone.
"""

import argparse
import hashlib
import pathlib

import numpy as np
import orbax.checkpoint as ocp

import einkorn as ek

FEATURES = 16
CLASSES = 4


class Blobs:
    """Stands for your data: any object with `__len__` and `__getitem__` will do."""

    def __init__(self, size):
        rng = np.random.default_rng(0)
        self._labels = rng.integers(CLASSES, size=size)
        centres = rng.normal(size=(CLASSES, FEATURES))
        self._points = centres[self._labels] + rng.normal(size=(size, FEATURES))

    def __len__(self):
        return len(self._labels)

    def __getitem__(self, index):
        return {"point": self._points[index], "label": self._labels[index]}


class Jitter(ek.transforms.RandomMap):
    """Draws from `rng` alone, so a record gets the same noise wherever and whenever it is read."""

    def random_map(self, example, rng):
        return {**example, "point": example["point"] + rng.normal(scale=0.1, size=FEATURES)}


def make_loader(source, epochs, workers):
    return ek.DataLoader(
        data_source=source,
        sampler=ek.samplers.IndexSampler(len(source), shuffle=True, num_epochs=epochs, seed=0),
        operations=[Jitter(), ek.transforms.Batch(32, drop_remainder=True)],
        worker_count=workers,
    )


def train_step(model, batch):
    """One step of softmax regression. Returns the new model and the loss."""
    scores = batch["point"] @ model["weights"]
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    targets = np.eye(CLASSES)[batch["label"]]
    gradient = batch["point"].T @ (chances - targets) / len(targets)
    loss = -np.log((chances * targets).sum(axis=1)).mean()
    return {"weights": model["weights"] - 0.05 * gradient}, loss


def save(manager, step, model, batches):
    """The model and the position go in one checkpoint, so the two cannot disagree."""
    items = ocp.args.Composite(
        model=ocp.args.StandardSave(model), data=ek.checkpoint.CheckpointSave(batches)
    )
    manager.save(step, args=items)


def restore(manager, step, model, batches):
    """Returns the saved model, and moves `batches` to the saved position."""
    items = ocp.args.Composite(
        model=ocp.args.StandardRestore(model), data=ek.checkpoint.CheckpointRestore(batches)
    )
    return manager.restore(step, args=items).model


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="where the checkpoints go")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    arguments = parser.parse_args()

    loader = make_loader(Blobs(2000), arguments.epochs, arguments.workers)
    model = {"weights": np.zeros((FEATURES, CLASSES))}
    # A kill during a save leaves a temporary folder, which the next run removes.
    options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
    with (
        ocp.CheckpointManager(arguments.folder.resolve(), options=options) as manager,
        iter(loader) as batches,
    ):
        done = manager.latest_step() or 0
        if done:
            model = restore(manager, done, model, batches)
            print(f"Resumed after step {done}", flush=True)
        for step, batch in enumerate(batches, done + 1):
            model, loss = train_step(model, batch)
            if step % arguments.save_every == 0:
                save(manager, step, model, batches)
                print(f"Step {step} of {len(loader)}: loss {loss:.4f}", flush=True)
    print(f"Weights: {hashlib.sha256(model['weights'].tobytes()).hexdigest()}")


if __name__ == "__main__":
    main()
