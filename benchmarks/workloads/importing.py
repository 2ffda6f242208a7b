"""Starting Python and importing a package."""

import functools
import subprocess
import sys

from benchmarks.workload import Target, Workload


def importer(package):
    def run():
        subprocess.run([sys.executable, "-c", f"import {package}"], check=True)
        return 1

    return run


WORKLOADS = [
    Workload(
        "import",
        "imports",
        {name: functools.partial(importer, name) for name in ("einkorn", "numpy", "grain")},
        [Target("einkorn", 1 / 1.5, ["numpy"])],
    )
]
