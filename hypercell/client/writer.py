"""Sends one batch at a time to the ranges that it touches, until each has applied its part exactly once."""

from __future__ import annotations

import secrets
import time

from hypercell.backoff import Backoff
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


class Writer:
    """A batch keeps its number however it is cut up, so a range can tell a repeat even after a split."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._id = secrets.randbits(63)
        self._number = 0

    async def write(self, cells: Cells, durability: Durability) -> set[str]:
        """Return the tickets of the logs that have not synced it."""
        self._number += 1
        locator, first_sent, backoff = self._locator, time.time_ns(), Backoff(self._locator.cluster.timeout)
        tickets: set[str] = set()
        untouched = True
        while True:
            view = locator.view
            if view.families is not cells.families:
                if untouched:
                    raise SchemaChanged
                # The write overlaps the ALTER, so it may count as the earlier of the two.
                cells = Cells(repack(cells.packed, cells.families, view.families, skip_dropped=True), view.families)
            sent = []
            for place, part in _parts(view, cells.packed):
                call = Write(place.range, view.schema.generation, self._id, self._number, first_sent, durability, part)
                sent.append((place, part, locator.call(place, call, backoff.patience)))
            failed: list[tuple[Location, bytes, HypercellError]] = []
            for place, part, reply in sent:
                try:
                    tickets.add(await reply)
                    untouched = False
                except HypercellError as error:
                    failed.append((place, part, error))
                    untouched &= error.code in REFUSALS
            if not failed:
                return tickets - {""}
            for _, _, failure in failed:
                if not isinstance(failure, Unavailable):
                    raise failure
            cells = Cells(b"".join(part for _, part, _ in failed), cells.families)
            await locator.recover(failure, [place for place, _, _ in failed], backoff)


def _parts(view: TableView, packed: bytes) -> list[tuple[Location, bytes]]:
    if len(view.locations) == 1:
        return [(view.locations[0], packed)] if packed else []
    return [(view.locations[index], part) for index, part in partition(packed, view.ends).items()]
