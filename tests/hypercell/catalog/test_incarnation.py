import asyncio
import contextlib

import pytest
from kazoo.protocol.serialization import Close

from hypercell.catalog.connection import Conflict, Create, Replace
from hypercell.catalog.incarnation import LEASE_SHARE, Incarnation
from hypercell.catalog.records import EDITS, MemberRecord, NameRecord
from hypercell.model.errors import Code, Fenced
from hypercell.runtime.clock import Clock
from tests.support.catalog import PATIENCE, Proxy, connected
from tests.support.hyperspace import RawClient
from tests.support.storage import fails_with
from tests.support.waiting import until
from tests.support.zookeeper import LONGEST_SESSION_SECONDS

MEMBER = MemberRecord("rs1", "127.0.0.1:1")
COUNT = Replace("/counter", NameRecord(""), -1)  # each time that it is applied, the node's version rises


class HandClock(Clock):
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock():
    return HandClock()


@pytest.fixture
def begin(coordinator, chroot, zk, clock):
    zk.create("/counter")
    zk.create(EDITS)

    @contextlib.asynccontextmanager
    async def begin(session_timeout=LONGEST_SESSION_SECONDS):
        async with Proxy(coordinator) as proxy, connected(proxy.address + chroot, session_timeout) as catalog:
            incarnation = await Incarnation.begin(catalog, "", MEMBER, clock)
            try:
                yield incarnation, proxy
            finally:
                await incarnation.close()

    return begin


@pytest.mark.parametrize("what", ["request", "reply"])
async def test_a_transaction_is_applied_once_when_a_message_is_lost(begin, zk, what):
    async with begin() as (incarnation, proxy):
        lost = proxy.lose(what, b"/counter")
        await incarnation.commit([COUNT, Create("/made")])
        assert lost.is_set()
        assert zk.exists("/counter").version == 1
        await incarnation.commit([COUNT])
        assert zk.exists("/counter").version == 2


@pytest.mark.parametrize("what", ["request", "reply"])
async def test_a_conflict_is_still_a_conflict_when_a_message_is_lost(begin, zk, what):
    async with begin() as (incarnation, proxy):
        lost = proxy.lose(what, b"/counter")
        with pytest.raises(Conflict):
            await incarnation.commit([COUNT, Create("/counter")])
        assert lost.is_set()
        await incarnation.commit([COUNT])
        assert zk.exists("/counter").version == 1


async def test_many_commits_at_once_are_each_applied_once_through_lost_replies(begin, zk):
    replies = []

    async def lose_some(request):
        replies.append(request)
        return len(replies) % 25

    async with begin() as (incarnation, proxy):
        proxy.on_reply = lose_some
        await asyncio.gather(*(incarnation.commit([COUNT]) for _ in range(100)))
        assert len(replies) > 100
        assert zk.exists("/counter").version == 100


async def test_a_cancelled_caller_does_not_leave_the_next_commit_mistaken_for_its_own(begin, zk):
    async def cancel():
        first.cancel()

    async with begin() as (incarnation, proxy):
        lost = proxy.lose("reply", b"/counter", meanwhile=cancel)
        first = asyncio.create_task(incarnation.commit([COUNT]))
        await lost.wait()
        await incarnation.commit([COUNT])
        assert zk.exists("/counter").version == 2


@pytest.mark.parametrize("depose", [lambda zk, node: zk.delete(node), lambda zk, node: zk.set(node, b"")])
async def test_an_incarnation_whose_node_was_removed_or_changed_cannot_commit(begin, zk, depose):
    async with begin() as (incarnation, _):
        await incarnation.commit([COUNT])
        depose(zk, incarnation.id)
        with pytest.raises(Fenced):
            await incarnation.commit([COUNT])
        assert incarnation.ended.is_set()
        assert not incarnation.holds_lease()
        assert zk.exists("/counter").version == 1


def cut_off_and_expire(incarnation, proxy, coordinator):
    """Take the session over and close it. To its client that is an expiry, and it needs no short timeout."""
    session, password = incarnation.catalog._kazoo.client_id
    proxy.cut()
    with RawClient(coordinator) as raw:
        raw.hello(session=session, password=password)
        raw.send(Close())
        raw.frame()


async def test_a_commit_that_outlasts_its_session_is_not_made_in_the_next(begin, zk, coordinator):
    async with begin() as (incarnation, proxy):
        cut_off_and_expire(incarnation, proxy, coordinator)
        committing = asyncio.create_task(incarnation.commit([COUNT]))
        await until(lambda: not zk.exists(incarnation.id))
        proxy.mend()
        with pytest.raises(Fenced):
            await committing
        assert zk.exists("/counter").version == 0


async def test_an_incarnation_reads_nothing_once_its_session_has_expired(begin, zk, coordinator):
    """The next session could be with a catalog that is empty, or an old copy in which the node still exists."""
    async with begin() as (incarnation, proxy):
        cut_off_and_expire(incarnation, proxy, coordinator)
        await until(lambda: not zk.exists(incarnation.id))
        zk.create(incarnation.id)
        proxy.mend()
        await until(incarnation.ended.is_set, PATIENCE)
        with fails_with(Code.COMM_NOT_CONNECTED):
            await incarnation.catalog.read("/counter")


async def test_a_record_that_is_too_large_is_an_error_and_the_incarnation_lives_on(begin, zk):
    async with begin() as (incarnation, _), asyncio.timeout(PATIENCE):
        with fails_with(Code.LIMIT_EXCEEDED, "/big"):
            await incarnation.commit([COUNT, Create("/big", NameRecord("x" * 2**20))])
        await incarnation.commit([COUNT])
        assert zk.exists("/counter").version == 1


async def test_the_lease_runs_from_when_a_heartbeat_was_sent(begin, clock, monkeypatch):
    monkeypatch.setattr("hypercell.catalog.incarnation.HEARTBEATS_PER_TIMEOUT", 100 * LONGEST_SESSION_SECONDS)
    held, verdicts = asyncio.Queue(), asyncio.Queue()

    async def hold(request):
        held.put_nowait(request)
        return await verdicts.get()

    async def answer_at(time):
        """Answer the heartbeat that is held, and hold the next."""
        clock.now = time
        verdicts.put_nowait(True)
        await held.get()

    async with begin() as (incarnation, proxy):
        proxy.on_reply = hold
        await held.get()
        await answer_at(1000)
        assert not incarnation.holds_lease()
        await answer_at(1001)
        clock.now = 1000 + LONGEST_SESSION_SECONDS * LEASE_SHARE - 0.01
        assert incarnation.holds_lease()
        clock.now += 0.02
        assert not incarnation.holds_lease()
        proxy.on_reply = proxy.let_pass
        verdicts.put_nowait(True)


async def test_the_lease_follows_the_timeout_that_the_server_granted(begin, clock):
    async with begin(session_timeout=10 * LONGEST_SESSION_SECONDS) as (incarnation, _):
        assert incarnation.catalog.session_timeout == pytest.approx(LONGEST_SESSION_SECONDS)
        clock.now = LONGEST_SESSION_SECONDS * LEASE_SHARE - 1
        assert incarnation.holds_lease()
        clock.now += 2
        assert not incarnation.holds_lease()


async def test_a_name_that_cannot_be_a_node_is_refused(hosts, zk, clock):
    async with connected(hosts) as catalog:
        for name in ("a/b", "a\n", "\U0001f600"):
            with fails_with(Code.BAD_CONFIGURATION):
                await Incarnation.begin(catalog, "", MemberRecord(name, ""), clock)
    assert zk.get_children("/") == []
