"""Outside programs that tests run against. The scripts `.ci/install-*` install them."""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("HYPERCELL_TOOLS") or CHECKOUT / ".tools")


def find_program(name, installer="storage"):
    """Return its path, or skip the test."""
    return shutil.which(name) or shutil.which(name, path=TOOLS / name / "bin") or skip_without(name, installer)


def skip_without(what, installer="storage"):
    pytest.skip(f"{what} is not installed; run .ci/install-{installer}")


def run_by_hand(server_class):
    """Run a server on scratch data until it is interrupted, and print how to reach it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory() as directory, server_class(directory) as server:
        for name, value in {**server.env, "DFS": server.url}.items():
            print(f"export {name}={value}", flush=True)
        server.process.wait()
