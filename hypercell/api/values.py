"""What the Python API takes and returns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from numbers import Real
from typing import Any, Literal, Self

from msgspec import Struct

from hypercell.model.scanspec import MAX_TIME
from hypercell.model.timestamps import EARLIEST, EPOCH, NANOSECONDS_IN, Unit, check_nanoseconds

Text = str | bytes  # a str stands for its UTF-8
Time = int | datetime  # an int is nanoseconds since 1970
Stale = float | timedelta | None  # a float is seconds
Values = Mapping[Any, Text]  # by column; `Any`, because Mapping is invariant in its key type
Operand = Text | int | None  # of a condition: an int for a counter, and None for "has no value"
Conditions = Mapping[Any, Operand] | Iterable[tuple[Text, str, Operand]]  # values to equal, or with relations
Parameters = Sequence[Text | int | datetime]  # for the `?` of an HQL statement
Row = tuple[bytes, dict[str, bytes]]


class Timestamp(int):
    """A count since 1970 with its unit, as in `Timestamp(1_700_000_000, "s")`. Its value is in nanoseconds."""

    def __new__(cls, count: int, unit: Unit = "ns") -> Self:
        if unit not in NANOSECONDS_IN:
            raise ValueError(f"a unit is 's', 'ms', 'us' or 'ns', not {unit!r}")
        return super().__new__(cls, integer(count, "a count") * NANOSECONDS_IN[unit])


class Cell(Struct, frozen=True, gc=False, repr_omit_defaults=True):
    """One version of one column of a row. Its timestamp is in nanoseconds since 1970."""

    row: bytes
    column: str
    value: bytes
    timestamp: int
    tombstone: Literal["row", "family", "column", "version"] | None = None  # what it deletes, if it is a delete


class Result(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """The result of a statement. Iterating over it gives its cells."""

    cells: list[Cell] = []  # of SELECT and DUMP TABLE
    lines: list[str] = []  # of SHOW, DESCRIBE, EXPLAIN, STATUS and the like
    written: int = 0  # cells, by INSERT, DELETE and LOAD DATA; or the rows loaded into a typed table
    warning: str = ""  # of LOAD DATA; `execute` issues it as a Python warning too

    def __iter__(self) -> Iterator[Cell]:
        return iter(self.cells)


def nanoseconds(time: Time, what: str) -> int:
    """Convert a time to nanoseconds since 1970. The nanoseconds of a pandas datetime are kept."""
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise ValueError(f"{what} is a datetime with no time zone")
        time = Timestamp((time - EPOCH) // timedelta(microseconds=1) * 1000 + getattr(time, "nanosecond", 0))
    number = integer(time, what, "an int of nanoseconds or a datetime")
    if not isinstance(time, Timestamp):
        try:
            check_nanoseconds(number)
        except ValueError as error:
            raise ValueError(f"{what} needs a unit: {error}. Pass hypercell.Timestamp({number}, unit)") from None
    if not EARLIEST <= number <= MAX_TIME:
        raise ValueError(f"{what} is outside the years 1677 to 2262")
    return number


def integer(number: Any, what: str, expected: str = "an int") -> int:
    """Accept any integer type, including NumPy's, but not bool."""
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f"{what} must be {expected}, not {type(number).__name__}")
    return int(number.__index__())


def int64(number: int, what: str) -> int:
    if not -(2**63) <= (number := integer(number, what)) < 2**63:
        raise ValueError(f"{what} does not fit in 64 bits")
    return number


def stale_seconds(stale: Stale) -> float | None:
    """Check the option `stale`."""
    if stale is None:
        return None
    if isinstance(stale, bool) or not isinstance(stale, Real | timedelta):
        raise TypeError(f"stale must be a number of seconds or a timedelta, not {type(stale).__name__}")
    if not (seconds := stale.total_seconds() if isinstance(stale, timedelta) else float(stale)) >= 0:
        raise ValueError(f"stale must be 0 or more seconds, not {seconds}")
    return seconds
