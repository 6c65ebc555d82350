"""Checks on real processes that share no code with the product, and the memory budget as the system sees it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.memory import peak_memory
from hypercell.model.limits import MIB

pytestmark = pytest.mark.long


def run_tool(shared, name, *arguments):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, shared / "tools" / name, *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("fault", ["kill-all", "kill-master-and-rangeserver"])
def test_a_fault_under_load_loses_and_doubles_nothing(shared, fault):
    assert "0 lost, 0 doubled, 0 rows miscounted, 0 errors" in run_tool(shared, "faults.py", fault)


def test_every_workload_gets_right_answers(shared, cluster):
    assert "counter_64" in run_tool(
        shared, "load.py", "--port", cluster.thrift_port, "--rows", 20_000, "--seconds", 0.2
    )


def test_a_table_ten_times_the_budget_loads_and_scans_in_bounded_memory():
    idle_process, in_flight = 64 * MIB, 96 * MIB  # the second is for calls, flushes and compactions
    assert peak_memory(48 * MIB) < 48 * MIB + idle_process + in_flight
