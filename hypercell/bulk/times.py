"""The slow path for a load's timestamps: those that the kernel does not parse."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache

from hypercell.bulk.load_report import bad_input
from hypercell.bulk.loadspec import LoadSpec
from hypercell.model.errors import quote
from hypercell.model.timestamps import (
    MAX_TEXT_LENGTH,
    NANOSECONDS_IN,
    AmbiguousDate,
    check_nanoseconds,
    check_range,
    parse_timestamp,
)
from hypercell.model.units import SECOND

CACHED_TIMES = 2**16
APRIL_1970 = 10**7 * SECOND

_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?([eE][-+]?\d\d?)?", re.ASCII)
_SPREADSHEET_DAYS = range(36526, 55153)  # the years 2000 to 2050
_DATE_WITHOUT_SEPARATORS = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")


class TimeParser:
    def __init__(self, spec: LoadSpec) -> None:
        self.early_count: int | None = None  # the first number without a unit that fell in early 1970
        self.parse = lru_cache(CACHED_TIMES)(self._parse)
        self._spec = spec

    def _parse(self, field: bytes) -> int:
        text = field.decode("latin-1").strip()
        if not text:
            raise bad_input("the timestamp is empty")
        if len(field) > MAX_TEXT_LENGTH:  # raise, so that it is not cached
            raise bad_input(f"bad timestamp {quote(field)}: it is too long")
        try:
            return self._count(text) if _NUMBER.fullmatch(text) else parse_timestamp(text, self._spec.date_order)
        except AmbiguousDate:
            advice = self._spec.option_names.date_order
            raise bad_input(f"the date {quote(field)} can be read in two ways; give {advice}") from None
        except ValueError as error:
            raise bad_input(f"bad timestamp {quote(field)}: {error}") from None

    def _count(self, text: str) -> int:
        if self._spec.timestamp_unit:
            return check_range(int(Decimal(text) * NANOSECONDS_IN[self._spec.timestamp_unit]))
        advice = f"give {self._spec.option_names.timestamp_unit}"
        is_day_number = int(Decimal(text)) in _SPREADSHEET_DAYS
        if self._spec.timestamp_field and (is_day_number or _DATE_WITHOUT_SEPARATORS.fullmatch(text)):
            what = "a spreadsheet's day number" if is_day_number else "a date with no separators"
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
