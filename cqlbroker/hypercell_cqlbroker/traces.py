"""Traces of the requests that ask for one. A trace says when its request came and how long it took.

A driver may look for a trace on any gateway, so its id holds those two facts: it is a timeuuid of the start, whose last
62 bits are the microseconds that it took (30) and a checksum (32). The gateway that served it remembers a little more.
"""

from __future__ import annotations

import re
import zlib
from collections import deque
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any, NamedTuple
from uuid import UUID

from hypercell.cql.functions.times import TICK, TICKS_BEFORE_1970, timeuuid
from hypercell.cql.native.ring import Node
from hypercell.cql.options import Consistency
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.notation import Opcode

KEPT_TRACES = 1000
KEPT_CHARACTERS = 1000  # of a statement
MOST_MICROSECONDS = 2**30 - 1

_KINDS: dict[int, str] = {
    Opcode.QUERY: "Execute CQL3 query",
    Opcode.PREPARE: "Preparing CQL3 query",
    Opcode.EXECUTE: "Execute CQL3 prepared query",
    Opcode.BATCH: "Execute batch of CQL3 queries",
}

Entries = dict[str, Any]  # of a row; each of the two tables takes those for which it has columns


class _Trace(NamedTuple):
    id: UUID
    user: str | None
    entries: Entries


class Traces:
    def __init__(self) -> None:
        self._kept = deque[_Trace](maxlen=KEPT_TRACES)
        self._last_ticks = 0

    def add(self, request: Request, user: str | None, client: str, gateway: Node, ended: int, took: int) -> bytes:
        """Return the trace's id. The times are in nanoseconds."""
        self._last_ticks = max(self._last_ticks + 1, (ended - took) // TICK)
        id = _id_of(self._last_ticks, min(took // 1000, MOST_MICROSECONDS))
        parameters = {}
        if request.opcode != Opcode.PREPARE:
            parameters["consistency_level"] = Consistency(request.consistency).name
        if request.opcode in (Opcode.QUERY, Opcode.PREPARE) and not re.search("(?i)password", request.text):
            parameters["query"] = request.text[:KEPT_CHARACTERS]
        entries = {
            "request": _KINDS.get(request.opcode, ""),
            "parameters": parameters,
            "client": ip_address(client),
            **dict.fromkeys(["coordinator", "source"], ip_address(gateway.host)),
            **dict.fromkeys(["coordinator_port", "source_port"], gateway.port),
        }
        self._kept.append(_Trace(id, user, entries))
        return id.bytes

    def rows(self, user: str | None, id: bytes | None) -> Iterator[Entries]:
        """Yield one row for this trace or, without an id, for each that is kept. A user sees only its own."""
        kept = {trace.id: trace.entries for trace in self._kept if user in (None, trace.user)}
        for each in kept if id is None else [UUID(bytes=id)] if id else []:
            ticks, took = each.time - TICKS_BEFORE_1970, each.int >> 32 & MOST_MICROSECONDS
            if each == _id_of(ticks, took):
                session = {"session_id": each, "started_at": ticks * TICK // 10**6, "duration": took}
                ended = timeuuid(min(ticks + took * 1000 // TICK, 2**60 - 1 - TICKS_BEFORE_1970), each.int % 2**64)
                event = {"event_id": ended, "source_elapsed": took, "activity": "Answered by the gateway"}
                yield session | event | {"command": "QUERY", "thread": "gateway"} | kept.get(each, {})


def _id_of(ticks: int, microseconds: int) -> UUID:
    checksum = zlib.crc32(b"%d %d" % (ticks, microseconds))
    return timeuuid(ticks, 0b10 << 62 | microseconds << 32 | checksum)
