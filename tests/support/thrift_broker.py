"""One more Thrift broker for a running cluster, for tests that stop it or weigh it."""

import os
import re
import select
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import PATIENCE

USUAL_OPEN_FILES = 1024
PATIENT_BROKER = """
from hypercell.runtime import budget
budget.STALL_TICKS = 10**9
import hypercell_thriftbroker.__main__
"""


class ThriftBroker:
    """A context manager. The process starts with the soft limit on open files that most machines give."""

    def __init__(self, hyperspace, *options, patient=False):
        """A `patient` one never takes a client for stalled, however slow the machine is."""
        program = ["-c", PATIENT_BROKER] if patient else ["-m", "hypercell_thriftbroker"]
        command = [sys.executable, *program, "--listen", "127.0.0.1:0", "--hyperspace", hyperspace]
        limited = ["sh", "-c", f'ulimit -S -n {USUAL_OPEN_FILES} && exec "$@"', "sh", *command, *options]
        self.process = subprocess.Popen(limited, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
        listening = re.search(r"listens at \S+:(\d+)", self.process.stdout.readline() if ready else "")
        if not listening:
            self.__exit__()
            raise AssertionError("the Thrift broker did not start; see its stderr")
        self.port = int(listening[1])
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def open_files(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def memory(self, kind="VmRSS"):
        """Return its resident bytes: now, or with VmHWM at their peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{kind}:\s+(\d+) kB", status)[1]) * 1024
