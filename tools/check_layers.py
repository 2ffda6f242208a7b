"""Checks that a folder of the library includes only those before it: check_layers.py"""

import pathlib
import re
import sys

LIBRARY = pathlib.Path(__file__).resolve().parents[1] / "cpp" / "einkorn"
# As in docs/architecture.md. The headers beside the folders belong to the last.
# A subfolder that is not listed belongs to its parent.
LAYERS = """
    base definition codec codec/image index
    store store/posix store/journal store/transaction store/network store/open
    store/drivers store/gcs store/s3
    record record/array_record record/tfrecord
    kvstore array/data array/core array/chunks array/formats array/views array/open
    pipeline ops sources checkpoint registry saving api
""".split()  # noqa: SIM905
# These two say what a plug-in and the library must agree on, and include nothing of a later layer.
EARLY_HEADERS = {"version.h": "base", "plugin.h": "registry"}


def layer_of(path: str) -> int:
    folder = path.rpartition("/")[0] or EARLY_HEADERS.get(path, "api")
    if folder not in LAYERS:
        folder = folder.split("/")[0]
    if folder not in LAYERS:
        sys.exit(f"cpp/einkorn/{folder} has no place in tools/check_layers.py")
    return LAYERS.index(folder)


def main() -> int:
    faults = []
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
