"""Checks the arguments of a write, and returns a function that packs it. If that function fails, it packs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from hypercell.api.kernels.rows import add_deletes, add_increment, add_puts, as_bytes, row_key
from hypercell.api.options import one_or_many
from hypercell.api.values import Text, Time, Values, int64, nanoseconds
from hypercell.client.table import Table
from hypercell.model.kernels.packing import Packer

Fill = Callable[[Packer], None]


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
