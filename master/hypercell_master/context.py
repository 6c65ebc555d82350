"""What the parts of an active master share."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from hypercell.catalog.connection import Change, in_transactions
from hypercell.catalog.editlog.publisher import Publisher
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment
from hypercell.catalog.records import SnapshotRecord
from hypercell.catalog.view import RangeState, View
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.runtime.tasks import Tasks
from hypercell.storage.health import StorageHealth
from hypercell_idl.rangeserver import ClusterTime
from hypercell_master.inventory import Inventory
from hypercell_master.placement import Candidate
from hypercell_master.replicas import Replicas

RETRY_SECONDS = 0.1
FAILURE_SECONDS = 0.5  # after a failure that is not transient
PAUSE_PER_PASS = 0.5  # pause = this * the time of the last pass, so that a busy catalog cannot take all the CPU

logger = logging.getLogger(__name__)


class Context:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.incarnation = incarnation
        self.catalog = incarnation.catalog
        self.storage = env.storage
        self.settings = env.settings
        self.clock = env.clock
        self.trusted_clock = env.time
        self.reach = env.failpoints.reach
        self.tasks = Tasks()
        self.storage_health = StorageHealth(env.storage, env.clock)
        self.publisher = Publisher(incarnation, env.storage, self.storage_health, self.tasks)
        self.has_claim = False  # whether storage has shown that no other catalog is ahead of this one
        self.has_time = False  # whether this master has decided the cluster's time
        self.changed = asyncio.Event()  # set to ask for a refresh of the view, and an assignment pass
        self.refreshed = asyncio.Event()  # set, and cleared at once, after each refresh
        self.refreshes_begun = self.refreshes_ended = 0
        self.view = View(self.catalog, self.changed.set, is_masters=True)
        self.inventory = Inventory(self.view)
        self.replicas = Replicas(incarnation.id, self.view, self.inventory, self.tasks, self.changed.set)
        self.loads: dict[str, float] = {}  # by range: requests a second, smoothed
        self.server_loads: dict[str, float] = {}  # the same by server
        self.without_storage: set[str] = set()  # the range servers that cannot reach storage
        self.problems: dict[str, HypercellError] = {}  # by range: why it cannot be opened or altered
        self.unfinished: set[str] = set()  # tables and snapshots that this master is still creating
        self.closed_tables: set[str] = set()  # dropped ones that no server has, whose files are being deleted
        self.clones = 0  # how many clones this master has finished (see references.py)

    @property
    def time(self) -> ClusterTime | None:
        return self.trusted_clock.reading if self.has_time else None

    def require_time(self) -> ClusterTime:
        if time := self.time:
            return time
        raise Unavailable(Code.BUSY, "the master is waiting for range servers, to agree on the time")

    def open_servers(self) -> list[str]:
        """Return the servers that may be given ranges. If none is fit, fall back on unfit ones."""
        live, draining = self.view.servers.live, self.view.draining.children
        with_storage = [id for id in live if id not in self.without_storage]
        return [id for id in with_storage if id not in draining] or with_storage or [*live]

    def candidate(self, range: RangeState, movable: bool = True) -> Candidate:
        record = range.record
        return Candidate(range.id, range.table, record.owner, record.cell_bytes, self.loads.get(range.id, 0), movable)

    async def commit_in_batches(self, changes: Sequence[Change]) -> None:
        """Commit in as many transactions as the changes need, so not atomically."""
        for batch in in_transactions([*changes]):
            await self.incarnation.commit(batch)

    def require_no_problem(self, range: RangeState) -> None:
        if problem := self.problems.get(range.id):
            raise HypercellError(problem.code, problem.cause)

    def flush_is_pending(self, id: str, snapshot: SnapshotRecord) -> HypercellError:
        """Return the error for a call that needs all of a snapshot's parts. It is transient unless a range is stuck."""
        waits = f"the snapshot {snapshot.path or id} waits for a flush of {snapshot.table_path}"
        for range in self.view.ranges_of(snapshot.table):
            if id in range.record.pins and (problem := self.problems.get(range.id)):
                return HypercellError(problem.code, f"{waits}, and {problem.cause}")
        return Unavailable(Code.BUSY, waits)

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for a refresh of the view that begins after this call, and then until the condition holds."""
        fresh = self.refreshes_begun + 1
        self.changed.set()
        while self.refreshes_ended < fresh or not condition():
            await self.refreshed.wait()


async def repeat(what: str, step: Callable[[], Awaitable[None]], wanted: asyncio.Event, every: float) -> None:
    """Run `step` whenever `wanted` is set, soon after it has failed, and at least once in `every` seconds."""
    complaint = ""
    while True:
        wanted.clear()
        started = time.monotonic()
        try:
            await step()
            complaint = ""
        except Exception as error:
            if str(error) != complaint:
                level = logging.INFO if isinstance(error, Unavailable) else logging.ERROR
                logger.log(level, "%s failed: %s", what, error, exc_info=not isinstance(error, HypercellError))
            complaint = str(error)
            await asyncio.sleep(RETRY_SECONDS if isinstance(error, Unavailable) else FAILURE_SECONDS)
            continue
        await asyncio.sleep(min(RETRY_SECONDS, PAUSE_PER_PASS * (time.monotonic() - started)))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(every):
                await wanted.wait()
