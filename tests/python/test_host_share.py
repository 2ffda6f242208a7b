"""The part of the machine that a process counts on."""

import os

import pytest
from support.scripts import run_script

COUNT = "print(ek._core.core_count())"
READ_AHEAD = """
    calls = []
    ds = ek.MapDataset.range(999).map(lambda i: calls.append(i) or np.empty(16 << 20, np.uint8))
    (iterator := iter(ds.to_iter_dataset(ek.ReadOptions(1)))).start_prefetch()
    next(iterator)
    while (count := len(calls), time.sleep(0.3))[0] != len(calls):
        pass
    print(count)
"""


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LOCAL_WORLD_SIZE", "{}"),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", "{}"),
        ("MPI_LOCALNRANKS", "{}"),
        ("SLURM_STEP_TASKS_PER_NODE", "{}(x4)"),
    ],
)
def test_the_ranks_of_a_host_divide_its_cores(monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(os.cpu_count()))
    assert run_script(COUNT) == "1\n"


@pytest.mark.parametrize("value", ["1", "0", "-8", "", "many"])
def test_a_count_of_ranks_that_divides_nothing_leaves_every_core(monkeypatch, value):
    alone = run_script(COUNT)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", value)
    assert run_script(COUNT) == alone


def test_the_bound_on_bytes_grows_with_the_cores(monkeypatch):
    for cores, elements in (2, 16), (12, 24):
        monkeypatch.setenv("EINKORN_CORES", str(cores))
        assert elements - 1 <= int(run_script(READ_AHEAD)) <= elements + 2
