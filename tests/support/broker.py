"""A real DFS broker process, alone."""

import re
import subprocess
import sys
from contextlib import asynccontextmanager, closing

from hypercell.dfs import DfsClient


class BrokerProcess:
    def __init__(self, root):
        self.root = root
        self.address = "127.0.0.1:0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Return once it listens, on the port that it had before."""
        command = [sys.executable, "-m", "dfsbroker", "--listen", self.address, "--dfs", str(self.root)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        line = self.process.stderr.readline()
        assert (listening := re.search(r"listens at (\S+)", line)), line + self.process.stderr.read()
        self.address = listening[1]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()


@asynccontextmanager
async def connected(broker, **options):
    """Give a client of a `BrokerProcess` or a `BrokerServer`."""
    with closing(await DfsClient.connect(broker.address, 10, **options)) as client:
        yield client
