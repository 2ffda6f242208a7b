"""Print a folder that a build or another program needs."""

import argparse
import pathlib

import einkorn
from einkorn._base.replacing import folder_for

EXAMPLES = """\
examples:
  cmake -S . -B build -Deinkorn_DIR="$(einkorn config --cmake-dir)"
  PYTHONPATH="$(einkorn config --grain-dir)" python train.py
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    cmake = pathlib.Path(einkorn.__file__).resolve().with_name("cmake")
    for name, folder, purpose in [
        ("cmake", cmake, "in which find_package(einkorn) finds this package's library"),
        ("grain", folder_for("grain"), "for PYTHONPATH that makes `import grain` give einkorn"),
        ("tensorstore", folder_for("tensorstore"), "that does the same for `import tensorstore`"),
    ]:
        choice.add_argument(
            f"--{name}-dir",
            action="store_const",
            const=folder,
            dest="folder",
            help=f"print the folder {purpose}",
        )


def run(arguments: argparse.Namespace) -> int:
    print(arguments.folder)
    return 0
