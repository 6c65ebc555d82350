"""What to read, write or test in a typed table, as data. Columns go by id, and values are the protocol's bytes.

Kernels turn these into the bytes that travel to a range server:

    WriteTemplate(layout, write).bind(values)      a mutation, for `TypedRows.write` or `TypedRows.write_if`
    combine(mutations)                             those of a batch, as one for each partition
    ReadTemplate(layout, query, lookup)            for `TypedRows.look_up_each`, which sends many reads in one call

Other reads are a `Read`, for `TypedRows.read`. A template is made once for a prepared statement, with a `Marker` where
a value is bound. Any other statement makes one with its values in place. Binding validates every value, and raises a
`HypercellError` with BAD_KEY or BAD_VALUE. Whether a request makes sense in CQL is for the planner to check.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

from msgspec import Struct

from hypercell.model.data_types import DataType, Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES, MIB
from hypercell.model.text_analysis import Analysis
from hypercell_idl.typed_rows import Position

MAX_TTL_SECONDS = 20 * 365 * 86_400
NO_LIMIT = 2**31 - 1
MAX_GROWTH_BYTES = 64 * MIB  # of a write, by its keys being repeated in each of its rows and elements


def check_growth(growth: int) -> None:
    if growth > MAX_GROWTH_BYTES:
        cause = f"the keys of a write, counted once for each row and element, take over {MAX_GROWTH_BYTES} bytes"
        raise HypercellError(Code.LIMIT_EXCEEDED, f"{cause}; use shorter keys, or several writes")


class Marker(Struct, frozen=True):
    """Stands for one of the values that are given to `bind`."""

    index: int


Operand = bytes | Marker | None
# A sequence, in which anything but bytes and None is unset; or the protocol's own [short] n and n times [value].
Values = Sequence[object] | bytes | memoryview
# The rows between two bounds of a `ClusteringCodec`, in the table's order.
Slice = tuple[bytes, bytes]
ALL_ROWS: Slice = (b"\x01", b"\xff")


class Execution(Protocol):
    """One run of a prepared statement, as a client asked for it."""

    @property
    def timestamp(self) -> int | None: ...

    def wire_values(self) -> bytes:
        """Return the protocol's [short] n and n times [value]."""


class Element(Struct, frozen=True):
    """Of a set or a map, by its key. Of a list, by its index as an int; an index past the end gives null."""

    key: bytes | Marker


class Elements(Struct, frozen=True):
    """Those of a set or a map from one key to another, both included. None leaves that end open."""

    first: bytes | None
    last: bytes | None


class Field(Struct, frozen=True):
    """Of a user type."""

    index: int


class Aspect(IntEnum):
    VALUE = 0
    WRITETIME = 1  # this and TTL give a list for several elements or fields that are not frozen
    MAX_WRITETIME = 2
    TTL = 3
    TOKEN = 4  # of the partition; its column is 0


class Selector(Struct, frozen=True):
    """One value of a row. Parts can be taken of frozen columns too."""

    column: int
    part: Element | Elements | Field | None = None
    aspect: Aspect = Aspect.VALUE


TOKEN = Selector(0, aspect=Aspect.TOKEN)


class Operator(IntEnum):
    IN = 0  # with one operand, this is `=`
    NE = 1
    LT = 2
    LE = 3
    GT = 4
    GE = 5
    CONTAINS = 6
    CONTAINS_KEY = 7


class Test(Struct, frozen=True):
    """A filter or a condition, on a column of any kind. All operators but IN take one operand.

    Null equals null, differs from every value, and fails the other operators, for which a null operand is an error.
    An empty operand for a collection that is not frozen counts as null.
    """

    __test__ = False  # for pytest

    selector: Selector
    operator: Operator
    operands: tuple[Operand, ...]
    analysis: Analysis = Analysis.NONE  # of both texts, for =, CONTAINS and CONTAINS_KEY


class Function(IntEnum):
    """Each but the first two skips nulls."""

    FIRST = 0  # the value in the group's first row
    COUNT_ROWS = 1  # its selector may be any
    COUNT = 2
    MIN = 3
    MAX = 4
    SUM = 5
    AVG = 6


def can_aggregate(function: Function, type: DataType) -> bool:
    """The mean of decimals is rounded at each row by CQL's rules of arithmetic, which the engine does not have."""
    return not (function is Function.AVG and type.kind is Kind.DECIMAL)


class Query(Struct, frozen=True):
    """What a read makes of the rows that it finds. A *result* is a row, or with `functions` a group of rows."""

    outputs: tuple[Selector, ...]
    filters: tuple[Test, ...] = ()  # a row must pass all
    reversed: bool = False  # the rows of each partition, not the partitions
    static_rows: bool = False  # a partition that has static values and gives no row gives one, with nulls for the rest
    per_partition_limit: int = NO_LIMIT  # of results. DISTINCT is 1, with `static_rows`.
    functions: tuple[Function, ...] = ()  # none, or one for each output
    # With `functions`: how many clustering columns the rows of a group share, besides their partition.
    # None makes one group of everything, which gives a result even if it has no rows.
    group_by: int | None = None
    now: int | None = None  # the second by which to judge expiry, in place of the range server's


class Read(Struct, frozen=True):
    query: Query
    partitions: tuple[bytes, ...] | None = None  # row keys, without repeats, in the order in which they are wanted
    # Without `partitions`: those between two bounds of `partition_key.before_token` and `after_token`.
    start: bytes = b""
    end: bytes = b"\xff"
    slices: tuple[Slice, ...] = (ALL_ROWS,)  # ascending and disjoint, even if the query is reversed
    after: Position | None = None  # BAD_KEY if it is in none of `partitions`
    limit: int = NO_LIMIT  # of results, at least 1
    max_bytes: int = MAX_FRAME_BYTES  # the page ends with the result that reaches this


class Bound(Struct, frozen=True):
    value: bytes | Marker
    inclusive: bool


class Lookup(Struct, frozen=True):
    """One slice of one partition: the rows with a clustering prefix, and with the next column within bounds."""

    partition: tuple[bytes | Marker, ...]
    prefix: tuple[bytes | Marker, ...] = ()
    lower: Bound | None = None  # by value, whether the column ascends or descends
    upper: Bound | None = None


class Action(IntEnum):
    """An assignment whose value is unset does nothing, and so do ADD, PREPEND and SUBTRACT of a null collection."""

    SET = 0  # null deletes. A collection or user type that is not frozen is first deleted, a microsecond earlier.
    DELETE = 1  # takes no value
    ADD = 2  # to a counter, a set or a map, or to the end of a list
    PREPEND = 3
    SUBTRACT = 4  # from a counter; a set of elements or of a map's keys; or a list of a list's values


class Assignment(Struct, frozen=True):
    column: int
    action: Action
    value: Operand = None
    part: Element | Field | None = None  # only with SET and DELETE, and of a column that is not frozen


class Change(IntEnum):
    UPDATE = 0  # also for a DELETE of columns
    INSERT = 1  # the row then exists even if all its columns are null
    DELETE_ROW = 2
    DELETE_SLICES = 3
    DELETE_PARTITION = 4


class Write(Struct, frozen=True):
    """One statement's change to one row, or its deletion of several, within one partition.

    Assignments and tests of static columns go to the static row. A write with `exists` or `tests` is conditional, and
    so is all that `combine` joins with it. Those, and writes to counter tables, get the range server's timestamp.
    """

    change: Change
    partition: tuple[bytes | Marker, ...]
    clustering: tuple[bytes | Marker, ...] | None = None  # of a whole row; None if only the static row is meant
    assignments: tuple[Assignment, ...] = ()
    slices: tuple[Slice, ...] = ()
    timestamp: int | Marker | None = None  # None or unset: that which `bind` is given, or else the range server's
    ttl: int | Marker | None = None  # None or unset: the table's default. 0 or null: never expires.
    exists: bool | None = None  # IF EXISTS or IF NOT EXISTS, of the row that `clustering` means
    tests: tuple[Test, ...] = ()
    report: tuple[int, ...] = ()  # the columns of `Outcome.rows`; of a batch, those of the first write that has any


class Outcome(Struct, frozen=True, gc=False):
    """If it was not applied, `rows` has those of the tested rows that exist, in order.

    If only the static row was tested, that is the partition's first row. Failing any, it is the static row, as with
    `Query.static_rows`.
    """

    applied: bool
    rows: bytes = b""
    count: int = 0
