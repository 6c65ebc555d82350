"""Internal frames, and what a range server does with the calls that they hold."""

import contextlib
import inspect
import itertools
import random

from msgspec import DecodeError, msgpack

from hypercell.model.cells import Flag
from hypercell.model.kernels.packing import Packer
from hypercell.model.release import RELEASE
from hypercell.rpc import channel, server
from hypercell.rpc.codec import request_decoder
from hypercell.rpc.handshake import greeting
from hypercell.rpc.kernels.message import frame
from hypercell_idl import dfsbroker, master, rangeserver
from hypercell_idl.rangeserver import (
    Compaction,
    Durability,
    IndexKind,
    InsideRow,
    Page,
    Progress,
    RowTest,
    ScanFilter,
    ScanPage,
)
from tests.fuzz import engine
from tests.fuzz.cells import mutated_batch
from tests.fuzz.fuzzer import Fuzzer, Refused, Wire, framed
from tests.fuzz.mutation import in_pieces, mutated, mutated_value
from tests.support.local import LocalCluster, put

_TESTS = [(("exact", b"q"), None), (("prefix", b"q"), ("regex", b"^v.*e$")), (None, ("prefix", b"v"))]
_ROW_TESTS = RowTest(1, _TESTS[2], IndexKind.VALUE, b"v", False), RowTest(1, _TESTS[0], IndexKind.QUALIFIER, b"q", True)
FILTERS = [
    ScanFilter({1: [], 2: [], 3: []}, return_deletes=True),
    ScanFilter({1: _TESTS, 2: _TESTS[:1], 3: []}, 0, 8, 2, b"r", b".", 1, 3, cell_limit_per_family=2),
    ScanFilter({1: [], 3: []}, row_tests=_ROW_TESTS),
    ScanFilter({1: [], 2: [], 3: []}, cell_offset=2, cell_limit=50, reverse=True),
    ScanFilter({1: [], 3: []}, row_offset=1, row_tests=_ROW_TESTS, reverse=True),
]
INTERVALS = [((b"a", 0, b""), (b"r", 2, b"q")), ((b"r1", 1, b"q"), (b"z", 0, b""))]
PROGRESS = [Progress(), Progress(0, 1, 0, 2, InsideRow(5, 1, 1))]
CALLS = [
    ScanPage("range", 1, FILTERS[1], INTERVALS, PROGRESS[1]),
    rangeserver.Write("range", 1, 2, 3, 4, Durability.SYNC, b"cells"),
    rangeserver.Reconcile({"range": "table"}, rangeserver.ClusterTime(1, True, 0)),
    master.CreateTable("token", "/t", b"{}", (b"a", b"b")),
    dfsbroker.AppendFile(memoryview(b"data")),
    dfsbroker.DeleteFiles(["a", "b"]),
]
REPLIES = [(1, 0, Page(b"cells", PROGRESS[1], (b"r", 1, b"q"), False)), (1, 7, "a cause")]
NESTED = b"\x91" * 5000
_decode_scan = request_decoder([ScanPage]).decode
_decode_change = request_decoder([rangeserver.CheckAndPut, rangeserver.Increment, rangeserver.DeleteRows]).decode
_batch_numbers = itertools.count(1)


def _mutated_stream(rng, messages):
    bodies = list(map(msgpack.encode, messages))
    body = rng.choice(bodies)
    match rng.randrange(10):
        case 0:
            at = rng.randrange(len(body))
            return in_pieces(rng, framed(body[:at] + NESTED + body[at:]))
        case 1 | 2 | 3:
            return in_pieces(rng, mutated(rng, framed(body, body), bodies))
    return in_pieces(rng, framed(mutated(rng, body, bodies)))


def _after(rng, handshake, pieces):
    """Now and then the handshake is damaged too, or missing."""
    first = bytes(handshake)
    return [*rng.choice([[first]] * 8 + [[], [mutated(rng, first, [first])]]), *pieces]


def mutated_requests(rng):
    return _after(rng, greeting(), _mutated_stream(rng, list(enumerate(CALLS))))


@contextlib.asynccontextmanager
async def an_rpc_server():
    yield server.RpcServer({type(call): lambda call: None for call in CALLS})


def check_requests(rpc_server, pieces):
    connection = server._Connection(rpc_server)
    wire = Wire(connection)
    wire.deliver(pieces)
    connection.connection_lost(None)
    if wire.is_closing():
        raise Refused


def mutated_replies(rng):
    return _after(rng, frame((0, 0, RELEASE)), _mutated_stream(rng, REPLIES))


class _Caller(channel._Connection):
    async def _connect(self, host, port, credentials):
        """Its transport is a Wire."""


async def check_replies(pieces):
    connection = _Caller("127.0.0.1:1", None)
    await connection._connecting
    wire = Wire(connection)
    reply = connection.call(1, CALLS[0], (b"call",), 60)
    wire.deliver(pieces)
    connection.connection_lost(None)
    await reply


@contextlib.asynccontextmanager
async def a_range():
    """Yield a range server and its range, which has cells in two stores and in its cache."""
    async with LocalCluster(scan_page_size=64) as cluster:
        table, rng = await cluster.create(engine.SCHEMA), random.Random(3)
        for _ in range(2):
            await put(table, *engine.some_cells(rng, 60))
            await table.compact(Compaction.MINOR)
        await put(table, *engine.some_cells(rng, 20))
        (held,) = cluster.ranges()
        yield cluster["rs1"].server, held.id, table.schema.generation


def mutated_scan(rng):
    fields = msgpack.decode(msgpack.encode([rng.choice(FILTERS), INTERVALS, rng.choice(PROGRESS)]))
    for at in rng.choices(range(3), [4, 4, 1], k=rng.randint(1, 3)):
        fields[at] = mutated_value(rng, fields[at])
    return fields


async def check_scan(setting, fields):
    range_server, *where = setting
    try:
        _, call = _decode_scan(msgpack.encode((1, ["ScanPage", *where, *fields])))
    except DecodeError:
        raise Refused from None
    page = range_server.reads.scan_page(call)
    if inspect.isawaitable(page):
        await page


async def check_write(setting, batch):
    range_server, *where = setting
    now = range_server.host.clock.now()
    await range_server.writes.write(rangeserver.Write(*where, 1, next(_batch_numbers), now, Durability.NO_SYNC, batch))


def mutated_change(rng):
    packer = Packer(engine.FAMILIES)
    for _, family, qualifier, value, _, flag in engine.some_cells(rng, 3):
        packer.add(b"r", family, qualifier, value, 5 if flag == Flag.DELETE_VERSION else None, flag)
    cells = packer.take()
    conditions = [[1, b"never", "=", None], [3, b"q", ">=", 0], [2, None, "!=", None]][: rng.randint(1, 3)]
    check = ["CheckAndPut", b"r", conditions, rng.choice([cells, mutated(rng, cells, [cells])])]
    fields = rng.choice([check, check, ["Increment", b"r", 3, b"q", 1], ["DeleteRows", b"r", b"r\0"]])
    return [fields[0], *(mutated_value(rng, field) if rng.random() < 0.2 else field for field in fields[1:])]


async def check_change(setting, fields):
    range_server, *where = setting
    head = [*where, 2, next(_batch_numbers), range_server.host.clock.now()]
    try:
        _, call = _decode_change(msgpack.encode((1, [fields[0], *head, *fields[1:]])))
    except DecodeError:
        raise Refused from None
    await range_server.writes.change_row(call)


FUZZERS = {
    "requests": Fuzzer(mutated_requests, check_requests, 2000, an_rpc_server),
    "replies": Fuzzer(mutated_replies, check_replies, 1000),
    "scan-calls": Fuzzer(mutated_scan, check_scan, 2000, a_range),
    "write-calls": Fuzzer(mutated_batch, check_write, 300, a_range),
    "change-calls": Fuzzer(mutated_change, check_change, 300, a_range),
}
