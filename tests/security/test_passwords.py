"""Passwords at every port of a cluster of real processes."""

import asyncio
import base64
import concurrent.futures
import contextlib
import http.client
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import uvloop
from cassandra import AuthenticationFailed, Unauthorized
from cassandra.cluster import NoHostAvailable

import hypercell
from hypercell.catalog.connection import Connection
from hypercell.cql import errors
from hypercell.model.errors import Code
from hypercell.rpc import paced
from hypercell.rpc.channel import Channel
from hypercell.rpc.credentials import PasswordCredentials
from hypercell.rpc.server import RpcServer
from hypercell.runtime.clock import Clock
from hypercell.runtime.settings import Settings
from hypercell.service.client_port import ClientPort
from hypercell.service.options import ServiceOptions
from hypercell_cqlbroker.service import GatewayOptions
from hypercell_cqlbroker.service import serve as serve_cql
from hypercell_idl.access import Right
from hypercell_idl.member import ListNodes
from hypercell_thriftbroker.broker import Broker
from hypercell_thriftbroker.connection import Connection as ThriftConnection
from hypercell_thriftbroker.memory import Memory
from tests.security.test_ports import GREETINGS, is_answered
from tests.support import cql_wire as wire
from tests.support.cluster import HSH, HYPERCELL, PATIENCE
from tests.support.local import values
from tests.support.netns import Network, obstacle
from tests.support.roles import cheap_hash, create_user, logged_in, password_of
from tests.support.secure import Certs, SecureWire, denied, native, thrift
from tests.support.thrift import fails
from tests.support.waiting import until

pytestmark = pytest.mark.long

WRONG = "the name or the password is wrong"


def credentials(secure, name, password=None):
    return PasswordCredentials(name, password or password_of(name), secure.certs.folder / "ca.pem")


def browser(secure):
    return contextlib.closing(http.client.HTTPSConnection(secure.address("monitor"), context=secure.certs.context()))


def get(connection, route, name=None, password=None):
    token = base64.b64encode(f"{name}:{password or password_of(name)}".encode()).decode()
    connection.request("GET", route, headers={"Authorization": f"Basic {token}"} if name else {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def run(*command, input="", **environment):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, "env": os.environ | environment}
    return subprocess.run([*map(str, command)], input=input, **options)


async def until_thrift_takes_passwords(secure):
    """The broker learns of the first role through a watch, and until then hangs up on a peer with no certificate."""
    await until(lambda: is_answered(secure.address("thriftbroker"), secure.certs.context(), GREETINGS["thriftbroker"]))


async def test_a_wrong_password_is_refused_at_every_port(secure, root):
    create_user(root, "ann", "SELECT ON KEYSPACE sales")
    await until_thrift_takes_passwords(secure)
    for name, password in [("ann", "guess"), ("reader", "guess")]:  # the second has a certificate, and no password
        with pytest.raises(NoHostAvailable) as caught, logged_in(secure, name, password):
            pass
        (error,) = caught.value.errors.values()
        assert (type(error), WRONG in str(error)) == (AuthenticationFailed, True)
        for role in ("master", "rangeserver"):
            channel = Channel(secure.address(role), credentials(secure, name, password))
            with contextlib.closing(channel), denied(WRONG):
                await channel.call(ListNodes("/names"), PATIENCE)
        with thrift(secure.address("thriftbroker"), secure.certs.context()) as client:
            with fails(Code.ACCESS_DENIED, f"user={name}: {WRONG}"):
                client.login(name, password)
            with fails(Code.ACCESS_DENIED, "call login first"):
                client.namespace_open("/a")
        with browser(secure) as connection:
            assert get(connection, "/", name, password) == (401, WRONG + "\n")
    with denied(WRONG):
        hypercell.connect(dir=secure.dir, user="ann", password="guess")


def test_guessing_is_slowed_down(secure, root):
    create_user(root, "target", "SELECT ON KEYSPACE sales")
    with browser(secure) as connection:
        statuses = (get(connection, "/healthz", "target", f"guess {n}")[0] for n in range(25))
        assert len([*itertools.takewhile(lambda status: status == 401, statuses)]) in range(10, 25)


def test_a_large_message_before_a_login_ends_the_connection(secure, root):
    create_user(root, "ann")
    size = 2**20
    for role, start in [
        *((role, size.to_bytes(4)) for role in ("master", "rangeserver", "thriftbroker")),
        ("hyperspace", (size // 2).to_bytes(4)),
        ("cqlbroker", wire.HEADER.pack(4, 0, 0, wire.STARTUP, size)),
    ]:
        assert not is_answered(secure.address(role), secure.certs.context(), start + bytes(size // 8))


async def test_a_connection_that_does_not_log_in_is_closed(secure, root, monkeypatch):
    create_user(root, "ann", "SELECT ON KEYSPACE sales")
    timed, expect_login = [], paced.PacedProtocol.expect_login
    monkeypatch.setattr(paced.PacedProtocol, "expect_login", lambda *call: timed.append(call) or expect_login(*call))
    loop, service, password = asyncio.get_running_loop(), secure.certs.service, password_of("ann")

    async def check_login(call, host):
        return "ann"

    async with contextlib.AsyncExitStack() as stack:
        rpc = RpcServer({ListNodes: None}, service, lambda user: {ListNodes: lambda call: []}, check_login=check_login)
        await rpc.listen("127.0.0.1:0")
        stack.push_async_callback(rpc.close)
        broker = Broker(await stack.enter_async_context(secure.native()), "", Clock(), Memory.of(2**28))
        stack.push_async_callback(broker.close)
        await broker.grants.reload()
        listener = await loop.create_server(lambda: ThriftConnection(broker), "127.0.0.1", 0)
        stack.callback(listener.close)
        thrift_address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        options = GatewayOptions(
            "gateway", "127.0.0.1:0", Settings(), hyperspace=secure.hyperspace, credentials=service
        )
        cql_address = await stack.enter_async_context(serve_cql(options))

        channel = stack.enter_context(contextlib.closing(Channel(rpc.address, credentials(secure, "ann"))))
        await channel.call(ListNodes("/"), PATIENCE)
        logged_in_to_rpc = {*rpc.connections}
        cql = await stack.enter_async_context(wire.connected(cql_address, start=False))
        await cql.ask(cql.startup())
        await cql.ask((wire.AUTH_RESPONSE, wire.value(b"\0ann\0" + password.encode())))
        client = stack.enter_context(thrift(thrift_address, None))
        await asyncio.to_thread(client.login, "ann", password)

        # Only now is the time short, however long the logins took. Their timers start again, and so expire first.
        monkeypatch.setattr(paced, "LOGIN_SECONDS", 0.5)
        for call in timed:
            expect_login(*call)

        async def is_closed(address, context):
            with contextlib.closing(await asyncio.to_thread(SecureWire, address, context)) as silent:
                return await asyncio.to_thread(silent.read, 1) == b""

        ports = (rpc.address, secure.certs.context()), (cql_address, secure.certs.context()), (thrift_address, None)
        assert await asyncio.gather(*itertools.starmap(is_closed, ports)) == [True] * 3
        assert logged_in_to_rpc <= {*rpc.connections}
        assert (await cql.ask(cql.query("SELECT * FROM sales.t"))).error is None
        assert await asyncio.to_thread(client.namespace_exists, "/sales")


async def test_nothing_is_served_before_a_login(secure, root):
    create_user(root, "ann", "SELECT ON KEYSPACE sales")
    anonymous = secure.certs.context()
    for role in ("dfsbroker", "master", "rangeserver"):
        assert not is_answered(secure.address(role), anonymous, GREETINGS[role])
    for role in ("hyperspace", "dfsbroker", "master", "rangeserver", "monitor"):
        assert not is_answered(secure.address(role), None, GREETINGS[role])
    with browser(secure) as connection:
        assert {get(connection, route)[0] for route in ("/", "/metrics", "/healthz", "/static/x", "/absent")} == {401}
    async with wire.connected(secure.cql_address, start=False) as client:
        assert b"PasswordAuthenticator" in (await client.ask(client.startup())).body
        select = "SELECT * FROM system.local"
        for request in (client.query(select), client.prepare(select), client.register("STATUS_CHANGE")):
            assert (await client.ask(request)).error is errors.ProtocolError
        for token in (None, b"", b"ann", b"\0ann", b"root\0ann\0" + password_of("ann").encode()):
            assert (await client.ask((wire.AUTH_RESPONSE, wire.value(token)))).error is errors.BadCredentials
        right = wire.AUTH_RESPONSE, wire.value(b"\0ann\0" + password_of("ann").encode())
        assert [(await client.ask(right)).error for _ in range(2)] == [None, errors.ProtocolError]
    async with native(secure.hyperspace, credentials(secure, "ann")) as client:
        direct = Connection.read  # past the servers, to hyperspace itself
        for node in ("/roles", "/rights", "/names/a"):
            with denied("keeps that for services"):
                await direct(client.cluster.catalog, node)


@pytest.mark.parametrize(
    ("change", "cause", "status"),
    [
        ("REVOKE staff FROM ann", "ann has no", 403),
        ("DROP ROLE staff", "ann has no", 403),
        ("ALTER ROLE ann WITH LOGIN = false", "may not log in", 401),
        (f"ALTER ROLE ann WITH HASHED PASSWORD = '{cheap_hash('new')}'", "log in again", 401),
        ("DROP ROLE ann; CREATE ROLE ann WITH LOGIN = true AND SUPERUSER = true", "log in again", 401),
    ],
    ids=["revoked", "dropped", "no login", "new password", "another of that name"],
)
async def test_a_role_opens_its_own_keyspace_at_every_port_until_it_is_taken_away(secure, root, change, cause, status):
    root.execute("CREATE ROLE staff")
    root.execute("GRANT SELECT, MODIFY ON KEYSPACE sales TO staff")
    async with secure.native() as service:
        await service.set_right("staff", "/a", Right.ADMIN)
    create_user(root, "ann", "staff")
    await until_thrift_takes_passwords(secure)
    async with contextlib.AsyncExitStack() as stack:
        cql = stack.enter_context(logged_in(secure, "ann", ssl_context=secure.certs.context()))
        broker = stack.enter_context(thrift(secure.address("thriftbroker"), secure.certs.context()))
        dashboard = stack.enter_context(browser(secure))
        client = await stack.enter_async_context(native(secure.hyperspace, credentials(secure, "ann")))
        broker.login("ann", password_of("ann"))
        top, table = broker.namespace_open("/"), await client.table("/a/t")
        select, insert = (
            cql.prepare("SELECT * FROM sales.t WHERE p = ?"),
            cql.prepare("INSERT INTO sales.t (p) VALUES (?)"),
        )

        cql.execute(insert, [1])
        assert cql.execute(select, [1]).all() == [(1,)]
        assert broker.get_cell(top, "a/t", "r", "c") == b"in /a"
        assert (b"r", b"in /a") in await values(table)
        await client.create_namespace("/a/anns")
        await client.drop_namespace("/a/anns")
        assert get(dashboard, "/table?name=/sales/t", "ann")[0] == 200

        with pytest.raises(Unauthorized, match="no read right on the namespace /wages"):
            cql.execute("SELECT * FROM wages.t")
        with fails(Code.ACCESS_DENIED, "no read right on the namespace /wages"):
            broker.table_exists(top, "wages/t")
        with denied("no admin right on the namespace /wages"):
            await client.drop_table("/wages/t")
        with denied("no read right on /wages"):
            await client.listing("/wages")
        assert get(dashboard, "/table?name=/wages/t", "ann")[0] == 404

        for text in change.split(";"):
            root.execute(text)
        for statement, arguments in [(select, [1]), (insert, [2]), ("SELECT * FROM sales.t", None)]:
            with pytest.raises(Unauthorized, match=cause):
                cql.execute(statement, arguments)
        with fails(Code.ACCESS_DENIED, cause):
            broker.get_cell(top, "a/t", "r", "c")
        with denied(cause):
            await values(table)
        with denied(cause):
            await client.create_namespace("/a/anns")
        assert get(dashboard, "/table?name=/sales/t", "ann")[0] == status


def test_a_user_changes_its_own_password_with_no_right_at_all(secure, root):
    create_user(root, "ann")
    with logged_in(secure, "ann", protocol_version=4, schema_metadata_enabled=True) as ann:
        assert {name for name in ann.cluster.metadata.keyspaces if not name.startswith("system")} == set()
        ann.execute(f"ALTER USER 'ann' WITH HASHED PASSWORD '{cheap_hash('new')}'")
    with pytest.raises(NoHostAvailable, match=WRONG), logged_in(secure, "ann"):
        pass
    with logged_in(secure, "ann", "new") as ann:
        assert [row.role for row in ann.execute("LIST ROLES")] == ["ann"]


async def test_a_certificate_has_the_rights_of_its_role_and_is_shut_out_with_it(secure, root):
    root.execute("CREATE ROLE cy WITH LOGIN = true")
    root.execute("CREATE ROLE staff")
    root.execute("GRANT SELECT ON KEYSPACE sales TO staff")
    root.execute("GRANT staff TO cy")
    async with secure.native("cy") as client:
        assert await client.table_exists("/sales/t")
        root.execute("ALTER ROLE cy WITH LOGIN = false")
        with denied("cy may not log in"):
            await client.table_exists("/sales/t")
        root.execute("ALTER ROLE cy WITH LOGIN = true")
        assert "no longer a member of staff" in run(HYPERCELL, "revoke", "--dir", secure.dir, "cy", "--all").stdout
        with denied("cy has no right"):
            await client.table_exists("/sales/t")


def test_the_first_administrator_and_the_command_line_tools(secure, root, tmp_path):
    made = run(HYPERCELL, "password", "--dir", secure.dir, "--superuser", "boss", input="öpen up\n")
    assert (made.stdout, made.stderr) == ("created the superuser boss\n", "")
    (file := tmp_path / "password").write_bytes("\ufefföpen up\r\n".encode())
    remote = "--hyperspace", secure.hyperspace, "--ca", secure.certs.folder / "ca.pem"
    shell = run(HSH, *remote, "--user", "boss", "--password-file", file, "--namespace", "a", "-e", "SELECT c FROM t")
    assert "in /a" in shell.stdout, shell.stderr
    (rc := tmp_path / "credentials").write_text("[plain_text_auth]\nusername = boss\npassword = öpen up\n")
    rc.chmod(0o600)
    cqlsh = Path(sys.executable).with_name("cqlsh"), "127.0.0.1", secure.cql_port, "--credentials", rc
    listed = run(*cqlsh, "-e", "LIST ROLES OF boss; LIST ALL OF reader", HOME=str(tmp_path))
    assert ("boss |  True |  True" in listed.stdout, "<keyspace a>" in listed.stdout) == (True, True), listed
    refused = run(HYPERCELL, "rights", "--dir", secure.dir, "--user", "boss", "--password", "öpen up")
    assert ("others could see it" in refused.stderr, "open up" in refused.stderr.replace("ö", "o")) == (True, False)


def test_hsh_and_python_speak_cql_after_a_login(secure, root):
    create_user(root, "ann", "SELECT, MODIFY ON KEYSPACE sales")
    batch = "BEGIN BATCH INSERT INTO t (p) VALUES (1); DELETE FROM t WHERE p = 2; APPLY BATCH"
    script = f"USE sales; {batch}; SELECT p FROM t; LIST USERS; SELECT p FROM wages.t;"
    shell = run(HSH, "--dir", secure.dir, "--user", "ann", input=script, HYPERCELL_PASSWORD=password_of("ann"))
    *rows, refusal = shell.stdout.splitlines()
    assert (rows, "ann has no read right" in refusal) == (["1", "ann\tfalse\tALL"], True), shell
    with logged_in(secure, "ann") as driver:
        assert {row.username for row in driver.execute("SELECT username FROM system_views.clients")} == {"ann"}
    with hypercell.connect(dir=secure.dir, namespace="sales", user="ann", password=password_of("ann")) as db:
        db.cql(batch)
        assert db.cql("SELECT p FROM t WHERE p = ?", [1]).all() == [(1,)]
        assert db.cql("SELECT role, salted_hash FROM system_auth.roles").all() == [("ann", None)]
        assert "wages" not in {name for (name,) in db.cql("SELECT keyspace_name FROM system_schema.keyspaces")}
        db.cql(f"ALTER ROLE ann WITH HASHED PASSWORD = '{cheap_hash('new')}'")
        with pytest.raises(errors.Unauthorized, match="log in again"):
            db.cql("SELECT p FROM t WHERE p = ?", [1])


def test_an_incomplete_login_never_falls_back_on_the_services_certificate(secure, root, cluster, monkeypatch):
    create_user(root, "ann", "SELECT ON KEYSPACE sales")
    for where, login, cause in [
        ({"dir": secure.dir}, {"user": "ann"}, "no password for ann"),
        ({"dir": secure.dir}, {"password": "p"}, "needs a name"),
        ({"dir": secure.dir}, {"user": "ann", "password": "p", "cert": secure.certs["root"].path}, "either"),
        ({"hyperspace": secure.hyperspace}, {"user": "ann", "password": "p"}, "only under TLS"),
        ({"dir": cluster.dir}, {"user": "ann", "password": "p"}, "takes no password"),
        (
            {"hyperspace": cluster.hyperspace, "ca": secure.certs.folder / "ca.pem"},
            {"user": "ann", "password": "p"},
            "takes no password",
        ),
    ]:
        with denied(cause, Code.BAD_CONFIGURATION):
            hypercell.connect(**where, **login)
    monkeypatch.setenv("HYPERCELL_USER", "ann")
    monkeypatch.setenv("HYPERCELL_PASSWORD", password_of("ann"))
    with hypercell.connect(dir=secure.dir) as db, denied("ann has no admin right"):
        db.execute("CREATE NAMESPACE anns")


async def test_a_port_takes_only_certificates_again_once_the_last_role_is_dropped(secure, root):
    create_user(root, "ann")
    ports = [
        (secure.address(role), secure.certs.context(), GREETINGS[role])
        for role in ("hyperspace", "monitor", "thriftbroker", "cqlbroker")
    ]
    await until(lambda: all(is_answered(*port) for port in ports))
    root.execute("DROP ROLE ann")
    await until(lambda: not any(is_answered(*port) for port in ports))
    with denied("the cluster has no role yet"):
        hypercell.connect(dir=secure.dir, user="ann", password="p")


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
def test_a_gateway_does_without_tls_only_on_loopback(tmp_path):
    certs = Certs(tmp_path)

    class Greeter(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"hello")

    async def answered(host):
        options = ServiceOptions("gateway", "0.0.0.0:9042", Settings(), credentials=certs.service)
        with contextlib.closing(await ClientPort.open("cqlbroker", options, False, Greeter)) as port:
            await port.start()
            port._control.close()
            return [
                await asyncio.to_thread(is_answered, f"{address}:9042", context, GREETINGS["cqlbroker"])
                for address in ("127.0.0.1", host.address)
                for context in (None, certs.context())
            ]

    with (
        Network("host") as network,
        concurrent.futures.ThreadPoolExecutor(1, initializer=network["host"].move_in) as inside,
    ):
        assert inside.submit(uvloop.run, answered(network["host"])).result() == [True, True, False, True]
