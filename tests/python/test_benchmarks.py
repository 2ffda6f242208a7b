import pathlib
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def test_every_target_names_contenders_of_its_workload():
    from benchmarks.workload import find_workloads

    workloads = find_workloads()
    assert {"memory", "records", "images", "waiting"} <= set(workloads)
    for workload in workloads.values():
        for target in workload.targets:
            assert {target.contender, *target.peers} <= set(workload.contenders)


def test_a_target_is_judged_against_the_fastest_peer():
    from benchmarks.report import judge
    from benchmarks.workload import Target

    rates = {"ours": 30, "slow": 5, "fast": 20}
    assert judge(Target("ours", 2, ["slow"]), rates) == ("6.00x slow", "2x: met")
    assert judge(Target("ours", 2, ["slow", "fast"]), rates) == ("1.50x fast", "2x: MISSED")
    assert judge(Target("ours", 2, ["slow", "failed"]), rates) == ("", "not measured")


def test_the_runner_prints_a_ratio():
    command = [sys.executable, "-m", "benchmarks", "import", "--rounds=1", "--seconds=0"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "x numpy" in result.stdout


def test_the_runner_compares_two_sizes(tmp_path, monkeypatch):
    monkeypatch.setenv("EINKORN_INPUTS", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks", "parquet:numbers", "--scale=2", "--seconds=0"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "| parquet:numbers | einkorn-native |" in result.stdout
    usual, grown = ((tmp_path / f"x{n}/numbers.parquet").stat().st_size for n in (1, 2))
    assert grown == pytest.approx(2 * usual, rel=0.1)
