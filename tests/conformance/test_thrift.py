import subprocess
import sys


def test_plain_scans(cluster, shared):
    folder = shared / "conformance"
    cases = sorted(folder.glob("thrift/scans_plain_*.jsonl"))
    assert cases
    command = [sys.executable, "-B", folder / "run_thrift.py", "-v", "--port", str(cluster.thrift_port), *cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
