"""What a workload is. Each file in workloads/ has a list of them, named WORKLOADS."""

import dataclasses
import importlib
import pathlib
from collections.abc import Callable, Mapping, Sequence

# Does the work once, and returns the number of items. If it has a method `prepare`, that is called
# before each timed pass.
Pass = Callable[[], float]


@dataclasses.dataclass(frozen=True)
class Target:
    """`contender` must reach `factor` times the fastest of `peers`; without any, that rate."""

    contender: str
    factor: float
    peers: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Workload:
    """A contender sets itself up, in a process of its own, and returns the pass to time.

    "einkorn" runs the peer's program with only the import changed, and "einkorn-native" uses
    einkorn's own sources and ops.
    """

    name: str
    unit: str
    contenders: Mapping[str, Callable[[], Pass]]
    targets: Sequence[Target]
    note: str = ""  # Where the contenders' work differs.
    grows: bool = False  # Whether its size follows inputs.SCALE.


def find_workloads() -> dict[str, Workload]:
    files = sorted(pathlib.Path(__file__).with_name("workloads").glob("[!_]*.py"))
    modules = [importlib.import_module(f"benchmarks.workloads.{file.stem}") for file in files]
    return {workload.name: workload for module in modules for workload in module.WORKLOADS}


def repeated(count: int, step: Callable[[int], object]) -> Pass:
    def run() -> int:
        for i in range(count):
            step(i)
        return count

    return run
