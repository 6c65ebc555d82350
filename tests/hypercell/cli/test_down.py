"""Stopping, tried on stand-ins for processes that misbehave."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from hypercell.cli import down
from hypercell.cli.pidfile import PidFile, living

POLITE = (
    "signal.signal(signal.SIGTERM, lambda *_: print(sys.argv[1], file=open('order', 'a'), flush=True) or sys.exit())"
)
STUBBORN = "signal.signal(signal.SIGTERM, signal.SIG_IGN)"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "run").mkdir()
    children = []

    def start(role, manner):
        lock = PidFile.of(tmp_path, role, role).claim()
        # It signs for itself: a `preexec_fn` would run the fork hooks of whatever other tests have imported.
        imports = "import signal, sys, time; from hypercell.cli.pidfile import sign"
        command = [sys.executable, "-c", f"{imports}; sign({lock}); {manner}; print(flush=True); time.sleep(300)", role]
        children.append(child := subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, pass_fds=[lock]))
        os.close(lock)
        child.stdout.readline()
        return child

    yield start
    for child in children:
        with child:
            child.kill()


def test_services_stop_before_those_they_need_even_if_suspended(tmp_path, start):
    order = ["monitor", "thriftbroker", "master", "rangeserver", "dfsbroker", "hyperspace"]
    for role in sorted(order):
        start(role, POLITE).send_signal(signal.SIGSTOP)
    down.down(tmp_path)  # no one reaps them, so this also shows that a zombie counts as stopped
    assert (tmp_path / "order").read_text().split() == order


def test_a_process_that_ignores_sigterm_is_killed(tmp_path, start, monkeypatch):
    monkeypatch.setitem(down.GRACE_SECONDS, "master", 0.1)
    child = start("master", STUBBORN)
    down.down(tmp_path)
    assert child.wait() == -signal.SIGKILL


def test_a_pid_that_belongs_to_someone_else_is_left_alone(tmp_path, start):
    child = start("master", POLITE)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy" / "run").parent
    down.down(copy)
    assert living(copy) == []
    assert [file.pid() for file in living(tmp_path)] == [child.pid]
    assert child.poll() is None
