"""The command as a whole, and on saved pipelines."""

import contextlib
import os
import pathlib
import pty
import shlex
import subprocess
import sys
import termios

import numpy as np
import pytest
from PIL import Image

import einkorn as ek
from einkorn import _cli, ops

PROGRAM = [sys.executable, "-m", "einkorn"]


@pytest.fixture
def pipeline(einkorn):
    with ek.records.ArrayRecordWriter("data/a") as writer:
        for i in range(10):
            writer.write(ek.records.encode_example({"x": bytes([20 * i]) * 108, "y": i}))
    records = ek.MapDataset.source(ek.sources.ArrayRecordDataSource("data/a"))
    dataset = records.apply([ops.ParseExample(), ops.DecodeRaw("uint8", (3, 6, 6), "x")]).batch(3)
    pathlib.Path("p.json").write_text(ek.dumps(dataset))
    pathlib.Path("endless.json").write_text(ek.dumps(dataset.repeat(), {"rows": records._source}))


def test_each_command_has_help_whose_examples_parse(einkorn):
    assert einkorn("--version").out == f"einkorn {ek.__version__}\n"
    for words in [[], *([name] for name in _cli._COMMANDS)]:
        examples = einkorn(*words, "--help").out.partition("examples:\n")[2]
        assert "einkorn" in examples
        for line in examples.splitlines():
            if line.startswith("  einkorn "):
                _cli._make_parser().parse_args(shlex.split(line)[1:])


@pytest.mark.parametrize(
    "words", ["", "frobnicate", "info", "run p --count 0", "convert a b --memory lots"]
)
def test_wrong_usage_exits_with_2(einkorn, words):
    assert "--help" in einkorn(*words.split(), code=2).err


@pytest.mark.parametrize("name", ["info", "show", "verify", "run"])
def test_a_failure_is_one_line_that_names_the_file(einkorn, name):
    pathlib.Path("odd\x1b\udcff").write_bytes(b"\x1b[2J\n\n\n")
    pathlib.Path("empty").mkdir()
    for path, shown in [
        ("odd\x1b\udcff", r"odd\x1b"),
        ("missing", "missing"),
        ("empty", "empty"),
        ("*.x", "*.x"),
        ("rye://a", "rye"),
    ]:
        error = einkorn(name, path, code=1).err
        assert error.startswith(f"einkorn {name}: ") and error.count("\n") == 1 and shown in error


def test_run_reports_the_rate_and_the_stages(einkorn, pipeline):
    report = einkorn("run", "p.json", "--json").json()
    assert (
        report["elements"] == 4 == pytest.approx(report["elements_per_second"] * report["seconds"])
    )
    assert {stage["name"]: stage["count"] for stage in report["stats"]["stages"]}["DecodeRaw"] == 10
    assert "Bottleneck" in einkorn("run", "p.json").out
    assert "source, map, map, batch" in einkorn("info", "p.json").out

    os.rename("data", "moved")
    assert "p.json: line 4" in einkorn("run", "p.json", code=1).err
    assert einkorn("run", "p.json", "--path", "data=moved").out.startswith("4 elements")
    assert "pass --source" in einkorn("run", "endless.json", code=1).err
    endless = ["run", "endless.json", "--source", "rows=moved/a"]
    assert einkorn(*endless, "--count", 50).out.startswith("50 elements")
    assert einkorn(*endless, "--seconds", 0.05, "--json").json()["seconds"] >= 0.05


def test_a_saved_data_loader_runs(einkorn):
    loader = ek.load(ek.sources.RangeDataSource(0, 6, 1), num_epochs=1, batch_size=2)
    pathlib.Path("loader.json").write_text(ek.dumps(loader))
    assert einkorn("run", "loader.json").out.startswith("3 elements")
    assert "IndexSampler" in einkorn("info", "loader.json").out


def test_show_draws_the_rows_of_a_pipelines_batches(einkorn, pipeline):
    assert einkorn("show", "p.json", "--count", 4).out.splitlines()[3] == "3: x=<picture 6 x 6> y=3"
    sheet = np.asarray(Image.open("show.png"))
    assert sheet[[0, 0, -1, -1], [0, -1, 0, -1], 0].tolist() == [0, 20, 40, 60]


def test_progress_is_drawn_on_a_terminal(pipeline):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*PROGRAM, "convert", "data/a", "b"], stderr=terminal, check=True)
    os.close(terminal)
    drawn = b""
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            drawn += more
    os.close(screen)
    assert b"%|" in drawn and b"records/s" in drawn


def test_a_closed_pipe_ends_it_quietly(pipeline):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*PROGRAM, "info", "data/a"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
