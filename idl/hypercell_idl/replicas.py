"""Calls to the read replicas on a range server. One that cannot answer, or is too old, raises NOT_SERVING."""

from __future__ import annotations

from hypercell_idl.access import Right, on_range
from hypercell_idl.call import Call, ServiceCall
from hypercell_idl.rangeserver import Page, ScanPage
from hypercell_idl.typed_rows import Pages, ReadRows

TableVersion = tuple[str, int]  # a table's id, and a generation of its schema


class HoldReplicas(ServiceCall[None]):
    """From the master: keep replicas of just these ranges. By the reply, no other one answers reads."""

    incarnation: str  # of the range server
    order: tuple[int, int]  # the master's sequence number and its count of calls, so that a late call is ignored
    ranges: dict[str, TableVersion]


class ScanReplica(Call[tuple[float, Page]]):
    """The reply starts with the replica's age: it has every write that was acknowledged that many seconds ago."""

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    max_age: float
    read: ScanPage


class ReadReplicaRows(Call[tuple[float, Pages]]):
    """The same for a typed table."""

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    max_age: float
    read: ReadRows
