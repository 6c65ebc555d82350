"""Replays HQL cases whose answers come from outside this project through hsh."""

import shlex
import subprocess
import sys

import pytest

from tests.support.cluster import HSH, PATIENCE


@pytest.mark.parametrize("pattern", ["scans_plain_*", "offset_test", "timeorder_test"])
def test_every_statement_gives_the_expected_output(pattern, shared, cluster):
    cases = sorted((shared / "conformance" / "hql").glob(f"{pattern}.jsonl"))
    assert cases
    shell = shlex.join([HSH, "--dir", str(cluster.dir), "--test-mode"])
    command = [sys.executable, shared / "conformance" / "run_hql.py", "-v", "--shell", shell, *cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
