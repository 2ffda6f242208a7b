"""A Python source that blocks for 5 ms, as a network call would."""

import time

from benchmarks import inputs
from benchmarks.pipelines import contenders_for, each_epoch
from benchmarks.workload import Target, Workload


class SlowSource:
    def __len__(self):
        return 3000 * inputs.SCALE

    def __getitem__(self, index):
        time.sleep(0.005)
        return {"label": index}


def in_python(grain, options):
    examples = grain.MapDataset.source(SlowSource())
    return each_epoch(examples.to_iter_dataset(options).batch(50), "label")


WORKLOADS = [
    Workload(
        "waiting",
        "records",
        contenders_for(in_python, "einkorn", "grain"),
        [Target("einkorn", 0.95, ["grain"])],
        grows=True,
    )
]
