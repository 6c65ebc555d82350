import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.budget import Claim
from hypercell.runtime.clock import Clock
from hypercell_thriftbroker.api.scanners import MAX_IDLE_SECONDS, ScannerHandle
from hypercell_thriftbroker.kernels.thrift_encode import Encoding, Extent
from hypercell_thriftbroker.memory import Memory
from tests.support.thrift import ENCODINGS, Entry, client_on, decoded, deserialize, encoded, fails, idl

# Several pages of the range server, and several batches of the broker.
ENTRIES = [Entry(b"row%03d" % (n // 3), b"a", b"%d" % (n % 3), b"%05d" % n * 2000, n) for n in range(300)]
ROWS = [ENTRIES[at : at + 3] for at in range(0, len(ENTRIES), 3)]


@pytest.fixture
def filled(client, ns):
    client.set_cells(ns, "t", encoded("", ENTRIES))
    return ns


def drain(fetch, scanner, encoding=""):
    return list(iter(lambda: decoded(encoding, fetch(scanner)), []))


@pytest.mark.parametrize("names", ["scanner_open scanner_get scanner_close", "open_scanner next close_scanner"])
def test_batches_and_rows_in_each_encoding(client, filled, names):
    open_name, prefix, close_name = names.split()
    for encoding in ENCODINGS:
        by_batch, by_row = (getattr(client, open_name)(filled, "t", idl.ScanSpec()) for _ in range(2))
        next_cells, next_row = (getattr(client, f"{prefix}_{unit}{encoding}") for unit in ("cells", "row"))
        batches = drain(next_cells, by_batch, encoding)
        assert [entry for batch in batches for entry in batch] == ENTRIES
        assert {len(batch) for batch in batches[:-1]} == {51}
        assert drain(next_row, by_row, encoding) == ROWS
        assert drain(next_cells, by_batch, encoding) == []
        getattr(client, close_name)(by_batch)
        with fails(589825, f"Invalid scanner id: {by_batch}"):
            next_cells(by_batch)


@pytest.mark.parametrize(("method", "replies"), [("scanner_get_cells_serialized", 6), ("next_row_serialized", 100)])
def test_the_last_serialized_reply_with_cells_ends_the_scan(client, filled, method, replies):
    scanner = client.scanner_open(filled, "t", idl.ScanSpec())
    buffers = [getattr(client, method)(scanner) for _ in range(replies + 1)]
    assert [deserialize(buffer)[1] for buffer in buffers[:-1]] == [1] * (replies - 1) + [3]
    assert buffers[-1] == b"\1\0\0\0\3"


def test_fetches_may_be_mixed_and_outlive_the_namespace_handle(client, filled):
    scanner = client.scanner_open(filled, "t", idl.ScanSpec())
    client.namespace_close(filled)
    fetches = [(f"next_{unit}{encoding}", encoding) for unit in ("cells", "row") for encoding in ENCODINGS] * 3
    parts = [decoded(encoding, getattr(client, method)(scanner)) for method, encoding in fetches]
    assert [entry for part in parts for entry in part] == ENTRIES


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_that_was_encoded_ahead_is_used_or_dropped_without_a_trace(client, filled, seed):
    rng, scanner, found = random.Random(seed), client.scanner_open(filled, "t", idl.ScanSpec()), []
    while len(found) < len(ENTRIES):
        unit, encoding = rng.choice(["cells", "row"]), rng.choice(ENCODINGS)
        for _ in range(rng.randint(1, 2)):
            client.namespace_exists("/")  # which waits for the catalog, so the broker has had its turn
            found += decoded(encoding, getattr(client, f"next_{unit}{encoding}")(scanner))
        assert found == ENTRIES[: len(found)]
    assert client.next_cells(scanner) == []


def test_connections_that_share_a_scanner_get_each_row_once_and_whole(client, dial, filled):
    scanner = client.scanner_open(filled, "t", idl.ScanSpec())
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(lambda other: drain(other.next_row, scanner), [client_on(dial()) for _ in range(4)])
    assert sorted(row for share in shares for row in share) == ROWS


def test_when_errors_are_raised(client, filled):
    with fails(22):
        client.scanner_open(filled, "missing", idl.ScanSpec())
    with fails(30):
        client.scanner_open(filled, "t", idl.ScanSpec(row_offset=1, cell_offset=1))
    scanner = client.scanner_open(filled, "t", idl.ScanSpec(columns=["nope"]))
    with fails(327690, "nope"):
        client.next_cells(scanner)
    assert client.next_cells(scanner) == []
    with fails(589825):
        client.next_cells(filled)


class HandClock(Clock):
    now = 0.0

    def monotonic(self):
        return self.now


async def test_an_idle_scanner_expires_and_never_seems_complete(cluster, namespace, filled):
    native, clock, memory = await Client.connect(cluster.hyperspace), HandClock(), Memory.of()
    try:
        handle = ScannerHandle((await native.table(f"{namespace}/t")).scan(ScanSpec()), clock, memory.buffers)
        for _ in range(2):
            clock.now += MAX_IDLE_SECONDS
            handle.sweep()
            fetched = handle.fetch(Encoding.STRUCTS, Extent.BATCH, Claim(memory.replies))
            if asyncio.iscoroutine(fetched):
                await fetched
        clock.now += MAX_IDLE_SECONDS + 1
        handle.sweep()
        for _ in range(2):
            with pytest.raises(HypercellError, match="expired") as caught:
                handle.fetch(Encoding.STRUCTS, Extent.BATCH, Claim(memory.replies))
            assert caught.value.code is Code.RANGESERVER_INVALID_SCANNER_ID
    finally:
        await native.close()
