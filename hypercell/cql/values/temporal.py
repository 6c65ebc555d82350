"""Timestamps, dates and times as text. A timestamp without a zone is in UTC, whatever the server's own zone."""

from __future__ import annotations

import re
import time

from hypercell.cql.errors import shown
from hypercell.cql.values.durations import MILLISECOND, SECOND
from hypercell.cql.values.gregorian import DAY_MILLISECONDS, date_of, days_of, days_within_month
from hypercell.cql.values.numbers import parse_integer
from hypercell.cql.values.serialized import BadValue
from hypercell.cql.values.time_zones import offset_seconds

EPOCH_DAY = 2**31  # 1970-01-01, as a serialized date

_COUNT = re.compile("-?[0-9]+")
_ISO_DATE = r"([0-9]{4}|\+[0-9]{5,9}|-(?!0+-)[0-9]{4,9})-([0-9]{2})-([0-9]{2})"
_DATE = re.compile(_ISO_DATE)
_ZONE = r"( [\w+-][\w/:+ -]{0,60}|[Z+-][0-9:]{0,8}|)"
_DAY_WITH_ZONE = re.compile(_ISO_DATE + _ZONE, re.ASCII)
_MOMENT = re.compile(
    r"((?:\+(?=\d{5})|-)?\d{1,9})-(\d{1,9})-(\d{1,9})[T ](\d{1,9}):(\d{1,9})(?::(\d{1,9})(?:\.(\d{0,9}))?)?" + _ZONE,
    re.ASCII,
)
_TIME = re.compile(r"\s*\+?(\d{1,9}):\+?(\d{1,9}):\+?(\d{1,9})(?:\.(\d{1,9}))?\s*", re.ASCII)


def parse_timestamp(text: str) -> int:
    """Return milliseconds from 1970."""
    if _COUNT.fullmatch(text):
        return parse_integer(text)
    if text.lower() == "now":
        return time.time_ns() // MILLISECOND
    try:
        if match := _MOMENT.fullmatch(text):
            *fields, fraction, zone = match.groups("0")
        elif match := _DAY_WITH_ZONE.fullmatch(text):
            *fields, fraction, zone = *match.groups()[:3], "0", "0", "0", "0", match[4]
        else:
            raise ValueError(text)
        year, month, day, hour, minute, second = map(int, fields)
        clock = (hour * 60 + minute) * 60 + second
        millisecond = int(fraction.ljust(3, "0")[:3])
        if day > 31 or minute > 59 or second > 59 or clock * 1000 + millisecond > DAY_MILLISECONDS:
            raise ValueError(text)
        local = days_within_month(year, month, day) * 86_400 + clock
        return (local - offset_seconds(zone.removeprefix(" "), local)) * 1000 + millisecond
    except ValueError:
        raise BadValue(f"{shown(text)} is not a timestamp, such as '2024-12-31 23:59:59.999+0100'") from None


def parse_date(text: str) -> int:
    """Return days from 1970. A plain number is the serialized form, in which 1970-01-01 is 2^31."""
    if _COUNT.fullmatch(text):
        return parse_integer(text) - EPOCH_DAY
    try:
        if match := _DATE.fullmatch(text):
            return days_of(*map(int, match.groups()))
    except ValueError:
        pass
    raise BadValue(f"{shown(text)} is not a date, such as '2024-12-31'")


def parse_time(text: str) -> int:
    """Return nanoseconds from midnight."""
    nanoseconds = -1
    if _COUNT.fullmatch(text):
        nanoseconds = parse_integer(text)
    elif (match := _TIME.fullmatch(text)) and int(match[2]) < 60 and int(match[3]) < 60:
        seconds = (int(match[1]) * 60 + int(match[2])) * 60 + int(match[3])
        nanoseconds = seconds * SECOND + int((match[4] or "").ljust(9, "0"))
    if not 0 <= nanoseconds < DAY_MILLISECONDS * MILLISECOND:
        raise BadValue(f"{shown(text)} is not a time of day, such as '23:59:59.999'")
    return nanoseconds


def date_text(days: int) -> str:
    year, month, day = date_of(days)
    return f"{'-' if year < 0 else '+' if year > 9999 else ''}{abs(year):04}-{month:02}-{day:02}"


def time_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, SECOND)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"


def timestamp_text(milliseconds: int, separator: str = "T") -> str:
    days, rest = divmod(milliseconds, DAY_MILLISECONDS)
    return f"{date_text(days)}{separator}{time_text(rest * MILLISECOND)[:12]}Z"
