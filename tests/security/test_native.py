"""Rights, as the master and the range servers enforce them on the native client and on bare calls."""

import contextlib
import subprocess

import pytest

import hypercell as api
from hypercell.access.policy import Grant
from hypercell.catalog import records
from hypercell.catalog.acl_upgrade import upgrade_acls
from hypercell.catalog.connection import Connection, Create
from hypercell.model.errors import Code
from hypercell.model.ranges import END_ROW
from hypercell.rpc.channel import Channel
from hypercell.runtime.settings import Settings
from hypercell_hyperspace.service import HyperspaceOptions
from hypercell_hyperspace.service import serve as serve_hyperspace
from hypercell_idl import master, rangeserver
from hypercell_idl.access import Right
from hypercell_idl.member import ListNodes, ReadNodes
from hypercell_idl.metrics import GetMetrics, NoteSlowStatement
from tests.support.cluster import HSH, hypercell
from tests.support.local import put, scan, schema_of, values
from tests.support.secure import Certs, denied
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.long

SCHEMA = schema_of(c={})


async def test_each_right_includes_the_lesser_and_no_more(secure):
    async with secure.native("reader") as reader, secure.native("writer") as writer, secure.native("owner") as owner:
        await owner.create_namespace("/a/levels")
        await owner.create_table("/a/levels/t", schema_of(c={}, n={"counter": True}))
        for_reader, for_writer = await reader.table("/a/levels/t"), await writer.table("/a/levels/t")
        await put(for_writer, (b"r", b"c", b"", b"v"))
        with denied("reader has no write right on the namespace /a/levels"):
            await put(for_reader, (b"r", b"c", b"", b"not mine"))
        with denied("no write right"):
            await for_reader.increment(b"r", b"n", b"")
        assert await values(for_reader) == await values(for_writer) == [(b"r", b"v")]
        for attempt in [
            writer.create_table("/a/u", SCHEMA),
            writer.alter_table("/a/levels/t", for_writer.schema),
            writer.drop_table("/a/levels/t"),
            writer.create_namespace("/a/more"),
            writer.create_snapshot("/a/levels/s", "/a/levels/t"),
            for_writer.compact(rangeserver.Compaction.MINOR),
            owner.create_table("/t", SCHEMA),
            owner.create_namespace("/abc"),
            owner.rename_table("/a/levels/t", "/ab/taken"),
            owner.rename_table("/ab/t", "/a/taken"),
            owner.create_snapshot("/a/taken", "/ab/t"),
            owner.set_read_only(True),
            owner.drain("rs1"),
            owner.set_right("owner", "/", Right.ADMIN),
        ]:
            with denied("no admin right"):
                await attempt
        with denied("only services may change the catalog"):
            await owner._catalog.commit([])
        await owner.drop_table("/a/levels/t")
        await owner.drop_namespace("/a/levels")


async def test_a_user_learns_nothing_of_other_namespaces(secure):
    async with secure.native("deep") as deep, secure.native("nobody") as nobody:
        assert await deep.listing("/") == [("a", True), ("sys", True)]
        assert await deep.listing("/a") == [("sub", True)]
        assert await values(await deep.table("/a/sub/t")) == [(b"r", b"in /a/sub")]
        for path in ["/a/t", "/a/absent", "/ab", "/ab/t", "/absent/t"]:
            with denied(f"deep has no read right on {path}"):
                await deep.table_exists(path)
        metadata = await scan(await deep.table(records.METADATA_PATH))
        assert {cell.row.partition(b":")[2] for cell in metadata} == {b"cut1", END_ROW}
        assert await deep.grants() == [Grant("deep", Right.WRITE, "/a/sub")]
        for attempt in (nobody.listing("/"), nobody.status(), nobody.table("/a/t")):
            with denied("nobody has no right on any namespace"):
                await attempt


async def test_knowing_the_ids_of_another_namespace_does_not_help(secure):
    async with secure.native() as service:
        view = (await service.table("/a/t"))._locator.view
    place, generation = view.locate(b"r"), view.schema.generation
    table, range = records.table_node(view.table), records.range_node(view.table, place.range)
    for role in ("rangeserver", "master"):
        with contextlib.closing(Channel(secure.address(role), secure.certs["other"])) as channel:
            assert await channel.call(ReadNodes([table, range]), 60) == [None, None]
            assert await channel.call(ListNodes(table), 60) == []
            assert view.table not in await channel.call(ListNodes(records.TABLES), 60)
            for node in [records.SNAPSHOTS, records.GARBAGE, "", "/names/a", "/names/ab%2F..%2Fa", "/namesab"]:
                for call in (ReadNodes([node]), ListNodes(node)):
                    with denied(code=Code.ACCESS_DENIED if node else Code.INVALID_ARGUMENT):
                        await channel.call(call, 60)
            if role == "master":
                with denied("not a clean", Code.INVALID_ARGUMENT):
                    await channel.call(master.DropTable("token", "/ab/"), 60)
                continue
            for call in [
                rangeserver.GetRow(place.range, generation, b"r"),
                rangeserver.GetRows(place.range, generation, [b"r"], {}),
                rangeserver.ScanPage(place.range, generation, rangeserver.ScanFilter({}), [], rangeserver.Progress()),
                rangeserver.Write(place.range, generation, 1, 1, 0, rangeserver.Durability.SYNC, b""),
                NoteSlowStatement(place.range, 1, False, "text", ()),
            ]:
                with denied("right on the namespace of this table"):
                    await channel.call(call, 60)


async def test_a_user_gets_the_metrics_of_its_own_tables(secure):
    async with secure.native() as service, secure.native("deep") as deep, secure.native("nobody") as nobody:
        (whole,) = [table for table in (await service.survey()).tables if table.path == "/a/sub/t"]
        (server,), (table,) = await deep.survey()
        assert (table.path, table.contents, len(table.ranges)) == (whole.path, whole.contents, 2)
        metrics = server.metrics
        assert ([*metrics.tables], len(metrics.ranges), metrics.slow, metrics.events) == ([table.key], 2, [], [])
        with denied("nobody has no right"):
            await nobody.survey()
    with contextlib.closing(Channel(server.address, secure.certs["root"])) as channel, denied("for services only"):
        await channel.call(GetMetrics(heat_for="monitor"), 60)


async def test_a_snapshot_does_not_carry_cells_out_of_a_namespace(secure):
    async with secure.native("owner") as owner, secure.native("other") as other, secure.native("reader") as reader:
        await owner.create_snapshot("/a/s", "/a/t")
        for attempt in [
            owner.clone_snapshot("/a/s", "/ab/copy"),
            owner.clone_snapshot("/a/s", "/ab/t", replace=True),
            other.clone_snapshot("/a/s", "/ab/copy"),
            other.clone_snapshot("/a/s", "/ab/t", replace=True),
            other.drop_snapshot("/a/s"),
            other.snapshots("/a"),
            reader.clone_snapshot("/a/s", "/a/t", replace=True),
        ]:
            with denied("right on the namespace /a"):
                await attempt
        assert [each.name for each in await reader.snapshots("/a")] == ["s"]
        await owner.drop_snapshot("/a/s")


async def test_rights_follow_a_table_that_is_renamed(secure):
    async with secure.native("root") as root, secure.native("writer") as writer, secure.native("other") as other:
        await root.create_table("/a/moving", SCHEMA)
        before = await writer.table("/a/moving")
        await put(before, (b"r", b"c", b"", b"v"))
        await root.rename_table("/a/moving", "/ab/moved")
        after = await other.table("/ab/moved")
        assert await values(after) == [(b"r", b"v")]
        view = after._locator.view
        with denied("namespace of this table"):
            await before._locator.call(
                view.locations[0], rangeserver.GetRow(view.locations[0].range, view.schema.generation, b"r"), 60
            )
        await root.create_table("/a/moving", SCHEMA)
        await put(before, (b"new", b"c", b"", b"v"))
        assert (await values(before), await values(after)) == ([(b"new", b"v")], [(b"r", b"v")])
        await root.drop_table("/a/moving")
        await root.drop_table("/ab/moved")


async def test_a_grant_and_a_revocation_hold_on_return(secure):
    async with secure.native("owner") as owner, secure.native("guest") as guest:
        await owner.set_right("guest", "/a/sub", Right.READ)
        table = await guest.table("/a/sub/t")
        for _ in range(5):
            await owner.set_right("guest", "/a/sub", Right.READ)
            assert await values(table) == [(b"r", b"in /a/sub")]
            await owner.set_right("guest", "/a/sub", None)
            with denied("guest has no read right"):
                await table.get_row(b"r")
        assert {grant.user for grant in await owner.grants()} == {"deep", "owner", "reader", "writer"}


def test_the_commands_and_the_python_api(secure, monkeypatch):
    def run(*arguments):
        done = hypercell(*arguments[:1], "--dir", secure.dir, *arguments[1:])
        return done.stdout + done.stderr

    assert run("grant", "deep", "read", "a/sub/new") == (
        "deep has the write right on /a/sub/new, from a namespace above\nthere is no namespace /a/sub/new yet\n"
    )
    assert run("rights", "--cert", secure.certs["deep"].path) == "deep\twrite\t/a/sub\ndeep\tread\t/a/sub/new\n"
    assert run("revoke", "deep", "/a/sub/new").startswith("deep has the write right")
    assert run("revoke", "deep", "/a") == "hypercell: deep was granted nothing on /a; its grants are on /a/sub\n"
    for namespace in ("/", "/a"):
        run("grant", "lost", "admin", namespace)
    assert run("revoke", "lost", "--all", "--cert", secure.certs["lost"].path).count("lost has no right on /") == 2
    assert run("revoke", "lost", "--all") == "hypercell: lost was granted nothing\n"

    monkeypatch.setenv("HYPERCELL_CERT", str(secure.certs["reader"].path))
    script = "USE a; SELECT c FROM t; USE '/ab';"
    shell = subprocess.run(
        [HSH, "--hyperspace", secure.hyperspace, "-e", script], capture_output=True, timeout=PATIENCE
    )
    assert (shell.returncode, shell.stdout.splitlines()[0]) == (2, b"r\tc\tin /a")
    assert b"reader has no read right on /ab" in shell.stdout
    with api.connect(dir=secure.dir) as db, denied("reader has no"):
        db.namespace("/ab")
    with api.connect(hyperspace=secure.hyperspace, namespace="/ab", cert=secure.certs["other"].path) as db:
        assert [cell.value for cell in db.execute("SELECT c FROM t").cells] == [b"in /ab"]


async def test_what_was_made_while_tls_was_off_is_locked_when_it_is_back(tmp_path):
    certs = Certs(tmp_path / "certs")

    @contextlib.asynccontextmanager
    async def catalog_with(credentials):
        options = HyperspaceOptions("hyperspace", "127.0.0.1:0", Settings(), dir=str(tmp_path), credentials=credentials)
        async with serve_hyperspace(options) as address:
            catalog = await Connection.open(address, 10, 60, credentials)
            await catalog.create_root()
            await upgrade_acls(catalog)
            yield catalog
            await catalog.close()

    async with catalog_with(certs.service) as catalog:
        await catalog.commit([Create("/first")])
    async with catalog_with(None) as catalog:
        await catalog.commit([Create("/first/second")])
    async with catalog_with(certs.service) as catalog:
        assert [str(each.id.id) for each in await catalog.get_acl("/first/second")] == ["CN=hypercell-service"]
