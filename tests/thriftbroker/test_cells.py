"""Reads and writes that take one call."""

import pytest

from tests.support.thrift import ENCODINGS, Entry, decoded, encoded, fails, idl, serialize

each_encoding = pytest.mark.parametrize("encoding", ENCODINGS)

ENTRIES = [
    Entry(b"r1", b"a", b"", b"plain", 5),
    Entry(b"r1", b"a", b"q", b"new", 7),
    Entry(b"r1", b"a", b"q", b"old", 6),
    Entry(b"r1", b"b", b"\xfe", bytes(range(256)), 0),
    Entry(b"r2", b"b", b"*x", b"", -1),
    Entry(b"\xe9", b"a", b"qq", b"last", 9),
]
LATEST = [entry for entry in ENTRIES if entry.value != b"old"]


@pytest.fixture
def filled(client, ns):
    client.set_cells(ns, "t", encoded("", ENTRIES))
    return ns


def scan(client, ns, **spec):
    return decoded("", client.get_cells(ns, "t", idl.ScanSpec(**spec)))


@each_encoding
def test_what_one_encoding_writes_they_all_read(client, ns, encoding):
    write = getattr(client, f"set_cells{encoding}")
    write(ns, "t", encoded(encoding, []))
    write(ns, "t", encoded(encoding, ENTRIES[::-1]))
    for form in ENCODINGS:
        get_cells, get_row = getattr(client, f"get_cells{form}"), getattr(client, f"get_row{form}")
        assert decoded(form, get_cells(ns, "t", idl.ScanSpec())) == ENTRIES
        assert decoded(form, get_row(ns, "t", "r1")) == LATEST[:3]
        with fails(9, "the row key is empty"):
            get_row(ns, "t", "")
        assert decoded(form, get_row(ns, "t", "r")) == []
    assert client.get_row_serialized(ns, "t", "r") == b"\1\0\0\0\3"


def test_single_cells_get_a_timestamp_from_the_server(client, ns):
    client.set_cell(ns, "t", idl.Cell(idl.Key("r", "a")))
    client.set_cell_as_array(ns, "t", ["r", "b", "q", "v"])
    first, second = client.get_row(ns, "t", "r")
    assert (first.key.column_qualifier, first.value, second.value) == (b"", None, b"v")
    assert 10**18 < first.key.timestamp == first.key.revision < second.key.timestamp


@each_encoding
def test_deletes_and_counters(client, filled, encoding):
    changes = [
        Entry(b"r1", b"a", b"q", timestamp=7, flag=idl.KeyFlag.DELETE_CELL_VERSION),
        Entry(b"r1", b"b", flag=idl.KeyFlag.DELETE_CF),
        Entry(b"r1", b"a", flag=idl.KeyFlag.DELETE_CELL),
        Entry(b"r2", b"", flag=idl.KeyFlag.DELETE_ROW),
        *(Entry(b"sum", b"n", b"", change) for change in (b"3", b"=10", b"+5", b"-1")),
    ]
    getattr(client, f"set_cells{encoding}")(filled, "t", encoded(encoding, changes))
    assert [entry.value for entry in scan(client, filled)] == [b"old", b"14", b"last"]


@each_encoding
def test_one_bad_cell_refuses_the_whole_call(client, ns, encoding):
    bad_cells = {
        "unknown column family 'nope'": Entry(b"r", b"nope"),
        "not 'ten'": Entry(b"r", b"n", value=b"ten"),
        "0xff 0xff": Entry(b"\xff\xffr", b"a"),
        "needs a timestamp": Entry(b"r", b"a", flag=idl.KeyFlag.DELETE_CELL_VERSION),
        "unknown key flag 4": Entry(b"r", b"a", flag=4),
        "64 KiB": Entry(b"r", b"a", b"q" * 65537),
    }
    if encoding != "_serialized":
        bad_cells |= {"NUL": Entry(b"r\0", b"a"), "empty": Entry(b"", b"a")}
    for cause, bad in bad_cells.items():
        with fails(9, f"HYPERTABLE bad key - namespace={ns} table=t: ", cause):
            getattr(client, f"set_cells{encoding}")(ns, "t", encoded(encoding, [*ENTRIES, bad]))
    assert scan(client, ns) == []


def test_a_damaged_buffer_stores_nothing(client, ns):
    for code, buffer in {524289: serialize(ENTRIES)[:-1], 524292: b"\2" + serialize(ENTRIES)[1:]}.items():
        with fails(code):
            client.set_cells_serialized(ns, "t", buffer)
    with fails(55, "no row"):
        client.set_cells_serialized(ns, "t", serialize([Entry(b"", b"a")]))
    assert scan(client, ns) == []


def test_a_missing_table_or_namespace(client, root):
    with fails(22, "table=missing"):
        client.set_cell_as_array(root, "missing", ["r", "a"])
    with fails(22):
        client.get_cells(root, "missing", idl.ScanSpec())
    with fails(589827, "Invalid namespace id: 0"):
        client.get_row(0, "t", "r")


def test_get_cell(client, filled):
    expected = {("r1", "a:q"): b"new", ("r1", "a:"): b"plain", ("r1", "a"): b"plain"}
    expected |= {("r1", "b:"): b"", ("r1", "a:z"): b"", ("r", "a"): b"", ("r2", "b:*x"): b""}
    assert {key: client.get_cell(filled, "t", *key) for key in expected} == expected
    with fails(327699, "every column of 'b' has a qualifier; ask for 'b:*x', or 'b:'"):
        client.get_cell(filled, "t", "r2", "b")
    with fails(327699, "nope"):
        client.get_cell(filled, "t", "r1", "nope")
    with fails(9, "empty"):
        client.get_cell(filled, "t", "", "a")


def test_a_row_key_with_a_nul_is_not_cut_short(client, filled):
    with fails(9, "NUL"):
        client.get_row(filled, "t", b"r1\0x")
    with fails(9, "NUL"):
        client.get_cell(filled, "t", b"r1\0x", "a")


def predicate(*fields):
    return {"column_predicates": [idl.ColumnPredicate(*fields)]}


BOTH = [idl.ColumnPredicate("a", None, 1, "plain"), idl.ColumnPredicate("b", "", 512)]
SCANS = [
    ({"row_intervals": [idl.RowInterval("r1", False, "r2")]}, [4]),
    ({"row_intervals": [idl.RowInterval(start_row_binary=b"r2", end_row_binary=b"\xe9", end_inclusive=False)]}, [4]),
    ({"row_intervals": [idl.RowInterval("", None, "", None, b"r2", b"r2")]}, [4]),
    ({"row_intervals": [idl.RowInterval(r, True, r) for r in (b"\xe9", b"r2")]}, [5, 4]),
    ({"row_intervals": [idl.RowInterval(r, True, r) for r in (b"\xe9", b"r2")], "scan_and_filter_rows": True}, [4, 5]),
    ({"cell_intervals": [idl.CellInterval("r1", "a:", False, "r2", "b", False)]}, [1, 2, 3]),
    ({"columns": ["b"]}, [3, 4]),
    ({"columns": ["b:*"]}, [3, 4]),
    ({"columns": ["a:"]}, [0]),
    ({"columns": ["a:q", "b:'*x'"]}, [1, 2, 4]),
    ({"columns": ['a:^"q"']}, [1, 2, 5]),
    ({"columns": ["a:/^q.$/"]}, [5]),
    ({"versions": 1}, [0, 1, 3, 4, 5]),
    ({"start_time": 0, "end_time": 7}, [0, 2, 3]),
    ({"row_offset": 1, "row_limit": 1}, [4]),
    ({"cell_offset": 1, "cell_limit": 2}, [1, 2]),
    ({"cell_limit_per_family": 1}, [0, 3, 4, 5]),
    ({"row_regexp": "1$", "value_regexp": "^(new|last)$"}, [1]),
    (predicate("a", None, 1, "old"), [2]),
    (predicate("a", None, 2, "l"), [5]),
    ({"columns": ["a:"], **predicate("a", None, 1, "old")}, [0]),
    ({"column_predicates": BOTH, "and_column_predicates": True}, [0, 1, 2, 3]),
    ({"column_predicates": BOTH}, [0, 3, 4]),
    (predicate("a", "q", 512 | 4, "l"), [2, 5]),
    (predicate("a", "", 256), [0]),
]


def test_each_field_of_a_scan_spec_reaches_the_scan(client, filled):
    assert [(spec, [ENTRIES.index(entry) for entry in scan(client, filled, **spec)]) for spec, _ in SCANS] == SCANS
    assert scan(client, filled, keys_only=True) == [entry._replace(value=b"") for entry in ENTRIES]
    tombstone = Entry(b"z", b"", timestamp=3, flag=idl.KeyFlag.DELETE_ROW)
    client.set_cells(filled, "t", encoded("", [tombstone]))
    assert tombstone in scan(client, filled, return_deletes=True)


def test_bad_scan_specs(client, filled):
    bad_specs = [
        (30, {"row_intervals": [idl.RowInterval("b", True, "a")]}),
        (30, {"row_intervals": [idl.RowInterval()], "cell_intervals": [idl.CellInterval()]}),
        (30, {"row_regexp": "("}),
        (30, {"row_limit": -1}),
        (30, predicate(None, None, 1, "v")),
        (30, predicate("a", None, 2 | 4, "v")),
        (30, predicate("a", None, 0, "v")),
        (30, predicate("a", "q", 1, "v")),
        (30, {"columns": ["a:/(/"]}),
        (30, {"columns": ["b:*x"]}),
        (30, {"row_intervals": [idl.RowInterval(start_row="a", start_row_binary=b"b")]}),
        (327690, {"columns": ["nope"]}),
        (327690, {"columns": [b"\xff"]}),
        (11, {"columns": ["b"], **predicate("a", None, 1, "v")}),
        (-1, {"column_predicates": [idl.ColumnPredicate("a", None, 1, "v")] * 33}),
    ]
    for code, spec in bad_specs:
        with fails(code) as caught:
            scan(client, filled, **spec)
        assert b"internal error" not in caught.value.message


def test_a_check_that_a_bare_family_has_no_cell_tests_all_of_it(client, filled):
    checks = [idl.CellCheck("r1", column) for column in ("b", "b:")]
    assert [client.check_and_put(filled, "t", check, []) for check in checks] == [False, True]


def test_the_asynchronous_close_takes_an_ordinary_scanner(client, filled):
    scanner = client.scanner_open(filled, "t", idl.ScanSpec())
    client.async_scanner_close(scanner)
    for call in (client.scanner_get_cells, client.async_scanner_close):
        with fails(589825):
            call(scanner)


@each_encoding
def test_seconds_for_nanoseconds_are_refused_where_a_ttl_would_expire_the_cell(client, ns, encoding):
    client.hql_query(ns, "ALTER TABLE t MODIFY (b TTL 30 DAYS)")
    write, kept = getattr(client, f"set_cells{encoding}"), Entry(b"r", b"a", b"", b"v", 1_700_000_000)
    for count, unit in (1_700_000_000, "seconds"), (1_700_000_000_000, "milliseconds"):
        with fails(9, f"as {unit} it is 2023-11-14; send nanoseconds"):
            write(ns, "t", encoded(encoding, [Entry(b"r", b"b", b"", b"v", count)]))
    write(ns, "t", encoded(encoding, [kept]))
    assert decoded("", client.get_row(ns, "t", "r")) == [kept]
