"""A whole cluster on the test's own event loop: real sockets and a real hyperspace, a fake clock and disk."""

import asyncio
import contextlib
import random
import tempfile
from itertools import pairwise

from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Connection, Delete
from hypercell.catalog.membership import Environment
from hypercell.client.client import Client
from hypercell.model.errors import Fenced, Unavailable
from hypercell.model.ranges import STORES, RangeRecord
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell.runtime.failpoints import Failpoints
from hypercell.runtime.settings import Settings
from hypercell.service.options import MemberOptions
from hypercell_cqlbroker.service import GatewayOptions
from hypercell_cqlbroker.service import serve as serve_gateway
from hypercell_hyperspace.service import HyperspaceOptions
from hypercell_hyperspace.service import serve as serve_hyperspace
from hypercell_master.service import master
from hypercell_rangeserver.service import range_server
from tests.support.clock import FakeClock, ProcessClock
from tests.support.crashfs import CrashFs
from tests.support.storage import DirectStorage
from tests.support.waiting import PATIENCE, until

EVERYTHING = ScanSpec()


def schema_of(group=None, **families):
    """One access group, with `name=dict(options)` for each family."""
    members = tuple(Family(name, FamilyOptions(**options)) for name, options in families.items())
    return Schema((AccessGroup("default", members, GroupOptions(**(group or {}))),))


async def put(table, *cells):
    """Write (row, family, qualifier, value[, timestamp[, flag]]) tuples in one call."""
    await table.write(await pack(table, cells))


async def pack(table, cells):
    return await table.pack(lambda packer: [packer.add(*cell) for cell in cells])


async def scan(table, spec=EVERYTHING):
    return [cell async for page in table.scan(spec) for cell in page.unpack()]


async def values(table, spec=EVERYTHING):
    return [(cell.row, cell.value) for cell in await scan(table, spec)]


async def has_no_snapshots(cluster):
    """Nor holds, nor what is left of either."""
    return not await cluster.catalog.children(records.SNAPSHOTS)


async def wipe(catalog, node):
    """Delete all below a node, in one transaction."""

    async def below(parent):
        children = [f"{parent}/{name}" for name in await catalog.children(parent)]
        return [each for child in children for each in (*await below(child), child)]

    while nodes := await below(node):
        with contextlib.suppress(Conflict):
            await catalog.commit([*map(Delete, nodes)])


class Process(Failpoints):
    """A master or a range server."""

    def __init__(self, cluster, name, recover_catalog=False):
        self.name = name
        self.storage = DirectStorage.over(cluster.fs, cluster.remote)
        self.is_dead = False
        self.incarnation = None  # the latest
        self.clock = ProcessClock(cluster.clock, cluster.machines.get(name, "machine"), cluster.clock_errors, name)
        self._cluster = cluster
        env = Environment(
            cluster.hyperspace, self.storage, cluster.settings, self.clock, self, recover_catalog=recover_catalog
        )
        self.dismissed = env.dismissed
        self.service = master(env) if name.startswith("master") else range_server(env)
        self._stack = contextlib.AsyncExitStack()
        make_server = self.service._make_server

        def note_incarnation(env, incarnation):
            self.incarnation = incarnation
            return make_server(env, incarnation)

        self.service._make_server = note_incarnation

    @property
    def server(self):
        return self.service.server

    async def start(self):
        options = MemberOptions(self.name, "127.0.0.1:0", self._cluster.settings)
        self._starting = asyncio.ensure_future(self._stack.enter_async_context(self.service.serving(options)))
        await asyncio.wait([self._starting])
        self.address = None if self._starting.cancelled() else self._starting.result()

    def die(self):
        """From this instant, it changes nothing in storage or in the catalog."""
        self.is_dead = True
        self._starting.cancel()
        self.storage.disconnect()
        if self.incarnation:
            self.incarnation.end("the test killed it")

    async def freeze(self):
        """Let its session and its lease run out without its noticing, as happens to a stopped process."""
        await self.server.host.log.between_commits.acquire()
        await self.incarnation._tasks.close()
        await self.incarnation._lock.acquire()
        self.clock.frozen_for += self._cluster.settings.session_timeout
        await self._cluster.catalog.commit([Delete(f"{records.SERVERS}/{self.incarnation.id}")])

    def thaw(self):
        self.server.host.log.between_commits.release()
        self.incarnation._lock.release()

    async def stop(self):
        await self._stack.aclose()

    def reach(self, point):
        if point == self._cluster.fail_at:
            self._cluster.fail_at, self._cluster.failed = None, self
            self.die()
            self._cluster.on_failure()
            raise Fenced(f"failed at {point}")


class LocalCluster:
    def __init__(self, servers=1, masters=1, *, remote=False, seed=0, hyperspace=None, **settings):
        self.fs = CrashFs()
        self.clock = FakeClock()
        self.rng = random.Random(seed)
        self.remote = remote
        self.hyperspace = hyperspace
        self.settings = Settings(**{"request_timeout": PATIENCE, **settings})
        self.processes = {}
        self._gateways = {}
        self.machines = {}  # by process; the rest share one
        self.clock_errors = {}  # by process: how far its wall clock is ahead
        self.recover_catalog = False
        self.fail_at = self.failed = None
        self.on_failure = lambda: None  # besides the death of the process that reached `fail_at`
        self._names = [f"master{n + 1}" for n in range(masters)] + [f"rs{n + 1}" for n in range(servers)]
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        if self.hyperspace is None:
            directory = self._stack.enter_context(tempfile.TemporaryDirectory())
            options = HyperspaceOptions("hyperspace", "127.0.0.1:0", self.settings, dir=directory)
            self.hyperspace = await self._stack.enter_async_context(serve_hyperspace(options))
        self._stack.push_async_callback(lambda: self.kill(*self.processes))
        try:
            await self.start(*self._names)
            self.client = await self.connect()
            self.catalog = await Connection.open(self.hyperspace, self.settings.session_timeout, PATIENCE)
            self._stack.push_async_callback(self.catalog.close)
        except BaseException:
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def __getitem__(self, name):
        return self.processes[name]

    async def connect(self):
        client = await Client.connect(self.hyperspace, self.settings)
        self._stack.push_async_callback(client.close)
        return client

    async def start_gateway(self, listen="127.0.0.1:0", **options):
        """Return the address of one more CQL gateway, which runs until `stop_gateway` or the cluster's end."""
        options = GatewayOptions("cqlbroker", listen, self.settings, hyperspace=self.hyperspace, **options)
        clock = ProcessClock(self.clock, "machine", self.clock_errors, "cqlbroker")
        stack = await self._stack.enter_async_context(contextlib.AsyncExitStack())
        address = await stack.enter_async_context(serve_gateway(options, clock))
        self._gateways[address] = stack
        return address

    async def stop_gateway(self, address):
        await self._gateways.pop(address).aclose()

    async def start(self, *names):
        for name in names:
            self.processes[name] = Process(self, name, self.recover_catalog and name.startswith("master"))
            await self.processes[name].start()

    async def kill(self, *names):
        for name in names:
            self.processes[name].die()
        await self.stop(*names)

    async def stop(self, *names):
        await asyncio.gather(*(self.processes.pop(name).stop() for name in names))

    def lose_power(self):
        for process in self.processes.values():
            process.die()
        self.fs.crash(self.rng)

    async def restart(self, *names):
        names = names or list(self.processes)
        await self.stop(*names)
        await self.start(*names)

    async def crash_and_restart(self):
        self.lose_power()
        await self.restart()

    async def lose_catalog_and_recover(self):
        names = sorted(self.processes)
        await self.kill(*names)
        await wipe(self.catalog, "")
        self.recover_catalog = True
        await self.start(*names)

    def sharing_storage(self, chroot, *, recover_catalog=False, **shape):
        """Return another cluster, with a catalog of its own."""
        other = LocalCluster(hyperspace=f"{self.hyperspace.partition('/')[0]}{chroot}", **shape)
        other.fs, other.clock, other.settings = self.fs, self.clock, self.settings
        other.recover_catalog = recover_catalog
        return other

    async def create(self, schema, path="/t", split_rows=()):
        await self.client.create_table(path, schema, split_rows)
        return await self.client.table(path)

    async def let_time_pass(self, seconds):
        """With the pulse that would have recorded it."""
        self.clock.advance(seconds)
        await self.master.pulse.beat()

    @property
    def master(self):
        masters = (process.server for name, process in self.processes.items() if name.startswith("master"))
        return next((master for master in masters if master and master.active), None)

    async def settle(self):
        async def all_served():
            return (await self.client.status()).waiting == 0

        await until(all_served)

    def ranges(self):
        """The ranges that are open, on all servers."""
        return [range for _, range in self._served()]

    async def split(self):
        """Split one of the ranges, if it has two rows. Return whether it did."""

        async def attempt():
            await self.settle()
            server, range = self.rng.choice(await until(self._served))
            return await server.registry.split(range)

        return await self.client.cluster.retry(attempt)

    async def merge(self):
        """Try to merge any two neighbours, however large or recently written. Return whether that was done."""
        await self.settle()
        master = await until(lambda: self.master)
        await master.context.until(lambda: True)
        ranges = sorted(master.context.view.live_ranges(), key=lambda range: (range.table, range.record.end))
        if pairs := [(a, b) for a, b in pairwise(ranges) if (a.table, a.record.end) == (b.table, b.record.start)]:
            merging = master.context.tasks.start(master.merger.merge(*self.rng.choice(pairs), idle_seconds=0))
            await asyncio.wait([merging])
            with contextlib.suppress(Unavailable, asyncio.CancelledError):
                return merging.result() is None
        return False

    def _served(self):
        servers = [process.server for name, process in self.processes.items() if name.startswith("rs")]
        return [(server, range) for server in servers if server for range in server.registry.all()]

    async def range_records(self, parent=records.TABLES):
        found = []
        for child in await self.catalog.children(parent):
            node = f"{parent}/{child}"
            stored = await self.catalog.get_each(node, await self.catalog.children(node), RangeRecord)
            found += [record for record, _ in stored.values()]
        return found

    def files(self, folder):
        return {path for path in self.fs.files() if path.startswith(folder + "/")}

    async def has_no_leaks(self):
        """Whether storage holds the files that ranges and snapshots refer to, live servers' logs, and no more."""
        holders = await self.range_records() + await self.range_records(records.SNAPSHOTS)
        used = {path for record in holders for path in record.paths}
        live = set(await self.catalog.children(records.SERVERS))
        logs = {path.split("/")[1] for path in self.files("logs")} | set(await self.catalog.children(records.LOGS))
        return self.files(STORES) == used and logs <= live and not await self.catalog.children(records.GARBAGE)
