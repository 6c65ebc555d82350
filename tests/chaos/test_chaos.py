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
    assert min(counts[kind] for kind in ("write", "get", "scan", "swap", "increment", "stale read")) >= 10
    assert min(counts[f"CQL {kind}"] for kind in ("write", "logged batch", "get", "scan", "swap", "add")) >= 10
    assert counts["reverse scan"] > 0
    assert counts["consumer killed"] >= 2
    assert counts["change consumed amid faults"] >= 100


@pytest.mark.parametrize("kinds", ["clock", "catalog", "frozen DFS broker"])
def test_a_cluster_keeps_its_promises_under_one_family_of_faults(chaos, kinds):
    status, counts = chaos("--seed=4", "--seconds=10", f"--only={kinds}")
    assert (status, counts["violations"]) == (0, 0)
    assert counts["faults"] >= 2


def test_a_fence_stops_a_write_to_a_deposed_server(chaos):
    status, counts = chaos("--depose")
    assert (status, counts["violations"]) == (0, 0)


def test_the_checker_catches_a_build_without_fencing(chaos):
    status, counts = chaos("--depose", "--flaw=no-fencing")
    assert status == 1
    assert counts["missing"] == counts["violations"] > 0


def test_the_checker_catches_a_build_that_follows_its_wall_clock(chaos):
    """With this seed, the clocks of all range servers jump a year ahead."""
    status, counts = chaos("--seed=726", "--seconds=1", "--only=clock jump of hosts", "--flaw=trusts-wall-clock")
    assert status == 1
    assert counts["missing"] > 0
    assert counts["future timestamp"] > 0


def test_the_checker_catches_a_build_that_runs_on_a_stale_catalog(chaos):
    status, counts = chaos("--seed=1", "--seconds=1", "--only=stale", "--flaw=trusts-any-catalog")
    assert status == 1
    assert counts["not refused"] > 0
