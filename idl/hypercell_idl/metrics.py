"""A range server's metrics. Totals count from the start of its incarnation; tables are named by catalog key."""

from __future__ import annotations

from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from hypercell_idl.access import ANY_USER, Right, on_range
from hypercell_idl.call import Call

# The upper ends of the buckets of a `Latency`, in seconds: 2.5 µs, 5 µs, 10 µs, 25 µs ... 10 s. One more has the rest.
LATENCY_BOUNDS = tuple(float(f"{step}e{power}") for power in range(-6, 1) for step in (2.5, 5, 10))
SLOW_READ_NANOSECONDS = 1_000_000
SLOW_WRITE_NANOSECONDS = 50_000_000  # every write waits for a disk
SLOW_MINUTES = 15  # for which a slow request is kept
SLOW_PER_MINUTE = 10  # of reads, and as many of writes, so that slow storage cannot hide a slow query
SLOW_TEXT_CHARACTERS = 2000
SLOW_STATEMENT_TABLES = 64


class Request(IntEnum):
    READ = 0  # within one row
    SCAN = 1  # one page, from one range
    WRITE = 2  # the part of one batch that falls in one range


class Counts(Struct, array_like=True, frozen=True, gc=False):
    reads: int = 0
    scans: int = 0  # each counts once, at the range where it begins
    writes: int = 0
    cells_read: int = 0
    cells_written: int = 0
    bytes_read: int = 0  # of row keys, qualifiers and values
    bytes_written: int = 0


class Latency(Struct, array_like=True, frozen=True):
    buckets: list[int] = []  # requests, by LATENCY_BOUNDS
    nanoseconds: int = 0  # of all together


class Lookups(Struct, array_like=True, frozen=True, gc=False):
    block_hits: int = 0
    block_misses: int = 0
    bloom_checks: int = 0
    bloom_skips: int = 0  # checks that spared the reading of a file


class Contents(Struct, array_like=True, frozen=True, gc=False):
    """Cells as they are stored: old versions and deletes count until a compaction drops them."""

    cells: int = 0
    key_bytes: int = 0  # of row keys and qualifiers
    value_bytes: int = 0


class RangeMetrics(Struct, array_like=True, frozen=True):
    counts: Counts  # since it was opened here
    cached: Contents  # not yet flushed
    cache_bytes: int  # of memory that those take
    version: int  # of its record in the catalog, whose files hold the rest


class ReplicaMetrics(Struct, array_like=True, frozen=True):
    table: str
    lag: float  # seconds since it was last known to have every acknowledged write
    reads: int  # that it has answered since it was opened here
    cache_bytes: int  # of memory, for the changes that the owner has not flushed


class TableMetrics(Struct, array_like=True, frozen=True):
    counts: Counts
    store_bytes: int  # of memory, for the indexes and cached blocks of its files


class Gauges(Struct, array_like=True, frozen=True, gc=False):
    """All in bytes, except `backlog_files`."""

    resident: int = 0
    budget: int = 0
    cell_caches: int = 0
    indexes: int = 0
    block_cache: int = 0
    log: int = 0
    backlog: int = 0  # of the files that are due for a compaction
    backlog_files: int = 0


class RowSample(Struct, array_like=True, frozen=True):
    rows: list[bytes] = []  # each stands for an equal share of the cells
    cells: int = 0


class Heat(Struct, array_like=True, frozen=True):
    read: RowSample
    written: RowSample
    stretches: dict[tuple[bytes, bytes], int]  # cells that are not in `read`, by their first row and the row after
    landmarks: list[bytes]  # a sample of the distinct rows written; none if it is as before


class SlowRequest(Struct, array_like=True, frozen=True):
    time: float  # seconds since the epoch
    seconds: float
    table: str
    is_write: bool
    text: str
    scan: int = 0  # the id in its `ScanLabel`; other servers may report other parts of it
    is_statement: bool = False  # of CQL, timed by the process that ran it
    other_tables: tuple[str, ...] = ()  # of a batch


class RangeEvent(Struct, array_like=True, frozen=True):
    number: int  # counts from 1
    time: float
    kind: Literal["split", "merge", "move", "recovery"]
    table: str
    rows: list[bytes]  # the row of a split, or the bounds of a range that was merged or moved
    peer: str = ""  # the incarnation that it went to, or came from
    ranges: int = 1


class ServerMetrics(Struct, array_like=True, frozen=True):
    incarnation: str
    uptime: float  # seconds
    cpu_seconds: float
    counts: Counts
    latencies: list[Latency]  # by Request
    lookups: Lookups
    gauges: Gauges
    tables: dict[str, TableMetrics]
    ranges: dict[str, RangeMetrics]
    slow: list[SlowRequest]
    events: list[RangeEvent]
    troubles: list[str]  # such as a flush that fails
    heat: list[tuple[str, Heat]]  # with its table, which may come several times
    replicas: dict[str, ReplicaMetrics] = {}  # by range
    now: float = 0  # by the clock of `slow` and `events`


class GetMetrics(Call[ServerMetrics]):
    """A user gets the totals, and the tables and ranges that it may read."""

    needs = ANY_USER

    heat_for: str = ""  # a monitor, which gets the rows that were sampled since it last asked; services only


class NoteSlowStatement(Call[None]):
    """From whatever ran a CQL statement on this range's table. The server keeps it with its own slow requests."""

    needs = on_range(Right.READ)

    range: str
    nanoseconds: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    is_write: bool
    text: Annotated[str, Meta(max_length=SLOW_TEXT_CHARACTERS)]
    other_tables: Annotated[tuple[Annotated[str, Meta(max_length=64)], ...], Meta(max_length=SLOW_STATEMENT_TABLES)]
