"""Each limit, at its edge and one step past it."""

import struct

import pytest
from thriftpy2.thrift import TType

from hypercell.model.limits import MAX_FRAME_BYTES, MAX_HANDLES, MAX_KEY_BYTES, MAX_NESTING, MAX_VALUE_BYTES, MIB
from tests.support.thrift import ENCODINGS, Entry, client_on, encoded, fails, framed, idl, message, parse_reply, stored
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

STATUS = message("status")[:-1]  # a call that is still open for arguments, which the broker will skip
REPLY_RESERVE_BYTES = 1024  # the broker keeps less than this of a frame for what is not cells


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("part", ["row", "qualifier"])
def test_a_key(client, ns, part, encoding):
    write = getattr(client, f"set_cells{encoding}")
    fits, too_long = (Entry(b"r", b"a", timestamp=1)._replace(**{part: b"k" * (MAX_KEY_BYTES + n)}) for n in (0, 1))
    with fails(9, part, "65537 bytes", "64 KiB"):
        write(ns, "t", encoded(encoding, [too_long]))
    write(ns, "t", encoded(encoding, [fits]))
    assert stored(client, ns) == [fits]


def test_a_value(client, ns):
    value = b"v" * MAX_VALUE_BYTES
    with fails(62, "64 MiB"):
        client.set_cell_as_array(ns, "t", ["r", "a", "", value + b"!"])
    client.set_cell_as_array(ns, "t", ["r", "a", "", value])
    assert client.get_row_as_arrays(ns, "t", "r")[0][3].count(b"v") == MAX_VALUE_BYTES
    client.table_drop(ns, "t")


def test_a_frame(dial):
    wire = dial()
    padding = MAX_FRAME_BYTES - len(STATUS) - 8
    wire.write(struct.pack(">I", MAX_FRAME_BYTES) + STATUS + struct.pack(">bhi", TType.STRING, 1, padding))
    wire.write(bytes(padding + 1))
    assert parse_reply(wire.receive())[2].success.code == 0
    wire.write(struct.pack(">I", MAX_FRAME_BYTES + 1))  # the length alone is enough
    assert wire.was_closed()


def test_a_reply(dial, own_broker, namespace, ns):
    wire = dial(port=own_broker.port)
    client = client_on(wire)
    ns = client.namespace_open(namespace)
    each = 4 * MIB - len(b"ra") - 17  # so that a serialized cell takes 4 MiB
    values = {"r": each, "s": each, "y": each - REPLY_RESERVE_BYTES, "z": each}
    client.set_cells_as_arrays(ns, "t", [[row, "a", "", bytes(size)] for row, size in values.items()])
    fits, too_large = (idl.ScanSpec([idl.RowInterval(row, True, row) for row in "rs" * 31 + "r" + end]) for end in "yz")
    wire.write(framed(message("get_cells_serialized", ns, "t", fits)))
    size = int.from_bytes(wire.read(4))
    assert MAX_FRAME_BYTES - REPLY_RESERVE_BYTES < size <= MAX_FRAME_BYTES
    assert wire.read(size).endswith(b"\xff\3\0")  # the last cell's flag, the end of the scan, and that of the result
    with fails(1048583, "256 MiB", "scanner"):
        client.get_cells_serialized(ns, "t", too_large)
    eventually(lambda: own_broker.memory() < MAX_FRAME_BYTES)
    client.table_drop(ns, "t")


@pytest.mark.parametrize("kind", ["structs", "lists"])
def test_nesting(dial, kind):
    def call(depth):
        """The arguments are the first level."""
        if kind == "structs":
            return framed(STATUS + struct.pack(">bh", TType.STRUCT, 1) * (depth - 1) + bytes(depth))
        lists = struct.pack(">bi", TType.LIST, 1) * (depth - 2) + struct.pack(">bi", TType.I32, 0)
        return framed(STATUS + struct.pack(">bh", TType.LIST, 1) + lists + b"\0")

    wire = dial()
    wire.write(call(MAX_NESTING))
    assert parse_reply(wire.receive())[2].success.code == 0
    wire.write(call(MAX_NESTING + 1))
    assert wire.was_closed()


def test_handles(client, dial):
    wire, call, batch = dial("127.0.0.7"), framed(message("future_open", 0)), 1000
    replies = set()
    for _ in range(MAX_HANDLES // batch):
        wire.write(call * batch)
        replies.update(wire.receive() for _ in range(batch))
    assert len(replies) == MAX_HANDLES  # each has a number of its own
    greedy = client_on(wire)
    with fails(1048583, "127.0.0.7 has 100,000 handles"):
        greedy.namespace_open("/")
    assert client.namespace_open("/")
    greedy.future_close(parse_reply(replies.pop())[2].success)
    assert greedy.namespace_open("/")
