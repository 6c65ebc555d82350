"""Thrift as a client sees it: thriftpy2 over the IDL, and CellsSerialized in plain Python."""

import socket
import struct
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from thriftpy2.protocol.binary import TBinaryProtocol
from thriftpy2.thrift import TClient, TMessageType
from thriftpy2.transport.framed import TFramedTransport
from thriftpy2.transport.memory import TMemoryBuffer

from hypercell_idl.thrift import client as idl
from hypercell_idl.thrift import hql

SERVICE = hql.HqlService
AUTO = -(2**63) + 2
INSERT = 255
ENCODINGS = ["", "_as_arrays", "_serialized"]  # as method names end
END_OF_BUFFER, END_OF_SCAN, FLUSH = 1, 2, 4


class Entry(NamedTuple):
    """A cell in no particular encoding."""

    row: bytes
    family: bytes
    qualifier: bytes = b""
    value: bytes = b""
    timestamp: int = AUTO
    flag: int = INSERT


def encoded(encoding, entries):
    """Return the cells argument of a write."""
    if encoding == "_serialized":
        return serialize(entries)
    if encoding == "_as_arrays":
        return [[*entry[:4], b"%d" % entry.timestamp, b"0", b"%d" % entry.flag] for entry in entries]
    keys = (
        idl.Key(*entry[:3], None if entry.timestamp == AUTO else entry.timestamp, None, entry.flag) for entry in entries
    )
    return [idl.Cell(key, entry.value) for key, entry in zip(keys, entries, strict=True)]


def decoded(encoding, cells):
    """Return the cells that a read gave. Arrays carry no flag."""
    if encoding == "_serialized":
        return deserialize(cells)[0]
    if encoding == "_as_arrays":
        return [Entry(*array[:4], int(array[4])) for array in cells]
    return [
        Entry(c.key.row, c.key.column_family, c.key.column_qualifier, c.value or b"", c.key.timestamp, c.key.flag)
        for c in cells
    ]


def stored(client, ns, table="t", **spec):
    return decoded("", client.get_cells(ns, table, idl.ScanSpec(**spec)))


def results(client, future, encoding=""):
    """Return all that a future has and will have."""
    fetch, found = getattr(client, f"future_get_result{encoding}"), []
    while not (result := fetch(future)).is_empty:
        found.append(result)
    return found


def serialize(entries, terminator=END_OF_BUFFER):
    out, previous = bytearray(struct.pack("<i", 1)), None
    for row, family, qualifier, value, timestamp, flag in entries:
        out += b"\x20" if timestamp == AUTO else struct.pack("<Bq", 0x40, timestamp)
        out += b"\0".join([b"" if row == previous else row, family, qualifier, struct.pack("<I", len(value))])
        out += value + bytes([flag])
        previous = row
    return bytes(out) + bytes([terminator])


def deserialize(buffer):
    """Return the cells and the terminator of a buffer that the broker wrote."""
    assert buffer[:4] == b"\1\0\0\0"
    at, row, entries = 4, None, []
    while not buffer[at] & END_OF_BUFFER:
        control, timestamp = struct.unpack_from("<Bq", buffer, at)
        assert control == 0x40
        at, names = at + 9, []
        for _ in range(3):
            names.append(buffer[at : buffer.index(0, at)])
            at += len(names[-1]) + 1
        assert names[0] != row
        row, end = names[0] or row, at + 4 + struct.unpack_from("<I", buffer, at)[0]
        entries.append(Entry(row, *names[1:], buffer[at + 4 : end], timestamp, buffer[end]))
        at = end + 1
    assert at == len(buffer) - 1
    return entries, buffer[at]


def struct_bytes(value):
    buffer = TMemoryBuffer()
    TBinaryProtocol(buffer).write_struct(value)
    return buffer.getvalue()


def message(method, *arguments, sequence=0, strict=True):
    """Return a call, without its frame."""
    buffer = TMemoryBuffer()
    TBinaryProtocol(buffer, strict_write=strict).write_message_begin(method, TMessageType.CALL, sequence)
    return buffer.getvalue() + struct_bytes(getattr(SERVICE, f"{method}_args")(*arguments))


def framed(body):
    return struct.pack(">I", len(body)) + body


def parse_reply(frame):
    """Return the method, the sequence number and the result struct of a reply."""
    assert frame == framed(frame[4:])
    buffer = TMemoryBuffer(frame[4:])
    protocol = TBinaryProtocol(buffer, decode_response=False)
    method, kind, sequence = protocol.read_message_begin()
    assert kind == TMessageType.REPLY
    result = getattr(SERVICE, f"{method}_result")()
    protocol.read_struct(result)
    assert buffer.read(1) == b""
    return method, sequence, result


class Wire:
    """A socket to a broker on this machine. Handles belong to the `source` address."""

    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.socket()
        try:
            self.socket.bind((source, 0))
        except OSError:
            self.socket.close()
            pytest.skip(f"this machine has no loopback address {source}")
        self.socket.settimeout(60)
        self.socket.connect(("127.0.0.1", port))
        self._reader = self.socket.makefile("rb")
        self.read, self.write = self._reader.read, self.socket.sendall

    def flush(self):
        pass

    def receive(self):
        head = self.read(4)
        return head + self.read(int.from_bytes(head))

    def was_closed(self):
        try:
            return self.read(1) == b""
        except ConnectionResetError:
            return True

    def close(self):
        self._reader.close()
        self.socket.close()


def client_on(wire):
    """Return a thriftpy2 client. Its `close` closes the wire."""
    return TClient(SERVICE, TBinaryProtocol(TFramedTransport(wire), decode_response=False))


@contextmanager
def fails(code, *phrases):
    """Expect a ClientException with this code, whose message has these phrases."""
    with pytest.raises(idl.ClientException) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message
    for phrase in phrases:
        assert phrase in caught.value.message.decode()
