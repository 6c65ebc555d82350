"""The values of a result as Python objects. docs/python.md lists what each type gives."""

from __future__ import annotations

import re
from collections import namedtuple
from collections.abc import Callable
from datetime import time, timedelta
from functools import lru_cache, partial
from itertools import cycle
from typing import Any, Self

from hypercell.cql.results import Rows
from hypercell.cql.values import split, to_python
from hypercell.cql.values.numbers import INTEGER_BYTES
from hypercell.cql.values.objects import STRING_KINDS
from hypercell.model.data_types import DataType, Kind
from hypercell.model.timestamps import EPOCH
from hypercell.model.units import SECOND

CACHED_TYPES = 1024

Decoder = Callable[[bytes | None], Any]


class PreciseTime(time):
    """A time of day that does not fall on a whole microsecond."""

    nanosecond = 0  # past the microsecond, as in pandas

    @classmethod
    def of(cls, coarse: time, nanosecond: int) -> Self:
        made = cls(coarse.hour, coarse.minute, coarse.second, coarse.microsecond)
        made.nanosecond = nanosecond
        return made

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and self.nanosecond == getattr(other, "nanosecond", 0)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__() + self.nanosecond

    def __str__(self) -> str:
        return f"{self.isoformat('microseconds')}{self.nanosecond:03}"

    def __repr__(self) -> str:
        return f"<PreciseTime {self}>"

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return self.of, (time(self.hour, self.minute, self.second, self.microsecond), self.nanosecond)


def rows_of(page: Rows) -> list[Any]:
    """Return the rows as named tuples."""
    if not page.count:
        return []
    columns = zip(page.columns.types, zip(*page.values(), strict=True), strict=True)
    decoded = [map(decoder(type), values) for type, values in columns]
    return [*map(_tuple_class("Row", page.columns.names)._make, zip(*decoded, strict=True))]


@lru_cache(CACHED_TYPES)
def decoder(type: DataType, is_key: bool = False) -> Decoder:
    """With `is_key` the object is hashable, as a set's element or a map's key must be."""
    if type.kind in STRING_KINDS:
        return (
            (lambda value: value) if type.kind is Kind.BLOB else lambda value: None if value is None else value.decode()
        )
    if type.kind in INTEGER_BYTES:
        return lambda value: int.from_bytes(value, signed=True) if value else None
    if type.parts:
        return _container_decoder(type, is_key)
    if natural := _NATURAL.get(type.kind):
        return lambda value: natural(to_python(type, value)) if value else None
    return partial(to_python, type)


def _container_decoder(type: DataType, is_key: bool) -> Decoder:
    has_keys = type.kind in (Kind.SET, Kind.MAP)
    parts = [decoder(part, is_key or (has_keys and at == 0)) for at, part in enumerate(type.parts)]
    has_fields = type.kind in (Kind.TUPLE, Kind.USER)

    def decode(value: bytes | None) -> Any:
        if not value:
            return None
        items = [part(item) for part, item in zip(cycle(parts), split(type, value))]
        if has_fields:
            items += [None] * (len(parts) - len(items))
            return _tuple_class(type.name, type.field_names)._make(items) if type.name else tuple(items)
        if type.kind is Kind.MAP:
            return (tuple if is_key else dict)(zip(items[::2], items[1::2], strict=True))
        if type.kind is Kind.SET:
            return (frozenset if is_key else set)(items)
        return tuple(items) if is_key else items

    return decode


@lru_cache(CACHED_TYPES)
def _tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """`[applied]` becomes `applied`, and `system.max(v)` `system_max_v`. A name that will still not do becomes `_N`."""
    plain = [re.sub(r"\W", "_", field, flags=re.ASCII).strip("_") for field in fields]

    def reduce(self: tuple[Any, ...]) -> tuple[Any, ...]:  # pickle cannot find the class by its name
        return _rebuild, (name, fields, tuple(self))

    members = {"__slots__": (), "__reduce__": reduce, "_cql_names": fields}
    return type(name, (namedtuple("Row", plain, rename=True),), members)


def _rebuild(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _tuple_class(name, fields)._make(values)


def _timestamp(milliseconds: int) -> object:
    try:
        return EPOCH + timedelta(milliseconds=milliseconds)
    except OverflowError:
        return milliseconds


def _date(days: int) -> object:
    try:
        return EPOCH.date() + timedelta(days)
    except OverflowError:
        return days


def _time(nanoseconds: int) -> object:
    if not 0 <= nanoseconds < 86_400 * SECOND:  # as in Cassandra, a driver can store any 64 bits
        return nanoseconds
    microseconds, nanosecond = divmod(nanoseconds, 1000)
    coarse = (EPOCH + timedelta(microseconds=microseconds)).time()
    return PreciseTime.of(coarse, nanosecond) if nanosecond else coarse


_NATURAL: dict[Kind, Callable[[Any], object]] = {
    Kind.DATE: _date,
    Kind.INET: str,
    Kind.TIME: _time,
    Kind.TIMESTAMP: _timestamp,
}
