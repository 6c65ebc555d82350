"""A real DFS broker process, alone."""

import os
import re
import select
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, closing

from hypercell.storage.dfs import DfsClient
from hypercell.supervisor.ports import reserve

START_SECONDS = 120  # one on HDFS starts a JVM


class BrokerProcess:
    def __init__(self, root, env=None):
        self.root = root
        self.env = {**os.environ, **(env or {})}

    def __enter__(self):
        with ExitStack() as stack:
            self.address = stack.enter_context(reserve())  # or another process might get the port after a kill
            self.start()
            self._reservation = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._reservation:
            self.kill()

    def start(self):
        """Return once it listens, on the port that it had before."""
        command = [sys.executable, "-m", "hypercell_dfsbroker", "--listen", self.address, "--dfs", str(self.root)]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True)
        ready, _, _ = select.select([self.process.stdout], [], [], START_SECONDS)
        listening = re.search(r"listens at (\S+)", self.process.stdout.readline() if ready else "")
        if not listening:
            self.kill()
            raise AssertionError("the DFS broker did not start; see its stderr")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@asynccontextmanager
async def connected(broker, **options):
    """Give a client of a `BrokerProcess` or a `BrokerServer`."""
    with closing(await DfsClient.connect(broker.address, 10, **options)) as client:
        yield client
