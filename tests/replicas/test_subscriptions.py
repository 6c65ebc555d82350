"""An owner sends each change to its replicas before it acknowledges it, and never waits for them."""

import asyncio

from hypercell.client.locator import Locator
from hypercell.model.errors import Code
from hypercell.model.limits import KIB
from hypercell_idl.changes import ReadChanges
from hypercell_rangeserver.replicas.subscription import MOST_CALLS
from hypercell_rangeserver.serving import subscriptions
from tests.replicas.cluster import ANY_AGE, ReplicaCluster, cut_off_from_owners
from tests.support.local import put, values
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until


async def test_a_replica_has_every_write_of_a_commit_though_the_owner_stops_at_the_first_acknowledgement(monkeypatch):
    async with ReplicaCluster(servers=2) as cluster:
        table = await cluster.create_cells()
        others = [await (await cluster.connect()).table("/t") for _ in range(3)]
        await cluster.until_replicated()
        [range_], [replica] = cluster.ranges(), cluster.replicas()
        monkeypatch.setattr(range_.metrics, "written", lambda *_: setattr(range_, "_paused", True))
        async with range_.host.log.between_commits:
            writes = asyncio.gather(*(put(each, (b"%d" % n, b"a", b"", b"v")) for n, each in enumerate(others)))
            await until(lambda: len(range_.pending.queue) == len(others))
        await writes
        await until(lambda: replica.contents.through == range_.changes.durable)
        assert await values(table, ANY_AGE) == [(b"0", b"v"), (b"1", b"v"), (b"2", b"v")]
        range_._paused = False


async def test_the_changes_that_are_kept_for_replicas_are_no_feed():
    async with ReplicaCluster(servers=2) as cluster:
        await put(await cluster.create_cells(), (b"r", b"a", b"", b"v"))
        locator = Locator(cluster.client.cluster, "/t")
        await locator.refresh()
        [place], generation = locator.view.locations, locator.view.schema.generation
        with fails_with(Code.INVALID_OPERATION, "no change feed"):
            await locator.call(place, ReadChanges(place.range, generation, place.start, place.end, 0, 0), PATIENCE)


async def test_a_replica_that_stalls_holds_up_no_write_and_then_takes_each_once(monkeypatch):
    async with ReplicaCluster(servers=2) as cluster:
        table = await cluster.create_cells(a={}, n={"counter": True})
        await cluster.until_replicated()
        [replica], resumed = cluster.replicas(), asyncio.Event()
        follow_owner = replica._follow_owner

        async def once_resumed():
            await resumed.wait()
            await follow_owner()

        monkeypatch.setattr(replica, "_follow_owner", once_resumed)
        large = bytes(100 * KIB)  # too much to be sent unasked, so the replica reads ahead of the replies that it has
        for count in range(2 * MOST_CALLS):
            await (put(table, (b"r", b"a", b"", large)) if count == 2 else table.increment(b"r", b"n", b"", 1))
        resumed.set()
        await cluster.until_replicated()
        cut_off_from_owners(monkeypatch, cluster.client)
        assert await values(table, ANY_AGE) == [(b"r", large), (b"r", b"%d" % (2 * MOST_CALLS - 1))]


async def test_an_owner_forgets_the_subscription_of_a_replica_that_has_gone(monkeypatch):
    monkeypatch.setattr(subscriptions, "HEARTBEAT_SECONDS", 0.01)
    async with ReplicaCluster(servers=2) as cluster:
        await cluster.create_cells()
        await cluster.until_replicated()
        [range_] = cluster.ranges()
        owner = cluster[cluster.owner_of(range_)].server
        await until(lambda: range_.changes.listeners)
        await cluster.kill(*cluster.holders_of(range_))
        await until(lambda: not (range_.changes.listeners or owner.subscriptions._open))
