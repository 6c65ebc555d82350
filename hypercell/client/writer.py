"""Sends one batch at a time to the ranges that it touches, until each has applied its part exactly once."""

from __future__ import annotations

import secrets
import time
from typing import NamedTuple

from hypercell.backoff import Backoff
from hypercell.catalog.records import END_ROW
from hypercell.cells import Cells
from hypercell.client.locator import Location, Locator, TableView
from hypercell.errors import Code, HypercellError, Unavailable
from hypercell.kernels.batch import partition
from hypercell.kernels.packing import repack
from idl.rangeserver import Durability, Write

# These say that a part was not applied. After any other failure, it may have been.
REFUSALS = {Code.BUSY, Code.NOT_SERVING, Code.RANGESERVER_GENERATION_MISMATCH}


class SchemaChanged(Exception):
    """No part of the batch was applied, and it must be packed again."""


class Outcome(NamedTuple):
    tickets: set[str]  # of the logs that have not synced the batch
    failures: list[tuple[Location, HypercellError]]  # every other range has applied its part

    def failure_of(self, packed: bytes) -> HypercellError | None:
        """Return what some of the batch's cells met, so that no caller is told of the failure of another's."""
        for place, error in self.failures:
            if 1 in partition(packed, [place.start, place.end, END_ROW]):
                return error
        return None


class Writer:
    """A batch keeps its number however it is cut up, so a range can tell a repeat even after a split."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._id = secrets.randbits(63)
        self._number = 0

    async def write(self, cells: Cells, durability: Durability) -> Outcome:
        self._number += 1
        locator, first_sent, backoff = self._locator, time.time_ns(), Backoff(self._locator.cluster.timeout)
        tickets: set[str] = set()
        failures: list[tuple[Location, HypercellError]] = []
        untouched, table = True, locator.view.table
        while True:
            view = locator.view
            if view.families is not cells.families:
                if untouched:
                    raise SchemaChanged
                # The write overlaps the ALTER, so it may count as the earlier of the two.
                packed = repack(*cells, view.families, skip_dropped=True, same_ids=view.table == table)
                cells, table = Cells(packed, view.families), view.table
            sent, generation = [], view.schema.generation
            for place, part in _parts(view, cells.packed):
                call = Write(place.range, generation, self._id, self._number, first_sent, durability, memoryview(part))
                sent.append((place, part, locator.call(place, call, backoff.patience)))
            again: dict[Location, bytes] = {}
            for place, part, reply in sent:
                try:
                    tickets.add(await reply)
                    untouched = False
                except Unavailable as error:
                    again[place], why = part, error.with_traceback(None)  # or a cycle would keep the cells alive
                    untouched &= error.code in REFUSALS
                except HypercellError as error:
                    failures.append((place, error))
                    untouched = False
            if not again:
                return Outcome(tickets - {""}, failures)
            cells = Cells(b"".join(again.values()), cells.families)
            try:
                await locator.recover(why, again, backoff)
            except HypercellError as error:
                return Outcome(tickets - {""}, [*failures, *((place, error) for place in again)])


def _parts(view: TableView, packed: bytes) -> list[tuple[Location, bytes]]:
    if len(view.locations) == 1:
        return [(view.locations[0], packed)] if packed else []
    return [(view.locations[index], part) for index, part in partition(packed, view.ends).items()]
