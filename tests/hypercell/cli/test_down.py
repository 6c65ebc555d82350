"""Stopping: stand-ins for processes that misbehave, and a cluster whose files were removed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hypercell.cluster_dir.pidfile import PidFile, living
from hypercell.cluster_dir.process_tag import open_tag
from hypercell.model.errors import Code
from hypercell.runtime.directories import lock_directory
from hypercell.supervisor import down
from tests.support.cluster import RealCluster, hypercell
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, eventually

POLITE = (
    "signal.signal(signal.SIGTERM, lambda *_: print(sys.argv[1], file=open('order', 'a'), flush=True) or sys.exit())"
)
STUBBORN = "signal.signal(signal.SIGTERM, signal.SIG_IGN)"


@pytest.fixture
def start(tmp_path, monkeypatch):
    for role in down.GRACE_SECONDS:  # a stand-in that is slow to be scheduled must not be killed
        monkeypatch.setitem(down.GRACE_SECONDS, role, PATIENCE)
    (tmp_path / "run").mkdir()
    children = []

    def start(role, manner):
        lock = PidFile.of(tmp_path, role, role).claim()
        kept = [lock, open_tag(tmp_path, role, role)]
        # It signs for itself: a `preexec_fn` would run the fork hooks of whatever other tests have imported.
        imports = "import signal, sys, time; from hypercell.cluster_dir.pidfile import sign"
        command = [sys.executable, "-c", f"{imports}; sign({lock}); {manner}; print(flush=True); time.sleep(300)", role]
        children.append(child := subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, pass_fds=kept))
        for descriptor in kept:
            os.close(descriptor)
        child.stdout.readline()
        return child

    yield start
    for child in children:
        with child:
            child.kill()


def test_services_stop_before_those_they_need_even_if_suspended(tmp_path, start):
    order = ["monitor", "cqlbroker", "thriftbroker", "master", "rangeserver", "dfsbroker", "hyperspace"]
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


@pytest.mark.parametrize("content", ["", "garbage", "the pid of a stranger"])
def test_a_process_whose_pid_file_was_overwritten_is_stopped_and_no_other(tmp_path, start, content):
    child = start("master", POLITE)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        PidFile.of(tmp_path, "master", "master").path.write_text(str(stranger.pid) if "pid" in content else content)
        down.down(tmp_path)
        assert (child.wait(), stranger.poll()) == (0, None)


def test_a_stranger_with_no_open_file_is_not_signalled(tmp_path, start):
    """As the kernel's threads, whose pids are those that a container's processes write."""
    start("master", POLITE)
    bare = "import os, time; os.closerange(0, 100); time.sleep(300)"
    with subprocess.Popen([sys.executable, "-c", bare], stdout=subprocess.PIPE) as stranger:
        try:
            eventually(lambda: not os.listdir(f"/proc/{stranger.pid}/fd"))
            (file := PidFile.of(tmp_path, "master", "master")).path.write_text(str(stranger.pid))
            assert not file.signal(signal.SIGCONT)
        finally:
            stranger.kill()


def test_orphans_without_pid_files_keep_up_out_and_are_stopped_in_order(tmp_path, start):
    for role in ("dfsbroker", "master"):
        start(role, POLITE)
    shutil.rmtree(tmp_path / "run")
    assert "whose supervisor died" in hypercell("up", "--dir", tmp_path, "--thrift-port", "0", "--detach").stderr
    down.down(tmp_path)
    assert (tmp_path / "order").read_text().split() == ["master", "dfsbroker"]


def test_down_fails_if_it_cannot_find_what_holds_the_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(down, "UNKNOWN_HOLDER_SECONDS", 0)
    lock = lock_directory(directory := tmp_path / "data")
    assert directory.stat().st_mode & 0o777 == 0o700
    with fails_with(Code.BUSY, f"{directory} is in use by a process"):
        down.down(directory)
    os.close(lock)


def test_a_run_folder_that_cannot_be_read_is_not_an_empty_one(tmp_path):
    (tmp_path / "run").symlink_to("run")
    outcome = hypercell("down", "--dir", tmp_path)
    assert (outcome.returncode, str(tmp_path / "run") in outcome.stderr) == (1, True)


def test_every_command_tells_the_truth_after_run_and_then_the_directory_is_removed(tmp_path):
    with RealCluster(directory := tmp_path / "data") as cluster:

        def pids():
            return {process["name"]: process["pid"] for process in cluster.processes()}

        before = pids()
        for folder in ("run", "logs"):
            shutil.rmtree(directory / folder)
        assert pids() == before
        for outcome in (hypercell("restart", "--dir", directory), hypercell("check", "--dir", directory)):
            assert (outcome.returncode, f"a cluster is running in {directory}, but" in outcome.stderr) == (1, True)
        os.kill(before["monitor"], signal.SIGKILL)
        eventually(lambda: pids().get("monitor") not in (None, before["monitor"]))

        running = [Path(f"/proc/{pid}/fd/0") for pid in pids().values()]
        assert [path.exists() for path in running] == [True] * len(before)
        monitor = pids()["monitor"]
        directory.rename(tmp_path / "aside")
        with contextlib.suppress(ProcessLookupError):  # it fails by itself if it was still starting
            os.kill(monitor, signal.SIGKILL)  # the supervisor outlives a restart that cannot succeed
        refused = hypercell("up", "--dir", directory, "--thrift-port", "0", "--detach")
        assert (refused.returncode, "before it was moved or removed" in refused.stderr) == (1, True)
        assert cluster.down().stdout == "stopped\n"
        eventually(lambda: not any(path.exists() for path in running), seconds=5)
