"""TLS and ACLs towards a real ZooKeeper, set up as docs/security.md says."""

import pytest
import uvloop

from hypercell.catalog.connection import Connection, Create, Delete
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.credentials import PasswordCredentials
from hypercell.supervisor.ports import reserve
from hypercell_idl.access import Right
from hypercell_idl.roles import AlterRole
from tests.support.cluster import RealCluster
from tests.support.local import put, schema_of, values
from tests.support.roles import cheap_hash
from tests.support.secure import Certs, denied, native
from tests.support.waiting import until
from tests.support.zookeeper import ZooKeeper, tls_settings

pytestmark = pytest.mark.long


@pytest.fixture
def certs(tmp_path):
    return Certs(tmp_path / "elsewhere")


@pytest.fixture
def ports(certs):
    """The plain and the secure port of one server."""
    with reserve() as secure, ZooKeeper(**tls_settings(secure, certs)) as server:
        yield server.hosts, secure


async def all_nodes(catalog, parent=""):
    children = [f"{parent}/{name}" for name in await catalog.children(parent)]
    return [parent, *[node for child in children for node in await all_nodes(catalog, child)]]


async def has_one_log(catalog):
    return len(await catalog.children("/logs")) == 1


def test_turning_tls_on_locks_the_catalog(ports, certs, tmp_path):
    plain, secure = ports

    async def fill():
        async with native(plain, None) as client:
            await client.create_namespace("/a")
            await client.create_table("/a/t", schema_of(c={}))
            await put(await client.table("/a/t"), (b"old", b"c", b"", b"v"))
            await client.set_right("alice", "/a", Right.ADMIN)

    async def check():
        async with native(secure, certs["alice"]) as alice:
            await alice.create_table("/a/new", schema_of(c={}))
            assert await values(await alice.table("/a/t")) == [(b"old", b"v")]
        async with native(secure, certs.service) as service:
            await until(lambda: has_one_log(service._catalog))  # or the first run's may go once it is listed
            hidden = [node for node in await all_nodes(service._catalog) if not node.startswith(("/masters", "/serv"))]
        assert len(hidden) > 20
        for hosts, credentials, code in [
            (secure, certs["alice"], Code.ACCESS_DENIED),
            (plain, None, Code.BAD_CONFIGURATION),
        ]:
            catalog = await Connection.open(hosts, 10, 60, credentials)
            (server,) = await catalog.children("/servers")
            for node in hidden:
                try:
                    found = await catalog.read(node)
                except HypercellError as error:
                    found = error.code
                is_published = found is None and node.startswith("/edits/")  # since it was listed, and so is gone
                assert found == code or is_published, node
            for change in (Create("/servers/rs9-0000000000"), Delete(f"/servers/{server}"), Delete("/rights")):
                with denied(code=code):
                    await catalog.commit([change])
            await catalog.close()
        async with native(secure, certs.service) as service:
            await service.cluster.call_master(AlterRole("alice", cheap_hash("phrase")))
        async with native(secure, PasswordCredentials("alice", "phrase", certs.folder / "ca.pem")) as alice:
            assert await values(await alice.table("/a/t")) == [(b"old", b"v")]
            with denied("keeps that for services"):
                await Connection.read(alice.cluster.catalog, "/roles")
        with denied("demands a certificate"):
            await Connection.open(secure, 10, 60)
        with denied("runs without TLS", Code.BAD_CONFIGURATION):
            await Connection.open(plain, 10, 60, certs.service)
        with denied("is not a service of the cluster"):
            await Connection.open(secure, 10, 60, Certs(tmp_path / "foreign").service)

    with RealCluster(tmp_path / "db", "--monitor-port", "0", "--zookeeper", plain):
        uvloop.run(fill())
    (tmp_path / "db/certs").symlink_to(certs.folder)
    with RealCluster(tmp_path / "db", "--monitor-port", "0", "--zookeeper", secure):
        uvloop.run(check())
