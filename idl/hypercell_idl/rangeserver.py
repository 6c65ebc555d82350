"""Calls to a range server. Cells are packed (see hypercell/model/kernels/cell.pxd), and families go by id.

A call names a range and the generation of the schema that its ids come from. A server that does
not have that range answers NOT_SERVING, and one with another generation GENERATION_MISMATCH.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from hypercell_idl.access import ANY_USER, Right, on_range
from hypercell_idl.call import Call, ServiceCall

# The ranges of the kernels' C types. A frame with a value outside them fails to decode.
I64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
FamilyId = Annotated[int, Meta(ge=1, le=255)]

MAX_ROWS_PER_GET = 32  # so that rows of up to two kilobytes all fit in one reply


class Durability(IntEnum):
    SYNC = 0
    NO_SYNC = 1  # logged, and durable after the next sync
    NO_LOG = 2  # durable only after the range's next flush


class Write(Call[str]):
    """Apply a batch once, however often it is sent. Unless it is synced, the reply is a ticket for `SyncLog`."""

    needs = on_range(Right.WRITE)
    bulk = "cells"

    range: str
    generation: int
    writer: int  # has one batch in flight at a time
    number: int  # of the batch; grows with each one of this writer
    first_sent: int  # by the range's retry clock (see hypercell_rangeserver/lifecycle/retries.py)
    durability: Durability
    cells: memoryview


class _Change(Call[int]):
    """A write that is always synced. Every copy of it gets the same answer."""

    needs = on_range(Right.WRITE)

    range: str
    generation: int
    writer: int  # these three are as in `Write`
    number: int
    first_sent: int


Relation = Literal["=", "!=", "<", "<=", ">", ">="]


class ColumnCondition(Struct, array_like=True, frozen=True):
    """`column relation value`, as hypercell/model/conditions.py defines it."""

    family: FamilyId
    qualifier: bytes | None  # None: any column of the family; only with no `value`
    relation: Relation
    value: bytes | I64 | None


class CheckAndPut(_Change):
    """Apply cells of the row, and answer 1, if all the conditions hold. Otherwise answer 0."""

    row: bytes
    conditions: list[ColumnCondition]
    cells: bytes


class Increment(_Change):
    """Add to a counter, and answer with its new total."""

    row: bytes
    family: FamilyId
    qualifier: bytes
    amount: I64


class DeleteRows(_Change):
    """Delete the rows from `start` up to but not including `stop`, all in this range. The answer means nothing."""

    start: bytes
    stop: bytes


RowChange = CheckAndPut | Increment | DeleteRows


class ReadRetryClock(Call[int]):
    """A writer asks before its first write to a range, and counts on from the answer."""

    needs = on_range(Right.WRITE)

    range: str


class SyncLog(Call[None]):
    """Make the writes that got this ticket durable, or fail with WRITE_IN_DOUBT."""

    needs = ANY_USER

    ticket: str


class GetRow(Call[bytes | None]):
    """The latest version of each cell of a row; None if that is too large for one reply."""

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    row: bytes


class GetRows(Call[list[bytes | None]]):
    """`GetRow` for each row. Of several, one that would have to wait gets None, so that it delays no other.

    So does a row that would make the reply large enough to wait for memory, unless it is alone and wanted whole.
    """

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    rows: Annotated[list[bytes], Meta(max_length=MAX_ROWS_PER_GET)]
    columns: dict[int, tuple[FamilyId, bytes]]  # by index in `rows`, where only one column is wanted


# Row, family id, qualifier: the place just ahead of that column. Positions sort as tuples do.
Position = tuple[bytes, Annotated[int, Meta(ge=0, le=256)], bytes]
Interval = tuple[Position, Position]  # from the first, up to but not including the second
Pattern = tuple[Literal["exact", "prefix", "regex"], bytes]
ColumnTest = tuple[Pattern | None, Pattern | None]  # of the qualifier and of the value; None matches all


class IndexKind(IntEnum):
    VALUE = 1
    QUALIFIER = 2


class RowTest(Struct, array_like=True, frozen=True):
    """A row passes if a cell of it passes `test`, among the versions that the scan's window and limit let through."""

    family: FamilyId
    test: ColumnTest
    kind: IndexKind | None  # of an index that has all such cells under `text`
    text: bytes
    exact: bool  # otherwise `text` is a prefix
    or_previous: bool = False  # with `all_row_tests`: a row may pass this test in place of the one before


class ScanFilter(Struct, array_like=True, frozen=True):
    """Which cells a scan returns. A limit of 0 means none."""

    families: dict[FamilyId, list[ColumnTest]]  # a cell must pass one of its family's tests, if there are any
    start_time: I64 = -(2**63)
    end_time: I64 = 2**63 - 1
    versions: I64 = 0
    row_regexp: bytes = b""
    value_regexp: bytes = b""
    row_offset: I64 = 0
    row_limit: I64 = 0
    cell_offset: I64 = 0
    cell_limit: I64 = 0
    cell_limit_per_family: I64 = 0
    keys_only: bool = False
    return_deletes: bool = False
    row_tests: tuple[RowTest, ...] = ()  # only rows that pass one of these are scanned
    all_row_tests: bool = False  # or all of them
    reverse: bool = False  # rows descend; the cells of a row keep their order
    regexp_tests_counters: bool = False  # in Hypertable, a counter passes any `value_regexp`


class InsideRow(Struct, array_like=True, frozen=True):
    """Where a page that cut a huge row stopped, within the column at which the scan resumes."""

    timestamp: I64  # of the last version returned
    versions: I64  # of that column, counted so far
    family_cells: I64


class Progress(Struct, array_like=True, frozen=True):
    """All that a scan remembers from one page to the next. The client carries it, so any server can go on."""

    rows_skipped: I64 = 0
    rows_returned: I64 = 0
    cells_skipped: I64 = 0
    cells_returned: I64 = 0
    inside_row: InsideRow | None = None
    stride: I64 = 1  # of a reverse scan (see hypercell_rangeserver/engine/reverse_scan.py)


class Page(Struct, array_like=True):
    """A reverse scan resumes with the rows before that of `resume`; if `inside_row`, it first finishes that row."""

    bulk = "cells"  # as in a `Call`

    cells: bytes
    progress: Progress
    resume: Position | None  # None: this range has nothing more in the intervals
    limit_reached: bool
    withheld_bytes: int = 0  # if not 0: the size of a page that was not sent, since it passed `most_bytes`


class ScanLabel(Struct, array_like=True, frozen=True, gc=False):
    """Tells the metrics which scan a page belongs to."""

    id: I64  # random
    span: Interval  # from the start of its first interval to the end of its last
    intervals: I64


class ScanPage(Call[Page]):
    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    filter: ScanFilter
    intervals: list[Interval]  # sorted, disjoint, and within the range
    progress: Progress
    most_bytes: I64 = 0  # of cells that the caller has room for; 0 for any number
    counts_only: bool = False  # the caller wants the page's `progress`, and not its cells
    label: ScanLabel | None = None  # None for a read within one row
    continues: bool = False  # another call is the first of this scan


class MiddleRow(Call[bytes | None]):
    """A row that about halves these families' cells in the rows (start, end]. None if they fill only a page or two."""

    needs = on_range(Right.READ)

    range: str
    families: list[int]
    start: bytes
    end: bytes


class Compaction(IntEnum):
    MINOR = 0  # flush the cell cache
    MERGING = 1  # and merge the files that are worth merging
    MAJOR = 2  # and rewrite each access group as one file


class Compact(Call[None]):
    needs = on_range(Right.ADMIN)

    range: str
    kind: Compaction


# (since, until, lag): timestamps in (since, until] were assigned while the cluster's time was behind by `lag`. For
# expiry, they count as timestamp + lag.
Credit = tuple[int, int, int]


class ClusterTime(Struct, frozen=True):
    """The catalog stores this too."""

    ns: int
    is_confirmed: bool = True  # otherwise no wall clock has agreed with it since the cluster started
    era: int = 0  # how often an operator has set it
    doubted_since: int = 0  # when the wall clocks last agreed with it; 0 if they agree now
    credits: tuple[Credit, ...] = ()


class StorageFault(Struct, array_like=True, frozen=True):
    cause: str
    seconds: float  # for how long it has lasted
    is_full: bool


class Vitals(Struct, array_like=True, frozen=True):
    machine: str
    wall_ns: int
    time: ClusterTime | None  # None until a master has told it
    revision_ns: int  # the time of its revisions, which never goes back
    storage: StorageFault | None
    seconds_since_write: float  # to storage
    troubles: list[str]  # such as a flush that fails
    lacks_room: bool = False  # in storage, for a flush or a compaction


class Heartbeat(ServiceCall[Vitals]):
    """From the master, about twice a second."""

    time: ClusterTime | None  # None while the master is still finding out
    wants_write: bool = False  # to storage, as proof that it works here


class StepDown(ServiceCall[None]):
    """From the master: storage works for others, so leave the cluster until it works here too."""


class Fence(ServiceCall[dict[int, int]]):
    """From a master that cannot reach storage itself: fence a log, and return the lengths of its segments."""

    log: str


class Reconcile(ServiceCall[dict[str, tuple[int, str]]]):
    """From the master: open, alter or close these ranges, as the catalog now says.

    The reply gives an error code and a cause for each range where that was not done.
    """

    ranges: dict[str, str]  # the table of each
    time: ClusterTime


class Move(ServiceCall[None]):
    """From the master: flush a range, and make another incarnation its owner."""

    range: str
    target: str


class ListIdle(ServiceCall[dict[str, int]]):
    """From the master: the bytes of cells in each undamaged range that has had no write, and few reads, for so long."""

    seconds: float


class Merge(ServiceCall[None]):
    """From the master: make one range of two neighbours, unless either was written within `idle_seconds`."""

    left: str
    right: str
    idle_seconds: float


class Pin(ServiceCall[dict[str, tuple[int, str]]]):
    """From the master: have these ranges put what they hold now into a snapshot. The reply is like `Reconcile`'s."""

    snapshot: str
    generation: int
    ranges: list[str]


class TakeLoad(ServiceCall[dict[str, float]]):
    """From the master: each range's load since this was last asked, in units of one small request."""


class ReloadReadOnly(ServiceCall[None]):
    """From the master: follow the catalog's READONLY, and reply once the writes under way are settled."""


class Stop(ServiceCall[None]):
    """From the master: give the ranges back and end the process, for good."""
