"""Checks the arguments of a write, and returns the function that packs it. One that fails packs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from hypercell.api.options import one_or_many
from hypercell.api.values import Text, Time, Values, int64, nanoseconds
from hypercell.kernels.packing import Packer
from hypercell.kernels.rows import add_deletes, add_increment, add_puts

Fill = Callable[[Packer], None]


def putting(row: Text, cells: Values, timestamp: Time | None) -> Fill:
    if type(cells) is not dict:
        if not isinstance(cells, Mapping):
            raise TypeError(f"cells must be a mapping of columns to values, not {type(cells).__name__}")
        cells = dict(cells)
    stamp = None if timestamp is None else nanoseconds(timestamp, "timestamp")
    return lambda packer: add_puts(packer, row, cells, stamp)


def deleting(row: Text, columns: Text | Iterable[Text] | None, until: Time | None, timestamp: Time | None) -> Fill:
    named = None if columns is None else one_or_many(columns, "columns")
    if timestamp is None:
        last = None if until is None else nanoseconds(until, "until") - 1
        return lambda packer: add_deletes(packer, row, named, last, False)
    if until is not None:
        raise ValueError("until and timestamp exclude each other")
    if named is None:
        raise ValueError("deleting the version at one timestamp needs columns")
    stamp = nanoseconds(timestamp, "timestamp")
    return lambda packer: add_deletes(packer, row, named, stamp, True)


def incrementing(row: Text, column: Text, amount: int) -> Fill:
    amount = int64(amount, "amount")
    return lambda packer: add_increment(packer, row, column, amount)
