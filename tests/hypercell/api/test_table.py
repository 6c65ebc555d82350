from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import MappingProxyType

import pytest

import hypercell
from hypercell import Cell, Code, HypercellError, Timestamp, Where
from hypercell.client.locator import Locator
from tests.support.waiting import PATIENCE


def test_the_first_example(db):
    db.execute("CREATE TABLE t (f MAX_VERSIONS 1, n COUNTER)")
    table = db.table("t")
    table.put("row", {"f:q": b"value"})
    assert table.get("row") == {"f:q": b"value"}
    assert table.get("none") == {}
    assert (table.increment("row", "n:hits", 5), table.increment("row", "n:hits")) == (5, 6)
    assert table.check_and_put("row", "f:q", b"value", {"f:q": b"new"}) is True
    assert table.check_and_put("row", "f:q", b"value", {"f:q": b"lost"}) is False
    assert table.check_and_put("row", "f:q", None, {"f:q": b"lost"}) is False
    assert table.check_and_put("rat", "f:q", None, {"f:q": ""}) is True
    with table.batch() as batch:
        batch.put("other", {"f:q": b"x"})
    found = list(table.scan(prefix="r", reverse=True))
    assert found == [(b"row", {"f:q": b"new", "n:hits": b"6"}), (b"rat", {"f:q": b""})]
    assert table.get(b"other") == {"f:q": b"x"}


def test_what_is_read_can_be_written_back(table):
    written = {"f:": "é", b"f:\xff\xc3": b"\0\xff", "f:a:b": bytearray(b"x"), "g:é": memoryview(b""), "n": "-7"}
    table.put(b"\xfe", MappingProxyType(written))
    read = {"f": "é".encode(), "f:a:b": b"x", "f:\udcff\udcc3": b"\0\xff", "g:é": b"", "n": b"-7"}
    assert table.get("\udcfe") == read
    table.put(b"\xfe", read)
    table.put("copy", read)
    assert dict(table.scan()) == {b"\xfe": read, b"copy": read}
    assert [table.get("copy", column) for column in read if ":" in column] == [
        {column: value} for column, value in read.items() if ":" in column
    ]


def test_many_columns_keep_their_own_names(table):
    columns = {f"{family}:{'q' * 40}{n}": b"%d" % n for family in "fg" for n in range(300)}
    table.put("a", columns)
    table.put("b", columns)
    assert dict(table.scan()) == {b"a": columns, b"b": columns}


def test_versions_and_timestamps(table):
    noon = datetime(2024, 1, 1, 12, 0, 0, 5, tzinfo=UTC)
    for value, timestamp in [("old", 10), ("new", noon), ("middle", 20)]:
        table.put("r", {"f:q": value}, timestamp=timestamp)
    assert list(table.cells(versions=2)) == [
        Cell(b"r", "f:q", b"new", 1704110400_000_005_000),
        Cell(b"r", "f:q", b"middle", 20),
    ]
    assert [table.get("r", until=time) for time in (10, 11, noon)] == [{}, {"f:q": b"old"}, {"f:q": b"middle"}]
    assert [cell.value for cell in table.cells(since=10, until=20)] == [b"old"]


@pytest.mark.parametrize(
    ("arguments", "left", "tombstones"),
    [
        ({}, "", {"row"}),
        ({"columns": []}, "f2 f1 f:q2 f:q1 g2 g1", set()),
        ({"columns": "f"}, "g2 g1", {"family"}),
        ({"columns": ["f:", b"g"]}, "f:q2 f:q1", {"column", "family"}),
        ({"until": 2}, "f2 f:q2 g2", {"row"}),
        ({"columns": "f:q", "until": 2}, "f2 f1 f:q2 g2 g1", {"column"}),
        ({"columns": ["f:q", "g"], "timestamp": 2}, "f2 f1 f:q1 g1", {"version"}),
        ({"columns": "f", "timestamp": 1}, "f2 f:q2 g2 g1", {"version"}),
        ({"columns": "f:", "timestamp": 1}, "f2 f:q2 f:q1 g2 g1", {"version"}),
    ],
)
def test_deletes(table, arguments, left, tombstones):
    for timestamp in (1, 2):
        table.put("r", dict.fromkeys(["f", "f:q", "g"], ""), timestamp=timestamp)
    table.delete("r", **arguments)
    assert [f"{cell.column}{cell.timestamp}" for cell in table.cells()] == left.split()
    assert {cell.tombstone for cell in table.cells(tombstones=True)} - {None} == tombstones


def test_a_version_delete_in_a_batch_takes_the_writes_before_it(table):
    with table.batch() as batch:
        batch.put("r", {"f:a": "", "g": ""}, timestamp=1)
        batch.delete("r", "f", timestamp=1)
        batch.put("r", {"f:b": ""}, timestamp=1)
    assert list(table.get("r")) == ["f:b", "g"]


def test_a_delete_takes_a_version_from_the_future_and_shows_its_own_time(table):
    table.put("r", {"f": "future"}, timestamp=datetime(2200, 1, 1, tzinfo=UTC))
    table.delete("r")
    table.put("r", {"f": "now"})
    delete, put = table.cells(tombstones=True)
    assert (delete.tombstone, put.value) == ("row", b"now")
    assert 0 < put.timestamp - delete.timestamp < 3600 * 10**9


@pytest.mark.parametrize("count", [1_700_000_000, 1_700_000_000_000, 1_700_000_000_000_000])
def test_a_count_that_looks_coarser_than_nanoseconds_needs_its_unit(table, count):
    for call in (
        lambda: table.put("r", {"f": ""}, timestamp=count),
        lambda: table.delete("r", until=count),
        lambda: table.get("r", until=count),
        lambda: table.scan(since=count),
    ):
        with pytest.raises(ValueError, match=r"it is 2023-11-14\. Pass hypercell\.Timestamp"):
            call()
    unit = {10: "s", 13: "ms", 16: "us"}[len(str(count))]
    table.put("r", {"f:coarse": ""}, timestamp=Timestamp(count, unit))
    table.put("r", {"f:fine": ""}, timestamp=Timestamp(count, "ns"))
    table.put("r", {"f:moment": ""}, timestamp=datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC))
    assert [cell.timestamp for cell in table.cells()] == [1_700_000_000 * 10**9, count, 10**9]


def test_a_bare_family_that_must_not_exist_is_the_whole_family(table):
    table.put("r", {"f:1": ""})
    assert [table.check_and_put("r", column, None, {"g": ""}) for column in ("f", "f:", "n")] == [False, True, True]


def test_a_value_regex_tests_counters_too(table):
    table.put("r", {"f": "12", "n:a": "12", "n:b": "3"})
    assert list(table.scan(value_regex="^1")) == [(b"r", {"f": b"12", "n:a": b"12"})]


def test_a_statement_may_have_comments_around_its_semicolon(db, table):
    assert db.execute("-- first; no\nEXISTS TABLE t; # last; no").lines == ["true"]
    with pytest.raises(HypercellError, match="one statement at a time"):
        db.execute("EXISTS TABLE t; DROP TABLE t;")


def test_a_conditional_delete(table):
    table.put("r", {"f:lock": "mine", "f:other": "", "g": ""})
    assert table.check_and_delete("r", "f:lock", "theirs") is False
    assert table.check_and_delete("r", "f:lock", "mine", "f:lock") is True
    assert table.get("r") == {"f:other": b"", "g": b""}
    assert table.check_and_delete("r", "f:lock", None) is True
    assert table.get("r") == {}


def test_where_gives_the_same_rows_once_another_client_has_dropped_its_index(cluster, db):
    db.execute("CREATE TABLE t (f, INDEX f)")
    table = db.table("t")
    table.put("r", {"f:a": "1", "f:b": "2"})
    with hypercell.connect(dir=cluster.dir, namespace=db.path) as other:
        other.execute("DROP TABLE t")
        other.execute("CREATE TABLE t (f)")
        other.table("t").put("r", {"f:a": "1", "f:b": "2"})
    assert list(table.scan(where=[Where("f:a", equals="1"), Where("f:b", equals="3")], match_all=True)) == []
    assert list(table.scan(where=Where("f:a", equals="1"))) == [(b"r", {"f:a": b"1", "f:b": b"2"})]


def test_many_rows_take_one_call_to_each_range(table, monkeypatch):
    keys = [f"{letter}{n}" for n in range(200) for letter in "za"]
    with table.batch() as batch:
        for key in keys:
            batch.put(key, {"f": key, "g": "-"})
    calls, call = [], Locator.call
    # A call whose own timeout ran out would be sent again.
    monkeypatch.setattr(Locator, "call", lambda *arguments: calls.append(1) or call(*arguments[:3], PATIENCE))
    asked = [*keys, "absent", keys[0]]
    assert table.get_many(asked, "f") == [{} if key == "absent" else {"f": key.encode()} for key in asked]
    assert len(calls) == 2
    assert table.get_many([]) == []
    assert len(table.get_many(row for row, _ in table.scan(prefix="a"))) == 200  # the generator uses the connection


def test_a_row_that_spans_pages_comes_as_one(table):
    wide = {f"f:{n:02}": bytes([n]) * 2**20 for n in range(20)}
    table.put("b", wide)
    table.put("c", {"g": "last"})
    assert list(table.scan()) == [(b"b", wide), (b"c", {"g": b"last"})]
    assert list(table.scan(reverse=True)) == [(b"c", {"g": b"last"}), (b"b", wide)]
    assert table.get("b") == table.get("b", "f") == wide


def test_threads_share_a_table_and_a_batch(table):
    def work(number):
        for step in range(20):
            batch.put(f"{number}-{step}", {"f": "x" * 20_000})
            batch.increment("sum", "n:batched")
            while True:
                seen = table.get("sum").get("f")
                if table.check_and_put("sum", "f", seen, {"f": str(int(seen or 0) + 1)}):
                    break
        return [table.increment("sum", "n:told") for _ in range(20)]

    with table.batch() as batch, ThreadPoolExecutor(4) as pool:
        totals = [total for some in pool.map(work, range(4)) for total in some]
    assert sorted(totals) == list(range(1, 81))
    assert table.get("sum") == {"f": b"80", "n:batched": b"80", "n:told": b"80"}
    assert len(list(table.scan(keys_only=True))) == 81


def test_a_table_follows_its_schema_and_its_name(cluster, db, table):
    with hypercell.connect(hyperspace=cluster.hyperspace, namespace=db.path) as other:
        other.execute("ALTER TABLE t ADD (h)")
        table.put("r", {"h": "new"})
        assert table.get("r") == {"h": b"new"}
        other.execute("ALTER TABLE t ADD (i)")
        assert table.get("r", iter(["h", "i"])) == {"h": b"new"}
        other.execute("ALTER TABLE t DROP (i)")
        assert (table.get("r", "h"), table.get("r", [])) == ({"h": b"new"}, {})
        other.execute("DROP TABLE t")
        with pytest.raises(HypercellError, match="there is no table"):
            table.get("r")
        other.execute("CREATE TABLE t (n, f COUNTER)")
        table.put("r", {"n": "text", "f": "3"})
        assert table.get("r") == {"n": b"text", "f": b"3"}


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda t: t.put(1, {"f": ""}), TypeError, "a row key must be str or bytes, not int"),
        (lambda t: t.put("r", {"f": "", "g": 1}), TypeError, "a value must be str or bytes, not int"),
        (lambda t: t.put("r", {"f": None}), TypeError, "a value must be str or bytes, not NoneType"),
        (lambda t: t.put("r", {("f", "q"): ""}), TypeError, "a column must be str or bytes, not tuple"),
        (lambda t: t.put("r", [("f", "")]), TypeError, "cells must be a mapping"),
        (lambda t: t.put("r", {"f": "", "x:q": ""}), Code.BAD_KEY, "unknown column family 'x'"),
        (lambda t: t.put("", {"f": ""}), Code.BAD_KEY, "the row key is empty"),
        (lambda t: t.put("r", {"n": "+1"}), Code.BAD_VALUE, "increment adds"),
        (lambda t: t.put("r", {"n": str(2**63)}), Code.BAD_VALUE, "64-bit"),
        (lambda t: t.put("r", {"f": ""}, timestamp=1.5), TypeError, "nanoseconds or a datetime, not float"),
        (lambda t: t.put("r", {"f": ""}, timestamp=datetime(2024, 1, 1)), ValueError, "no time zone"),
        (lambda t: t.put("r", {"f": ""}, timestamp=-(2**63) + 2), ValueError, "outside the years"),
        (lambda t: t.get(""), Code.BAD_KEY, "a row key has 1 to"),
        (lambda t: t.get("a\0"), Code.BAD_KEY, "no NUL"),
        (lambda t: t.get("r", "x"), Code.RANGESERVER_INVALID_COLUMNFAMILY, "unknown column family 'x'"),
        (lambda t: t.get_many("row"), TypeError, "a list of row keys, not str"),
        (lambda t: t.delete("r", 5), TypeError, "columns cannot be int"),
        (lambda t: t.delete("r", timestamp=5), ValueError, "needs columns"),
        (lambda t: t.delete("r", "f", until=5, timestamp=5), ValueError, "exclude each other"),
        (lambda t: t.increment("r", "f"), Code.BAD_KEY, "not a COUNTER"),
        (lambda t: t.increment("r", "n", "1"), TypeError, "amount must be an int, not str"),
        (lambda t: t.increment("r", "n", 2**63), ValueError, "64 bits"),
        (lambda t: t.check_and_put("r", "f", 0, {"f": ""}), TypeError, "expected must be str or bytes"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(untouched, call, kind, words):
    with pytest.raises(HypercellError if isinstance(kind, Code) else kind, match=words) as caught:
        call(untouched)
    assert getattr(caught.value, "code", kind) is kind
    assert list(untouched.cells(tombstones=True)) == []


@pytest.fixture(scope="module")
def untouched(cluster):
    with hypercell.connect(dir=cluster.dir) as root:
        db = root.namespace("api_mistakes", create=True)
        db.execute("CREATE TABLE t (f, g, n COUNTER)")
        yield db.table("t")
