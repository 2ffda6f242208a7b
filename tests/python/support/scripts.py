"""Runs programs in processes of their own."""

import subprocess
import sys
import textwrap
import time

PRELUDE = "import os, time\nimport numpy as np\nimport einkorn as ek\n"

# The `einkorn` command with a pause at each step of its progress, so that it can be killed midway.
SLOW_COMMAND = """
    import contextlib, sys
    from einkorn._cli import main, terminal
    terminal.progress = lambda *_: contextlib.nullcontext(lambda _: time.sleep(0.02))
    from einkorn.arrays import _copy
    _copy._SECONDS_BETWEEN_LOOKS, watch = 0.001, _copy.watch
    _copy.watch = lambda job, work, note: watch(
        job, work, lambda steps: (note(steps), time.sleep(60 * bool(steps)))
    )
    main(sys.argv[1:])
"""


def command(script):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]


def run_script(script):
    """Returns what the script printed. It must succeed, and print no error or warning."""
    result = subprocess.run(
        command(script), capture_output=True, text=True, timeout=90, check=False
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
