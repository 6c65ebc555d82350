"""Two certificates of one name share a gateway's handles, and an unused one leaves nothing behind."""

import contextlib
from types import SimpleNamespace

import pytest
import uvloop

from hypercell.catalog.records import MemberRecord
from hypercell.client.client import Client
from hypercell.model.errors import Code
from hypercell.rpc.credentials import stamped
from hypercell.runtime.clock import Clock
from hypercell.runtime.settings import Settings
from hypercell_cqlbroker.gateway import Gateway
from hypercell_idl.access import Right
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.api import mutators, namespaces
from hypercell_thriftbroker.broker import Broker
from hypercell_thriftbroker.memory import Memory
from tests.security.test_revocation import REVOKED, command, fails_as_revoked, issue
from tests.support.secure import thrift
from tests.support.thrift import Entry, encoded, fails, stored
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.long

NAME = "renewer"
SPEC = idl.MutateSpec("app", 3_600_000, 0)


@pytest.fixture(autouse=True)
def granted(secure):
    async def grant(right):
        async with secure.native() as service:
            await service.set_right(NAME, "/a", right)

    uvloop.run(grant(Right.ADMIN))
    yield
    uvloop.run(grant(None))


@pytest.fixture
def closed(monkeypatch):
    """The users whose clients have been closed."""
    users, close = [], Client.close

    async def note(client):
        await close(client)
        users.append(client.cluster.catalog.credentials.user)

    monkeypatch.setattr(Client, "close", note)
    return users


def cell(row, value=b"v"):
    return encoded("", [Entry(row, b"c", b"", value)])


def test_handles_are_shared_until_a_certificate_is_revoked(secure):
    def connect(credentials):
        return stack.enter_context(thrift(secure.address("thriftbroker"), secure.certs.context(credentials)))

    def contents():
        return {each.row: each.value for each in stored(new, ns, "renewed")}

    with contextlib.ExitStack() as stack:
        old, new = connect(leaked := issue(secure, NAME, "first")), connect(issue(secure, NAME, "second"))
        ns = old.namespace_open("/a")
        new.hql_query(ns, "CREATE TABLE renewed (c MAX_VERSIONS 1)")
        stack.callback(new.table_drop, ns, "renewed", False)
        olds, news = (client.mutator_open(ns, "renewed", 0, 0) for client in (old, new))
        for client, mutator, row in [(new, olds, b"a"), (old, news, b"b")]:
            client.mutator_set_cells(mutator, cell(row))
            client.mutator_flush(mutator)
        for client, value in [(old, b"1"), (new, b"2"), (old, b"3")]:
            client.offer_cells(ns, "renewed", SPEC, cell(b"c", value))
        new.shared_mutator_refresh(ns, "renewed", SPEC)
        assert contents() == {b"a": b"v", b"b": b"v", b"c": b"3"}

        old.offer_cells(ns, "renewed", SPEC, cell(b"refused"))
        old.mutator_set_cells(olds, cell(b"refused"))
        new.mutator_set_cells(news, cell(b"d"))
        scanner = new.scanner_open(ns, "renewed", idl.ScanSpec())
        command(secure, "revoke-cert", leaked.path)
        eventually(lambda: fails_as_revoked(old.status))
        for call, handle in [(old.scanner_get_cells, scanner), (old.mutator_close, news), (old.namespace_close, ns)]:
            assert fails_as_revoked(lambda call=call, handle=handle: call(handle))
        with fails(Code.ACCESS_DENIED, REVOKED):
            new.mutator_flush(olds)
        assert new.scanner_get_cells(scanner)
        new.mutator_close(news)
        new.offer_cells(ns, "renewed", SPEC, cell(b"e"))
        new.shared_mutator_refresh(ns, "renewed", SPEC)
        assert [*contents()] == [b"a", b"b", b"c", b"d", b"e"]


class Transport:
    def abort(self):
        pass


async def test_the_broker_closes_a_certificates_client_once_no_connection_or_handle_needs_it(secure, closed):
    users, transports = [stamped(NAME, f"#{serial}@1") for serial in range(4)], [Transport() for _ in range(4)]
    async with secure.native() as client:
        broker = Broker(client, "", Clock(), Memory.of())
        first = broker.join("host", users[0], transports[0])
        ns = await namespaces.open_namespace(first, b"/a")
        second = broker.join("host", users[1], transports[1])
        mutator = await mutators.open_mutator(second, ns, b"t", 0, 0)
        broker.leave(second, transports[1])
        third = broker.join("host", users[2], transports[2])
        broker.leave(first, transports[0])
        fourth = broker.join("host", users[3], transports[3])
        await until(lambda: closed)
        await mutators.close(fourth, mutator)
        assert closed == [users[0]]
        broker.leave(third, transports[2])
        broker.leave(fourth, transports[3])
        await broker.close()
    assert sorted(filter(None, closed)) == users


class Peer:
    def __init__(self, gateway, user, has_requests=False):
        self.conversation = SimpleNamespace(principal=gateway.principal(user), events=())
        self.transport, self.has_requests = Transport(), has_requests
        gateway.connections.add(self)


async def test_the_cql_gateway_closes_a_certificates_client_once_no_connection_or_write_needs_it(secure, closed):
    gone, writing, connected, latest = (stamped(NAME, f"#{serial}@1") for serial in range(4))
    async with secure.native() as client:
        gateway = Gateway(client, "0" * 32, MemberRecord("unlisted", "127.0.0.1:1"), Settings(), Clock())
        peers = [Peer(gateway, user, user == writing) for user in (gone, writing, stamped("reader", "#1@1"))]
        Peer(gateway, connected)
        for peer in peers:
            gateway.leave(peer)
        Peer(gateway, latest)
        await until(lambda: closed)
        assert closed == [gone]
        await gateway.close()
