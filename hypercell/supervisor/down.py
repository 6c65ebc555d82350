"""Stopping a cluster, whether or not its supervisor is there to do it."""

from __future__ import annotations

import argparse
import contextlib
import signal
import time
from collections.abc import Callable
from pathlib import Path

from hypercell.cluster_dir.pidfile import Living, PidFile, living
from hypercell.cluster_dir.state import SUPERVISOR, read_state
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import split_address
from hypercell.runtime.directories import is_locked
from hypercell.supervisor.ports import is_free

# Roles stop in this order, each before those it depends on, with this many seconds between SIGTERM and SIGKILL. Range
# servers flush as they stop, but only to speed up the next start: their logs hold every write.
GRACE_SECONDS = {
    "monitor": 2,
    "cqlbroker": 5,
    "thriftbroker": 5,
    "master": 5,
    "rangeserver": 30,
    "dfsbroker": 5,
    "hyperspace": 5,
}
SHORT_GRACE_SECONDS = 1  # used if a service that they depend on is dead
SUPERVISOR_GRACE_SECONDS = sum(GRACE_SECONDS.values()) + 10
KILL_SECONDS = 30  # a process may be stuck in the kernel
PORT_SECONDS = 2  # a dying process closes its sockets and its pid file at nearly the same time
UNKNOWN_HOLDER_SECONDS = 5  # `up` holds the directory lock briefly while no supervisor is visible
POLL_SECONDS = 0.01


def run_down(options: argparse.Namespace) -> None:
    down(options.dir)


def down(directory: Path) -> None:
    _require_known_holder(directory)
    if not (found := living(directory)):
        print(f"no cluster is running in {directory}")
        return
    names = {each.name for each in found}
    _stop([each for each in found if each.role == SUPERVISOR], SUPERVISOR_GRACE_SECONDS)
    stop_services(directory)
    _require_known_holder(directory)
    if left := living(directory):
        raise HypercellError(Code.BUSY, f"still running in {directory}: {_named(left)}")
    with contextlib.suppress(HypercellError):  # the processes can be stopped without the state file
        processes = read_state(directory).processes
        ports = [split_address(each.address)[1] for each in processes if each.address and each.name in names]
        _wait(lambda: all(map(is_free, ports)), PORT_SECONDS)
    print("stopped")


def stop_services(directory: Path) -> None:
    """Stop every process but the supervisor, which must not be restarting them."""
    found = living(directory)
    for each in found:
        each.signal(signal.SIGCONT)
    hosts = {each.pid() for each in found if each.role == "rangeserver"} - {None}
    found = [each for each in found if each.role == "rangeserver" or each.pid() not in hosts]  # not embedded ones
    for role, seconds in GRACE_SECONDS.items():
        is_orphaned = role in ("master", "rangeserver") and _dependency_is_dead(directory)
        _stop([each for each in found if each.role == role], SHORT_GRACE_SECONDS if is_orphaned else seconds)


def _require_known_holder(directory: Path) -> None:
    if not _wait(lambda: not is_locked(directory) or bool(living(directory)), UNKNOWN_HOLDER_SECONDS):
        cause = f"{directory} is in use by a process that has no pid file there, and was not found"
        raise HypercellError(Code.BUSY, f"{cause}; find it with `fuser {directory}`, and send it SIGTERM")


def _dependency_is_dead(directory: Path) -> bool:
    files = [PidFile.of(directory, role, role) for role in ("dfsbroker", "hyperspace")]
    return any(file.path.exists() and not file.is_held() for file in files)


def _stop(files: list[Living], grace_seconds: float) -> None:
    for number, seconds in ((signal.SIGTERM, grace_seconds), (signal.SIGKILL, KILL_SECONDS)):
        if _signal_and_wait(files, number, seconds):
            return
    cause = f"cannot stop {_named(files)}: stuck in the kernel, or running in another container"
    raise HypercellError(Code.REQUEST_TIMEOUT, cause)


def _named(files: list[Living]) -> str:
    return ", ".join(f"{file.name} (pid {file.pid()})" for file in files if file.is_held())


def _signal_and_wait(files: list[Living], number: int, seconds: float) -> bool:
    unsignalled = set(files)  # a process that is being started has no pid yet

    def all_gone() -> bool:
        for file in list(unsignalled):
            if file.signal(number):
                file.signal(signal.SIGCONT)
                unsignalled.remove(file)
        return not any(file.is_held() for file in files)

    return _wait(all_gone, seconds)


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
