"""`count`, `truncate`, `delete_rows`, `check_and_mutate` and the parameters of `execute`."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import hypercell
from hypercell import Where


def test_count_takes_the_options_of_scan(table):
    with table.batch() as batch:
        for number, row in enumerate("abcxyz"):
            batch.put(row, {"f:a": str(number % 2), "f:b": "", "g": row})
    assert table.count() == 6
    for options in [{"after": "a", "stop": "y"}, {"where": Where("f:a", equals="1")}, {"rows": []}, {"offset": 4}]:
        assert table.count(**options) == len([*table.scan(**options)])


def test_truncate_empties_the_table_for_every_connection(table, db, cluster):
    table.put("a", {"f": "old"})
    with hypercell.connect(dir=cluster.dir, namespace=db.path) as other:
        other.table("t").truncate()
    assert table.increment("z", "n") == 1
    assert [*table.scan()] == [(b"z", {"n": b"1"})]


def test_truncate_can_be_undone(table, db):
    table.put("a", {"f": "old"})
    table.truncate()
    table.truncate()  # an empty table needs no snapshot
    [line] = db.execute("SHOW SNAPSHOTS").lines
    db.execute("RESTORE TABLE t FROM SNAPSHOT ?", [line.split()[0]])
    assert [*table.scan()] == [(b"a", {"f": b"old"})]


@pytest.mark.parametrize(
    "bounds",
    [{"prefix": "m"}, {"after": "a", "through": "mz"}, {"start": "m", "stop": "z"}, {"start": "z", "stop": "a"}],
)
def test_delete_rows_takes_the_rows_that_a_scan_gives(table, bounds):
    for row in (rows := {b"a", b"l", b"m", b"mz", b"n", b"z"}):
        table.put(row, {"f": ""})
    rows -= {row for row, _ in table.scan(**bounds)}
    table.delete_rows(**bounds)
    assert {row for row, _ in table.scan()} == rows


def test_one_write_deletes_then_puts_then_increments(table):
    table.put("r", {"f:old": "1", "g": "open", "n": "5"})
    changes = {"put": {"f:new": "2"}, "increment": {"n": -2, "n:sold": 2}, "delete": "f"}
    assert not table.check_and_mutate("r", {"g": "open", "f": None}, **changes)
    assert table.check_and_mutate("r", [("g", "=", "open"), ("f", "!=", None), ("n", ">", 4)], **changes)
    assert table.get("r") == {"f:new": b"2", "g": b"open", "n": b"3", "n:sold": b"2"}
    assert table.check_and_mutate("r", {"n": 3}, delete=True, increment={"n": 1})
    assert table.get("r") == {"n": b"1"}


def test_a_conditional_write_that_would_overflow_a_counter_changes_nothing(db, table):
    most = 2**63 - 1
    table.put("r", {"n": str(most - 1), "n:low": str(-most)})
    for amounts in [{"n": 2}, {"n": 1, "n:": 1}, {"n:low": -2}]:
        with pytest.raises(hypercell.HypercellError, match="does not fit"):
            table.check_and_mutate("r", {"g": None}, put={"g": "x"}, increment=amounts, delete="n:other")
        assert not table.check_and_mutate("r", {"g": "x"}, increment=amounts)
    assert table.get("r") == {"n": b"%d" % (most - 1), "n:low": b"%d" % -most}
    for deleted in ["n:", "n", True]:
        assert table.check_and_mutate("r", {"g": None}, delete=deleted, increment={"n": most})
    db.execute("INSERT INTO t VALUES ('r', 'n', '=1'), ('r', 'n', '+2') IF n > 0")
    assert table.get("r") == {"n": b"3"}


def test_threads_never_sell_more_than_the_stock(table):
    table.put("r", {"g": "open", "n:stock": "25"})

    def buy(_):
        wanted = [("g", "=", "open"), ("n:stock", ">=", 2)]
        return table.check_and_mutate("r", wanted, increment={"n:stock": -2, "n:sold": 2})

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(buy, range(40))) == 12
    assert table.get("r", "n") == {"n:sold": b"24", "n:stock": b"1"}


def test_parameters_are_stored_as_they_are(db, table):
    row, value, time = "'); DROP TABLE t; --", bytes(range(256)) + b"\\", datetime(1969, 2, 3, 4, 5, 6, 7, UTC)
    db.execute("INSERT INTO t VALUES (?, ?, ?, ?);", [time, row, "f:?", value])
    (cell,) = db.execute("SELECT * FROM ? WHERE ROW = ? AND TIMESTAMP >= ? LIMIT ?", ("t", row, time, 1))
    assert cell == hypercell.Cell(row.encode(), "f:?", value, -28_670_093_999_993_000)


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda db, t: db.execute("SELECT * FROM t WHERE ROW = ?", "r"), TypeError, "a list or a tuple"),
        (lambda db, t: db.execute("SELECT * FROM t WHERE ROW = ?", [None]), TypeError, "parameter 1 must be"),
        (lambda db, t: t.delete_rows(), ValueError, "use truncate"),
        (lambda db, t: t.delete_rows(prefix=""), ValueError, "would delete every row"),
        (lambda db, t: t.delete_rows(after=""), ValueError, "would delete every row"),
        (lambda db, t: db.execute("DELETE * FROM t WHERE ROW =^ ?", [""]), hypercell.HypercellError, "every row"),
        (lambda db, t: t.delete_rows(start="a", stop=None), TypeError, "stop must be str or bytes"),
        (lambda db, t: t.delete_rows(prefix="a", limit=1), TypeError, "unknown bound 'limit'"),
        (lambda db, t: t.check_and_mutate("r", ("f", "=", "v")), TypeError, "a list of"),
        (lambda db, t: t.check_and_mutate("r", [("f", "==", "v")]), ValueError, "a relation is one of"),
        (lambda db, t: t.check_and_mutate("r", {"f": 1.5}), TypeError, "not float"),
        (lambda db, t: t.check_and_mutate("r", {}, delete=None), TypeError, "delete cannot be"),
        (lambda db, t: t.check_and_mutate("r", [("f", "<", None)]), hypercell.HypercellError, "needs a value"),
        (lambda db, t: t.check_and_mutate("r", {}, increment={"f": 1}), hypercell.HypercellError, "not a COUNTER"),
        (lambda db, t: t.check_and_mutate("r", [("f", "=", "")] * 101), hypercell.HypercellError, "at most 100"),
    ],
)
def test_bad_arguments_are_refused_by_name(db, table, call, kind, cause):
    with pytest.raises(kind, match=cause):
        call(db, table)
