from contextlib import nullcontext

import pytest
import uvloop

from hypercell.bulk.files import ConfinedFiles
from hypercell.client.client import Client
from hypercell.hql.session import Session
from tests.support.cluster import RealCluster
from tests.support.thrift import ENCODINGS, FLUSH, Entry, Wire, client_on, encoded, fails, idl, serialize, stored
from tests.support.waiting import eventually

FIRST, SECOND, THIRD = ENTRIES = [Entry(b"r%d" % n, b"a", b"q", b"v%d" % n, n) for n in range(3)]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_cells_wait_for_a_flush_or_the_close(client, ns, encoding):
    mutator, put = client.mutator_open(ns, "t"), getattr(client, f"mutator_set_cells{encoding}")
    put(mutator, encoded(encoding, [FIRST, SECOND]))
    assert stored(client, ns) == []
    client.mutator_flush(mutator)
    put(mutator, encoded(encoding, [THIRD]))
    assert stored(client, ns) == [FIRST, SECOND]
    client.mutator_close(mutator)
    assert stored(client, ns) == ENTRIES
    with fails(589826, f"Invalid mutator id: {mutator}"):
        put(mutator, encoded(encoding, []))


@pytest.mark.parametrize("flags", [0, 1, 2, 4, 7])
def test_single_cells_through_the_old_names_with_any_flags(client, ns, flags):
    mutator = client.open_mutator(ns, "t", flags)
    client.mutator_set_cell(mutator, encoded("", [FIRST])[0])
    client.flush_mutator(mutator)
    assert stored(client, ns) == [FIRST]
    client.mutator_set_cell_as_array(mutator, encoded("_as_arrays", [SECOND])[0])
    with nullcontext() if flags & idl.MutatorFlag.IGNORE_UNKNOWN_CFS else fails(9, "unknown column family"):
        client.mutator_set_cell_as_array(mutator, ["r", "nope"])
    client.close_mutator(mutator)
    assert stored(client, ns) == [FIRST, SECOND]


def test_a_serialized_call_can_flush_in_two_ways(client, ns):
    mutator = client.mutator_open(ns, "t")
    client.mutator_set_cells_serialized(mutator, serialize([FIRST]), True)
    assert stored(client, ns) == [FIRST]
    client.mutator_set_cells_serialized(mutator, serialize([SECOND], 1 | FLUSH), False)
    assert stored(client, ns) == [FIRST, SECOND]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_cells_before_a_bad_one_stay_once_and_the_mutator_goes_on(client, ns, encoding):
    mutator, put = client.mutator_open(ns, "t"), getattr(client, f"mutator_set_cells{encoding}")
    count = Entry(b"sum", b"n", b"", b"1", 1)
    for bad in (Entry(b"r", b"nope"), Entry(b"r", b"n", value=b"x")):
        with fails(9):
            put(mutator, encoded(encoding, [count, bad, SECOND]))
    put(mutator, encoded(encoding, [THIRD]))
    client.mutator_close(mutator)
    assert stored(client, ns) == [THIRD, count._replace(value=b"2")]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_only_families_that_are_really_unknown_are_ignored(cluster, client, namespace, ns, encoding):
    client.set_cells(ns, "t", encoded("", [THIRD]))
    mutator = client.mutator_open(ns, "t", idl.MutatorFlag.IGNORE_UNKNOWN_CFS)
    uvloop.run(add_family(cluster, namespace, "late"))
    late, delete = SECOND._replace(family=b"late"), Entry(THIRD.row, b"", flag=idl.KeyFlag.DELETE_ROW)
    entries = [FIRST, SECOND._replace(family=b"nope"), late, delete]
    getattr(client, f"mutator_set_cells{encoding}")(mutator, encoded(encoding, entries))
    client.mutator_close(mutator)
    assert stored(client, ns) == [FIRST, late]


async def add_family(cluster, namespace, name):
    """Alter the table behind the broker's back."""
    native = await Client.connect(cluster.hyperspace)
    try:
        await Session(native, namespace, ConfinedFiles("")).execute(f"ALTER TABLE t ADD ({name})".encode())
    finally:
        await native.close()


def test_a_damaged_buffer_leaves_nothing_behind(client, ns):
    mutator = client.mutator_open(ns, "t")
    with fails(524289):
        client.mutator_set_cells_serialized(mutator, serialize([FIRST, Entry(b"r", b"nope"), THIRD])[:-1])
    client.mutator_close(mutator)
    assert stored(client, ns) == []


def test_a_timer_flushes_again_and_again(client, ns):
    mutator = client.mutator_open(ns, "t", 0, 10)
    client.mutator_set_cells(mutator, encoded("", [FIRST]))
    eventually(lambda: stored(client, ns) == [FIRST])
    client.mutator_set_cells(mutator, encoded("", [SECOND]))
    eventually(lambda: stored(client, ns) == [FIRST, SECOND])


def test_a_failure_of_the_timer_reaches_a_later_call(client, ns):
    mutator = client.mutator_open(ns, "t", 0, 10)
    client.table_drop(ns, "t")
    with fails(22):
        eventually(lambda: client.mutator_set_cells(mutator, encoded("", [FIRST])))


def test_a_full_buffer_is_sent_without_a_flush(client, ns):
    mutator = client.mutator_open(ns, "t")
    for number in range(12):
        client.mutator_set_cell_as_array(mutator, [b"%d" % number, "a", "", bytes(10**6)])
    eventually(lambda: stored(client, ns, keys_only=True))
    client.mutator_close(mutator)
    assert len(stored(client, ns, keys_only=True)) == 12


def test_a_mutator_whose_flush_fails_stays_open(client, ns):
    mutator = client.mutator_open(ns, "t")
    client.mutator_set_cells(mutator, encoded("", [FIRST]))
    client.table_drop(ns, "t")
    with fails(22):
        client.mutator_close(mutator)
    client.mutator_set_cells(mutator, [])


def test_a_broker_that_is_stopped_flushes_open_mutators(tmp_path):
    with RealCluster(tmp_path / "data") as cluster:
        client = client_on(Wire(cluster.thrift_port))
        ns = client.namespace_open("/")
        client.table_create(ns, "t", idl.Schema(column_families={"a": idl.ColumnFamilySpec("a")}))
        client.mutator_set_cells(client.mutator_open(ns, "t"), encoded("", ENTRIES))
        cluster.down()
        client.close()
        cluster.up()
        client = client_on(Wire(cluster.thrift_port))
        assert stored(client, client.namespace_open("/")) == ENTRIES
        client.close()
