"""`hypercell restart`: asks the supervisor, by SIGUSR1, to replace each process in turn, and relays what it says.

The supervisor appends to DIR/run/restart.log. Each line is a JSON pair: "note", "done" or "failed", and a text.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import os
import signal
import time
from pathlib import Path

from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.releases import release_of
from hypercell.cluster_dir.state import SUPERVISOR, hyperspace_of, warn_if_tls_awaits
from hypercell.model.errors import Code, HypercellError
from hypercell.model.release import RELEASE, work_together

POLL_SECONDS = 0.05


def restart(options: argparse.Namespace) -> None:
    """If this command is interrupted, the restart continues. Running it again follows that restart's progress."""
    directory = options.dir
    hyperspace_of(directory)
    warn_if_tls_awaits(directory)
    no_supervisor = HypercellError(Code.EXTERNAL, f"the supervisor of {directory} is not running")
    if not (supervisor := next(iter(living(directory, SUPERVISOR)), None)):
        raise no_supervisor
    if (running := release_of(directory, SUPERVISOR)) and not work_together(running, RELEASE):
        steps = f"run `hypercell down --dir {directory}`, and then `hypercell up`"
        cause = f"a rolling restart cannot upgrade from release {running} to {RELEASE}; {steps}"
        raise HypercellError(Code.INVALID_OPERATION, cause)
    with _progress_file(directory).open("a+b") as progress:
        try:
            fcntl.flock(progress, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HypercellError(Code.BUSY, f"another `hypercell restart` is at work on {directory}") from None
        progress.truncate(0)
        progress.seek(0)
        supervisor.signal(signal.SIGUSR1)
        while True:
            alive = supervisor.is_held()
            for kind, text in map(json.loads, progress.readlines()):
                if kind == "failed":
                    raise HypercellError(Code.EXTERNAL, text)
                print(text, flush=True)
                if kind == "done":
                    return
            if not alive:
                raise no_supervisor
            if not os.fstat(progress.fileno()).st_nlink:
                cause = f"{progress.name} was removed; the restart goes on, and the supervisor's log shows how it ends"
                raise HypercellError(Code.FILE_NOT_FOUND, cause)
            time.sleep(POLL_SECONDS)


def report(directory: Path, kind: str, text: str) -> None:
    with _progress_file(directory).open("ab", buffering=0) as progress:
        progress.write(json.dumps([kind, text]).encode() + b"\n")


def _progress_file(directory: Path) -> Path:
    return directory / "run" / "restart.log"
