"""Framing, pipelining, bad bytes, and whose handles are whose."""

import random
import socket
import struct

import pytest
from thriftpy2.thrift import TApplicationException, TType

from hypercell.model.limits import MAX_FRAME_BYTES, MIB
from tests.support.thrift import Entry, client_on, encoded, fails, framed, idl, message, parse_reply
from tests.support.waiting import eventually

HEADER = message("status")[:-1]


def rows(client, ns):
    return [cell.key.row for cell in client.get_cells(ns, "t", idl.ScanSpec(versions=1))]


def test_pipelined_calls_are_answered_in_order_even_after_the_input_ends(dial, ns):
    calls = []
    for number in range(40):
        calls += [
            ("set_cell_as_array", ns, "t", ["r", "n", "", "1"]),
            ("error_get_text", number),
            ("get_row_as_arrays", ns, "t", "r"),
        ]
    wire = dial()
    wire.write(b"".join(framed(message(*call, sequence=sequence)) for sequence, call in enumerate(calls)))
    wire.socket.shutdown(socket.SHUT_WR)
    replies = [parse_reply(wire.receive()) for _ in calls]
    assert [reply[:2] for reply in replies] == [(call[0], sequence) for sequence, call in enumerate(calls)]
    assert [int(reply[2].success[0][3]) for reply in replies[2::3]] == list(range(1, 41))
    assert wire.was_closed()


def test_a_call_in_the_old_header_format_that_arrives_byte_by_byte(dial):
    wire = dial()
    wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in framed(message("error_get_text", 0, strict=False)):
        wire.write(bytes([byte]))
    assert parse_reply(wire.receive())[2].success == b"HYPERTABLE ok"


def test_a_client_that_stops_reading_is_held_back_and_holds_up_no_other(client, dial, ns):
    client.set_cell_as_array(ns, "t", ["big", "a", "", bytes(MIB)])
    read, write = message("get_row", ns, "t", "big"), message("set_cell_as_array", ns, "t", ["late", "a"])
    wire = dial()
    wire.write(framed(read) * 100 + framed(write))
    wire.socket.settimeout(1)
    with pytest.raises(TimeoutError):  # the broker has stopped reading too
        wire.write(framed(message("namespace_exists", bytes(MIB))) * 100)
    assert client.get_row(ns, "t", "late") == []
    wire.socket.settimeout(60)
    assert [parse_reply(wire.receive())[0] for _ in range(101)] == ["get_row"] * 100 + ["set_cell_as_array"]
    assert rows(client, ns) == [b"big", b"late"]


BAD_BYTES = {
    "an oversized frame": struct.pack(">I", MAX_FRAME_BYTES + 1),
    "HTTP": b"GET / HTTP/1.1\r\n\r\n",
    "no framing": message("status"),
    "an empty frame": framed(b""),
    "a reply": framed(b"\x80\x01\x00\x02" + message("status")[4:]),
    "a truncated call": framed(message("namespace_create", "n")[:-2]),
    "a negative length": framed(HEADER + struct.pack(">bhi", TType.STRING, 1, -1) + b"\0"),
    "a huge list": framed(HEADER + struct.pack(">bhbi", TType.LIST, 1, TType.STRUCT, 2**31 - 1) + b"\0"),
    "deep nesting": framed(HEADER + struct.pack(">bh", TType.STRUCT, 1) * 64 + bytes(65)),
}


@pytest.mark.parametrize("case", BAD_BYTES)
def test_bad_bytes_cost_only_their_own_connection(client, dial, root, namespace, case):
    wire = dial()
    wire.write(BAD_BYTES[case] + framed(message("namespace_create", f"{namespace}/never")))
    assert wire.was_closed()
    assert client.get_listing(root)
    assert not client.namespace_exists(f"{namespace}/never")


def test_mutated_calls_get_an_answer_or_lose_their_connection(client, dial, ns):
    entries = [Entry(b"row", b"a", b"q", b"value", 5)] * 2
    spec = idl.ScanSpec([idl.RowInterval("a", True, "z")], columns=["a:^q"], row_limit=3, row_regexp="r")
    schema = idl.Schema({"g": idl.AccessGroupSpec("g")}, {"f": idl.ColumnFamilySpec("f", "g")})
    originals = [("get_cells", spec), ("table_create", schema)]
    originals += [(f"set_cells{form}", encoded(form, entries)) for form in ("", "_as_arrays", "_serialized")]
    rng, wire, outcomes = random.Random(1), dial(), set()
    for method, argument in originals * 100:
        body = bytearray(message(method, ns, "t", argument))
        body[rng.randrange(len(message(method, ns, "t")), len(body))] = rng.choice([0, 1, 11, 12, 13, 15, 127, 255])
        wire.write(framed(bytes(body)))
        try:
            reply = wire.receive()
        except ConnectionResetError:
            reply = b""
        assert b"internal error" not in reply
        outcomes.add(bool(reply))
        if not reply:
            wire.close()
            wire = dial()
    assert outcomes == {True, False}
    assert client.table_exists(ns, "t")


def test_an_unknown_method_keeps_the_connection(dial):
    wire = dial()
    client = client_on(wire)
    wire.write(framed(message("status").replace(b"status", b"statue")))
    with pytest.raises(TApplicationException) as caught:
        client._recv("status")
    assert caught.value.type == TApplicationException.UNKNOWN_METHOD
    assert client.status().code == 0


def test_cells_of_the_wrong_type_are_not_dropped_in_silence(dial, ns):
    wire = dial()
    wire.write(framed(message("get_cell", ns, "t", "cells").replace(b"get_cell", b"set_cell")))
    assert parse_reply(wire.receive())[2].e.code == 56


def test_handles_belong_to_an_address_until_its_last_connection_closes(client, dial, namespace, ns):
    first, second = client_on(dial("127.0.0.2")), client_on(dial("127.0.0.2"))
    own = first.namespace_open(namespace)
    mutator = second.mutator_open(own, "t")
    first.mutator_set_cell_as_array(mutator, ["r1", "a"])
    with fails(589826):
        client.mutator_flush(mutator)
    first.close()
    second.mutator_set_cell_as_array(mutator, ["r2", "a"])
    assert rows(client, ns) == []
    second.close()
    eventually(lambda: rows(client, ns) == [b"r1", b"r2"])
    with fails(589827):
        client_on(dial("127.0.0.2")).get_tables(own)


def test_a_call_under_way_ends_before_its_mutator_is_torn_down(client, dial, namespace, ns):
    wire = dial("127.0.0.3")
    leaver = client_on(wire)
    own = leaver.namespace_open(namespace)
    wire.write(framed(message("hql_exec", own, "INSERT INTO t VALUES ('r', 'a', 'v')", True)))
    wire.close()
    eventually(lambda: rows(client, ns) == [b"r"])
