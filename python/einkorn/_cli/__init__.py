"""The `einkorn` command. Each module that `_COMMANDS` names has `add_arguments` and `run`."""

import argparse
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import einkorn
from einkorn import _core
from einkorn._cli.terminal import UsageError, printable
from einkorn.arrays._status import without_status

_COMMANDS = ("info", "show", "verify", "convert", "run", "config", "demo")

_EXAMPLES = """\
examples:
  einkorn info gs://bucket/volume.zarr
  einkorn show 'train-*.tfrecord' -o sheet.png
  einkorn verify train.array_record@16
  einkorn convert volume.n5 volume.zarr --chunks 64,64,64 --codec zstd
  einkorn convert photos/ train.array_record@16
  einkorn run pipeline.json

It exits with 0 on success, 1 on a failure and 2 on wrong usage.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\nSee `{self.prog} --help`.\n")


def _make_parser() -> _Parser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        "einkorn",
        description="Looks at, checks and converts arrays and record files, and runs pipelines.",
        epilog=_EXAMPLES,
        formatter_class=raw,
    )
    parser.add_argument("--version", action="version", version=f"einkorn {einkorn.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            epilog=module.EXAMPLES,
            formatter_class=raw,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run, parser=command)
    return parser


def _conceal(word: str) -> str:
    """With stand-ins for the secrets of its URLs, which no message can then show."""
    # One may be a string of a spec, or a side of OLD=NEW.
    parts = [word] if re.match(r"\w+://.*[?]", word) else re.split(r'("|=(?=\w+://))', word)
    return "".join(os.fsdecode(_core.conceal_path(os.fsencode(part))) for part in parts)


def main(words: Sequence[str] | None = None) -> int:
    """Returns the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _make_parser().parse_args(
        list(map(_conceal, sys.argv[1:] if words is None else words))
    )
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(arguments, str(message))
            code: int = arguments.run(arguments)
        sys.stdout.flush()
        return code
    except UsageError as error:
        arguments.parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("EINKORN_TRACEBACK"):
            raise
        _complain(arguments, without_status(str(error)) or type(error).__name__)
    return 1


def _complain(arguments: argparse.Namespace, message: str) -> None:
    print(f"{arguments.parser.prog}: {printable(message.strip())}", file=sys.stderr)
