"""Timestamps as users give them: as text, or as a count since 1970.

Each function raises ValueError with the cause alone. Its caller says where the timestamp stood.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import Literal

from dateutil import parser

from hypercell.clock import SECOND
from hypercell.scanspec import MAX_TIME, MIN_TIME

Unit = Literal["s", "ms", "us", "ns"]
DateOrder = Literal["DMY", "MDY"]

NANOSECONDS_IN: dict[Unit, int] = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
EARLIEST = MIN_TIME + 4  # the few below stand for "none" and "now"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_TEXT_LENGTH = 100

# The years 2000 to 2099 in each coarser unit. As nanoseconds, these counts all fall in the first weeks of 1970.
_RECENT_SECONDS = range(946_684_800, 4_102_444_800)
RECENT_COUNTS: dict[Unit, range] = {
    unit: range(_RECENT_SECONDS.start * SECOND // size, _RECENT_SECONDS.stop * SECOND // size)
    for unit, size in NANOSECONDS_IN.items()
    if size > 1
}

_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds"}
_ADVICE = "write 'YYYY-MM-DD [HH:MM[:SS[.fraction]]]', and then any zone as 'Z' or '+HH:MM'"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?(?:Z|[-+]\d\d:[0-5]\d)?)?")
_BELOW_SECONDS = re.compile(r"(?<=:\d\d)(?:[.,](\d+))|(?<=\d:\d\d:\d\d):(\d{1,9})(?!\d)")
_ONE_DIGIT_FIELD = re.compile(r"(?<=\d:)(\d)(?!\d)")
_UTC_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT)(?=[-+])")
_DAY_AND_MONTH = re.compile(r"(?<![\d:])(\d\d?)([-/. ])(\d\d?)[-/. ]\d{4}")
_CLOCK = re.compile(r"(?:^|[\sT,])\d\d?:\d\d")


class AmbiguousDate(ValueError):
    """The day and the month could be either way round."""


def parse_timestamp(text: str, date_order: DateOrder | None = None) -> int:
    """Return the nanoseconds of a date with a four-digit year, and any time and zone. With no zone, it is local time.

    `date_order` settles a date such as 01/02/2024. Without it, points mean that the day comes first.
    """
    if len(text) > MAX_TEXT_LENGTH or not text.isascii():
        raise ValueError(_ADVICE)
    text, nanoseconds = _split_nanoseconds(text.strip().upper())
    moment = datetime.fromisoformat(text) if _ISO.fullmatch(text) else _parse_spelling(text, date_order)
    if not 1677 <= moment.year <= 2262:
        return check_range(MIN_TIME)
    if moment.tzinfo is None:
        seconds = _local_seconds(moment, must_be_unique=":" in text)
    else:
        seconds = (moment - EPOCH) // timedelta(seconds=1)
    return check_range(seconds * SECOND + moment.microsecond * 1000 + nanoseconds)


def check_range(nanoseconds: int) -> int:
    if not EARLIEST <= nanoseconds < MAX_TIME:
        raise ValueError("times run from 1677-09-22 to 2262-04-11")
    return nanoseconds


def check_nanoseconds(count: int) -> int:
    """Return a count that came with no unit, unless it can only be a recent date in a coarser unit."""
    for unit, counts in RECENT_COUNTS.items():
        if count in counts:
            meant = EPOCH + timedelta(seconds=count * NANOSECONDS_IN[unit] // SECOND)
            raise ValueError(f"as nanoseconds, {count} is in 1970; as {_UNIT_NAMES[unit]} it is {meant:%Y-%m-%d}")
    return count


def _split_nanoseconds(text: str) -> tuple[str, int]:
    """Take off `.fraction`, which a datetime would cut to microseconds, or Hypertable's `:nanoseconds`."""
    text = _ONE_DIGIT_FIELD.sub(r"0\1", text)
    found = _BELOW_SECONDS.search(text)
    if not found:
        return text, 0
    if text.count(":", 0, found.start()) != 2:
        raise ValueError("only seconds may have a fraction")
    nanoseconds = int(found[1][:9].ljust(9, "0")) if found[1] else int(found[2])
    return text[: found.start()] + text[found.end() :], nanoseconds


def _parse_spelling(text: str, date_order: DateOrder | None) -> datetime:
    """Let dateutil read the text, and refuse what it would guess: a missing field, a century or a zone."""
    text = _UTC_BEFORE_OFFSET.sub(" ", text)  # dateutil reads UTC+2 as POSIX does: two hours west
    day = _stated_day(text, date_order)
    day_first = day is not None and day[1]
    try:
        moment, again = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        moment.utcoffset()
    except (parser.ParserError, ArithmeticError) as error:
        out_of_range = isinstance(error.__cause__, ValueError)
        raise ValueError(str(error.__cause__) if out_of_range else _ADVICE) from None
    is_whole = moment == again and f"{moment.year:04}" in text and not text.isdigit()
    if not is_whole or len(_CLOCK.findall(text)) != (":" in text):
        raise ValueError(_ADVICE)
    if day and moment.day != day[0]:
        raise ValueError("month must be in 1..12")
    return moment


def _stated_day(text: str, date_order: DateOrder | None) -> tuple[int, bool] | None:
    """For a date of three numbers that ends in its year, return the day and whether it comes first."""
    found = _DAY_AND_MONTH.search(text)
    if not found:
        return None
    first, mark, second = int(found[1]), found[2], int(found[3])
    if date_order == "DMY" or (not date_order and (mark == "." or first > 12)):
        return first, True
    if not date_order and second <= 12 and first != second:
        raise AmbiguousDate("the day and the month could be either way round")
    return second, False


def _zone_offset(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"a zone's name, such as {name}, is not exact; write its offset as '+HH:MM'")
    return offset


def _local_seconds(moment: datetime, must_be_unique: bool) -> int:
    first, second = (int(moment.replace(fold=fold, microsecond=0).timestamp()) for fold in (0, 1))
    if must_be_unique and first != second:
        offsets = (f"{datetime.fromtimestamp(each).astimezone():%z}" for each in sorted((first, second)))
        happens = "occurs twice" if first < second else "is skipped"
        raise ValueError(f"that local time {happens} as the clocks change; add its zone, {' or '.join(offsets)}")
    return first
