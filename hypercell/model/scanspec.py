"""What a scan asks for, in the user's terms: names, not ids. A limit of 0 means none."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from hypercell_idl.rangeserver import ScanLabel

MIN_TIME = -(2**63)
MAX_TIME = 2**63 - 1


class Match(Enum):
    EXACT = "exact"
    PREFIX = "prefix"
    REGEX = "regex"


@dataclass(frozen=True, slots=True)
class Pattern:
    """A test of a qualifier or a value."""

    match: Match
    text: bytes


@dataclass(frozen=True, slots=True)
class Column:
    """A column selector. With no qualifier pattern, it selects the whole family."""

    family: str
    qualifier: Pattern | None = None


@dataclass(frozen=True, slots=True)
class Predicate:
    """A test of the cells of one family. A missing pattern matches anything."""

    family: str
    qualifier: Pattern | None = None
    value: Pattern | None = None
    or_previous: bool = False  # with `and_predicates`: it is ORed with the previous predicate


@dataclass(frozen=True, slots=True)
class RowInterval:
    """An empty start is the beginning of the table, and an empty end is its end."""

    start: bytes = b""
    start_inclusive: bool = True
    end: bytes = b""
    end_inclusive: bool = True

    @classmethod
    def prefix(cls, prefix: bytes) -> RowInterval:
        """Return the interval of exactly the rows that start with `prefix`."""
        stem = prefix.rstrip(b"\xff")
        end = stem[:-1] + bytes([stem[-1] + 1]) if stem else b""
        return cls(prefix, True, end, False)


NO_ROWS = RowInterval(b"\x01", True, b"\x01", False)


@dataclass(frozen=True, slots=True)
class CellInterval:
    """A column is `family` or `family:qualifier`, taken literally. An empty column means the whole row."""

    start_row: bytes = b""
    start_column: bytes = b""
    start_inclusive: bool = True
    end_row: bytes = b""
    end_column: bytes = b""
    end_inclusive: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class ScanSpec:
    """Intervals are scanned one after the other, and limits and offsets apply to each."""

    row_intervals: tuple[RowInterval, ...] = ()
    cell_intervals: tuple[CellInterval, ...] = ()
    scan_and_filter_rows: bool = False  # read the single-row intervals last, as one sorted set
    within: tuple[bytes, bytes] | None = None  # cut every interval to the rows in (start, end]
    part_of: tuple[ScanLabel | None, int] | None = field(default=None, compare=False)  # a scan, and the part's number
    columns: tuple[Column, ...] = ()
    predicates: tuple[Predicate, ...] = ()
    and_predicates: bool = False  # a row must meet all of them, and not just one
    pick_rows: bool = False  # predicates select rows, even where Hypertable's select cells (client/predicates.py)
    start_time: int = MIN_TIME
    end_time: int = MAX_TIME  # exclusive
    versions: int = 0
    row_regexp: bytes = b""
    value_regexp: bytes = b""
    regexp_tests_counters: bool = False  # Hypertable's clients expect a counter to pass any `value_regexp`
    row_offset: int = 0
    row_limit: int = 0
    cell_offset: int = 0
    cell_limit: int = 0
    cell_limit_per_family: int = 0
    keys_only: bool = False
    return_deletes: bool = False
    reverse: bool = False  # the last interval first, and its last row first; a row's cells keep their order
    counts_rows: bool = False  # only the number of rows is wanted (client/count.py)
    stale: float | None = None  # seconds: while an owner is silent, a read replica that is no older may answer

    @property
    def has_limits(self) -> bool:
        """Whether a limit or an offset makes what one row returns depend on the rows before it."""
        return bool(self.row_limit or self.row_offset or self.cell_limit or self.cell_offset)
