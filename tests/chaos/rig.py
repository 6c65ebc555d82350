"""What a fault acts on, and how it waits for the cluster's answer."""

import asyncio
import contextlib

from hypercell.model.errors import HypercellError
from tests.chaos import health
from tests.chaos.history import Violation

MEND_SECONDS = 90  # only a hang should reach it


class Rig:
    """A subclass is one layout of the cluster, and sets these."""

    kinds: dict  # of faults, by name: how it is done, to what, and for how long
    calm_seconds: tuple  # after each fault of a lane
    round_seconds: float
    ask_seconds: float  # for one try of a check
    session_timeout: float
    servers: tuple  # their names
    masters: tuple
    hyperspace: str
    thrift_addresses: list
    gateway_addresses: list
    credentials = None
    mend_seconds = MEND_SECONDS

    def __init__(self, network, processes, directory):
        self.network = network
        self.processes = processes
        self.directory = directory
        self.client = self.catalog = None  # once the cluster runs
        self.violations = []
        # Held by a fault that lasts until the cluster has answered it. Two such could wait for each other.
        self.waiting_turn = asyncio.Lock()

    async def begin_round(self):
        pass

    async def complaints(self):
        """Return what health has against the cluster."""
        return await health.complaints(self.client)

    async def stored_files(self):
        raise NotImplementedError

    def logs(self):
        """Return the log files of Hypercell's processes, and of the trial's."""
        return sorted(self.directory.glob("*.log"))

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
        """Return True once a check finds nothing wrong. What it still finds after `mend_seconds` are violations."""
        self.note(kind, found := await self.lasting(check, self.mend_seconds))
        return not found

    async def lasting(self, check, seconds):
        return await health.lasting(check, seconds, self.ask_seconds)

    def note(self, kind, details):
        self.violations += [Violation(kind, detail) for detail in details]


async def attempt(call, seconds):
    """The other lane's fault may be in the way."""
    with contextlib.suppress(HypercellError, TimeoutError):
        await asyncio.wait_for(call, seconds)
