"""One turn of a contender, in a process of its own."""

import os
import pathlib
import re
import subprocess
import sys
from typing import NamedTuple

from benchmarks.inputs import SCALE

# Keeps the peers from looking for cloud credentials. Nothing listens on this port.
NOWHERE = "127.0.0.1:9"
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{NOWHERE}",
    "AWS_ENDPOINT_URL": f"http://{NOWHERE}",
    "AWS_REGION": "us-east-1",
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": NOWHERE,
    "GCE_METADATA_ROOT": NOWHERE,
    "GCE_METADATA_IP": NOWHERE,
    "GOOGLE_AUTH_TOKEN_FOR_TESTING": "test-token",
    "TENSORSTORE_GCS_HTTP_URL": f"http://{NOWHERE}",
    "STORAGE_EMULATOR_HOST": f"http://{NOWHERE}",
    "HF_DATASETS_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "JAX_PLATFORMS": "cpu",
    "OPENBLAS_NUM_THREADS": "1",  # The parallelism is between elements.
}


class Turn(NamedTuple):
    rate: float
    added_mib: float  # The peak of resident memory, over what there was before the first pass.


def take_turn(workload: str, contender: str, seconds: float, scale: int = SCALE) -> Turn | None:
    """Returns what was measured, or prints why there is nothing."""
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.measure", workload, contender, str(seconds)],
        cwd=pathlib.Path(__file__).parents[1],
        env=os.environ | ENVIRONMENT | {"EINKORN_SCALE": str(scale)},
        capture_output=True,
        text=True,
        check=False,
    )
    found = re.search(r"^rate (\S+) (\S+)$", result.stdout, re.MULTILINE)
    if found is None or result.returncode != 0:
        cause = "\n    ".join(result.stderr.splitlines()[-4:])
        print(f"{workload} {contender}: exit {result.returncode}\n    {cause}", file=sys.stderr)
        return None
    print(f"{workload} {contender}: {float(found[1]):,.1f}", file=sys.stderr)
    return Turn(float(found[1]), float(found[2]))
