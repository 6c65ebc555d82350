"""Checks the arguments of a write, and returns a function that packs it. If that function fails, it packs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hypercell.api.kernels.rows import add_deletes, add_increment, add_puts, as_bytes, row_key
from hypercell.api.options import one_or_many
from hypercell.api.values import Conditions, Operand, Text, Time, Values, int64, integer, nanoseconds
from hypercell.client.table import Table
from hypercell.model.conditions import RELATIONS, Condition
from hypercell.model.kernels.packing import Packer

Fill = Callable[[Packer], None]
Deleted = Text | Iterable[Text] | bool  # columns and families, or True for the whole row


def putting(row: Text, cells: Values, timestamp: Time | None) -> Fill:
    if type(cells) is not dict:
        if not isinstance(cells, Mapping):
            raise TypeError(f"cells must be a mapping of columns to values, not {type(cells).__name__}")
        cells = dict(cells)
    stamp = None if timestamp is None else nanoseconds(timestamp, "timestamp")
    return lambda packer: add_puts(packer, row, cells, stamp)


def deleting(row: Text, columns: Text | Iterable[Text] | None, until: Time | None) -> Fill:
    named = None if columns is None else one_or_many(columns, "columns")
    last = None if until is None else nanoseconds(until, "until") - 1
    return lambda packer: add_deletes(packer, row, named, last, False)


class VersionDelete:
    """A version tombstone names one column, so deleting a version of a whole family first reads its columns."""

    def __init__(self, row: Text, columns: Text | Iterable[Text] | None, until: Time | None, timestamp: Time) -> None:
        if until is not None:
            raise ValueError("until and timestamp exclude each other")
        if columns is None:
            raise ValueError("deleting the version at one timestamp needs columns")
        self._row, self._timestamp = row_key(row), nanoseconds(timestamp, "timestamp")
        self._columns = [as_bytes(column, "a column") for column in one_or_many(columns, "columns")]
        self.families = [column for column in self._columns if b":" not in column]

    async def find_columns(self, table: Table) -> None:
        if self.families:
            await table.pack(self.fill)  # to raise the usual error for an unknown family
            found = await table.columns_at(self._row, self.families, self._timestamp)
            self._columns += (family + b":" + qualifier for family, qualifier in found if qualifier)

    def fill(self, packer: Packer) -> None:
        add_deletes(packer, self._row, [*self._columns], self._timestamp, True)


def incrementing(row: Text, column: Text, amount: int) -> Fill:
    amount = int64(amount, "amount")
    return lambda packer: add_increment(packer, row, column, amount)


def mutating(row: Text, put: Values | None, increment: Mapping[Any, int] | None, delete: Deleted) -> Fill:
    """Deletes come first and increments last, so that none of the three undoes another."""
    if not isinstance(increment, Mapping | None):
        raise TypeError(f"increment must be a mapping of counters to amounts, not {type(increment).__name__}")
    fills = [] if delete is False else [deleting(row, None if delete is True else one_or_many(delete, "delete"), None)]
    fills += [] if put is None else [putting(row, put, None)]
    fills += [incrementing(row, column, amount) for column, amount in (increment or {}).items()]

    def fill(packer: Packer) -> None:
        for each in fills:
            each(packer)

    return fill


def conditions_of(given: Conditions) -> list[Condition]:
    if isinstance(given, Mapping):
        return [_condition(column, "=", value) for column, value in given.items()]
    listed = one_or_many(given, "conditions")
    if not all(isinstance(each, tuple | list) and len(each) == 3 for each in listed):
        raise TypeError("conditions must be a mapping of columns to values, or a list of (column, relation, value)")
    return [_condition(*each) for each in listed]


def _condition(column: Text, relation: Any, value: Operand) -> Condition:
    if relation not in RELATIONS:
        raise ValueError(f"a relation is one of {', '.join(RELATIONS)}, not {relation!r}")
    if isinstance(value, str | bytes | bytearray | memoryview):
        value = as_bytes(value, "a value")
    elif value is not None:
        value = int64(integer(value, "a condition's value", "str, bytes, an int or None"), "a condition's value")
    return Condition(*split_column(column), relation, value)


def split_column(column: Text) -> tuple[bytes, bytes | None]:
    """Return the family and the qualifier; None for a bare family."""
    family, colon, qualifier = as_bytes(column, "a column").partition(b":")
    return family, qualifier if colon else None
