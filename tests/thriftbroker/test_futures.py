"""Futures, and the scanners and mutators that report to them."""

import asyncio
import os
import signal
from contextlib import contextmanager

import pytest

from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.api.async_mutators import MAX_FLUSHED_BATCHES
from hypercell_thriftbroker.api.async_scanners import AsyncScannerHandle
from hypercell_thriftbroker.api.futures import MAX_UNREAD_RESULTS, FutureHandle, Producer, Result
from hypercell_thriftbroker.api.scanners import MAX_IDLE_SECONDS
from hypercell_thriftbroker.memory import Memory
from tests.support.thrift import (
    ENCODINGS,
    FLUSH,
    Entry,
    client_on,
    decoded,
    deserialize,
    encoded,
    fails,
    idl,
    results,
    serialize,
    stored,
)
from tests.support.waiting import eventually

each_encoding = pytest.mark.parametrize("encoding", ENCODINGS)

LARGE = [Entry(b"row%03d" % n, b"a", b"", b"%05d" % n * 2000, n) for n in range(400)]  # four blocks
FIRST, SECOND = (Entry(b"r%d" % n, b"b", b"q", b"v%d" % n, n) for n in range(2))
THE_END = idl.Result(True, 0, False, False)


@pytest.fixture
def filled(client, ns):
    client.set_cells(ns, "t", encoded("", LARGE))
    return ns


@pytest.fixture
def future(client):
    return client.future_open()


@pytest.fixture
def stalled(cluster):
    """Within this context, no range server answers."""
    pids = [process["pid"] for process in cluster.processes() if process["role"] == "rangeserver"]

    @contextmanager
    def stall():
        try:
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)

    return stall


@each_encoding
def test_scanners_interleave_and_each_keeps_its_order(client, filled, encoding):
    future = client.future_open(1)
    specs = [idl.ScanSpec(), idl.ScanSpec(row_offset=50), idl.ScanSpec(columns=["b"])]
    scanners = [client.async_scanner_open(filled, "t", future, spec) for spec in specs]
    found = results(client, future, encoding)
    blocks = [[decoded(encoding, r.cells) for r in found if r.id == scanner] for scanner in scanners]
    assert [[entry for block in each for entry in block] for each in blocks] == [LARGE, LARGE[50:], []]
    assert [len(each) for each in blocks] == [4, 4, 1]
    if encoding == "_serialized":
        assert {deserialize(result.cells)[1] for result in found} == {3}
    assert client.future_get_result(future) == THE_END


def test_a_full_future_holds_its_scanner_back(client, filled):
    future = client.future_open(1_500_000)
    client.async_scanner_open(filled, "t", future, idl.ScanSpec([idl.RowInterval()] * 3))
    eventually(lambda: client.future_is_full(future))
    client.table_drop(filled, "t")
    *blocks, last = results(client, future)  # a scan that had run ahead would have ended well
    assert len(blocks) >= 2
    assert (last.is_error, last.error) == (True, 22)


def test_when_the_errors_of_a_scan_come(client, filled, future):
    with fails(22):
        client.async_scanner_open(filled, "missing", future, idl.ScanSpec())
    with fails(30):
        client.async_scanner_open(filled, "t", future, idl.ScanSpec(row_offset=1, cell_offset=1))
    with fails(589828, f"THRIFT BROKER bad future id - Invalid future id: {filled}"):
        client.async_scanner_open(filled, "t", filled, idl.ScanSpec())
    scanner = client.async_scanner_open(filled, "t", future, idl.ScanSpec(columns=["nope"]))
    with fails(589825):
        client.scanner_get_cells(scanner)
    eventually(lambda: not client.future_has_outstanding(future))
    client.async_scanner_close(scanner)
    (result,) = results(client, future)
    assert (result.id, result.is_scan, result.is_error, result.error, result.cells) == (0, True, True, 327690, None)
    assert b"'nope'" in result.error_msg


def test_closing_a_scanner_drops_only_its_own_blocks(client, filled, future):
    closed, kept = (client.async_scanner_open(filled, "t", future, idl.ScanSpec()) for _ in range(2))
    eventually(lambda: not client.future_has_outstanding(future))
    client.async_scanner_close(closed)
    assert [result.id for result in results(client, future)] == [kept] * 4


def test_a_cancelled_future_stays_so(client, filled):
    future = client.future_open(1)
    scanner = client.async_scanner_open(filled, "t", future, idl.ScanSpec())
    mutator = client.async_mutator_open(filled, "t", future)
    client.async_mutator_set_cells(mutator, encoded("", [FIRST]))
    eventually(lambda: client.future_is_full(future))
    client.future_cancel(future)
    assert client.future_get_result(future) == THE_END
    with fails(33):
        client.async_scanner_open(filled, "t", future, idl.ScanSpec())
    with fails(33):
        client.async_mutator_open(filled, "t", future)
    with fails(33):
        client.async_mutator_set_cells(mutator, encoded("", [SECOND]))
    client.async_scanner_close(scanner)
    client.async_mutator_close(mutator)
    assert stored(client, filled, columns=["b"]) == []


def test_a_flush_does_not_wait_and_a_fetch_can_time_out(client, ns, future, stalled):
    mutator = client.async_mutator_open(ns, "t", future)
    client.async_mutator_set_cells(mutator, encoded("", [FIRST]))
    with stalled():
        client.async_mutator_flush(mutator)
        with fails(4, "HYPERTABLE request timeout - Failed to fetch Future result"):
            client.future_get_result(future, 20)
        assert client.future_has_outstanding(future)
    assert results(client, future) == [idl.Result(False, mutator, False, False)]
    assert stored(client, ns) == [FIRST]


def test_a_cancel_wakes_a_fetch_and_drops_the_batches_that_were_not_sent(client, dial, ns, future, stalled):
    mutator, waiter = client.async_mutator_open(ns, "t", future), client_on(dial())
    with stalled():
        for entry in (FIRST, SECOND):
            client.async_mutator_set_cells_serialized(mutator, serialize([entry]), True)
        waiter._send("future_get_result", ff=future)
        client.future_cancel(future)
        assert waiter._recv("future_get_result") == THE_END
    client.async_mutator_close(mutator)
    assert stored(client, ns) == [FIRST]


def test_cells_wait_while_too_many_batches_do(client, dial, ns, future, stalled):
    mutator, writer = client.async_mutator_open(ns, "t", future), client_on(dial())
    change = serialize([Entry(b"sum", b"n", value=b"1")])
    with stalled():
        for _ in range(1 + MAX_FLUSHED_BATCHES):  # the first is on its way
            writer.async_mutator_set_cells_serialized(mutator, change, True)
        writer._send("async_mutator_set_cells_serialized", mutator=mutator, cells=change)
        with fails(4):
            client.future_get_result(future, 50)
        client.async_mutator_cancel(mutator)
        with fails(33):  # had it not waited, it would have succeeded
            writer._recv("async_mutator_set_cells_serialized")
    assert results(client, future) == []
    assert client.get_cell(ns, "t", "sum", "n") == b"1"


@each_encoding
def test_each_batch_gives_one_result_in_any_encoding(client, ns, future, encoding):
    mutator = client.async_mutator_open(ns, "t", future)
    client.async_mutator_flush(mutator)
    assert client.future_get_result(future) == THE_END
    for number in range(10):
        change = Entry(b"sum", b"n", value=b"=%d" % number)
        client.async_mutator_set_cells_serialized(mutator, serialize([change], 1 | FLUSH))
    found = results(client, future, encoding)
    assert [(r.id, r.is_scan, r.is_error, r.cells) for r in found] == [(mutator, False, False, None)] * 10
    assert client.get_cell(ns, "t", "sum", "n") == b"9"


def test_a_full_buffer_is_sent_and_a_full_future_stops_no_write(client, filled):
    future = client.future_open(1)
    client.async_scanner_open(filled, "t", future, idl.ScanSpec(row_limit=1))
    eventually(lambda: client.future_is_full(future))
    mutator = client.async_mutator_open(filled, "t", future)
    for number in range(11):
        client.async_mutator_set_cell_as_array(mutator, [b"%d" % number, "b", "", bytes(10**6)])
    client.async_mutator_close(mutator)
    assert len(stored(client, filled, columns=["b"], keys_only=True)) == 11
    assert [(result.id, result.is_error) for result in results(client, future)[1:]] == [(0, False)] * 2


def test_a_bad_cell_is_refused_at_once_and_those_before_it_stay(client, ns, future):
    mutator = client.async_mutator_open(ns, "t", future)
    with fails(9, "nope"):
        client.async_mutator_set_cells(mutator, encoded("", [FIRST, Entry(b"r", b"nope"), SECOND]))
    client.async_mutator_close(mutator)
    assert stored(client, ns) == [FIRST]


@each_encoding
def test_a_failed_batch_comes_back_fit_to_be_sent_again(client, ns, future, encoding):
    doomed = Entry(b"r9", b"a")
    changes = [Entry(b"sum", b"n", b"", change) for change in (b"=-9223372036854775808", b"=10", b"5", b"-1")]
    mutator = client.async_mutator_open(ns, "t", future)
    client.async_mutator_set_cells(mutator, encoded("", [FIRST, doomed, doomed._replace(flag=0), *changes]))
    client.table_rename(ns, "t", "u")
    client.async_mutator_flush(mutator)
    (result,) = results(client, future, encoding)
    assert (result.id, result.is_scan, result.is_error, result.error) == (mutator, False, True, 22)
    assert stored(client, ns, "u") == []
    getattr(client, f"set_cells{encoding}")(ns, "u", result.cells)
    first, total = stored(client, ns, "u")
    assert (first, total.value) == (FIRST, b"14")


def test_producers_outlive_their_future(client, filled, future):
    mutator = client.async_mutator_open(filled, "t", future)
    scanner = client.async_scanner_open(filled, "t", future, idl.ScanSpec())
    client.future_close(future)
    client.async_mutator_set_cells(mutator, encoded("", [FIRST]))
    client.async_mutator_close(mutator)
    client.async_scanner_close(scanner)
    assert stored(client, filled, columns=["b"]) == [FIRST]


def test_a_client_that_leaves_has_its_mutators_flushed(client, dial, namespace, filled):
    leaver = client_on(dial("127.0.0.4"))
    own, future = leaver.namespace_open(namespace), leaver.future_open(1)
    leaver.async_scanner_open(own, "t", future, idl.ScanSpec())
    leaver.async_mutator_set_cells(leaver.async_mutator_open(own, "t", future), encoded("", [FIRST]))
    leaver.close()
    eventually(lambda: stored(client, filled, columns=["b"]) == [FIRST])


async def test_unread_results_are_bounded():
    future = FutureHandle(1, Memory.of().buffers)
    result = Result(Producer(future), is_scan=False)
    for _ in range(MAX_UNREAD_RESULTS):
        future.refuse_backlog()
        future.put(result)
    with pytest.raises(HypercellError, match="100,000 results"):
        future.refuse_backlog()
    await future.take()
    future.refuse_backlog()


class RacingClock(Clock):
    """Each reading is more than a scanner's lifetime after the one before."""

    now = 0.0

    def monotonic(self):
        self.now += MAX_IDLE_SECONDS + 1
        return self.now


async def test_a_scanner_that_gets_no_room_expires_and_never_seems_complete(cluster, namespace, filled):
    memory = Memory.of()
    native, future = await Client.connect(cluster.hyperspace), FutureHandle(1, memory.buffers)
    try:
        table = await native.table(f"{namespace}/t")
        scanner = AsyncScannerHandle(future, table.scan(ScanSpec()), RacingClock(), Tasks(), memory)
        while future.has_outstanding:
            await asyncio.sleep(0.01)
            scanner.sweep()
        block, last, end = [await future.take() for _ in range(3)]
        assert (block.error, last.error.code, end) == (None, Code.RANGESERVER_INVALID_SCANNER_ID, None)
    finally:
        await native.close()
