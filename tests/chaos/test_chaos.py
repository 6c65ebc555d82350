"""Short runs of `make chaos`."""

import os
import re
import subprocess
import sys

import pytest

from tests.chaos.processes import CHECKOUT
from tests.support.netns import obstacle

PATIENCE = 540

pytestmark = [pytest.mark.long, pytest.mark.timeout(PATIENCE + 60)]


@pytest.fixture
def chaos(tmp_path):
    if why_not := obstacle():
        pytest.skip(why_not)

    def run(*options):
        command = [sys.executable, "-m", "tests.chaos", *options]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        with subprocess.Popen(command, cwd=CHECKOUT, env=environment, stdout=subprocess.PIPE, text=True) as running:
            try:
                report = running.communicate(timeout=PATIENCE)[0]
            finally:
                running.terminate()  # on which it removes its hosts
        print(report)
        return running.returncode, {what: int(count) for count, what in re.findall(r"(?m)^ *(\d+) (.+)$", report)}

    return run


def test_a_cluster_keeps_its_promises_under_seeded_faults(chaos):
    status, counts = chaos("--seed=1", "--seconds=45")
    assert (status, counts["violations"]) == (0, 0)
    assert counts["faults"] >= 4
    assert min(counts[kind] for kind in ("write", "get", "scan", "swap", "increment")) >= 10
    assert counts["reverse scan"] > 0


def test_a_fence_stops_a_write_to_a_deposed_server(chaos):
    status, counts = chaos("--depose")
    assert (status, counts["violations"]) == (0, 0)


def test_the_checker_catches_a_build_without_fencing(chaos):
    status, counts = chaos("--depose", "--without-fencing")
    assert status == 1
    assert counts["missing"] == counts["violations"] > 0
