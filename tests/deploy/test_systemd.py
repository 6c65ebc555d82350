"""systemd's own check of the units. test_three_machines.py runs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import HYPERCELL

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
INSTALLED = "/opt/hypercell/bin/hypercell"


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is missing: apt-get install systemd")
    for unit in DEPLOY.glob("*/*.service"):
        (tmp_path / unit.name).write_text(unit.read_text().replace(INSTALLED, HYPERCELL))
    names = [name.replace("@", "@15865") for name in os.listdir(tmp_path)]
    result = subprocess.run(["systemd-analyze", "verify", *names], cwd=tmp_path, capture_output=True, text=True)
    complaints = [line for line in result.stderr.splitlines() if "hypercell" in line or "zookeeper" in line]
    assert len(names) == 8
    assert (result.returncode, complaints) == (0, [])
