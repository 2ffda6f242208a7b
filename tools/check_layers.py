"""Checks the order and the size of the folders, in C++ and in Python: check_layers.py"""

import collections
import pathlib
import re
import subprocess
import sys

import check_python_layers

ROOT = pathlib.Path(__file__).resolve().parents[1]
MOST_FILES = 32
LIBRARY = ROOT / "cpp" / "einkorn"
# As in docs/architecture.md. The headers beside the folders belong to the last.
# A subfolder that is not listed belongs to its parent.
LAYERS = """
    base definition codec codec/image codec/media index json
    store store/posix store/journal store/transaction store/network store/remote store/open
    store/drivers store/gcs store/s3
    record record/array_record record/tfrecord record/json_lines record/tar record/tokens
    kvstore array/data array/core array/chunks array/formats array/views array/open
    pipeline/order pipeline/state pipeline/core pipeline/execution pipeline/graph
    pipeline/map pipeline/stream pipeline/packing
    ops/kernels ops ops/values ops/structure ops/image ops/augment ops/sound ops/text
    sources sources/files sources/patches sources/text sources/tfds checkpoint saving api
""".split()  # noqa: SIM905
# These two say what a plug-in and the library must agree on, and include nothing of a later layer.
EARLY_HEADERS = {"version.h": "base", "plugin.h": "ops"}


def layer_of(path: str) -> int:
    folder = path.rpartition("/")[0] or EARLY_HEADERS.get(path, "api")
    if folder not in LAYERS:
        folder = folder.split("/")[0]
    if folder not in LAYERS:
        sys.exit(f"cpp/einkorn/{folder} has no place in tools/check_layers.py")
    return LAYERS.index(folder)


def find_crowded_folders(root: pathlib.Path) -> list[str]:
    """What git ignores, such as the files that the build writes, does not count."""
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "cpp", "python"]
    files = subprocess.check_output(command, cwd=root, text=True).splitlines()
    counts = collections.Counter(file.rpartition("/")[0] for file in files)
    return [
        f"{folder} has {count} files, and the most is {MOST_FILES}"
        for folder, count in counts.items()
        if count > MOST_FILES
    ]


def main() -> int:
    faults = find_crowded_folders(ROOT) + check_python_layers.find_faults(ROOT / "python/einkorn")
    for file in sorted(LIBRARY.rglob("*.[ch]*")):
        name = file.relative_to(LIBRARY).as_posix()
        for included in re.findall(r'^#include ["<](.+)[">]', file.read_text(), re.MULTILINE):
            is_later = included.startswith("einkorn/") and layer_of(included[8:]) > layer_of(name)
            if is_later or included.startswith(("bindings/", "nanobind/", "Python.h")):
                faults.append(f"cpp/einkorn/{name} must not include {included}")
    print("\n".join(faults) or "Each folder includes only those before it")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
