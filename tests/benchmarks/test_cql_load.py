"""Through CQL too, the load generator passes a real Hypercell, and catches each kind of wrong answer."""

import pytest

import hypercell
from benchmarks.suite.programs import RunFailed


def test_wrong_answers_are_caught(chat, cluster):
    def failures(table):
        failed = set()
        for kind, operations in {"read": 1500, "newest": 20, "scan": 1, "aggregate": 1}.items():
            try:
                chat.generate(table, **{kind: 1}, operations=operations, clients=32)
            except RunFailed as error:
                failed.add(kind if "wrong answer" in str(error) else str(error))
        return failed

    table = chat.loaded("damaged", 200)
    chat.generate(table, post=1, operations=5, clients=5)
    assert failures(table) == set()
    with hypercell.connect(dir=cluster.dir) as database:
        assert database.cql(f"SELECT count(*) FROM {table.table}").one()[0] == 205
        rows = "WHERE channel = 1 AND bucket = 7 AND id IN (97, 98, 99)"
        database.cql(f"UPDATE {table.table} SET content = '{'x' * 100}' {rows}")
        assert failures(table) == {"read", "newest", "scan"}
        database.cql(f"DELETE FROM {table.table} {rows}")
        assert failures(table) == {"read", "newest", "scan", "aggregate"}

    chat.generate(chat.seats, claim=1, operations=3)
    chat.seats.rows = 2
    with pytest.raises(RunFailed, match="a free seat was refused"):
        chat.generate(chat.seats, claim=1, operations=1)
    with pytest.raises(RunFailed, match=r"a statement failed .*damaged"):
        chat.create("damaged")
