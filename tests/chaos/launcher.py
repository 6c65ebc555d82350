"""Runs a service with the clocks of its test host, and with a flaw if the checks are to be shown to find one.

    python -m tests.chaos.launcher ROLE [OPTION]...

The kernel has one wall clock for all namespaces, so the service's is replaced in Python.
"""

import logging
import mmap
import os
import runpy
import struct
import sys
import time
from types import SimpleNamespace
from unittest import mock

import hypercell.runtime.clock
from hypercell.model.units import SECOND
from hypercell.runtime.clock import Clock

CLOCK_FILE_VARIABLE, FLAW_VARIABLE = "CHAOS_CLOCK_FILE", "CHAOS_FLAW"
CLOCK_FILE = struct.Struct("qq")  # the error of the wall clock, and when the host booted on the machine's boot clock


async def _accept(*_):
    pass


# By name: what is replaced, and by what.
FLAWS = {
    "no-fencing": {
        "hypercell_dfsbroker.local.logs.LocalLogs._refuse_if_fenced": lambda logs, fence: None,
        "hypercell_dfsbroker.local.disk.Disk.absolute": lambda disk, path: "/absent",  # the fence of a direct append
    },
    "trusts-wall-clock": {"hypercell.runtime.clock.TrustedClock.now": lambda clock: clock.wall_ns()},
    "trusts-any-catalog": {"hypercell.catalog.identity.require_same_history": _accept},
    "no-batch-replay": {"hypercell.cql.plans.batch_log.Replays.start_overdue": _accept},
    "feed-drops-flushed": {"hypercell_rangeserver.changes.format.decode_block": lambda *_: b""},
    "views-get-nothing": {"hypercell_rangeserver.engine.kernels.view_cells.cells_for_view": lambda *_: b""},
}


def _replace_clocks(path):
    with open(path, "rb") as file:
        shared = mmap.mmap(file.fileno(), CLOCK_FILE.size, prot=mmap.PROT_READ)
    true_wall_ns, true_boot_ns, booted = time.time_ns, Clock().boot_ns, CLOCK_FILE.unpack(shared)[1]
    logging.time = SimpleNamespace(**vars(time))  # logs keep the true time, so that they can be read side by side
    time.time_ns = lambda: true_wall_ns() + CLOCK_FILE.unpack(shared)[0]
    time.time = lambda: time.time_ns() / SECOND
    Clock.boot_ns = lambda clock: true_boot_ns() - booted
    Clock.monotonic = lambda clock: clock.boot_ns() / SECOND
    hypercell.runtime.clock.boot_id = lambda: f"booted at {booted}"


def main():
    _replace_clocks(os.environ[CLOCK_FILE_VARIABLE])
    for target, replacement in FLAWS.get(os.environ[FLAW_VARIABLE], {}).items():
        mock.patch(target, replacement).start()
    runpy.run_module(f"hypercell_{sys.argv.pop(1)}", run_name="__main__")


if __name__ == "__main__":
    main()
