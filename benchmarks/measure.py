"""Prints the rate of one contender, and the memory that its passes took.

python -m benchmarks.measure WORKLOAD CONTENDER SECONDS
"""

import pathlib
import re
import statistics
import sys
import time

from benchmarks.workload import Pass, find_workloads


def median_rate(run: Pass, seconds: float) -> float:
    run()  # To warm up.
    rates: list[float] = []
    deadline = time.perf_counter() + seconds
    while not rates or time.perf_counter() < deadline:
        getattr(run, "prepare", int)()
        started = time.perf_counter()
        items = run()
        rates.append(items / (time.perf_counter() - started))
    return statistics.median(rates)


def resident_mib(field: str) -> float:
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


if __name__ == "__main__":
    workload, contender, seconds = sys.argv[1:]
    run = find_workloads()[workload].contenders[contender]()
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = resident_mib("VmRSS")
    rate = median_rate(run, float(seconds))
    print(f"\nrate {rate} {resident_mib('VmHWM') - before}", flush=True)
