"""What a fault acts on, and how it waits for the cluster's answer."""

import asyncio
import contextlib

from hypercell.model.errors import HypercellError
from tests.chaos import health
from tests.chaos.history import Violation

MEND_SECONDS = 90  # only a hang should reach it


class Rig:
    def __init__(self, network, disks, processes, rival):
        self.network = network
        self.disks = disks
        self.processes = processes
        self.rival = rival
        self.client = self.catalog = None  # once the cluster runs
        self.violations = []
        self.old_catalogs = []  # the first copy of hyperspace's directory, and the latest
        # Held by a fault that lasts until the cluster has answered it. Two such could wait for each other.
        self.waiting_turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def holding(self, *names):
        """Keep other faults off these processes."""
        async with contextlib.AsyncExitStack() as turns:
            for name in sorted(names):
                await turns.enter_async_context(self.processes[name].turn)
            for name in names:
                self.processes[name].revive()
            yield [self.processes[name] for name in names]

    async def expect(self, kind, check):
        """Return True once a check finds nothing wrong. What it still finds after MEND_SECONDS are violations."""
        self.note(kind, found := await health.lasting(check, MEND_SECONDS))
        return not found

    def note(self, kind, details):
        self.violations += [Violation(kind, detail) for detail in details]


async def attempt(call, seconds):
    """The other lane's fault may be in the way."""
    with contextlib.suppress(HypercellError, TimeoutError):
        await asyncio.wait_for(call, seconds)
