"""Replays HQL cases whose answers come from outside this project through hsh."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support.cluster import HSH, RealCluster

pytestmark = pytest.mark.long

REPLAY_SECONDS = 600


@pytest.mark.timeout(REPLAY_SECONDS + 60)
def test_every_case_file(shared, tmp_path):
    """The cases use fixed names from the root down, so they get a cluster of their own."""
    with RealCluster(tmp_path) as cluster:
        shell = shlex.join([HSH, "--dir", str(cluster.dir), "--test-mode", "--namespace", "/"])
        command = [sys.executable, "-B", shared / "conformance" / "run_hql.py", "-v", "--shell", shell]
        done = subprocess.run(command, capture_output=True, text=True, timeout=REPLAY_SECONDS)
    assert re.search(r"^[1-9]\d* passed, 0 failed$", done.stdout, re.MULTILINE), done.stdout + done.stderr
