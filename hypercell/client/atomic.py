"""Sends conditional writes, increments and range deletes, with retries that apply each exactly once."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from hypercell.client.locator import Location, Locator, TableView
from hypercell.client.plan import row_positions
from hypercell.client.writer import REFUSALS, Writer, in_doubt
from hypercell.model.cells import Cells
from hypercell.model.conditions import Condition, require_comparable, require_few
from hypercell.model.errors import Code, HypercellError, Unavailable, quote
from hypercell.model.kernels.packing import Families, Packer, SchemaMismatch, repack
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.model.positions import after_row, last_parts, union
from hypercell.model.scanspec import RowInterval
from hypercell.model.schema import Family, Schema
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.tasks import map_concurrently
from hypercell_idl.rangeserver import CheckAndPut, ColumnCondition, DeleteRows, Increment, Interval, RowChange

MAX_CHANGES = 64  # in flight to one range; further ones wait

_Head = tuple[str, int, int, int, int, bytes]  # range, generation, writer id, sequence number, first-send time, row
_MakeCall = Callable[[TableView, _Head], RowChange]


@dataclass(slots=True)
class _Lane:
    """The changes in flight to one range. The limit is per range, so a stuck range does not block the others."""

    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_CHANGES))
    idle: list[Writer] = field(default_factory=list)


class RowChanger:
    """A range remembers one result per writer, so each change in flight uses a separate writer."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._lanes: dict[str, _Lane] = {}  # by range

    async def check_and_put(
        self, row: bytes, family: bytes, qualifier: bytes | None, expected: bytes | None, cells: Cells
    ) -> bool:
        """Apply cells of `row` if a column's latest value is `expected`, or if that is None and it has no cell.

        With None for the qualifier, the whole family must have no cell.
        """
        return await self.check_and_mutate(row, [Condition(family, qualifier, "=", expected)], cells)

    async def check_and_mutate(self, row: bytes, conditions: Sequence[Condition], cells: Cells) -> bool:
        """Apply cells of `row` if all the conditions hold."""

        def make_call(view: TableView, head: _Head) -> RowChange:
            packed = cells.packed if cells.families is view.families else repack(*cells, view.families)
            by_id = [with_family_id(view.schema, view.families, row, each) for each in conditions]
            return CheckAndPut(*head, by_id, packed)

        require_few(len(conditions))
        return bool(await self._change(row, make_call))

    async def increment(self, row: bytes, family: bytes, qualifier: bytes, amount: int = 1) -> int:
        """Add to a counter once and durably, and return its new total."""

        def make_call(view: TableView, head: _Head) -> RowChange:
            counter = _family(view.schema, view.families, row, family, qualifier)
            if not counter.options.counter:
                raise SchemaMismatch(Code.BAD_KEY, f"the column family {quote(family)} is not a COUNTER")
            return Increment(*head, counter.id, qualifier, amount)

        if not -(2**63) <= amount < 2**63:
            raise HypercellError(Code.BAD_VALUE, "the amount of an increment must fit in 64 bits")
        return await self._change(row, make_call)

    async def delete_rows(self, intervals: Iterable[RowInterval]) -> None:
        """Delete all the rows in some intervals. Each range applies its part of each in one step."""
        wanted = union(map(row_positions, intervals))
        if any(len(row.removesuffix(b"\0")) > MAX_KEY_BYTES for interval in wanted for row, _, _ in interval):
            raise HypercellError(Code.BAD_KEY, "a bound of the rows to delete is over 64 KiB, the limit of a row key")
        ranges = ((after_row(place.start), after_row(place.end)) for place in self._locator.view.locations)
        await map_concurrently(
            self._delete_part, [part for each in ranges for part in last_parts(wanted, *each)], MAX_CHANGES
        )

    async def _delete_part(self, part: Interval) -> None:
        (start, _, _), (stop, _, _) = part

        def make_call(view: TableView, head: _Head) -> RowChange:
            return DeleteRows(*head, min(stop, view.locate(head[-1]).end + b"\0"))

        await self._change(start, make_call, stop)

    async def _change(self, row: bytes, make_call: _MakeCall, stop: bytes = b"") -> int:
        lane = self._lane_of(self._locator.view.locate(row))
        async with lane.slots:
            writer = lane.idle.pop() if lane.idle else Writer()
            writer.number += 1
            try:
                return await self._send(writer, row, make_call, stop)
            finally:
                lane.idle.append(writer)

    def _lane_of(self, place: Location) -> _Lane:
        if place.range not in self._lanes:
            if len(self._lanes) >= 2 * len(locations := self._locator.view.locations):
                self._lanes = {each.range: self._lanes[each.range] for each in locations if each.range in self._lanes}
            self._lanes[place.range] = _Lane()
        return self._lanes[place.range]

    async def _send(self, writer: Writer, row: bytes, make_call: _MakeCall, stop: bytes) -> int:
        """A range delete goes on up to `stop`. If its range has split, each half gets the same number, and so detects a
        retry of the whole.
        """
        locator, backoff = self._locator, Backoff(self._locator.cluster.timeout)
        first_sent: int | None = None  # set once an attempt may have been applied; retries must send the same value
        refreshed = False
        while True:
            view = locator.view
            place = view.locate(row)
            stamp = locator.stamp(place) if first_sent is None else first_sent
            try:
                call = make_call(view, (place.range, view.schema.generation, writer.id, writer.number, stamp or 0, row))
            except SchemaMismatch as error:
                if first_sent is not None:
                    cause = f"the table was altered while the answer was awaited: {error.cause}"
                    raise HypercellError(Code.WRITE_IN_DOUBT, cause) from error
                if refreshed:
                    raise
                await locator.refresh()
                refreshed = True
                continue
            try:
                if stamp is None:
                    await locator.read_clock(place, backoff.attempt_timeout)
                    continue
                answer = await locator.call(place, call, backoff.attempt_timeout)
                if (row := place.end + b"\0") >= stop:
                    return answer
            except Unavailable as error:
                if error.code not in REFUSALS:
                    first_sent = stamp
                await locator.recover(error, [place], backoff)
            except HypercellError as error:
                if error.code is not Code.WRITE_TOO_LATE:
                    raise
                if first_sent is not None:
                    raise in_doubt(error) from None
                locator.forget_clock(place)
                await locator.cluster.pause(backoff, error)


def with_family_id(schema: Schema, families: Families, row: bytes, condition: Condition) -> ColumnCondition:
    """Check a condition against a schema, and return it as a range server takes it."""
    name, qualifier, relation, value = condition
    family = _family(schema, families, row, name, qualifier or b"")
    require_comparable(family, relation, value)
    return ColumnCondition(family.id, qualifier if value is None else qualifier or b"", relation, value)


def _family(schema: Schema, families: Families, row: bytes, name: bytes, qualifier: bytes) -> Family:
    Packer(families).add(row, name, qualifier)  # validates the key as for any write
    return next(family for family in schema.families if family.name.encode() == name)
