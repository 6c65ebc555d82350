"""Durations: months, days and nanoseconds, all of one sign. Each is serialized as a vint with its sign last."""

from __future__ import annotations

import re
from typing import NamedTuple

from hypercell.cql.errors import InvalidRequest, shown


class Duration(NamedTuple):
    months: int = 0
    days: int = 0
    nanoseconds: int = 0


MILLISECOND = 10**6
SECOND = 10**9

_UNITS = {  # in the order in which they must be given
    "y": Duration(months=12),
    "mo": Duration(months=1),
    "w": Duration(days=7),
    "d": Duration(days=1),
    "h": Duration(nanoseconds=3600 * SECOND),
    "m": Duration(nanoseconds=60 * SECOND),
    "s": Duration(nanoseconds=SECOND),
    "ms": Duration(nanoseconds=MILLISECOND),
    "us": Duration(nanoseconds=1000),
    "ns": Duration(nanoseconds=1),
}
_LIMITS = Duration(2**31 - 1, 2**31 - 1, 2**63 - 1)
_N = "[0-9]{1,40}"
_FORMS = [
    re.compile(form)
    for form in (
        "(?i)(?=.)" + "".join(f"(?:(?P<{unit}>{_N}){unit})?" for unit in _UNITS),
        f"P(?:(?P<y>{_N})Y)?(?:(?P<mo>{_N})M)?(?:(?P<d>{_N})D)?(?:T(?:(?P<h>{_N})H)?(?:(?P<m>{_N})M)?(?:(?P<s>{_N})S)?)?",
        f"P(?P<w>{_N})W",
        "P(?P<y>[0-9]{4})-(?P<mo>[0-9]{2})-(?P<d>[0-9]{2})T(?P<h>[0-9]{2}):(?P<m>[0-9]{2}):(?P<s>[0-9]{2})",
    )
]


def parse_duration(text: str) -> Duration:
    unsigned = text.removeprefix("-").replace("µ", "u")
    match = next(filter(None, (form.fullmatch(unsigned) for form in _FORMS)), None)
    if not match:
        raise InvalidRequest(
            f"{shown(text)} is not a duration; its units come once each, in the order {' '.join(_UNITS)}"
        )
    counts = {unit: int(count) for unit, count in match.groupdict().items() if count}
    totals = [sum(count * _UNITS[unit][field] for unit, count in counts.items()) for field in range(3)]
    for name, total, limit in zip(Duration._fields, totals, _LIMITS, strict=True):
        if total > limit:
            raise InvalidRequest(f"the duration {shown(text)} has more than {limit} {name}")
    return Duration(*(-total if text[0] == "-" else total for total in totals))


def duration_text(duration: Duration) -> str:
    """A duration of zero gives the empty string, as in Cassandra."""
    text, rest = "-" if min(duration) < 0 else "", [abs(field) for field in duration]
    for name, unit in _UNITS.items():
        field = unit.index(max(unit))
        if name != "w" and rest[field] >= unit[field]:
            count, rest[field] = divmod(rest[field], unit[field])
            text += f"{count}{name}"
    return text


def pack_duration(duration: Duration) -> bytes:
    return b"".join(_pack_vint(field << 1 if field >= 0 else ~(field << 1)) for field in duration)


def unpack_duration(value: bytes) -> Duration:
    fields, at = [], 0
    for _ in Duration._fields:
        extra = 8 - (value[at] ^ 0xFF).bit_length()
        number = int.from_bytes(bytes([value[at] & 0xFF >> extra]) + value[at + 1 : at + 1 + extra])
        fields.append(~(number >> 1) if number & 1 else number >> 1)
        at += 1 + extra
    return Duration(*fields)


def _pack_vint(number: int) -> bytes:
    extra = min(8, max(0, number.bit_length() - 1) // 7)
    return (number | (0xFF00 >> extra & 0xFF) << 8 * extra).to_bytes(1 + extra)
