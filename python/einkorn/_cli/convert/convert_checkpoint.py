"""Converts between einkorn's checkpoints, safetensors and Orbax's."""

import argparse
from typing import Any

from einkorn import _core, errors
from einkorn._checkpoint import converting, saving
from einkorn._checkpoint.places import open_place
from einkorn._cli import terminal
from einkorn._cli.checkpoints import Checkpoints
from einkorn._cli.convert.formats import CHECKPOINT_FORMATS
from einkorn._cli.terminal import UsageError
from einkorn.arrays import Future

_DEFAULT_MEMORY = 128 << 20


def _choose_format(target: _core.KvStore, arguments: argparse.Namespace) -> str:
    if arguments.chunks or arguments.shards or arguments.codec:
        raise UsageError("--chunks, --shards and --codec are not for checkpoints")
    format: str = arguments.format or saving.default_format(target)
    if format not in CHECKPOINT_FORMATS:
        raise UsageError(f"a checkpoint's --format is one of {', '.join(CHECKPOINT_FORMATS)}")
    if arguments.max_shard_bytes is not None and format != "safetensors":
        raise UsageError("--max-shard-bytes is for --format safetensors")
    return format


def convert(source: Checkpoints, arguments: argparse.Namespace) -> dict[str, Any]:
    """Of a `Manager`'s steps, it takes the latest."""
    target = open_place(arguments.target)
    format, step = _choose_format(target, arguments), max(source.steps, default=None)
    stored = source.open(step)
    tree = stored.tree
    conversion = converting.Conversion(
        stored,
        tree if arguments.item is None else converting.find_item(tree, arguments.item),
        target,
        format,
        arguments.memory or _DEFAULT_MEMORY,
        arguments.max_shard_bytes or saving.DEFAULT_SHARD_BYTES,
    )
    if (losses := conversion.losses) and not arguments.allow_loss:
        more = f", and {len(losses) - 3} more" if losses[3:] else ""
        raise errors.UnsupportedError(
            f"the target would lack {'; '.join(losses[:3])}{more}; choose a part with --item, or "
            "go without by --allow-loss"
        )
    future = conversion.start(arguments.overwrite)
    try:
        with terminal.progress(conversion.bytes, "B") as advance:
            shown, is_done = 0, False
            while not is_done:
                is_done = future.wait(0.1)
                advance((read := stored.reader.bytes_read()) - shown)
                shown = read
    finally:
        future.cancel()
    Future._of(future).result()
    report = {"target": arguments.target, "format": format, "resumed": False}
    report |= {"count": conversion.arrays, "bytes": conversion.bytes}
    return report | ({} if step is None else {"step": step}) | ({"lost": losses} if losses else {})


def summarize(report: dict[str, Any]) -> str:
    step = f" of step {report['step']}" if "step" in report else ""
    lost = f", without {'; '.join(report['lost'])}" if "lost" in report else ""
    return (
        f"Wrote {report['count']:,} arrays{step} to {report['target']} as {report['format']}{lost}"
    )
