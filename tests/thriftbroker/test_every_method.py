"""Each method of the IDL, under each of its names, in a story that checks what it answers or does.

A story lists the methods that it checks. It fails unless it called them all, and the last test adds up the lists.
"""

import re
import uuid

import pytest

from tests.support.thrift import ENCODINGS, SERVICE, Entry, client_on, decoded, encoded, fails, idl, results, stored
from tests.support.waiting import eventually

# Patterns of current names, and the older name of each.
OLDER_NAMES = {
    r"(?:namespace|table)_(get_listing|get_schema.*)": r"\1",
    r"table_get_(id|splits)": r"get_table_\1",
    r"(namespace|table)_(exists|drop|rename)": r"\2_\1",
    r"(namespace|scanner|mutator|future)_(create|open|close|flush|cancel)": r"\2_\1",
    r"scanner_get_(.*)": r"next_\1",
    r"shared_mutator_refresh": "refresh_shared_mutator",
    r"shared_mutator_set_(.*)": r"offer_\1",
    r"future_get_(.*)": r"get_future_\1",
    r"async_mutator_(set_.*)": r"\1_async",
    r"async_(scanner|mutator)_(.*)": r"\2_\1_async",
    r"(hql_.*)_as_arrays": r"\g<1>2",
}
ENTRIES = [Entry(b"r%d" % (n // 2), b"a", b"q%d" % n, b"\0\xff%d" % n, n) for n in range(5)]
ONE_FAMILY = idl.Schema(column_families={"f": idl.ColumnFamilySpec("f")})
STORIES = {}


def older(name):
    matches = ((re.fullmatch(pattern, name), old) for pattern, old in OLDER_NAMES.items())
    return next((match.expand(old) for match, old in matches if match), name)


def story(*lines):
    """In a name, `*` stands for each encoding of cells."""

    def register(function):
        names = " ".join(lines).split()
        STORIES[function] = {name.replace("*", encoding) for name in names for encoding in ENCODINGS}
        return function

    return register


class Speller:
    """A client that spells each method in its own way, and remembers which it called."""

    def __init__(self, client, spell):
        self._client, self._spell, self.called = client, spell, set()

    def __getattr__(self, name):
        def call(*arguments):
            self.called.add(self._spell(name))
            return getattr(self._client, self._spell(name))(*arguments)

        return call


def write_each_way(client, prefix, *leading, encodings=ENCODINGS):
    """Send one of ENTRIES with each form of a set call, and return those that were sent."""
    getattr(client, f"{prefix}set_cell")(*leading, *encoded("", ENTRIES[:1]))
    getattr(client, f"{prefix}set_cell_as_array")(*leading, *encoded("_as_arrays", ENTRIES[1:2]))
    for encoding, entry in zip(encodings, ENTRIES[2:], strict=False):
        getattr(client, f"{prefix}set_cells{encoding}")(*leading, encoded(encoding, [entry]))
    return ENTRIES[: 2 + len(encodings)]


@story(
    "namespace_create namespace_open namespace_close namespace_exists namespace_drop namespace_get_listing get_tables"
)
def namespaces(client, ns, path):
    client.namespace_create(f"{path}/in")
    assert client.namespace_exists(f"{path}/in") is True
    assert client.namespace_get_listing(ns) == [idl.NamespaceListing(b"in", True), idl.NamespaceListing(b"t", False)]
    assert client.get_tables(ns) == [b"t"]
    inner = client.namespace_open(f"{path}/in")
    assert client.get_tables(inner) == []
    client.namespace_close(inner)
    with fails(589827):
        client.get_tables(inner)
    client.namespace_drop(f"{path}/in")
    assert client.namespace_exists(f"{path}/in") is False


@story("table_create table_exists table_get_id table_rename table_drop table_get_splits refresh_table")
def tables(client, ns, path):
    client.table_create(ns, "u", ONE_FAMILY)
    number = client.table_get_id(ns, "u")
    assert re.fullmatch(rb"\d+/1", number)
    assert [(split.start_row, split.end_row) for split in client.table_get_splits(ns, "u")] == [(b"", None)]
    client.table_rename(ns, "u", "v")
    assert (client.table_exists(ns, "u"), client.table_exists(ns, "v")) == (False, True)
    assert client.table_get_id(ns, "v") == number
    client.refresh_table(ns, "v")
    client.table_drop(ns, "v")
    with fails(22):
        client.refresh_table(ns, "v")


@story("table_alter table_get_schema table_get_schema_str table_get_schema_str_with_ids")
def schemas(client, ns, path):
    schema = client.table_get_schema(ns, "t")
    assert {name: family.id for name, family in schema.column_families.items()} == {b"a": 1, b"b": 2, b"n": 3}
    schema.column_families["c"] = idl.ColumnFamilySpec("c")
    client.table_alter(ns, "t", schema)
    plain, with_ids = client.table_get_schema_str(ns, "t"), client.table_get_schema_str_with_ids(ns, "t")
    assert re.findall(rb"<ColumnFamily>\s*<Name>(.)", plain) == [b"a", b"b", b"n", b"c"]
    assert re.findall(rb'<ColumnFamily id="(.)"', with_ids) == [b"1", b"2", b"3", b"4"]


@story("set_cell set_cell_as_array set_cells* get_cell get_cells* get_row*")
def cells(client, ns, path):
    write_each_way(client, "", ns, "t")
    assert client.get_cell(ns, "t", "r1", "a:q3") == ENTRIES[3].value
    for encoding in ENCODINGS:
        assert decoded(encoding, getattr(client, f"get_cells{encoding}")(ns, "t", idl.ScanSpec())) == ENTRIES
        assert decoded(encoding, getattr(client, f"get_row{encoding}")(ns, "t", "r1")) == ENTRIES[2:4]


@story("scanner_open scanner_get_row* scanner_get_cells* scanner_close")
def scanners(client, ns, path):
    client.set_cells(ns, "t", encoded("", ENTRIES))
    for encoding in ENCODINGS:
        scanner = client.scanner_open(ns, "t", idl.ScanSpec())
        assert decoded(encoding, getattr(client, f"scanner_get_row{encoding}")(scanner)) == ENTRIES[:2]
        assert decoded(encoding, getattr(client, f"scanner_get_cells{encoding}")(scanner)) == ENTRIES[2:]
        client.scanner_close(scanner)
        with fails(589825):
            client.scanner_get_row(scanner)


@story("mutator_open mutator_set_cell mutator_set_cell_as_array mutator_set_cells* mutator_flush mutator_close")
def mutators(client, ns, path):
    mutator = client.mutator_open(ns, "t")
    write_each_way(client, "mutator_", mutator)
    assert stored(client, ns) == []
    client.mutator_flush(mutator)
    assert stored(client, ns) == ENTRIES
    client.mutator_close(mutator)
    with fails(589826):
        client.mutator_flush(mutator)


@story(
    "shared_mutator_set_cell shared_mutator_set_cell_as_array shared_mutator_set_cells",
    "shared_mutator_set_cells_as_arrays shared_mutator_refresh",
)
def shared_mutators(client, ns, path):
    spec = idl.MutateSpec("story", 0, 0)
    sent = write_each_way(client, "shared_mutator_", ns, "t", spec, encodings=ENCODINGS[:2])
    assert stored(client, ns) == []
    client.shared_mutator_refresh(ns, "t", spec)
    assert stored(client, ns) == sent


@story("future_open future_close future_get_result* async_scanner_open async_scanner_close")
def async_scanners(client, ns, path):
    client.set_cells(ns, "t", encoded("", ENTRIES))
    future = client.future_open()
    for encoding in ENCODINGS:
        scanner = client.async_scanner_open(ns, "t", future, idl.ScanSpec())
        (result,) = results(client, future, encoding)
        assert (result.id, result.is_scan, result.is_error) == (scanner, True, False)
        assert decoded(encoding, result.cells) == ENTRIES
        client.async_scanner_close(scanner)
        with fails(589825):
            client.async_scanner_close(scanner)
    client.future_close(future)
    with fails(589828):
        client.future_get_result(future)


@story("future_is_empty future_is_full future_has_outstanding future_is_cancelled future_cancel async_scanner_cancel")
def states_of_a_future(client, ns, path):
    def state():
        return client.future_is_empty(future), client.future_is_full(future), client.future_has_outstanding(future)

    client.set_cells(ns, "t", encoded("", ENTRIES))
    future = client.future_open(1)
    assert state() == (True, False, False)
    scanner = client.async_scanner_open(ns, "t", future, idl.ScanSpec([idl.RowInterval()] * 2))
    eventually(lambda: state() == (False, True, True))
    client.async_scanner_cancel(scanner)
    eventually(lambda: state() == (True, False, False))
    assert client.future_is_cancelled(future) is False
    client.future_cancel(future)
    assert client.future_is_cancelled(future) is True


@story(
    "async_mutator_open async_mutator_set_cell async_mutator_set_cell_as_array async_mutator_set_cells*",
    "async_mutator_flush async_mutator_cancel async_mutator_close",
)
def async_mutators(client, ns, path):
    future = client.future_open()
    mutator = client.async_mutator_open(ns, "t", future)
    write_each_way(client, "async_mutator_", mutator)
    assert stored(client, ns) == []
    client.async_mutator_flush(mutator)
    assert results(client, future) == [idl.Result(False, mutator, False, False)]
    client.async_mutator_set_cell_as_array(mutator, ["dropped", "a"])
    client.async_mutator_cancel(mutator)
    client.async_mutator_close(mutator)
    assert stored(client, ns) == ENTRIES
    with fails(589826):
        client.async_mutator_flush(mutator)


@story("hql_query hql_query_as_arrays hql_exec hql_exec_as_arrays")
def hql(client, ns, path):
    client.set_cells(ns, "t", encoded("", ENTRIES))
    for encoding in ENCODINGS[:2]:
        query, execute = (getattr(client, f"hql_{verb}{encoding}") for verb in ("query", "exec"))
        assert decoded(encoding, query(ns, "SELECT a FROM t").cells) == ENTRIES
        assert decoded(encoding, execute(ns, "SELECT a FROM t", False, False).cells) == ENTRIES
        assert decoded("", client.scanner_get_cells(execute(ns, "SELECT a FROM t", False, True).scanner)) == ENTRIES
        client.mutator_close(execute(ns, "INSERT INTO t VALUES ('r', 'n', '1')", True, False).mutator)
    assert client.get_cell(ns, "t", "r", "n") == b"2"


@story("check_and_put increment get_cells")
def atomic_changes_and_reverse_scans(client, ns, path):
    def swap(expected, new):
        return client.check_and_put(
            ns, "t", idl.CellCheck("r", "a:q", expected), encoded("", [Entry(b"r", b"a", b"q", new)])
        )

    assert [swap(b"", b"x"), swap(None, b""), swap(None, b"x"), swap(b"", b"\0\xff")] == [False, True, False, True]
    assert [client.increment(ns, "t", "s", "n:x"), client.increment(ns, "t", "s", "n:x", -(2**40))] == [1, 1 - 2**40]
    cells = client.get_cells(ns, "t", idl.ScanSpec(versions=1, reverse=True))
    assert [(cell.key.row, cell.value) for cell in cells] == [(b"s", b"%d" % (1 - 2**40)), (b"r", b"\0\xff")]
    with fails(9):
        client.increment(ns, "t", "r", "a:q")
    with fails(9):
        client.check_and_put(ns, "t", idl.CellCheck(), [])


@story("generate_guid create_cell_unique error_get_text status login")
def utilities(client, ns, path):
    assert uuid.UUID(client.generate_guid().decode()).version == 4
    assert client.error_get_text(48) == b"HYPERTABLE cell already exists"
    assert client.status() == idl.Status(0, b"")
    with fails(57, "user=ann: this cluster runs without TLS"):  # the password is not repeated
        client.login("ann", "phrase")
    client.hql_query(ns, "CREATE TABLE u (id TIME_ORDER DESC MAX_VERSIONS 1)")
    assert client.create_cell_unique(ns, "u", idl.Key("r", "id"), "first") == b"first"
    with fails(48):
        client.create_cell_unique(ns, "u", idl.Key("r", "id"), "second")


@pytest.mark.parametrize("spell", [str, older], ids=["current", "older"])
@pytest.mark.parametrize("tell", STORIES)
def test_story(client, ns, namespace, tell, spell):
    speller = Speller(client, spell)
    tell(speller, ns, namespace)
    assert set(map(spell, STORIES[tell])) - speller.called == set()


def test_shutdown_stops_only_that_broker_and_loses_no_cell(client, dial, own_broker, namespace, ns):
    wire = dial(port=own_broker.port)
    doomed = client_on(wire)
    own = doomed.namespace_open(namespace)
    doomed.mutator_set_cells(doomed.mutator_open(own, "t"), encoded("", ENTRIES[:1]))
    doomed.offer_cells(own, "t", idl.MutateSpec("app", 0, 0), encoded("", ENTRIES[1:2]))
    doomed.set_cells_async(doomed.async_mutator_open(own, "t", doomed.future_open()), encoded("", ENTRIES[2:]))
    doomed._send("shutdown")
    assert wire.was_closed()
    assert own_broker.process.wait(60) == 0
    assert stored(client, ns) == ENTRIES


def test_no_method_is_missed():
    checked = {spell(name) for names in STORIES.values() for name in names for spell in (str, older)}
    assert checked | {"shutdown"} == set(SERVICE.thrift_services)
    assert len(set(SERVICE.thrift_services)) == 135
