"""Who gets in at each port, and whom a client takes for a service."""

import contextlib
import ssl

import pytest

from hypercell.catalog import records
from hypercell.catalog.connection import Connection, Create, Delete
from hypercell.model.errors import Code
from hypercell.rpc.channel import Channel
from hypercell.rpc.credentials import Credentials
from hypercell.rpc.kernels.message import frame
from hypercell.rpc.server import RpcServer
from hypercell.storage.dfs import DfsClient
from hypercell_hyperspace.protocol import buffer
from hypercell_idl import dfsbroker, master, rangeserver
from hypercell_idl.member import ActFor, ReloadRights
from tests.support.cluster import hypercell
from tests.support.cql_wire import HEADER, OPTIONS
from tests.support.secure import Certs, SecureWire, denied
from tests.support.thrift import framed, message

# Something that each port answers.
GREETINGS = {
    "hyperspace": buffer(bytes(12) + (1000).to_bytes(4) + bytes(8) + buffer(bytes(16))),
    "dfsbroker": frame((1, dfsbroker.Describe())),
    "master": frame((1, master.GetStatus())),
    "rangeserver": frame((1, rangeserver.SyncLog(""))),
    "monitor": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "thriftbroker": framed(message("status")),
    "cqlbroker": HEADER.pack(4, 0, 0, OPTIONS, 0),
}


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    return Certs(tmp_path_factory.mktemp("foreign"))


def is_answered(address, context, greeting):
    with contextlib.suppress(ssl.SSLError, ConnectionError), contextlib.closing(SecureWire(address, context)) as wire:
        wire.write(greeting)
        return wire.read(1) not in (b"", b"\x15")  # a TLS alert starts so
    return False


@pytest.mark.parametrize("role", GREETINGS)
def test_a_port_answers_only_a_certificate_of_its_ca(secure, foreign, role):
    certs = secure.certs
    comers = {
        "plain": None,
        "no certificate": certs.context(),
        "foreign": certs.context(foreign.service),
        "user": certs.context(certs["root"]),
        "service": certs.context(certs.service),
    }
    answered = [who for who, context in comers.items() if is_answered(secure.address(role), context, GREETINGS[role])]
    assert answered == (["service"] if role == "dfsbroker" else ["user", "service"])


async def test_a_failed_handshake_is_explained_and_not_retried(secure, foreign):
    with denied("demands a certificate; give one with --cert"):
        await Connection.open(secure.hyperspace, 10, 600)
    with denied("is not a service of the cluster"):
        await Connection.open(secure.hyperspace, 10, 600, foreign["root"])
    with denied("is not a service of the cluster"):
        await DfsClient.connect(secure.address("dfsbroker"), 600, credentials=foreign.service)
    with denied("storage is for services only"):
        await DfsClient.connect(secure.address("dfsbroker"), 600, credentials=secure.certs["root"])


async def test_a_certificate_for_a_cluster_without_tls_is_explained(cluster, foreign):
    with denied("runs without TLS, and takes no certificate", Code.BAD_CONFIGURATION):
        await Connection.open(cluster.hyperspace, 10, 600, foreign["root"])


async def test_a_user_does_not_pass_for_a_server(foreign):
    for shown, outcome in [(foreign["root"], denied("is not a service")), (foreign.service, contextlib.nullcontext())]:
        server = RpcServer({ReloadRights: lambda call: None}, shown)
        await server.listen("127.0.0.1:0")
        with contextlib.closing(Channel(server.address, foreign.service)) as channel, outcome:
            await channel.call(ReloadRights(), 60)
        await server.close()


async def test_not_even_an_admin_makes_the_calls_of_services(secure):
    calls = [
        rangeserver.Stop(),
        rangeserver.Reconcile({}, rangeserver.ClusterTime(1, True, 0)),
        rangeserver.TakeLoad(),
        ReloadRights(),
        ActFor("owner"),
    ]
    for credentials in (secure.certs["root"], secure.certs.service.acting_for("root")):
        with contextlib.closing(Channel(secure.address("rangeserver"), credentials)) as channel:
            for call in calls:
                with denied("is for services only"):
                    await channel.call(call, 60)


async def test_hyperspace_shows_a_user_only_where_the_services_are(secure):
    catalog = await Connection.open(secure.hyperspace, 10, 60, secure.certs["root"])
    try:
        (server,) = await catalog.children(records.SERVERS)
        assert (await catalog.get(f"{records.SERVERS}/{server}", records.MemberRecord)).record.name == "rs1"
        for node in ["", "/rights", records.TABLES, "/names/a", "/names/a/t", "/names/a/absent", "/names/x/y"]:
            for look in (catalog.read, catalog.children, catalog.get_acl):
                with denied("keeps that for services"):
                    await look(node)
        for change in [Create("/servers/rs9-0000000000"), Delete(f"/servers/{server}"), Delete("/rights")]:
            with denied("keeps that for services"):
                await catalog.commit([change])
    finally:
        await catalog.close()


def test_a_service_refuses_a_users_certificate_and_an_open_port_without_one(foreign, tmp_path):
    serve = ["serve", "hyperspace", "--dir", tmp_path]
    assert "a service needs hypercell-service.pem" in hypercell(*serve, "--cert", foreign["root"].path).stderr
    assert "turn TLS on with --cert, or add --insecure" in hypercell(*serve, "--listen", "192.0.2.1:1").stderr


def test_a_bad_file_of_credentials_is_named(foreign, tmp_path):
    key, own, authority = foreign["root"].path.read_text().replace("-----BEGIN", "\0-----BEGIN").split("\0")[1:]
    stranger = Certs(tmp_path / "stranger").authority.certificate_pem.decode()
    path = tmp_path / "mine.pem"
    with denied("No such file", Code.BAD_CONFIGURATION):
        Credentials(path)
    for content, cause in [
        ("rubbish", "holds no certificate"),
        (key + own, "the certificate of the CA"),
        (key + own + stranger, "the certificate of the CA"),
        (own + authority, "lacks the private key"),
    ]:
        path.write_text(content)
        with denied(cause, Code.BAD_CONFIGURATION):
            Credentials(path)
    path.write_bytes(foreign.authority.issue("late", days=0))
    with denied("expired at"):
        Credentials(path)
