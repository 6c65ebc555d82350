"""A cluster of real processes, run through the installed commands."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from hypercell.cluster_dir.state import hyperspace_of, read_state
from hypercell.rpc.address import split_address

HYPERCELL = str(Path(sys.executable).with_name("hypercell"))
HSH = str(Path(sys.executable).with_name("hsh"))
PATIENCE = 180  # seconds; only a hang should reach it


def hypercell(*arguments, **options):
    """Run the command to its end, and return its CompletedProcess, with text."""
    command = [HYPERCELL, *map(str, arguments)]
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE, **options
    )


class RealCluster:
    """A context manager. The Thrift and CQL ports are free ones, picked anew by each `up` unless options name them."""

    def __init__(self, dir, *up_options):
        self.dir = Path(dir)
        self.options = up_options

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *_):
        self.down()

    @property
    def thrift_port(self):
        return split_address(read_state(self.dir).address_of("thriftbroker"))[1]

    @property
    def cql_address(self):
        return read_state(self.dir).address_of("cqlbroker")

    @property
    def cql_port(self):
        return split_address(self.cql_address)[1]

    @property
    def hyperspace(self):
        return hyperspace_of(self.dir)

    def up(self):
        return self._run("up", "--detach", "--thrift-port", "0", "--cql-port", "0", *self.options)

    def down(self):
        return self._run("down")

    def processes(self):
        return json.loads(self._run("status", "--json").stdout)["processes"]

    def process(self, name):
        return next(process for process in self.processes() if process["name"] == name)

    def kill_all(self):
        """Send SIGKILL to every process, the supervisor first, and wait until they are gone."""
        for process in self.processes():
            if process["pid"]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process["pid"], signal.SIGKILL)
        self.down()

    def hsh(self, text, *flags, cwd=None):
        """Pipe HQL (str or bytes) through hsh, and return its CompletedProcess, with bytes."""
        command = [HSH, "--dir", self.dir.absolute(), *flags]
        script = text.encode() if isinstance(text, str) else text
        return subprocess.run(command, input=script, capture_output=True, cwd=cwd, timeout=PATIENCE)

    def _run(self, command, *options):
        result = hypercell(command, "--dir", self.dir, *options)
        assert result.returncode == 0, f"hypercell {command} failed: {result.stderr}"
        return result
