"""Train a small JAX model on Fashion-MNIST over 8 devices.

It needs JAX (pip install 'einkorn[demo]') and the data, which Debian has as dataset-fashion-mnist.
Kill it at any moment and run it again: it resumes, and ends with the very same weights.
"""

import argparse
import os
import pathlib
import shutil
import uuid

from einkorn._base.extras import import_extra
from einkorn._cli.terminal import UsageError

EXAMPLES = """\
examples:
  einkorn demo
  einkorn demo --data ~/mnist --epochs 2
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=pathlib.Path,
        default="/usr/share/datasets/fashion-mnist",
        help="a folder of IDX files, such as MNIST's (default: %(default)s)",
    )
    parser.add_argument("--epochs", type=int, default=4, help="default: %(default)s")
    parser.add_argument(
        "--checkpoints",
        type=pathlib.Path,
        help="a folder to keep them in (default: einkorn's cache, until the run has ended)",
    )


def _cache_folder() -> pathlib.Path:
    if own := os.environ.get("EINKORN_CACHE_DIR"):
        return pathlib.Path(own)
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "einkorn").expanduser()


def run(arguments: argparse.Namespace) -> int:
    from einkorn._demo import idx

    if not arguments.data.exists():
        raise UsageError(
            f"there is no folder {arguments.data}. Get the data with "
            "`apt-get install dataset-fashion-mnist`, or give --data a folder of IDX files"
        )
    try:
        training, testing = idx.read_splits(arguments.data)
    except (OSError, EOFError, ValueError) as error:
        raise UsageError(str(error)) from None
    import_extra("jax", "demo", "the demo")
    from einkorn._demo import train

    if len(training[1]) * arguments.epochs < train.BATCH_SIZE:
        raise UsageError(f"there are too few images or epochs for one batch of {train.BATCH_SIZE}")
    # A run resumes only from one with the same data and the same schedule.
    name = f"demo-{train.digest(training)}-{arguments.epochs}"
    folder = (arguments.checkpoints or _cache_folder()) / name
    print(f"Converting {arguments.data} to ArrayRecord, in {folder}", flush=True)
    train.run(training, testing, arguments.epochs, folder)
    if arguments.checkpoints is None:
        # A kill must not leave part of a checkpoint where the next run would look.
        shutil.rmtree(folder.rename(folder.with_name(f"ended-{uuid.uuid4().hex}")))
    return 0
