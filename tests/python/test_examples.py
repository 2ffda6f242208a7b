import pathlib
import re
import signal
import subprocess
import sys

import psutil

import einkorn as ek

EXAMPLES = pathlib.Path(__file__).resolve().parents[2] / "examples"


def run(*command):
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_job_resumes_to_the_same_weights(tmp_path):
    def command(folder, workers):
        options = ["--epochs=8", "--save-every=50", f"--workers={workers}"]
        return [EXAMPLES / "resume_after_kill.py", tmp_path / folder, *options]

    expected = run(*command("whole", 0)).splitlines()
    assert float(expected[-2].split()[-1]) < 0.5

    with subprocess.Popen(
        [sys.executable, *command("killed", 2)], stdout=subprocess.PIPE, text=True
    ) as job:
        # A save waits for the one before it, so one is whole by now and one may be half written.
        for line in job.stdout:
            if line.startswith("Step 150 "):
                break
        workers = psutil.Process(job.pid).children(recursive=True)
        job.kill()
    assert job.returncode == -signal.SIGKILL and len(workers) >= 2

    first, *rest = run(*command("killed", 1)).splitlines()
    done = int(re.fullmatch(r"Resumed after step (\d+)", first)[1])
    assert 100 <= done < 500
    assert rest == expected[done // 50 :]
    assert not any(map(is_running, workers))


def test_the_language_model_learns_through_a_kill_and_sees_each_row_once(tmp_path):
    output = run(EXAMPLES / "language_model_input.py", tmp_path / "run", "--steps=20")
    saved = int(re.search(r"checkpoint is of step (\d+)", output)[1])
    lines = re.findall(r"Step (\d+) on (\d) processes: loss ([\d.]+)", output)
    assert [(int(step), int(count)) for step, count, _ in lines] == [
        *((step, 2) for step in range(1, 13)),
        *((step, 3) for step in range(saved + 1, 21)),
    ]
    assert float(lines[-1][2]) < float(lines[0][2]) - 2
    rows = {name: int(count) for count, name in re.findall(r"first (\d+) rows of (\w+)", output)}
    mix = ek.MapDataset.mix([ek.MapDataset.source([n]).repeat() for n in (1, 0)], [3, 7])
    assert (rows["code"], rows["mail"]) == (sum(mix[: saved * 12]), (20 - saved) * 6)
    assert sum(rows.values()) == 240
