"""A short statement can ask for much work, and so that is bounded."""

import pytest

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.restrictions.keys import MAX_KEYS
from hypercell.cql.terms.prepared import MAX_IN_VALUES
from hypercell.cql.values import from_python
from hypercell.model.data_types import INT, list_of
from tests.cql.scripts import new_keyspace

SIDE = int(MAX_KEYS**0.5)
SQUARE = "UPDATE t SET v = 1 WHERE k = 1 AND a IN ? AND b IN ?"


def numbers(count):
    return from_python(list_of(INT), range(count))


@pytest.fixture(scope="module")
def client(cluster):
    with new_keyspace(cluster.cql_address) as (client, _):
        client.run("CREATE TABLE t (k int, a int, b int, v int, w blob, PRIMARY KEY (k, a, b))")
        yield client


@pytest.mark.parametrize(
    ("text", "counts", "cause"),
    [
        ("SELECT v FROM t WHERE k IN ?", [MAX_IN_VALUES + 1], "IN has"),
        ("SELECT v FROM t WHERE v IN ? ALLOW FILTERING", [MAX_IN_VALUES + 1], "IN has"),
        ("UPDATE t SET v = 1 WHERE k = 1 AND a = 1 AND b = 1 IF v IN ?", [MAX_IN_VALUES + 1], "IN has"),
        ("SELECT v FROM t WHERE k = 1 AND a IN ? AND b IN ?", [SIDE + 1, SIDE + 1], "keys"),
        ("DELETE FROM t WHERE k IN ? AND a IN ?", [SIDE + 1, SIDE + 1], "keys"),
        (f"BEGIN BATCH {SQUARE} {SQUARE} APPLY BATCH", [SIDE, SIDE // 2 + 1] * 2, "keys"),
        ("UPDATE t SET w = 0x" + "00" * 2**17 + " WHERE k = 1 AND a = 1 AND b IN ?", [2100], "the write comes to"),
    ],
    ids=["partitions", "filter", "condition", "rows", "slices", "batch", "bytes"],
)
def test_too_many_keys_are_refused_and_nothing_is_written(client, text, counts, cause):
    answer = client.ask(client.query(text, list(map(numbers, counts))))
    assert answer.error is InvalidRequest
    assert cause in answer.cause
    assert client.run("SELECT k FROM t").rows == ()


def test_the_longest_list_is_taken(client):
    assert client.run("SELECT v FROM t WHERE k = 1 AND a IN ?", [numbers(MAX_IN_VALUES)]).rows == ()
