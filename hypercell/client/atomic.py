"""Sends the changes that depend on their row, each until it has its one answer."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hypercell.backoff import Backoff
from hypercell.cells import Cells
from hypercell.client.locator import Locator, TableView
from hypercell.client.writer import REFUSALS
from hypercell.errors import Code, HypercellError, Unavailable, quote
from hypercell.kernels.packing import Packer, SchemaMismatch, repack
from hypercell.schema import Family
from idl.rangeserver import CheckAndPut, Increment, RowChange

MAX_CHANGES = 64  # in flight to one table; further ones wait

# Makes the call from a view of the table, the range, the schema's generation, and the writer's id, number and time.
_MakeCall = Callable[[TableView, tuple[str, int, int, int, int]], RowChange]


@dataclass(slots=True)
class _Writer:
    id: int = field(default_factory=lambda: secrets.randbits(63))
    number: int = 0


class RowChanger:
    """A range keeps one answer for each writer, so each change in flight has a writer to itself."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._slots = asyncio.Semaphore(MAX_CHANGES)
        self._idle: list[_Writer] = []

    async def check_and_put(
        self, row: bytes, family: bytes, qualifier: bytes | None, expected: bytes | None, cells: Cells
    ) -> bool:
        def make_call(view: TableView, head: tuple[str, int, int, int, int]) -> RowChange:
            packed = cells.packed if cells.families is view.families else repack(*cells, view.families)
            checked = _family(view, row, family, qualifier or b"").id, qualifier or b""
            return CheckAndPut(*head, row, *checked, expected, packed, qualifier is None and expected is None)

        return bool(await self._change(row, make_call))

    async def increment(self, row: bytes, family: bytes, qualifier: bytes, amount: int) -> int:
        def make_call(view: TableView, head: tuple[str, int, int, int, int]) -> RowChange:
            counter = _family(view, row, family, qualifier)
            if not counter.options.counter:
                raise SchemaMismatch(Code.BAD_KEY, f"the column family {quote(family)} is not a COUNTER")
            return Increment(*head, row, counter.id, qualifier, amount)

        if not -(2**63) <= amount < 2**63:
            raise HypercellError(Code.BAD_VALUE, "the amount of an increment must fit in 64 bits")
        return await self._change(row, make_call)

    async def _change(self, row: bytes, make_call: _MakeCall) -> int:
        async with self._slots:
            writer = self._idle.pop() if self._idle else _Writer()
            writer.number += 1
            try:
                return await self._send(writer, row, make_call)
            finally:
                self._idle.append(writer)

    async def _send(self, writer: _Writer, row: bytes, make_call: _MakeCall) -> int:
        locator, first_sent, backoff = self._locator, time.time_ns(), Backoff(self._locator.cluster.timeout)
        untouched, refreshed = True, False
        while True:
            view = locator.view
            place = view.locate(row)
            try:
                call = make_call(view, (place.range, view.schema.generation, writer.id, writer.number, first_sent))
            except SchemaMismatch as error:
                if not untouched:
                    cause = f"the table was altered while the answer was awaited: {error.cause}"
                    raise HypercellError(Code.WRITE_IN_DOUBT, cause) from error
                if refreshed:
                    raise
                await locator.refresh()
                refreshed = True
                continue
            try:
                return await locator.call(place, call, backoff.patience)
            except Unavailable as error:
                untouched &= error.code in REFUSALS
                await locator.recover(error, [place], backoff)


def _family(view: TableView, row: bytes, name: bytes, qualifier: bytes) -> Family:
    Packer(view.families).add(row, name, qualifier)  # which checks the key as it does for any write
    return next(family for family in view.schema.families if family.name.encode() == name)
