"""Reads text as values of native types. What is not exactly one raises ValueError.

Arrow parses the usual spellings. If an array has another, Python parses each of its distinct values.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions import from_bytes
from hypercell.bulk.conversions.scalars import TEXT, joined, literal, pc
from hypercell.bulk.loadspec import LoadSpec
from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.timestamps import EPOCH, NANOSECONDS_IN, AmbiguousDate, parse_moment
from hypercell.model.units import SECOND

MAX_EXPONENT = 1000  # of an integer such as 1e+05
INSTANT = pa.timestamp("us", "UTC")

_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,12})?$"
_NOT_FINITE = "^[-+]?(nan|inf|infinity)$"
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)
_DURATION = re.compile(
    r"(-?)P(?=.)(?:(#)Y)?(?:(#)M)?(?:(#)W)?(?:(#)D)?(?:T(?=.)(?:(#)H)?(?:(#)M)?(?:(#)(?:\.([0-9]{1,9}))?S)?)?".replace(
        "#", "[0-9]{1,20}"
    )
)


def parse(text: Any, kind: Kind, spec: LoadSpec) -> Any:
    """Return an array that `fitting` takes for the kind. Spaces around a value are dropped, and a blank one is null."""
    text = pc.ascii_trim_whitespace(text)
    if not pc.min(sizes := pc.binary_length(text)).as_py():
        text = pc.if_else(sizes.cast(pa.bool_()), text, pa.nulls(len(text), TEXT))
    return _PARSERS.get(kind, _integers)(text, spec)


def matches(text: Any, pattern: str) -> bool:
    return not pc.match_substring_regex(text, pattern, ignore_case=True).false_count


def _each(text: Any, parse_one: Callable[[str], Any], kind: Any) -> Any:
    coded = text.dictionary_encode()
    return pa.array([*map(parse_one, coded.dictionary.to_pylist())], kind).take(coded.indices)


def _not_a_number(text: Any) -> ValueError:
    has_marks = matches(text, r"^[-+]?\d[\d,.' \x{a0}\x{202f}]*$")
    return ValueError("it is not a number" + "; write a point for decimals, and nothing between thousands" * has_marks)


def _integers(text: Any, spec: LoadSpec) -> Any:
    """Return them as text still, of any length. Arrow would also take hexadecimal digits, and let those overflow."""
    if not pc.ascii_is_decimal(text).false_count or matches(text, "^-?[0-9]+$"):
        return text
    if matches(text, r"^-?[0-9]+(\.0)?$"):  # pandas writes floats if a column has gaps
        return pc.replace_substring(text, ".0", "")
    return _each(_decimals(text, spec), _integer, TEXT)


def _integer(text: str) -> str:
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2}\.000", text):
        raise ValueError("its point may mark thousands or decimals; leave it out")
    if abs((number := Decimal(text)).adjusted()) > MAX_EXPONENT + len(text):
        raise ValueError("its exponent is out of range")
    if number != (whole := number.to_integral_value()):
        raise ValueError("it is not a whole number")
    return f"{whole:f}"


def _decimals(text: Any, spec: LoadSpec) -> Any:
    if not matches(text, _NUMBER):
        raise _not_a_number(text)
    return text


def _doubles(text: Any, spec: LoadSpec) -> Any:
    try:
        doubles = text.cast(pa.float64())
    except pa.ArrowInvalid:
        raise _not_a_number(text) from None
    is_zero = pc.invert(doubles.cast(pa.bool_()))
    if not (matches(text.filter(pc.is_inf(doubles)), _NOT_FINITE) and matches(text.filter(is_zero), "^[-+0.]*(e|$)")):
        raise ValueError("its exponent is out of range")
    return doubles


def _booleans(text: Any, spec: LoadSpec) -> Any:
    def parse_one(word: str) -> bool:
        if word.lower() not in _TRUTHS:
            raise ValueError("it is neither true nor false")
        return _TRUTHS[word.lower()]

    return _each(text, parse_one, pa.bool_())


def _blobs(text: Any, spec: LoadSpec) -> Any:
    if not matches(text, r"^[0\\]x([0-9a-f]{2})*$"):
        raise ValueError("as text, a blob is 0x and then two hexadecimal digits for each byte")
    return _each(text, lambda digits: bytes.fromhex(digits[2:]), pa.large_binary())


def _uuids(text: Any, spec: LoadSpec) -> Any:
    try:
        return from_bytes(text, pa.uuid()).storage
    except ValueError:
        raise ValueError("it is not a UUID") from None


def _duration(text: str) -> tuple[int, int, int]:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError("it is not a duration in ISO 8601, such as P1Y2M3DT4H5M6.7S")
    years, months, weeks, days, hours, minutes, seconds = (int(count or 0) for count in found.groups()[1:-1])
    nanoseconds = ((hours * 60 + minutes) * 60 + seconds) * SECOND + int((found[9] or "").ljust(9, "0"))
    sign = -1 if found[1] else 1
    months, days, nanoseconds = sign * (12 * years + months), sign * (7 * weeks + days), sign * nanoseconds
    if not (-(2**31) <= min(months, days) <= max(months, days) < 2**31 and -(2**63) <= nanoseconds < 2**63):
        raise ValueError("it is out of range")
    return months, days, nanoseconds


def _dates(text: Any, spec: LoadSpec) -> Any:
    def wall_clock(date: str) -> int:
        microseconds, offset = _moment(date, spec)
        return microseconds + (offset or 0)

    with suppress(pa.ArrowInvalid):
        return text.cast(pa.date32())
    return _each(text, wall_clock, pa.timestamp("us"))


def _times(text: Any, spec: LoadSpec) -> Any:
    def parse_one(clock: str) -> int:
        with suppress(ValueError):
            moment, nanoseconds, has_clock = parse_moment(f"1970-01-01 {clock}")
            if has_clock and not moment.tzinfo:
                return (moment.replace(tzinfo=UTC) - EPOCH).seconds * SECOND + nanoseconds
        raise ValueError("it is not a time of day, such as 23:59:59.999")

    with suppress(pa.ArrowInvalid):
        if matches(text, ":"):
            return joined(literal("1970-01-01 "), text).cast(pa.timestamp("ns")).view(pa.time64("ns"))
    return _each(text, parse_one, pa.time64("ns"))


def _timestamps(text: Any, spec: LoadSpec) -> Any:
    for kind in (INSTANT, pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
    both = _each(text, partial(_moment, spec=spec), pa.struct([("count", pa.int64()), ("offset", pa.int64())]))
    counts, offsets = both.flatten()
    local = pc.if_else(offsets.is_null(), counts, pa.nulls(len(text), pa.int64())).view(pa.timestamp("us"))
    return pc.coalesce(in_zone(local, spec.time_zone).view(INSTANT), counts.view(INSTANT))


def check_zone(zone: str) -> None:
    try:
        pc.assume_timezone(pa.nulls(1, pa.timestamp("ms")), zone)
    except pa.ArrowInvalid:
        raise HypercellError(Code.INVALID_ARGUMENT, f"{zone!r} is not a time zone, such as 'Europe/Oslo'") from None


def in_zone(times: Any, zone: str) -> Any:
    try:
        return times if zone == "UTC" else pc.assume_timezone(times, zone)
    except pa.ArrowInvalid:
        raise ValueError(f"the clocks of {zone} skip or repeat that time; add its offset") from None


def _moment(text: str, spec: LoadSpec) -> tuple[int, int | None]:
    """Return microseconds from 1970, and the zone's offset in microseconds if it has one."""
    offset: int | None = 0
    if re.fullmatch(r"[-+]?[0-9]{1,19}(\.[0-9]{0,9})?", text):
        if not spec.timestamp_unit:
            raise ValueError(f"a number needs a unit; give {spec.option_names.timestamp_unit}, or write YYYY-MM-DD")
        microseconds, rest = divmod(Decimal(text) * NANOSECONDS_IN[spec.timestamp_unit], 1000)
        if abs(microseconds) >= 2**63:
            raise ValueError("it is out of range")
        count, nanoseconds = int(microseconds), 1 if rest else 0
    else:
        try:
            moment, nanoseconds, _ = parse_moment(text, spec.date_order)
        except AmbiguousDate:
            raise ValueError(f"it can be read in two ways; give {spec.option_names.date_order}") from None
        step, ahead = timedelta(microseconds=1), moment.utcoffset()
        count = (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // step + nanoseconds // 1000
        offset = None if ahead is None else ahead // step
    if nanoseconds % 1000:
        raise ValueError("it is finer than a millisecond; round it first")
    return count, offset


_PARSERS: dict[Kind, Callable[[Any, LoadSpec], Any]] = {
    **dict.fromkeys([Kind.DOUBLE, Kind.FLOAT], _doubles),
    **dict.fromkeys([Kind.TIMEUUID, Kind.UUID], _uuids),
    Kind.BLOB: _blobs,
    Kind.BOOLEAN: _booleans,
    Kind.DATE: _dates,
    Kind.DECIMAL: _decimals,
    Kind.DURATION: lambda text, _: _each(text, _duration, pa.month_day_nano_interval()),
    Kind.INET: lambda text, _: text,
    Kind.TIME: _times,
    Kind.TIMESTAMP: _timestamps,
}
