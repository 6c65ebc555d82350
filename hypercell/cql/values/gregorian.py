"""The Gregorian calendar for any year, with days counted from 1970-01-01.

Python's dates end at the year 9999, and CQL's go on for millions of years. The calendar repeats every 400.
"""

from __future__ import annotations

import calendar
from datetime import date

DAY_MILLISECONDS = 86_400_000

_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097
_EPOCH = date(1970, 1, 1).toordinal()


def days_of(year: int, month: int, day: int) -> int:
    """Raise ValueError if there is no such day."""
    cycles, year = divmod(year - 1, _CYCLE_YEARS)
    return date(year + 1, month, day).toordinal() + cycles * _CYCLE_DAYS - _EPOCH


def date_of(days: int) -> tuple[int, int, int]:
    cycles, days = divmod(days + _EPOCH - 1, _CYCLE_DAYS)
    found = date.fromordinal(days + 1)
    return found.year + cycles * _CYCLE_YEARS, found.month, found.day


def days_within_month(year: int, month: int, day: int) -> int:
    """As `days_of`, but a day past the end of a short month is its last."""
    return days_of(year, month, min(day, calendar.monthrange(year % _CYCLE_YEARS + 2000, month)[1]))


def add_months(milliseconds: int, months: int) -> int:
    days, time = divmod(milliseconds, DAY_MILLISECONDS)
    year, month, day = date_of(days)
    years, month = divmod(month - 1 + months, 12)
    return days_within_month(year + years, month + 1, day) * DAY_MILLISECONDS + time
