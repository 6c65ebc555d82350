"""Leaked certificates, shut out as docs/security.md says."""

import contextlib
import itertools
import random
import subprocess

import pytest
import uvloop

from hypercell.access.policy import Policy
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all
from hypercell.backup.take import take_backup
from hypercell.cli import _parser
from hypercell.cli.certs import make_certs
from hypercell.cli.revocation import list_revoked, revoke_cert
from hypercell.client.roles import read_policy
from hypercell.cluster_dir.state import read_state
from hypercell.model.errors import Code
from hypercell.rpc.channel import Channel
from hypercell.rpc.credentials import Credentials, Peer, gave_password
from hypercell.supervisor.ports import reserve
from hypercell_idl.access import Right
from hypercell_idl.master import GetStatus
from hypercell_idl.processes import ListProcesses, ListSettings
from hypercell_idl.roles import AlterRole, CertificateId, DropRole, RevokeCertificates, Revoked
from tests.security.test_monitor import get
from tests.security.test_ports import GREETINGS, is_answered
from tests.support.cluster import RealCluster, hypercell
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.roles import cheap_hash
from tests.support.secure import Certs, denied, native, thrift
from tests.support.waiting import PATIENCE, eventually
from tests.support.zookeeper import ZooKeeper, tls_settings

REVOKED = "has been revoked"


def test_joining_revocations_covers_what_either_did_and_no_more():
    rng = random.Random(1)
    ids = [CertificateId(f"{number:X}", number // 2) for number in range(8)]
    for _ in range(300):
        parts = [rng.choice([Revoked((id.serial,)), Revoked(older_than=id)]) for id in rng.choices(ids, k=3)]
        whole = parts[0].joined(parts[1]).joined(parts[2])
        assert [whole.covers(id) for id in ids] == [any(part.covers(id) for part in parts) for id in ids]


def test_a_certificates_name_cannot_pass_for_a_stamp():
    id, policy = CertificateId("1", 5), Policy({"ann": {"/": Right.ADMIN}}, {})
    for name in ("ann\0#2@5", policy.user_with_password("ann")):
        user = Peer(name, f"CN={name}", id).user
        assert (policy.rights_of_user(user).on("/"), gave_password(user)) == (None, False)


async def test_revocations_outlast_a_dropped_role_a_lost_catalog_and_a_restore(tmp_path):
    revoked = {"ann": Revoked(("1F",)), "bob": Revoked(older_than=CertificateId("2A", 1000))}
    repository = Repository(str(tmp_path))
    async with LocalCluster() as cluster:
        client = cluster.client
        await client.cluster.call_master(RevokeCertificates({"ann": revoked["ann"]}))
        await cluster.master.pulse._checkpoint()
        await client.cluster.call_master(RevokeCertificates({"bob": revoked["bob"]}))
        with denied("not valid yet", Code.INVALID_ARGUMENT):
            await client.cluster.call_master(RevokeCertificates({"bob": Revoked(older_than=CertificateId("3", 2**40))}))
        await client.set_right("ann", "/a", Right.READ)
        await client.cluster.call_master(DropRole("ann"))
        await cluster.lose_catalog_and_recover()
        await cluster.settle()
        assert (await read_policy(client.cluster)).revoked == revoked
        taken = await take_backup(client.cluster, repository)
    async with LocalCluster() as elsewhere:
        await restore_all(elsewhere.client.cluster, repository, taken.id, with_grants=False)
        assert (await read_policy(elsewhere.client.cluster)).revoked == revoked


def command(secure, *words):
    options = _parser().parse_args([*map(str, words), "--dir", str(secure.dir)])
    (revoke_cert if words[0] == "revoke-cert" else list_revoked)(options)


@pytest.fixture
def leaky(secure):
    """A user that may write in /a."""

    async def grant(right):
        async with secure.native() as service:
            await service.set_right("leaky", "/a", right)

    uvloop.run(grant(Right.WRITE))
    yield "leaky"
    uvloop.run(grant(None))


def issue(secure, name, file):
    (path := secure.certs.folder / f"{file}.pem").write_bytes(secure.certs.authority.issue(name, days=1))
    return Credentials(path)


def fails_as_revoked(call):
    try:
        call()
    except Exception as error:
        if REVOKED not in f"{error!r} {error}":
            raise
        return True
    return False


@pytest.mark.long
def test_a_revoked_certificate_is_shut_out_everywhere_and_its_name_is_not(secure, leaky, capsys):
    old, new = issue(secure, leaky, "old"), issue(secure, leaky, "new")
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(contextlib.closing(uvloop.new_event_loop()))
        opened, run = contextlib.AsyncExitStack(), loop.run_until_complete
        stack.callback(lambda: run(opened.aclose()))

        def doors(credentials, file):
            """Open a connection to each port, and return a call on each."""

            async def call(channel, call):
                return await channel.call(call, PATIENCE)

            context = secure.certs.context(credentials)
            client = run(opened.enter_async_context(native(secure.hyperspace, credentials)))
            table = run(client.table("/a/t"))
            master = opened.enter_context(contextlib.closing(Channel(secure.address("master"), credentials)))
            broker = stack.enter_context(thrift(secure.address("thriftbroker"), context))
            driver = secure.driver(credentials, schema_metadata_enabled=False)
            session, namespace = stack.enter_context(driver).connect(), broker.namespace_open("/a")

            def dashboard():
                status, text = get(secure, file, "/api/status")
                assert status == 200, text

            with denied("no admin right"):
                run(call(master, ListSettings()))
            assert {len(process.settings) for process in run(call(master, ListProcesses()))} == {0}
            with denied("no admin right"):  # as one that gave a password may
                run(call(master, AlterRole(leaky, cheap_hash("mine"))))
            return [
                lambda: run(values(table)),
                lambda: run(call(master, GetStatus())),
                lambda: run(client.cluster.catalog.children("/servers")),
                lambda: broker.hql_query(namespace, "SELECT * FROM t"),
                lambda: session.execute("SELECT * FROM system.local"),
                dashboard,
            ]

        leaked, renewed = doors(old, "old"), doors(new, "new")
        assert not any(map(fails_as_revoked, leaked))
        command(secure, "revoke-cert", old.path)
        for door in leaked:
            eventually(lambda door=door: fails_as_revoked(door))
        assert not any(map(fails_as_revoked, renewed))
        with denied(REVOKED):
            run(opened.enter_async_context(native(secure.hyperspace, old)))

        newest = issue(secure, leaky, "newest")
        command(secure, "revoke-cert", "--older-than", newest.path)
        assert f"the certificate in {newest.path} stays valid" in capsys.readouterr().out
        for door in renewed:
            eventually(lambda door=door: fails_as_revoked(door))
        assert get(secure, "newest", "/api/status")[0] == 200
    capsys.readouterr()
    command(secure, "revoked")
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("leaky\t")]
    assert [line.startswith("leaky\tolder than ") for line in lines] == [False, True]


def test_certs_does_not_pass_off_a_revoked_certificate_as_good(secure, monkeypatch):
    monkeypatch.setattr("hypercell.cli.certs.ASK_SECONDS", PATIENCE)
    path, options = secure.certs["careless"].path, _parser().parse_args(["certs", f"--dir={secure.dir}", "careless"])
    make_certs(options)
    command(secure, "revoke-cert", path)
    with denied("careless.pem has been revoked; delete", Code.ALREADY_EXISTS):
        make_certs(options)


def test_what_cannot_be_revoked_is_refused(secure, tmp_path):
    folder = secure.certs.folder
    for file, cause in [
        (folder / "ca.pem", "is a CA's certificate"),
        (secure.certs.service.path, "is the services' certificate"),
        (Certs(tmp_path)["root"].path, "was not issued by this cluster's CA"),
    ]:
        with denied(cause, Code.INVALID_ARGUMENT):
            command(secure, "revoke-cert", file)
    with denied("owner has no admin right on the namespace /"):
        command(secure, "revoke-cert", secure.certs["root"].path, "--cert", secure.certs["owner"].path)


@pytest.mark.long
def test_a_new_ca_shuts_out_the_old_services_certificate_from_zookeeper_and_every_port(tmp_path):
    async def fill(hosts):
        async with native(hosts, old.service) as client:
            await client.create_table("/t", schema_of(c={}))
            await put(await client.table("/t"), (b"r", b"c", b"", b"v"))
            await client.set_right("alice", "/", Right.READ)

    async def read(hosts):
        async with native(hosts, new["alice"]) as client:
            return await values(await client.table("/t"))

    old = Certs(tmp_path / "certs")
    with reserve() as secure, ZooKeeper(**tls_settings(secure, old)) as zookeeper:
        eventually(lambda: is_answered(secure, old.context(old.service), GREETINGS["hyperspace"]))
        with RealCluster(tmp_path, "--zookeeper", f"{secure}/first"):
            uvloop.run(fill(f"{secure}/first"))
        (node,) = zookeeper.nodes
        node.kill()
        leaked = Certs(old.folder.rename(tmp_path / "certs.leaked"))
        assert hypercell("certs", "--dir", tmp_path, "alice").returncode == 0
        new = Certs(tmp_path / "certs")
        node._process = subprocess.Popen(node._process.args, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        eventually(lambda: is_answered(secure, new.context(new.service), GREETINGS["hyperspace"]))
        with RealCluster(tmp_path, "--zookeeper", f"{secure}/second", "--recover-catalog"):
            assert uvloop.run(read(f"{secure}/second")) == [(b"r", b"v")]
            state = read_state(tmp_path)
            for role, certs in itertools.product(GREETINGS, (new, leaked)):
                address = secure if role == "hyperspace" else state.address_of(role)
                assert is_answered(address, new.context(certs.service), GREETINGS[role]) == (certs is new), role
