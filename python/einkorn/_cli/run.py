"""Run a saved pipeline, and print its rate and where the time goes."""

import argparse
import dataclasses
import time
from typing import Any

import einkorn as ek
from einkorn import errors
from einkorn._cli.terminal import (
    add_json_option,
    assignment,
    positive_integer,
    progress,
    say,
    say_json,
)

EXAMPLES = """\
examples:
  einkorn run pipeline.json --count 1000
  einkorn run pipeline.json --path /data=gs://bucket/data --plugin build/libmy_ops.so
"""


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    options: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--plugin", metavar="LIBRARY", help="load this plug-in first", **options)
    parser.add_argument(
        "--path",
        type=assignment,
        metavar="OLD=NEW",
        help="rebind the paths that begin with OLD",
        **options,
    )
    parser.add_argument(
        "--source",
        type=assignment,
        metavar="NAME=URL",
        help="bind a placeholder to record files or an array",
        **options,
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", metavar="URL", help="a file that einkorn.dumps made")
    parser.add_argument("--count", type=positive_integer, help="stop after this many elements")
    parser.add_argument(
        "--seconds", type=float, help="stop after this long (default: 10, without --count)"
    )
    add_loading_options(parser)
    add_json_option(parser)


def load_dataset(url: str, text: bytes, arguments: argparse.Namespace) -> Any:
    from einkorn._cli import finding, records

    for library in arguments.plugin:
        ek.load_plugin(library)
    sources = {}
    for name, place in arguments.source:
        found = finding.find([place])
        sources[name] = found.source if isinstance(found, records.RecordFiles) else found
    try:
        dataset = ek.loads(text, sources, paths=dict(arguments.path))
    except errors.Error as error:
        message = str(error).removeprefix("loads: ").partition("; pass sources=")
        raise type(error)(f"{url}: {message[0]}{message[1] and '; pass --source'}") from None
    if isinstance(dataset, ek.DataLoader):
        return dataset._dataset
    if not isinstance(dataset, ek.MapDataset | ek.IterDataset):
        raise errors.WrongTypeError(f"{url} holds a transform, which has no data to run on")
    return dataset


def run(arguments: argparse.Namespace) -> int:
    from einkorn._cli.finding import read_pipeline

    dataset = load_dataset(arguments.pipeline, read_pipeline(arguments.pipeline), arguments)
    limit = 10 if arguments.seconds is None and arguments.count is None else arguments.seconds
    count, started = 0, time.perf_counter()
    with iter(dataset) as iterator, progress(arguments.count, " elements") as advance:
        for count, _ in enumerate(iterator, 1):
            advance(1)
            if count == arguments.count or (
                limit is not None and time.perf_counter() - started >= limit
            ):
                break
        seconds, stats = time.perf_counter() - started, iterator.stats()
    if arguments.json:
        report = {"elements": count, "seconds": seconds, "elements_per_second": count / seconds}
        say_json(report | {"stats": dataclasses.asdict(stats)})
    else:
        say(f"{count:,} elements in {seconds:.3f} s: {count / seconds:,.1f} a second")
        for line in str(stats).split("\n"):
            say(line)
    return 0
