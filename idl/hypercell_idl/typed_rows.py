"""Calls to a range of a typed table. hypercell/typed/kernels/row_calls.pxd has the form of mutations and reads.

They name a range and a generation of its schema, as those of `rangeserver` do.
"""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.access import Right, on_range
from hypercell_idl.call import Call, ServiceCall

MAX_NUMBERED_MUTATIONS = 63  # of one call, so that a range can remember its answer as one integer


class Written(Struct, array_like=True, gc=False):
    """What became of numbered mutations. One that is in none of these was not applied, and can go in a new call."""

    applied: int = 0  # a bit for each number. A repeat of the call gets only this.
    reports: dict[int, tuple[bytes, int]] = {}  # of a condition that failed: the tested rows, and their count
    errors: dict[int, tuple[int, str]] = {}  # a code and a cause


class WriteRows(Call[Written]):
    """Apply mutations once, however often they are sent, and sync them."""

    needs = on_range(Right.WRITE)
    bulk = "mutations"

    range: str
    generation: int
    writer: int  # these three are as in `rangeserver.Write`
    number: int
    first_sent: int
    are_numbered: bool  # as those that need a read must be. Otherwise all are applied, or the call fails.
    mutations: memoryview


class ResolveMutation(Call[bytes]):
    """Return a mutation that needs no read, and does what this one would do now. Nothing is applied."""

    needs = on_range(Right.WRITE)
    repeatable = True

    range: str
    generation: int
    mutation: bytes


class CheckForViews(Call[None]):
    """Raise the error with which the table's views would now refuse these mutations, if any. Nothing is applied."""

    needs = on_range(Right.WRITE)
    bulk = "mutations"

    range: str
    generation: int
    mutations: memoryview  # that need no read


class UpdateView(ServiceCall[None]):
    """Store and sync cells that a range of a view's table has made for it. Repeats and their order do not matter."""

    bulk = "cells"

    range: str  # of the view
    cells: memoryview


class ReserveTime(Call[int]):
    """Return a whole microsecond, in nanoseconds, that lies between the server's earlier and later timestamps.

    It is `at_least` that, unless that is further ahead than the clocks of a cluster can differ.
    """

    needs = on_range(Right.WRITE)
    repeatable = True

    range: str
    generation: int
    at_least: int


class Position(Struct, frozen=True, array_like=True):
    """Where a page ended. Any bytes are safe here, and it holds on any server, also after a split."""

    row_key: bytes
    clustering_key: bytes  # empty if the partition is finished
    results: int  # that the partition has given so far


class Page(Struct, frozen=True, array_like=True, gc=False):
    rows: bytes  # each output of each result, as the protocol's [bytes]
    count: int
    resume: Position | None  # None if nothing follows. A page that reached a limit has one, though nothing may follow.


class Pages(Struct, array_like=True, gc=False):
    """A reply's size and work are bounded. So its last page may stop short of its limits, and later reads get none."""

    pages: list[Page]
    partial: bytes = b""  # the state of an aggregate's unfinished group


class ReadRows(Call[Pages]):
    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    query: bytes
    reads: list[bytes]  # only one, if the query aggregates
    partials: tuple[bytes, ...] = ()  # of the rows before, in their order
    finishes: bool = True  # whether an aggregate of all rows ends with this range
    is_scan: bool = False  # of an interval of partitions
    is_bulk: bool = False  # the reader is likely to go on for long
    continues: bool = False  # another call counts as this scan
