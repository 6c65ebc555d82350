"""Functions of timestamps, dates, times and timeuuids, and the arithmetic of durations."""

from __future__ import annotations

import secrets
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.functions.signatures import Factory, Function, Request, on_objects, spellings
from hypercell.cql.values import Duration
from hypercell.cql.values.durations import MILLISECOND
from hypercell.cql.values.gregorian import DAY_MILLISECONDS, add_months
from hypercell.model import data_types as types
from hypercell.model.data_types import BIGINT, DATE, DURATION, TIME, TIMESTAMP, TIMEUUID, DataType

TICK = 100  # nanoseconds; a timeuuid counts these from 1582-10-15
_TICKS_IN_MILLISECOND = MILLISECOND // TICK
TICKS_BEFORE_1970 = 0x01B21DD213814000
_DAY = DAY_MILLISECONDS * MILLISECOND

_MILLISECONDS_OF: dict[DataType, Callable[[Any], int]] = {
    TIMESTAMP: int,
    DATE: lambda days: days * DAY_MILLISECONDS,
    TIMEUUID: lambda uuid: (uuid.time - TICKS_BEFORE_1970) // _TICKS_IN_MILLISECOND,
}


def _from_milliseconds(type: DataType, milliseconds: int) -> int:
    return milliseconds // DAY_MILLISECONDS if type == DATE else milliseconds


def convert(source: DataType, target: DataType, moment: Any) -> int:
    return _from_milliseconds(target, _MILLISECONDS_OF[source](moment))


def timeuuid(ticks_from_1970: int, tail: int) -> UUID:
    ticks = ticks_from_1970 + TICKS_BEFORE_1970
    if not 0 <= ticks < 1 << 60:
        raise InvalidRequest("a timeuuid can only hold a time between the years 1582 and 5236")
    return UUID(int=((ticks & 0xFFFFFFFF) << 32 | (ticks >> 32 & 0xFFFF) << 16 | 0x1000 | ticks >> 48) << 64 | tail)


class _TimeuuidSource:
    """The timeuuids of one process grow, even if its clock does not. A random tail keeps processes apart."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0
        self._tail = 0b10 << 62 | 1 << 40 | secrets.randbits(62)  # the variant, and the bit for "not a MAC address"

    def next(self, nanoseconds: int) -> UUID:
        with self._lock:
            self._last = max(self._last + 1, nanoseconds // TICK)
            return timeuuid(self._last, self._tail)


_NEW_TIMEUUID = _TimeuuidSource().next
_PRESENT: dict[str, tuple[DataType, Callable[[int], Any]]] = {
    "now": (TIMEUUID, _NEW_TIMEUUID),
    "current_timeuuid": (TIMEUUID, _NEW_TIMEUUID),
    "current_timestamp": (TIMESTAMP, lambda now: now // MILLISECOND),
    "current_date": (DATE, lambda now: now // _DAY),
    "current_time": (TIME, lambda now: now % _DAY),
}


def _present(type: DataType, read: Callable[[int], Any], request: Request) -> Function:
    return on_objects(request.name, (), type, lambda: read(request.context.clock()), pure=False)


CLOCK_READERS: dict[str, Factory] = {
    spelling: partial(_present, *reader) for name, reader in _PRESENT.items() for spelling in spellings(name)
}


def _too_fine(type: DataType, duration: Duration) -> str | None:
    if duration.nanoseconds if type == DATE else duration.nanoseconds % MILLISECOND:
        return f"a duration for a {type.kind} must be in whole {'days' if type == DATE else 'milliseconds'}"
    return None


def _plus(milliseconds: int, duration: Duration, times: int) -> int:
    if duration.months:
        milliseconds = add_months(milliseconds, times * duration.months)
    return milliseconds + times * (duration.days * DAY_MILLISECONDS + duration.nanoseconds // MILLISECOND)


def _shift(type: DataType, direction: int, moment: int, duration: Duration) -> int:
    if cause := _too_fine(type, duration):
        raise ArithmeticError(cause)
    return _from_milliseconds(type, _plus(_MILLISECONDS_OF[type](moment), duration, direction))


TEMPORAL_SHIFTS = {
    (sign, type): partial(_shift, type, direction)
    for sign, direction in (("+", 1), ("-", -1))
    for type in (TIMESTAMP, DATE)
}


def _floor(source: DataType, result: DataType, moment: Any, step: Duration, origin: int = 0) -> int:
    """Return the last of origin, origin + step, origin + 2 * step and so on that is not after the moment."""
    time, start = _MILLISECONDS_OF[source](moment), _MILLISECONDS_OF[result](origin)
    if cause := _too_fine(result, step):
        raise InvalidRequest(cause)
    if start > time:
        raise InvalidRequest("the starting time of floor() is after the time that it was given")
    if min(step) < 0:
        raise InvalidRequest("floor() takes no negative duration")
    if step.months:
        most = (time - start) // (28 * step.months * DAY_MILLISECONDS)
        time = _plus(start, step, bisect_right(range(most + 1), time, key=partial(_plus, start, step)) - 1)
    elif any(step):
        time -= (time - start) % _plus(0, step, 1)
    return _from_milliseconds(result, time)


def _floor_time(time: int, step: Duration) -> int:
    if step.months or step.days or not 0 <= step.nanoseconds <= _DAY:
        raise InvalidRequest("floor() of a time takes a duration between 0 and 24h")
    return time - time % step.nanoseconds if step.nanoseconds else time


def _first_timeuuid(milliseconds: int) -> UUID:
    return timeuuid(milliseconds * _TICKS_IN_MILLISECOND, 0x8080808080808080)


def _last_timeuuid(milliseconds: int) -> UUID:
    return timeuuid((milliseconds + 1) * _TICKS_IN_MILLISECOND - 1, 0x7F7F7F7F7F7F7F7F)


def functions() -> Iterator[Function]:
    yield on_objects("uuid", (), types.UUID, uuid4, pure=False)
    for name, bound in (("min_timeuuid", _first_timeuuid), ("max_timeuuid", _last_timeuuid)):
        for spelling in spellings(name):
            yield on_objects(spelling, (TIMESTAMP,), TIMEUUID, bound)
    for source in _MILLISECONDS_OF:
        for name, target in (("to_date", DATE), ("to_timestamp", TIMESTAMP), ("to_unix_timestamp", BIGINT)):
            for spelling in spellings(name) if source != target else ():
                yield on_objects(spelling, (source,), target, partial(convert, source, target), monotonic=True)
        result = DATE if source == DATE else TIMESTAMP
        for parameters in ((source, DURATION), (source, DURATION, result)):
            yield on_objects("floor", parameters, result, partial(_floor, source, result), monotonic=True)
    yield on_objects("floor", (TIME, DURATION), TIME, _floor_time, monotonic=True)
