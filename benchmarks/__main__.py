"""Runs workloads beside the peers, and prints the rates and ratios.

Each contender runs in a process of its own, and they take turns. Run nothing else meanwhile.
"""

import argparse
import statistics
import sys

from benchmarks import report
from benchmarks.turn import take_turn
from benchmarks.workload import Workload, find_workloads


def compare(workload: str, contenders: list[str], rounds: int, seconds: float) -> dict[str, float]:
    """Returns the median rate of each contender that never failed."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in list(rates):
            if (turn := take_turn(workload, name, seconds)) is None:
                del rates[name]
            else:
                rates[name].append(turn.rate)
    return {name: statistics.median(values) for name, values in rates.items()}


def choose_contenders(workload: Workload, arguments: argparse.Namespace) -> list[str]:
    judged = {name for target in workload.targets for name in (target.contender, *target.peers)}
    wanted = arguments.only or (workload.contenders if arguments.all else judged)
    return [name for name in workload.contenders if name in wanted]


def report_growth(workloads: list[Workload], scale: int, seconds: float) -> int:
    """Compares einkorn with itself. Its rate holds if time grows no faster than the work."""
    rows = []
    for workload in workloads:
        for name in dict.fromkeys(target.contender for target in workload.targets):
            usual, grown = (take_turn(workload.name, name, seconds, each) for each in (1, scale))
            if usual is None or grown is None:
                return 1
            memory = (f"{turn.added_mib:,.0f}" for turn in (usual, grown))
            rows.append((workload.name, name, f"{grown.rate / usual.rate:.2f}", *memory))
    print(report.format_table(report.GROWTH_HEADER, rows))
    return 0


def main() -> int:
    workloads = find_workloads()
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of: {', '.join(workloads)} (default: all)")
    parser.add_argument("--all", action="store_true", help="also the peers that no target names")
    parser.add_argument("--only", nargs="+", metavar="CONTENDER", help="only these contenders")
    parser.add_argument("--rounds", type=int, default=3, help="turns each (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=2, help="a turn (default: %(default)s)")
    parser.add_argument("--scale", type=int, help="einkorn alone, at this many times the size")
    arguments = parser.parse_args()

    chosen = [] if arguments.names else list(workloads.values())
    for name in arguments.names:
        # "read" stands for "read:raw", "read:zstd" and so on.
        matches = [w for w in workloads.values() if name in (w.name, w.name.split(":")[0])]
        chosen += matches or parser.error(f"there is no workload {name!r}")
    if unknown := set(arguments.only or ()).difference(*(w.contenders for w in chosen)):
        parser.error(f"there is no contender {unknown.pop()!r}")
    if arguments.scale:
        growing = [workload for workload in chosen if workload.grows]
        return report_growth(growing, arguments.scale, arguments.seconds)

    rows, failures = [], []
    for workload in chosen:
        contenders = choose_contenders(workload, arguments)
        rates = compare(workload.name, contenders, max(arguments.rounds, 1), arguments.seconds)
        rows += report.rows_of(workload, rates)
        failures += [f"{workload.name} {name}" for name in contenders if name not in rates]
    print(report.format_table(report.HEADER, rows), end="\n\n")
    for workload in chosen:
        if workload.note:
            print(f"- {workload.name}: {workload.note}")
    if failures:
        print(f"Failed to run: {', '.join(failures)}")
    return 1 if failures else 0


sys.exit(main())
