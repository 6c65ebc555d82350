"""A cluster that runs for as long as an example does."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

HYPERCELL = str(Path(sys.executable).with_name("hypercell"))


@contextlib.contextmanager
def own_cluster(directory: str | Path) -> Iterator[dict[str, str]]:
    """Give the addresses of its `ready` line, by name: "Thrift", "CQL" and so on."""
    for ending in (signal.SIGTERM, signal.SIGHUP):  # or a closed terminal would leave the cluster running
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, lambda *_: sys.exit())
    up = [HYPERCELL, "up", "--dir", str(directory), "--thrift-port", "0", "--cql-port", "0", "--monitor-port", "0"]
    with subprocess.Popen(
        up, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as supervisor:
        try:
            assert supervisor.stdout
            print(ready := supervisor.stdout.readline(), end="", flush=True)
            if not ready:
                sys.exit(1)  # it has said why
            yield dict(part.split(" at ") for part in ready.removeprefix("ready: ").strip().split(", "))
        finally:
            supervisor.terminate()
            supervisor.wait()
