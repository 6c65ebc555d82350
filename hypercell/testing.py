"""A throwaway cluster, for the tests of an application. This module is public."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

from hypercell.api.database import Database, connect
from hypercell.cluster_dir.state import read_state
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import split_address

__all__ = ["TemporaryCluster"]


class TemporaryCluster:
    """A context manager that runs a real cluster on free ports, in a temporary directory that is removed on exit.

    The processes also stop if this one is killed. `settings` has keys such as "range.split_size".
    """

    dir: Path
    hyperspace: str
    thrift_port: int
    cql_port: int

    def __init__(self, *, range_servers: int = 1, settings: Mapping[str, object] | None = None) -> None:
        self._options = [f"--range-servers={range_servers}", "--thrift-port=0", "--cql-port=0", "--monitor-port=0"]
        self._options += [f"--set={key}={value}" for key, value in (settings or {}).items()]

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self.dir = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="hypercell-")))
            with tempfile.TemporaryFile("w+") as stderr:
                self._start(held, stderr)
            state = read_state(self.dir)
            self.hyperspace, self.thrift_port = state.hyperspace, split_address(state.address_of("thriftbroker"))[1]
            self.cql_port = split_address(state.address_of("cqlbroker"))[1]
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def connect(self, *, namespace: str = "/") -> Database:
        """Return a new connection, which is closed with the cluster if not before."""
        return self._held.enter_context(connect(dir=self.dir, namespace=namespace))

    def _start(self, held: ExitStack, stderr: IO[str]) -> None:
        command = [
            sys.executable,
            "-P",
            "-m",
            "hypercell.cli.stop_with_parent",
            "up",
            f"--dir={self.dir}",
            *self._options,
        ]
        supervisor = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        )
        held.enter_context(supervisor)
        held.callback(supervisor.terminate)
        assert supervisor.stdout
        if not any(line.startswith(b"ready") for line in supervisor.stdout):
            stderr.seek(0)
            reason = stderr.read().strip().rpartition("\n")[2]
            raise HypercellError(Code.EXTERNAL, f"the cluster did not start: {reason}")
