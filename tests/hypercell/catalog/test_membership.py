import asyncio
import contextlib
import random

from hypercell.catalog import membership as module
from hypercell.catalog import records, session
from hypercell.catalog.connection import Connection, Delete
from hypercell.catalog.members import Members
from hypercell.catalog.membership import Environment, membership
from hypercell.catalog.records import MemberRecord
from hypercell.model.errors import Code
from hypercell.runtime.settings import Settings
from tests.support.catalog import PATIENCE, Proxy, connected
from tests.support.crashfs import CrashFs
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import DirectStorage, fails_with
from tests.support.waiting import until


class Lives(list):
    """The incarnations so far. It checks that they do not overlap."""

    living = False
    failure = None

    @contextlib.asynccontextmanager
    async def __call__(self, incarnation):
        if failure := self.failure:
            self.failure = None
            raise failure
        assert not self.living
        self.append(incarnation)
        self.living = True
        try:
            yield
        finally:
            self.living = False


def member(hosts, fs, name, lives, session_timeout=PATIENCE):
    env = Environment(hosts, DirectStorage.over(fs), Settings(session_timeout=session_timeout))
    return membership(env, records.SERVERS, MemberRecord(name, "127.0.0.1:1"), lives)


async def test_after_its_session_expires_a_process_rejoins_as_a_new_incarnation(coordinator, chroot, zk, monkeypatch):
    monkeypatch.setattr(session, "CLOSE_SECONDS", PATIENCE)
    lives, open_catalog = Lives(), Connection.open
    async with Proxy(coordinator) as proxy, member(proxy.address + chroot, CrashFs(), "rs1", lives, 1.5):
        # Only the first session is to expire.
        monkeypatch.setattr(Connection, "open", lambda hosts, _, *rest: open_catalog(hosts, 600, *rest))
        proxy.cut()
        await until(lambda: not zk.get_children(records.SERVERS))
        assert not lives[0].holds_lease()
        proxy.mend()
        await until(lambda: len(lives) == 2 and lives[1].holds_lease())
        assert lives[0].ended.is_set()
        assert zk.get_children(records.SERVERS) == [lives[1].id] != [lives[0].id]
    assert zk.get_children(records.SERVERS) == []


async def test_a_short_disconnect_keeps_the_incarnation(coordinator, chroot, zk):
    lives = Lives()
    async with Proxy(coordinator) as proxy, member(proxy.address + chroot, CrashFs(), "rs1", lives):
        proxy.cut()
        proxy.mend()
        await lives[0].commit([])
        assert zk.get_children(records.SERVERS) == [life.id for life in lives] == ["rs1-0000000000"]


async def test_a_process_goes_on_trying_to_rejoin_after_an_unexpected_error(hosts, zk, monkeypatch, caplog):
    monkeypatch.setattr(module, "REFUSED_SECONDS", 0.01)
    monkeypatch.setattr("hypercell.catalog.incarnation.HEARTBEATS_PER_TIMEOUT", 10 * PATIENCE)
    lives = Lives()
    async with member(hosts, CrashFs(), "rs1", lives):
        lives.failure = OSError("too many open files")
        zk.delete(f"{records.SERVERS}/{lives[0].id}")
        await until(lambda: len(lives) == 2, PATIENCE)
    assert "too many open files" in caplog.text


async def test_members_are_listed_oldest_first_and_a_departure_is_announced(hosts):
    fs, changed = CrashFs(), asyncio.Event()
    async with connected(hosts) as catalog, member(hosts, fs, "z", Lives(), 600), member(hosts, fs, "a", Lives()):
        with contextlib.closing(Members(catalog, records.SERVERS, changed.set)) as members:
            await members.reload()
            assert list(members.live) == ["z-0000000000", "a-0000000001"]
            await catalog.commit([Delete(f"{records.SERVERS}/z-0000000000")])
            await asyncio.wait_for(changed.wait(), PATIENCE)
            await members.reload()
            assert "z-0000000000" not in members.live


async def test_two_clusters_share_a_server_under_different_chroots(hosts):
    async with LocalCluster(hyperspace=f"{hosts}/a") as one, LocalCluster(hyperspace=f"{hosts}/ab") as two:
        tables = [await cluster.create(schema_of(f={})) for cluster in (one, two)]
        await put(tables[0], (b"row", b"f", b"", b"one"))
        await put(tables[1], (b"row", b"f", b"", b"two"))
        await one.crash_and_restart()
        assert [await values(table) for table in tables] == [[(b"row", b"one")], [(b"row", b"two")]]
        await one.client.drop_table("/t")
        assert await values(await (await two.connect()).table("/t")) == [(b"row", b"two")]


async def test_a_schema_too_large_for_the_catalog_is_a_clear_error(hosts):
    names = [f"f{random.Random(n).randbytes(5000).hex()}" for n in range(250)]  # a table's record is compressed
    async with LocalCluster(hyperspace=hosts) as cluster:
        with fails_with(Code.LIMIT_EXCEEDED, "a change to the catalog"):
            await cluster.create(schema_of(**{name: {} for name in names}))
        await put(await cluster.create(schema_of(f={})), (b"row", b"f", b"", b"value"))
