"""Prints the share of each native pipeline's CPU time that more cores cannot divide.

python -m benchmarks.serial_share [WORKLOADS]

That is the time of the consumer's thread, which also runs the stateful stages, and the time for
which the other threads hold any mutex. Timing the mutexes slows them, so it has a run of its own.
"""

import ctypes
import json
import os
import subprocess
import sys
import time

from benchmarks import report
from benchmarks.turn import ENVIRONMENT
from benchmarks.workload import find_workloads
from benchmarks.workloads.cpp_api import build

NATIVE = (
    *("memory", "records", "images", "packing", "tfds", "hugging_face", "patches", "token_files"),
    *("recipe", "views", "detection", "shards", "audio:flac", "audio:wav", "video:dense"),
)
HEADER = ("Workload", "CPU, µs an item", "Consumer", "Locks", "Serial", "Ceiling, in cores")


def measure(workload: str) -> list[float]:
    """The CPU seconds for each item: of the process, of this thread, and under locks."""
    under_locks = getattr(ctypes.CDLL(None), "seconds_under_locks", None)
    if under_locks:
        under_locks.restype = ctypes.c_double
    clocks = (time.process_time, time.thread_time, under_locks or float)
    run = find_workloads()[workload].contenders["einkorn-native"]()
    run()  # To warm up.
    items, starts = 0.0, [clock() for clock in clocks]
    while time.process_time() < starts[0] + 1.5:
        items += run()
    return [(clock() - start) / items for clock, start in zip(clocks, starts, strict=True)]


def measure_apart(workload: str, **variables: str) -> list[float]:
    words = [sys.executable, "-m", "benchmarks.serial_share", "--here", workload]
    quiet = {"TQDM_DISABLE": "1"}
    output = subprocess.check_output(words, env=os.environ | ENVIRONMENT | quiet | variables)
    return json.loads(output.splitlines()[-1])


def row_of(workload: str, lock_timer: str) -> tuple[str, ...]:
    total, consumer, _ = measure_apart(workload)
    locks = max(measure_apart(workload, LD_PRELOAD=lock_timer)[2], 0)
    shares = (f"{seconds / total:.1%}" for seconds in (consumer, locks, consumer + locks))
    return workload, f"{total * 1e6:,.4g}", *shares, f"{total / (consumer + locks):,.0f}"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        print(f"\n{json.dumps(measure(sys.argv[2]))}", flush=True)
    else:
        timer = str(build("lock_timer") / "liblock_timer.so")
        print(report.format_table(HEADER, [row_of(name, timer) for name in sys.argv[1:] or NATIVE]))
