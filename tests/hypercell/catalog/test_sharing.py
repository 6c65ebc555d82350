"""A process has one connection to the catalog, however often it calls `connect`."""

import asyncio
import contextlib
import gc
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import hypercell
from hypercell.catalog import session
from hypercell.catalog.connection import Connection, Create
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.credentials import PasswordCredentials
from tests.support.catalog import PATIENCE, Proxy
from tests.support.hyperspace import RawClient
from tests.support.secure import Certs
from tests.support.storage import fails_with
from tests.support.waiting import until
from tests.support.zookeeper import MAX_CONNECTIONS

FORKING = """
import os, sys, hypercell
parent = hypercell.connect(hyperspace=sys.argv[1])
if (child := os.fork()) == 0:
    with hypercell.connect(hyperspace=sys.argv[1]) as db:
        db.namespace(sys.argv[2])
    parent.close()
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
parent.namespace(sys.argv[2])
"""


@contextlib.asynccontextmanager
async def shared(hosts, wait=PATIENCE):
    catalog = await Connection.open(hosts, PATIENCE, wait, group="")
    try:
        yield catalog
    finally:
        await catalog.close()


async def test_more_connects_than_zookeeper_allows_from_threads_and_tasks(zookeeper, chroot):
    def connect(_):
        start.wait(PATIENCE)
        return hypercell.connect(hyperspace=zookeeper + chroot)

    start = threading.Barrier(MAX_CONNECTIONS + 1)
    with ThreadPoolExecutor(start.parties) as pool:
        blocking = [*pool.map(connect, range(start.parties))]
    others = await asyncio.gather(*(hypercell.connect_async(hyperspace=zookeeper + chroot) for _ in blocking))
    catalogs = [db._connection.client().cluster.catalog for db in others]
    (kazoo,) = {catalog._kazoo for catalog in catalogs}
    for db in blocking:
        db.close()
    for db in others[1:]:
        await db.close()
    await catalogs[0].sync()
    await others[0].close()
    await until(lambda: not kazoo.connected)


async def test_the_error_names_zookeepers_limit(zookeeper):
    async def refusal():
        """A connection that another test left may end, and so make room, at any time."""
        with contextlib.suppress(TypeError, OSError):  # as `hello` fails once the server hangs up
            for _ in range(MAX_CONNECTIONS + 1):
                held.enter_context(RawClient(zookeeper)).hello(600_000)
        try:
            await (await Connection.open(zookeeper, PATIENCE, 0.3)).close()
        except HypercellError as error:
            return "maxClientCnxns connections from this machine (60 by default)" in error.cause

    with contextlib.ExitStack() as held:
        await until(refusal)
    async with shared(zookeeper) as catalog:
        assert "maxClientCnxns" not in catalog._session.translate(TimeoutError()).cause


def test_a_forked_child_gets_its_own_connection_and_leaves_its_parents_alone(cluster, namespace):
    subprocess.run([sys.executable, "-c", FORKING, cluster.hyperspace, namespace], check=True, timeout=120)


async def test_identities_and_groups_are_kept_apart(tmp_path):
    def kazoo_for(credentials, group=""):
        opened.append(Connection(address, PATIENCE, credentials, group))
        return opened[-1]._kazoo

    certs, foreign, opened = Certs(tmp_path / "ours"), Certs(tmp_path / "theirs"), []
    with socket.create_server(("127.0.0.1", 0)) as silent:  # so every link is still connecting
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        ca = certs.folder / "ca.pem"
        assert kazoo_for(certs["ann"]) is kazoo_for(certs["ann"])
        assert kazoo_for(PasswordCredentials("a", "1", ca)) is kazoo_for(PasswordCredentials("b", "2", ca))
        for credentials in (None, certs["bob"], certs.service, foreign["ann"]):
            kazoo_for(credentials)
        (certs.folder / "ann.pem").unlink()  # so that it is issued again
        for group in ("", "/dir", None, None):
            kazoo_for(certs["ann"], group)
        assert len({each._kazoo for each in opened}) == len(opened) - 2
    await asyncio.gather(*(each.close() for each in opened))


async def test_each_user_has_its_own_watches_and_a_closed_one_is_freed(hosts, zk):
    async with shared(hosts) as staying:
        changed, unwanted = asyncio.Event(), asyncio.Event()
        async with shared(hosts) as leaving:
            assert leaving._kazoo is staying._kazoo
            await leaving.children("", unwanted.set)
            await staying.children("", changed.set)  # kazoo has the first watch by the time that this is answered
        gone = weakref.ref(leaving._session)
        del leaving
        await until(lambda: gc.collect() is None or gone() is None)
        await staying.commit([Create("/a")])
        await changed.wait()
        assert not unwanted.is_set()


async def test_a_connect_fails_if_the_shared_server_has_gone_silent_or_away(coordinator, chroot, zk, monkeypatch):
    monkeypatch.setattr(session, "CLOSE_SECONDS", 0)
    async with Proxy(coordinator) as proxy, shared(proxy.address + chroot) as first:
        proxy.fall_silent()
        proxy.refusing = True
        for _ in ("silent", "away"):
            with fails_with(Code.CONNECT_ERROR_HYPERSPACE, "no answer"):
                async with shared(proxy.address + chroot, wait=0.1):
                    pass
            proxy.cut()
            await until(lambda: not first._session.link.is_connected)
        proxy.mend()
        assert await first.children("") == []


async def test_many_users_with_many_calls_never_block_on_kazoos_thread(hosts, zk):
    async with contextlib.AsyncExitStack() as held:
        users = [await held.enter_async_context(shared(hosts)) for _ in range(8)]
        kazoo, resume = users[0]._kazoo, threading.Event()
        held.callback(resume.set)
        select = kazoo.handler.select
        kazoo.handler.select = lambda *arguments: resume.wait() and select(*arguments)
        calls = asyncio.gather(*(user.children("") for user in users for _ in range(session.MAX_CALLS_AT_ONCE)))
        await until(lambda: len(kazoo._queue) >= 7 * session.MAX_CALLS_AT_ONCE)
        resume.set()
        assert not any(await calls)
