"""What can be checked of the image without building it."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UP = "up --dir /data --listen 0.0.0.0"
CERTS = "certs --dir /data --host hypercell"


def test_the_build_context_has_every_package():
    included = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {"hypercell", *(package.parent.name for package in ROOT.glob("*/hypercell_*/"))} <= included
    assert all((ROOT / name).exists() for name in included)


@pytest.mark.parametrize(
    ("arguments", "commands"),
    [
        ("", [CERTS, UP]),
        ("--range-servers 2", [CERTS, f"{UP} --range-servers 2"]),
        ("--insecure", [f"{UP} --insecure"]),
        ("hypercell status", ["status"]),
    ],
)
def test_the_entry_point_turns_tls_on_unless_told_not_to(tmp_path, arguments, commands):
    (tmp_path / "hypercell").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "hypercell").chmod(0o755)
    script = (ROOT / "scripts" / "container-start").read_text().replace("/data/", f"{tmp_path}/")
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    said = subprocess.check_output(["sh", "-c", script, "sh", *arguments.split()], env=env, text=True)
    assert said.splitlines() == commands


@pytest.mark.parametrize(
    ("said", "status", "verdict"),
    [
        ("", 0, 0),
        ("warning: rs1 is down", 1, 0),
        ("critical: no master", 2, 1),
        ("warning: the state cannot be read\ncritical: no master", 2, 1),
        ("warning: the state cannot be read\nTraceback", 1, 1),
    ],
)
def test_the_health_check_passes_only_a_cluster_that_serves(said, status, verdict):
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    [command] = re.findall("(?m)^HEALTHCHECK .* CMD (.*)", dockerfile)
    script = f'hypercell() {{ echo "{said}" >&2; return {status}; }}; {command}'
    assert subprocess.run(["sh", "-c", script], capture_output=True).returncode == verdict
