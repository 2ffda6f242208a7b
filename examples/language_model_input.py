"""Trains a small language model, is killed, and goes on with more processes and another mixture.

    python examples/language_model_input.py /tmp/run

The text is the manual and the code of Python's standard library, and the tokenizer is GPT-2's,
which is downloaded unless you give --tokenizer. It needs `jax`, `optax` and `tokenizers`. Each
process stands for a host. They add their gradients up in shared memory, where a real job has an
all-reduce.
"""

import argparse
import json
import multiprocessing
import pathlib
import pydoc_data.topics
import subprocess
import sys
import sysconfig

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import optax

import einkorn as ek

CORPORA = ("prose", "code", "mail")
LENGTH, BATCH, WIDTH, VOCABULARY = 64, 12, 32, 50257
MOST_ROWS, SAVE_EVERY = 4096, 5


def tokenize_corpora(folder, tokenizer):
    """Writes each as JSON Lines, as you would have it, and makes token files of that."""
    library = pathlib.Path(sysconfig.get_path("stdlib"))
    corpora = {
        "prose": pydoc_data.topics.topics.values(),
        "code": (path.read_text("utf-8") for path in sorted(library.glob("[a-c]*.py"))),
        "mail": (path.read_text("utf-8") for path in sorted(library.glob("email/*.py"))),
    }
    for name, texts in corpora.items():
        parts = [part for text in texts for part in text.split("\n\n") if len(part) > 80]
        lines = folder / f"{name}.jsonl"
        lines.write_text("".join(json.dumps({"text": part}) + "\n" for part in parts))
        options = ["--tokenizer", tokenizer, "--eos", "<|endoftext|>"]
        command = ["einkorn", "convert", lines, lines.with_suffix(".bin"), *options]
        subprocess.run([sys.executable, "-m", *command], check=True)


def make_batches(folder, phases, host):
    """The whole input pipeline. Only the numbers that `label` adds are for show."""

    def rows_of(name):
        def label(index, row):
            return {**row, "corpus": CORPORA.index(name), "row": index}

        documents = ek.MapDataset.source(ek.sources.TokenFileDataSource(folder / name))
        rows = documents.shuffle(0).pack(LENGTH + 1, overlap=1).shuffle(1)
        return rows.map(ek.ops.NextTokenTargets()).map_with_index(label)

    names = {name for weights in phases.values() for name in weights}
    mix = ek.MapDataset.mix_in_phases({name: rows_of(name) for name in names}, phases)
    return ek.experimental.ElasticIterator(mix, BATCH, host)


def make_model():
    rng = np.random.default_rng(0)
    shapes = {
        "words": (VOCABULARY, WIDTH),
        "places": (LENGTH + 1, WIDTH),
        "attention": (4, WIDTH, WIDTH),
        "up": (WIDTH, 4 * WIDTH),
        "down": (4 * WIDTH, WIDTH),
    }
    return {name: rng.normal(0, 0.05, shape).astype(np.float32) for name, shape in shapes.items()}


def summed_loss(model, batch):
    """Of one transformer block, in which a token attends only to its own document's past."""
    norm, segments = jax.nn.standardize, batch["segment_ids"]
    x = model["words"][batch["inputs"]] + model["places"][batch["positions"]]
    query, key, value = (norm(x) @ weights for weights in model["attention"][:3])
    may_see = jnp.tril(segments[:, :, None] == segments[:, None, :])
    scores = jnp.where(may_see, query @ key.mT / WIDTH**0.5, -1e9)
    x += jax.nn.softmax(scores) @ value @ model["attention"][3]
    x += jax.nn.gelu(norm(x) @ model["up"]) @ model["down"]
    logits, targets = norm(x) @ model["words"].T, jnp.maximum(batch["targets"], 0)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return jnp.sum(losses * batch["loss_mask"])


class Hosts:
    """Adds up a vector from each process."""

    def __init__(self, context, count):
        size = sum(array.size for array in make_model().values()) + len(CORPORA) * MOST_ROWS + 2
        self.count = count
        self._memory, self._barrier = context.RawArray("f", count * size), context.Barrier(count)

    def add_up(self, index, tree):
        vector, rebuild = jax.flatten_util.ravel_pytree(tree)
        vectors = np.frombuffer(self._memory, np.float32).reshape(self.count, -1)
        vectors[index] = vector
        self._barrier.wait(timeout=120)
        total = vectors.sum(axis=0)
        self._barrier.wait(timeout=120)
        return rebuild(total)


def train(folder, phases, steps, hosts, index, reports):
    """One host's part. `seen` counts how often any host has trained on each row of each corpus."""
    host = ek.sharding.ShardOptions(index, hosts.count)
    optimizer, model = optax.adam(0.02), make_model()
    state = {
        "model": model,
        "optimizer": optimizer.init(model),
        "data": make_batches(folder, phases, host),
        "seen": np.zeros((len(CORPORA), MOST_ROWS), np.float32),
    }
    find_gradient = jax.jit(jax.value_and_grad(summed_loss))
    with ek.checkpoint.Manager(folder / "checkpoints", hosts=host) as manager:
        if done := manager.latest_step() or 0:
            state = manager.restore(like=state)
        for step in range(done + 1, steps + 1):
            batch, seen = next(state["data"]), np.zeros_like(state["seen"])
            np.add.at(seen, (batch["corpus"], batch["row"]), 1)
            own = (*find_gradient(state["model"], batch), batch["loss_mask"].sum(), seen)
            loss, gradient, targets, seen = hosts.add_up(index, own)
            mean = jax.tree.map(lambda total, count=targets: total / count, gradient)
            updates, state["optimizer"] = optimizer.update(mean, state["optimizer"])
            state["model"] = optax.apply_updates(state["model"], updates)
            state["seen"] = state["seen"] + np.asarray(seen)
            if step % SAVE_EVERY == 0 or step == steps:
                manager.save(step, state)
            if index == 0:
                reports.send((step, float(loss / targets)))


def run(folder, phases, steps, processes, kill_at=None):
    context = multiprocessing.get_context("spawn")
    hosts, (reports, sender) = Hosts(context, processes), context.Pipe(duplex=False)
    jobs = [
        context.Process(target=train, args=(folder, phases, steps, hosts, index, sender))
        for index in range(processes)
    ]
    for job in jobs:
        job.start()
    sender.close()
    step = 0
    while step != (kill_at or steps):
        step, loss = reports.recv()
        print(f"Step {step} on {processes} processes: loss {loss:.2f}", flush=True)
    for job in jobs if kill_at else ():
        job.kill()
    for job in jobs:
        job.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="a new one, for data and checkpoints")
    parser.add_argument("--tokenizer", help="GPT-2's tokenizer.json")
    parser.add_argument("--steps", type=int, default=60, choices=range(20, 301), metavar="20..300")
    arguments = parser.parse_args()
    folder, steps, tokenizer = arguments.folder, arguments.steps, arguments.tokenizer
    if tokenizer is None:
        from huggingface_hub import hf_hub_download

        tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    folder.mkdir(parents=True)
    tokenize_corpora(folder, tokenizer)

    phases = {0: {"prose": 7, "code": 3}}
    run(folder, phases, steps, processes=2, kill_at=steps // 2 + 2)
    manager = ek.checkpoint.Manager(folder / "checkpoints")
    print(f"Killed. The last checkpoint is of step {manager.latest_step()}.", flush=True)
    phases[manager.latest_step() * BATCH] = {"prose": 1, "mail": 1}
    run(folder, phases, steps, processes=3)

    seen = manager.restore(like={"seen": ...})["seen"]
    assert seen.sum() == steps * BATCH
    for name, counts in zip(CORPORA, seen, strict=True):
        rows = int(counts.sum())
        assert (counts[:rows] == 1).all(), f"a row of {name} was lost or repeated"
        print(f"Each of the first {rows} rows of {name} came once.")


if __name__ == "__main__":
    main()
