import collections
import itertools
import pathlib
import re
import runpy
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from support.comparing import plain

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


def test_the_language_model_example_packs_tightly_and_resumes():
    output = run(EXAMPLES / "language_model_input.py", "--host=1", "--hosts=2", "--steps=20")
    assert "inputs (8, 512)" in output
    assert float(re.search(r"not padding: ([\d.]+)%", output)[1]) > 90
    assert "Restored at step 20" in output


@pytest.mark.parametrize("host", [0, 1])
def test_a_host_gets_its_own_documents_whole_and_in_proportion(host):
    example = runpy.run_path(str(EXAMPLES / "language_model_input.py"))
    corpora = {
        name: [f"{name} {number}" + " la" * (number % 9) for number in range(60)]
        for name in ("prose", "code")
    }
    tokenizer = example["make_tokenizer"](corpora)

    def first_batches(workers):
        options = {"host": host, "hosts": 2, "length": 32, "batch_size": 8, "workers": workers}
        with iter(example["make_batches"](corpora, tokenizer, **options)) as iterator:
            return list(itertools.islice(iterator, 20))

    batches = first_batches(0)
    assert plain(first_batches(1)) == plain(batches)
    texts, decode = [], tokenizer.compile().decode
    for batch in batches:
        rows = zip(batch["inputs"], batch["targets"], batch["inputs_segment_ids"], strict=True)
        for inputs, targets, segments in rows:
            for segment in range(1, segments.max() + 1):
                cells = segments == segment
                np.testing.assert_array_equal(inputs[cells][1:], targets[cells][:-1])
                texts.append(decode(targets[cells].tolist()))
    assert set(texts) == {*corpora["prose"][host::2], *corpora["code"][host::2]}
    counts = collections.Counter(text.split()[0] for text in texts)
    assert counts["prose"] / len(texts) == pytest.approx(0.7, abs=0.01)
