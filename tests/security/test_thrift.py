"""Rights, as a Thrift client meets them."""

import contextlib
import random

import pytest
import uvloop

from hypercell.model.errors import Code
from hypercell_idl.access import Right
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.methods import METHODS
from tests.support.secure import thrift
from tests.support.thrift import Entry, encoded, fails, stored

DENIED = Code.ACCESS_DENIED
CELLS = encoded("", [Entry(b"shared", b"c", b"", b"v")])


@pytest.fixture
def connect(secure):
    with contextlib.ExitStack() as stack:
        address = secure.address("thriftbroker")
        yield lambda user: stack.enter_context(thrift(address, secure.certs.context(secure.certs[user])))


def arguments_for(method, ns, table):
    plain = {"ns": ns, "table_name": table, "name": table}
    blank = {str: "", int: 0, bool: False, bytes: b""}
    named = zip(method.parameter_names, method.parameters, strict=True)
    return [plain.get(name, blank.get(type(parameter[1]))) for name, parameter in named]


def test_every_method_that_names_a_table_refuses_one_of_another_namespace(connect):
    other = connect("other")
    root = other.namespace_open("/")
    tried = [name for name, method in METHODS.items() if method.parameter_names[1:2] in (["table_name"], ["name"])]
    assert len(tried) > 45
    for name in tried:
        with fails(DENIED, "other has no", "right on the namespace /a"):
            getattr(other, name.decode())(*arguments_for(METHODS[name], root, "a/t"))
    for attempt in (other.namespace_open, other.namespace_exists, other.namespace_create):
        with fails(DENIED):
            attempt("/a")
    assert [entry.name for entry in other.namespace_get_listing(root)] == [b"ab", b"sys"]


def test_a_reader_cannot_write_and_an_owner_cannot_run_the_cluster(connect):
    reader, owner = connect("reader"), connect("owner")
    ns = reader.namespace_open("/a")
    assert [cell.value for cell in stored(reader, ns)] == [b"in /a"]
    for attempt in [
        lambda: reader.set_cells(ns, "t", CELLS),
        lambda: reader.mutator_open(ns, "t", 0, 0),
        lambda: reader.offer_cells(ns, "t", idl.MutateSpec("app", 1, 0), CELLS),
        lambda: reader.hql_query(ns, "INSERT INTO t VALUES ('r', 'c', 'x')"),
        lambda: reader.hql_query(ns, "DELETE * FROM t WHERE ROW = 'r'"),
        lambda: reader.mutator_flush(reader.hql_exec(ns, "INSERT INTO t VALUES ('r', 'c', 'x')", True, False).mutator),
    ]:
        with fails(DENIED, "reader has no write right"):
            attempt()
    root = owner.namespace_open("/")
    for statement in [
        "SELECT * FROM 'ab/t'",
        "DESCRIBE TABLE 'ab/t'",
        "CREATE TABLE 'a/copy' LIKE 'ab/t'",
        "DROP NAMESPACE '/ab'",
        "COMPACT TABLE 'ab/t'",
        "SET READONLY = true",
        "STOP 'rs1'",
        "BALANCE",
    ]:
        with fails(DENIED, "owner has no"):
            owner.hql_query(root, statement)
    with contextlib.suppress(Exception):  # the method declares no exception
        owner.shutdown()
    assert [cell.value for cell in stored(reader, ns)] == [b"in /a"]


def test_handles_belong_to_a_name(connect):
    writer, again, root = connect("writer"), connect("writer"), connect("root")
    ns, future = writer.namespace_open("/a"), writer.future_open(0)
    uses = [
        (Code.THRIFTBROKER_BAD_NAMESPACE_ID, "get_tables", ns),
        (Code.THRIFTBROKER_BAD_SCANNER_ID, "scanner_get_cells", writer.scanner_open(ns, "t", idl.ScanSpec())),
        (Code.THRIFTBROKER_BAD_MUTATOR_ID, "mutator_flush", writer.mutator_open(ns, "t", 0, 0)),
        (Code.THRIFTBROKER_BAD_MUTATOR_ID, "async_mutator_flush", writer.async_mutator_open(ns, "t", future, 0)),
        (Code.THRIFTBROKER_BAD_FUTURE_ID, "future_is_full", future),
    ]
    for code, method, handle in uses:
        with fails(code):
            getattr(root, method)(handle)
        getattr(again, method)(handle)


def test_a_shared_mutator_is_shared_only_under_one_name(connect):
    writer, root, spec = connect("writer"), connect("root"), idl.MutateSpec("app", 3_600_000, 0)
    mine, theirs = writer.namespace_open("/a"), root.namespace_open("/a")
    root.hql_query(theirs, "CREATE TABLE offers (c)")
    writer.offer_cells(mine, "offers", spec, CELLS)
    root.shared_mutator_refresh(theirs, "offers", spec)
    assert stored(root, theirs, "offers") == []
    writer.shared_mutator_refresh(mine, "offers", spec)
    assert [cell.row for cell in stored(root, theirs, "offers")] == [b"shared"]
    root.table_drop(theirs, "offers", False)


def test_a_revocation_reaches_open_handles(secure, connect):
    async def set_right(right):
        async with secure.native() as client:
            await client.set_right("leaver", "/a", right)
            await client.set_right("leaver", "/tmp", Right.READ)

    uvloop.run(set_right(Right.WRITE))
    leaver = connect("leaver")
    mutator = leaver.mutator_open(leaver.namespace_open("/a"), "t", 0, 0)
    leaver.mutator_set_cells(mutator, CELLS)
    uvloop.run(set_right(None))
    with fails(DENIED, "leaver has no write right"):
        leaver.mutator_flush(mutator)


def test_each_user_has_a_folder_of_its_own_for_files(secure, connect):
    for user in ("reader", "other"):
        (secure.dir / "files" / user).mkdir(parents=True)
    reader, other = connect("reader"), connect("other")
    mine, theirs = reader.namespace_open("/a"), other.namespace_open("/ab")
    reader.hql_query(mine, "SELECT c FROM t INTO FILE 'out.tsv'")
    assert "in /a" in (secure.dir / "files/reader/out.tsv").read_text()
    with fails(DENIED, "no write right"):
        reader.hql_query(mine, "LOAD DATA INFILE 'out.tsv' INTO TABLE t")
    with fails(Code.FILE_NOT_FOUND):
        other.hql_query(theirs, "LOAD DATA INFILE 'out.tsv' INTO TABLE t")
    with fails(Code.INVALID_OPERATION, "lies outside"):
        other.hql_query(theirs, "LOAD DATA INFILE '../reader/out.tsv' INTO TABLE t")


def test_large_frames_cross_every_tls_connection(connect):
    owner = connect("owner")
    ns, value = owner.namespace_open("/a"), random.Random(0).randbytes(5_000_000)
    owner.hql_query(ns, "CREATE TABLE large (c)")
    owner.set_cells(ns, "large", encoded("", [Entry(row, b"c", b"", value) for row in (b"1", b"2")]))
    owner.hql_query(ns, "COMPACT TABLE large")
    assert [cell.value == value for cell in stored(owner, ns, "large")] == [True, True]
    owner.table_drop(ns, "large", False)
