import asyncio

import pytest
from kazoo.security import make_acl

from hypercell.catalog import session
from hypercell.catalog.connection import (
    CHANGE_OVERHEAD_BYTES,
    MAX_TRANSACTION_BYTES,
    Check,
    Conflict,
    Create,
    Delete,
    Replace,
    in_transactions,
)
from hypercell.catalog.hosts import MAX_ROOT_BYTES
from hypercell.catalog.records import NameRecord, encode
from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import Record
from hypercell.rpc.address import split_address
from tests.support.catalog import PATIENCE, Proxy, connected
from tests.support.hyperspace import kazoo
from tests.support.storage import fails_with
from tests.support.waiting import until


class Watch(asyncio.Queue):
    def __call__(self):
        self.put_nowait(None)

    async def fires(self):
        await asyncio.wait_for(self.get(), PATIENCE)


async def test_a_nested_chroot_is_made_on_demand_and_reads_make_nothing(coordinator, chroot):
    async with connected(f"{coordinator}{chroot}/é/b/") as catalog:
        with kazoo(coordinator) as zk:
            await catalog.sync()
            assert await catalog.get("/a", Record) is None
            assert await catalog.children("") == []
            with pytest.raises(Conflict):
                await catalog.commit([Create("/a")])
            assert not zk.exists(chroot)
            await catalog.create_root()
            await catalog.commit([Create("/a")])
            assert await catalog.create_member("/a/m-", Record()) == "/a/m-0000000000"
            assert zk.get_children(f"{chroot}/é/b/a") == ["m-0000000000"]


@pytest.mark.parametrize(
    ("change", "missing"),
    [
        (Create("/a"), False),
        (Delete("/a"), False),
        (Replace("/a", Record(), 1), False),
        (Check("/absent"), True),
        (Create("/absent/child"), True),
    ],
)
async def test_a_conflict_names_its_change_and_makes_none(hosts, zk, change, missing):
    zk.create("/a/child", makepath=True)
    async with connected(hosts) as catalog:
        with pytest.raises(Conflict) as conflict:
            await catalog.commit([Create("/before"), change, Create("/after")])
    assert (conflict.value.change, conflict.value.missing) == (change, missing)
    assert zk.get_children("/") == ["a"]


async def test_a_watch_fires_once_however_often_it_was_set(hosts, zk):
    watch, later = Watch(), Watch()
    async with connected(hosts) as catalog:
        await catalog.commit([Create("/a"), Create("/b")])
        for _ in range(3):
            await catalog.get("/a", Record, watch)
        await catalog.get("/b", Record, later)
        for node in ("/a", "/a", "/b"):
            await catalog.commit([Replace(node, Record(), -1)])
        await later.fires()
        assert watch.qsize() == 1


async def test_a_read_that_finds_a_node_gone_leaves_the_watches_of_others_to_fire(hosts, zk):
    async with connected(hosts) as catalog:
        await catalog.commit([Create("/slow"), Create("/a")])
        watch = Watch()
        await catalog.get("/a", Record, watch)
        await catalog.children("/a", watch)
        # Hold kazoo's thread for watches, so that the replies overtake the event.
        release = catalog._kazoo.handler.event_object()
        catalog._kazoo.get(f"{catalog.root}/slow", watch=lambda _: release.wait(PATIENCE))
        await catalog.commit([Delete("/slow"), Delete("/a")])
        assert (await catalog.get("/a", Record), await catalog.children("/a")) == (None, [])
        release.set()
        await watch.fires()
        await watch.fires()


async def test_watches_fire_at_a_disconnect_and_can_be_set_again(coordinator, chroot, zk):
    zk.create("/a", encode(NameRecord("0")))
    data, children = Watch(), Watch()
    async with Proxy(coordinator) as proxy, connected(proxy.address + chroot) as catalog:
        await catalog.get("/a", NameRecord, data)
        await catalog.children("/a", children)
        proxy.cut()
        await data.fires()
        await children.fires()
        zk.set("/a", encode(NameRecord("1")))
        proxy.mend()
        assert await catalog.get("/a", NameRecord, data) == (NameRecord("1"), 1)
        await catalog.children("/a", children)
        assert (data.qsize(), children.qsize()) == (0, 0)
        zk.set("/a", b"")
        zk.create("/a/b")
        await data.fires()
        await children.fires()


async def test_many_calls_made_while_disconnected_block_nothing_and_are_all_answered(coordinator, chroot, zk):
    wanted = {str(n): (NameRecord(str(n)), 0) for n in range(1000)}
    watch = Watch()
    async with Proxy(coordinator) as proxy, connected(proxy.address + chroot) as catalog:
        await catalog.commit([Create(f"/{name}", record) for name, (record, _) in wanted.items()])
        await catalog.children("", watch)
        proxy.cut()
        await watch.fires()
        reading = asyncio.create_task(catalog.get_each("", [*wanted, "absent"], NameRecord))
        await until(lambda: len(asyncio.all_tasks()) > len(wanted))
        proxy.mend()
        assert await reading == wanted


async def test_a_silent_connection_is_given_up_when_a_call_times_out(coordinator, chroot, zk, monkeypatch):
    async with Proxy(coordinator) as proxy, connected(proxy.address + chroot, session_timeout=600) as catalog:
        member = await catalog.create_member("/m-", Record())
        proxy.fall_silent()
        monkeypatch.setattr(session, "CALL_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(Unavailable):
            await catalog.sync()

        async def answers():
            (outcome,) = await asyncio.gather(catalog.commit([Check(member)]), return_exceptions=True)
            return outcome is None

        await until(answers, PATIENCE)


async def test_a_silent_node_of_an_ensemble_is_left_long_before_the_session_ends(coordinator, chroot, monkeypatch):
    monkeypatch.setattr(session, "CALL_TIMEOUT_SECONDS", 6000)
    async with (
        Proxy(coordinator) as one,
        Proxy(coordinator) as other,
        connected(f"{one.address},{other.address}{chroot}", session_timeout=600) as catalog,
    ):
        await catalog.sync()
        sockets = catalog._session.link.sockets
        with sockets.create_connection(split_address(coordinator), timeout=600) as connection:
            assert connection.gettimeout() <= sockets.patience == 200
        sockets.patience = 0.2
        one.fall_silent()
        other.fall_silent()
        with pytest.raises(Unavailable):
            await asyncio.wait_for(catalog.sync(), PATIENCE)


async def test_the_largest_transaction_passes_and_one_more_byte_is_a_clear_error(coordinator, chroot):
    room = MAX_TRANSACTION_BYTES - CHANGE_OVERHEAD_BYTES - len("/big") - len(encode(NameRecord("")))
    async with connected(coordinator + chroot.ljust(MAX_ROOT_BYTES, "x")) as catalog:
        await catalog.create_root()
        with fails_with(Code.LIMIT_EXCEEDED, "/big"):
            await catalog.commit([Create("/big", NameRecord("x" * (room + 1)))])
        await catalog.commit([Create("/big", NameRecord("x" * room))])
        assert len((await catalog.get("/big", NameRecord)).record.number) == room


async def test_changes_too_many_for_one_transaction_pass_in_several(hosts, zk):
    changes = [Create(f"/{n:01000d}") for n in range(1200)]
    async with connected(hosts) as catalog:
        with fails_with(Code.LIMIT_EXCEEDED, "1200 parts"):
            await catalog.commit(changes)
        for batch in in_transactions(changes):
            await catalog.commit(batch)
    assert zk.exists("/").numChildren == len(changes)


async def test_an_acl_that_shuts_us_out_is_not_retried(zookeeper, chroot):
    with kazoo(zookeeper) as zk:
        zk.create(chroot, acl=[make_acl("world", "anyone", admin=True)])
    async with connected(zookeeper + chroot) as catalog:
        with fails_with(Code.BAD_CONFIGURATION, "ACL"):
            await catalog.children("")
        with fails_with(Code.BAD_CONFIGURATION, "ACL"):
            await catalog.commit([Create("/a"), Create("/b")])
