"""The timestamps of a load that the kernel does not read itself."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from hypercell.bulk.findings import bad_input
from hypercell.bulk.loadspec import LoadSpec
from hypercell.clock import SECOND
from hypercell.errors import quote
from hypercell.timestamps import (
    MAX_TEXT_LENGTH,
    NANOSECONDS_IN,
    AmbiguousDate,
    check_nanoseconds,
    check_range,
    parse_timestamp,
)

CACHED_TIMES = 2**16
APRIL_1970 = 10**7 * SECOND

_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?([eE][-+]?\d\d?)?", re.ASCII)
_AFTER_THE_HOUR = re.compile(r"([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?(?![\d:.,])(.*)", re.ASCII | re.DOTALL)
_DATES_AS_NUMBERS = {
    "a spreadsheet's day number": range(36526, 55153),  # the years 2000 to 2050
    "a date with no separators": range(19700101, 21000101),
}


class TimeParser:
    def __init__(self, spec: LoadSpec) -> None:
        self.early_count: int | None = None  # one that had no unit, and so lies in 1970
        self.parse = lru_cache(CACHED_TIMES)(self._parse)
        self._hour = lru_cache(CACHED_TIMES)(self._start_of_hour)
        self._spec = spec

    def _parse(self, field: bytes) -> int:
        text = field.decode("latin-1").strip()
        if not text:
            raise bad_input("the timestamp is empty")
        if len(field) > MAX_TEXT_LENGTH:  # which the caches must not hold
            raise bad_input(f"bad timestamp {quote(field)}: it is too long")
        try:
            return self._count(text) if _NUMBER.fullmatch(text) else self._date(text)
        except AmbiguousDate:
            advice = self._spec.option_names.date_order
            raise bad_input(f"the date {quote(field)} can be read in two ways; give {advice}") from None
        except ValueError as error:
            raise bad_input(f"bad timestamp {quote(field)}: {error}") from None

    def _count(self, text: str) -> int:
        if self._spec.timestamp_unit:
            return check_range(int(Decimal(text) * NANOSECONDS_IN[self._spec.timestamp_unit]))
        advice = f"give {self._spec.option_names.timestamp_unit}"
        for what, counts in _DATES_AS_NUMBERS.items():
            if self._spec.timestamp_field and int(Decimal(text)) in counts:
                raise ValueError(f"it looks like {what}; write it as YYYY-MM-DD, or {advice}")
        if not text.lstrip("+-").isdigit():
            raise ValueError(f"it has no unit; {advice}")
        count = check_range(int(text))
        try:
            check_nanoseconds(count)
        except ValueError as error:
            raise ValueError(f"{error}; {advice}") from None
        if 0 < count < APRIL_1970 and self.early_count is None:
            self.early_count = count
        return count

    def _date(self, text: str) -> int:
        """A spelling other than ISO's takes 0.1 ms to parse, so the times of one hour share that work."""
        hour, _, rest = text.partition(":")
        if (found := _AFTER_THE_HOUR.fullmatch(rest)) and (start := self._hour(hour, found[4])) is not None:
            minutes, seconds, fraction, _ = found.groups("0")
            return start + (60 * int(minutes) + int(seconds)) * SECOND + int(fraction.ljust(9, "0"))
        return parse_timestamp(text, self._spec.date_order)

    def _start_of_hour(self, hour: str, suffix: str) -> int | None:
        """Return None unless all of the hour is valid, with no change of the clocks."""
        with suppress(ValueError):
            start, end = (parse_timestamp(f"{hour}:{at}{suffix}", self._spec.date_order) for at in ("00:00", "59:59"))
            return start if end - start == 3599 * SECOND else None
        return None
