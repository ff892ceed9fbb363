"""The tests of the backend's operations pass with AddressSanitizer and UBSan in the kernels."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda import host
from tests.cuda.instances import LISTED, kernels

ROOT = Path(__file__).resolve().parents[2]

TESTS = ["tests/backends", "tests/solvers/test_kmeans.py::test_a_step_matches_brute_force"]

RUN = """
import json, sys, pytest
status = pytest.main(sys.argv[1:])
from tests.cuda import host, stand_in
print(json.dumps([host.SANITIZED, list(stand_in.machine.tally.launches)]))
sys.exit(status)
"""


@pytest.mark.parametrize("order", [[], ["--reverse-threads"]], ids=["forward", "reversed"])
def test_every_kernel_runs_clean(order):
    # A sanitizer ends the process, so its report must not be held in pytest's capture.
    options = ["--stand-in", *order, "-k", "cuda", "-q", "--capture=sys", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [sys.executable, "-c", RUN, *options, *TESTS],
        cwd=ROOT,
        env=host.sanitizer_environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[:5000]

    sanitized, launched = json.loads(result.stdout.splitlines()[-1])
    assert sanitized
    assert kernels(launched) == kernels(LISTED)
