import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.thrift import client_on, fails, idl


@pytest.fixture
def ns(client, namespace):
    handle = client.namespace_open(namespace)
    client.hql_query(handle, "CREATE TABLE t (id TIME_ORDER DESC MAX_VERSIONS 1, plain)")
    return handle


def test_the_first_value_wins_in_each_qualifier(client, ns):
    for qualifier in ("", "x", "a"):
        key = idl.Key("r", "id", qualifier)
        guid = client.create_cell_unique(ns, "t", key, "")
        assert uuid.UUID(guid.decode()).version == 4
        with fails(48, "HYPERTABLE cell already exists"):
            client.create_cell_unique(ns, "t", key, "")
        assert client.create_cell_unique(ns, "t", key, guid) == guid


def test_claims_that_are_refused(client, ns):
    for code, key in [(-1, idl.Key("r", "nope")), (30, idl.Key("r", "plain")), (9, idl.Key("", "id"))]:
        with fails(code) as caught:
            client.create_cell_unique(ns, "t", key, "v")
        assert b"internal error" not in caught.value.message
    assert client.get_cells(ns, "t", idl.ScanSpec(versions=1)) == []


def test_of_clients_that_race_exactly_one_wins_each_row(client, dial, ns):
    rows = [b"%02d" % number for number in range(30)]

    def claim_all(racer):
        won = []
        for row in rows:
            try:
                won.append((row, racer.create_cell_unique(ns, "t", idl.Key(row, "id"), "")))
            except idl.ClientException as error:
                if error.code != 48:
                    raise
        return won

    with ThreadPoolExecutor(6) as pool:
        wins = sorted(win for won in pool.map(claim_all, [client_on(dial()) for _ in range(6)]) for win in won)
    assert [row for row, _ in wins] == rows
    assert wins == [(cell.key.row, cell.value) for cell in client.get_cells(ns, "t", idl.ScanSpec(versions=1))]


def test_a_key_may_have_a_timestamp(client, ns):
    assert client.create_cell_unique(ns, "t", idl.Key("r", "id", timestamp=1000), "first") == b"first"
    with fails(48):
        client.create_cell_unique(ns, "t", idl.Key("r", "id", timestamp=2000), "second")
    (cell,) = client.get_row(ns, "t", "r")
    assert (cell.key.timestamp, cell.value) == (1000, b"first")
