"""Prints the rate of one contender: python -m benchmarks.measure WORKLOAD CONTENDER SECONDS"""

import statistics
import sys
import time

from benchmarks.workload import Pass, find_workloads


def median_rate(run: Pass, seconds: float) -> float:
    run()  # To warm up.
    rates: list[float] = []
    deadline = time.perf_counter() + seconds
    while not rates or time.perf_counter() < deadline:
        started = time.perf_counter()
        items = run()
        rates.append(items / (time.perf_counter() - started))
    return statistics.median(rates)


if __name__ == "__main__":
    workload, contender, seconds = sys.argv[1:]
    run = find_workloads()[workload].contenders[contender]()
    print(f"\nrate {median_rate(run, float(seconds))}", flush=True)
