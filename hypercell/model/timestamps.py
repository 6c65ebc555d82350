"""Parses users' timestamps: text, or a count since 1970.

Each function raises ValueError with only the cause. The caller adds where the timestamp came from.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Literal

from dateutil import parser

from hypercell.model.scanspec import MAX_TIME, MIN_TIME
from hypercell.model.units import SECOND

Unit = Literal["s", "ms", "us", "ns"]
DateOrder = Literal["DMY", "MDY"]

NANOSECONDS_IN: dict[Unit, int] = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
EARLIEST = MIN_TIME + 4  # the smaller values are reserved for "none" and "now"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_TEXT_LENGTH = 100
CACHED_DATES = 2**15  # dateutil takes 0.1 ms for each

# The years 2000 to 2099 in each coarser unit. As nanoseconds, these counts all fall in the first weeks of 1970.
_RECENT_SECONDS = range(946_684_800, 4_102_444_800)
RECENT_COUNTS: dict[Unit, range] = {
    unit: range(_RECENT_SECONDS.start * SECOND // size, _RECENT_SECONDS.stop * SECOND // size)
    for unit, size in NANOSECONDS_IN.items()
    if size > 1
}
COARSE_COUNTS = range(RECENT_COUNTS["s"].start, RECENT_COUNTS["us"].stop)  # spans all of RECENT_COUNTS

_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds"}
_ADVICE = "write 'YYYY-MM-DD [HH:MM[:SS[.fraction]]]', and then any zone as 'Z' or as its offset, '+HH:MM'"
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2, 1, 1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d|\d{8}T\d{6}(Z|[-+]\d\d[0-5]\d)?")
_ZONE_NAME = re.compile(r"\b[A-Z]{1,2}[SDE]T\b")  # the common ones; any other gets the general advice
_CLOCK = re.compile(
    r"""(?:(?<=\d)T|[ ]|^)
    (?P<hour>\d\d?) (?=:|[ ]?[AP]M)
    (?::(?P<minute>\d\d?) (?::(?P<second>\d\d?) (?:[.,](?P<fraction>\d+) | :(?P<nanoseconds>\d{1,9}))? )? )?
    (?:[ ]?(?P<half>[AP]M))?
    (?P<zone>[ ]?(?:Z|UTC|GMT)? (?:[ ]?(?P<sign>[-+]) (?P<hours>2[0-3]|[01]?\d) (?::?(?P<minutes>[0-5]\d))? )? )
    (?![^ ,])""",
    re.VERBOSE,
)


class AmbiguousDate(ValueError):
    """The day and the month could be either way round."""


def parse_timestamp(text: str, date_order: DateOrder | None = None) -> int:
    """Parse a date with a four-digit year, and an optional time and zone, to nanoseconds. No zone means local time.

    `date_order` resolves a date such as 01/02/2024. Without it, dots as separators mean that the day comes first.
    """
    moment, nanoseconds, has_clock = parse_moment(text, date_order)
    if not 1677 <= moment.year <= 2262:
        return check_range(MIN_TIME)
    seconds = int(moment.timestamp()) if moment.tzinfo or not has_clock else _only_instant(moment)
    return check_range(seconds * SECOND + nanoseconds)


def parse_moment(text: str, date_order: DateOrder | None = None) -> tuple[datetime, int, bool]:
    """Return the whole seconds as they were written, the nanoseconds after them, and whether a time was given."""
    if len(text) > MAX_TEXT_LENGTH or not text.isascii():
        raise ValueError(_ADVICE)
    text = " ".join(text.upper().split())
    if _ISO.fullmatch(text):
        moment, nanoseconds, has_clock = datetime.fromisoformat(text), 0, True
    elif name := _ZONE_NAME.search(text):
        raise ValueError(f"a zone's name, such as {name[0]}, is not exact; write its offset as '+HH:MM'")
    elif clock := _CLOCK.search(text):
        date = _parse_date(f"{text[: clock.start()]} {text[clock.end() :]}", date_order)
        nanoseconds = int(clock["nanoseconds"] or (clock["fraction"] or "")[:9].ljust(9, "0"))
        moment, has_clock = datetime.combine(date, _time_of(clock)), True
    else:
        moment, nanoseconds, has_clock = _parse_date(text, date_order), 0, False
    return moment, nanoseconds, has_clock


def check_range(nanoseconds: int) -> int:
    if not EARLIEST <= nanoseconds < MAX_TIME:
        raise ValueError("times run from 1677-09-22 to 2262-04-11")
    return nanoseconds


def check_nanoseconds(count: int) -> int:
    """Return a count that has no unit. Raise if it looks like a recent date in s, ms or us."""
    for unit, counts in RECENT_COUNTS.items():
        if count in counts:
            meant = EPOCH + timedelta(seconds=count * NANOSECONDS_IN[unit] // SECOND)
            raise ValueError(f"as nanoseconds, {count} is in 1970; as {_UNIT_NAMES[unit]} it is {meant:%Y-%m-%d}")
    return count


def _time_of(clock: re.Match[str]) -> time:
    hour, zone = int(clock["hour"]), None
    if clock["half"]:
        if hour > 12:
            raise ValueError(f"the hour before {clock['half']} must be in 1..12")
        hour = hour % 12 + 12 * (clock["half"] == "PM")
    if clock["zone"].strip():
        offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), tzinfo=zone)


@lru_cache(CACHED_DATES)
def _parse_date(text: str, date_order: DateOrder | None) -> datetime:
    """dateutil gets the date alone, since it misreads times and zones such as `10-30-00` and `GMT +02:00`."""
    numbers = re.findall(r"\d+", text)
    if sorted(map(len, numbers))[-1:] != [4] or ":" in text:
        raise ValueError(_ADVICE)
    day = 0
    if len(numbers) == 3 and len(numbers[2]) == 4:
        first, second = int(numbers[0]), int(numbers[1])
        date_order = date_order or ("DMY" if "." in text or first > 12 else None)
        if not date_order and second <= 12 and first != second:
            raise AmbiguousDate("the day and the month could be either way round")
        day = first if date_order == "DMY" else second
    try:
        # Parse with two different defaults. A part that the text omits then differs between the results.
        one, other = (parser.parse(text, default=each, dayfirst=day == int(numbers[0])) for each in _DEFAULTS)
    except ValueError as error:
        raise ValueError(str(error.__cause__ or _ADVICE)) from None
    if one.date() != other.date() or one.hour == other.hour or one.minute == other.minute or one.second:
        raise ValueError(_ADVICE)
    if day not in (0, one.day):
        raise ValueError("month must be in 1..12")
    return one


def _only_instant(moment: datetime) -> int:
    first, second = int(moment.timestamp()), int(moment.replace(fold=1).timestamp())
    if first != second:
        offsets = (f"{datetime.fromtimestamp(each).astimezone():%z}" for each in sorted((first, second)))
        happens = "occurs twice" if first < second else "is skipped"
        raise ValueError(f"that local time {happens} as the clocks change; add its zone, {' or '.join(offsets)}")
    return first
