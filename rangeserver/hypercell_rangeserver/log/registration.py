"""Tells the catalog that this server has a log, and how much of it is durable.

Storage alone cannot tell a log that lost its tail from one that never had it. With this, a replay can.
"""

from __future__ import annotations

import asyncio
import contextlib

from hypercell.catalog import records
from hypercell.catalog.connection import Create, Replace
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import LogRecord, SyncedRecord
from hypercell.model.errors import Fenced
from hypercell.runtime.tasks import SharedRun, Tasks
from hypercell_rangeserver.log.segments import Segments

REPORT_SECONDS = 0.4  # no write waits for a report


class Registration:
    """Made when the first ranges are assigned. A server in a copy of a running cluster gets none, so writes nothing."""

    def __init__(self, incarnation: Incarnation, segments: Segments, tasks: Tasks) -> None:
        self.is_made = False
        self.make = SharedRun(self._make, tasks)
        self._incarnation = incarnation
        self._segments = segments
        self._tasks = tasks

    async def _make(self) -> None:
        if not self.is_made:
            log = self._incarnation.id
            await self._incarnation.commit(
                [Create(records.log_node(log), LogRecord()), Create(records.synced_node(log), SyncedRecord())]
            )
            self.is_made = True
            self._tasks.spawn(self._report_synced_end())

    async def _report_synced_end(self) -> None:
        node, reported = records.synced_node(self._incarnation.id), SyncedRecord()
        with contextlib.suppress(Fenced):
            while True:
                await asyncio.sleep(REPORT_SECONDS)
                if reported != (reported := SyncedRecord(self._segments.synced_end)):
                    await self._incarnation.commit_hint([Replace(node, reported, -1)])
