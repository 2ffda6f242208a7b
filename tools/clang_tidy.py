"""Runs clang-tidy on all C++ sources: clang_tidy.py BUILD_FOLDER [SOURCE_FOLDER...]

Most of its time goes into system headers, so each folder is checked as one file that includes the
folder's sources. Names that are local to a file must therefore be unique within its folder.
"""

import collections
import itertools
import json
import os
import pathlib
import platform
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

ROOT = pathlib.Path(__file__).resolve().parents[1]
# Highway compiles a file once for each vector target. One is enough here.
ONE_TARGET = ["-DHWY_COMPILE_ONLY_STATIC"] + (
    ["-march=skylake", "-maes"] if platform.machine() == "x86_64" else []
)


def parsing_flags(command):
    words = shlex.split(command)
    return [
        word
        for before, word in itertools.pairwise(words)
        if word.startswith(("-D", "-I", "-std", "-isystem")) or before == "-isystem"
    ]


def find_sources(build):
    """Yields each source of the build, with the command that compiles it."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = pathlib.Path(entry["file"])
        if file.name.startswith("cmake_pch"):
            continue
        is_group = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.+)"', file.read_text()) if is_group else [file]:
            yield pathlib.Path(source).resolve(), entry["command"]


def find_units(build, folders):
    """Yields each file to check, with its flags."""
    groups = collections.defaultdict(list)
    for source, command in find_sources(build):
        # nanobind's own sources are built too, and may lie in the checkout's .venv.
        if "site-packages" in source.parts or not any(map(source.is_relative_to, folders)):
            continue
        flags = parsing_flags(command)
        if "foreach_target.h" in source.read_text():
            yield source, flags + ONE_TARGET
        else:
            groups[source.parent].append((source, flags))
    for folder, members in groups.items():
        unit = build / "tidy" / ("-".join(folder.relative_to(ROOT).parts) + ".cc")
        unit.parent.mkdir(exist_ok=True)
        unit.write_text("".join(f'#include "{source}"\n' for source, _ in sorted(members)))
        yield unit, members[0][1]


def passes(unit):
    source, flags = unit
    config = f"--config-file={ROOT / '.clang-tidy'}"
    command = ["clang-tidy-19", "--quiet", config, source, "--", "-w", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(build, *folders):
    chosen = [pathlib.Path(folder).resolve() for folder in folders] or [ROOT]
    units = list(find_units(pathlib.Path(build).resolve(), chosen))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(passes, units))
    print(f"clang-tidy: {passed} of {len(units)} units are clean")
    return 0 if units and passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
