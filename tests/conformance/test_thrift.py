import subprocess
import sys

import pytest

pytestmark = pytest.mark.long


def test_every_case_file(cluster, shared):
    folder = shared / "conformance"
    cases = sorted(folder.glob("thrift/*.jsonl"))
    assert cases
    command = [sys.executable, "-B", folder / "run_thrift.py", "-v", "--port", str(cluster.thrift_port), *cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
