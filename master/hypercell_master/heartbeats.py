"""Sends range servers the time, and collects their health. One that alone cannot reach storage is told to leave."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from typing import NamedTuple

from hypercell.catalog.members import Member
from hypercell.model.errors import HypercellError
from hypercell.storage.health import PROBES_PER_TIMEOUT, SLOW_SECONDS
from hypercell_idl.rangeserver import ClusterTime, Heartbeat, StepDown, StorageFault, Vitals
from hypercell_master.context import Context

ROUND_SECONDS = 0.5
CALL_SECONDS = 60  # a server that is silent loses its session long before

logger = logging.getLogger(__name__)


class Report(NamedTuple):
    name: str
    vitals: Vitals
    asked_at: int  # on the master's boot clock, as is answered_at
    answered_at: int


class Heartbeats:
    def __init__(self, context: Context) -> None:
        self.wanted = asyncio.Event()
        self._context = context
        self._clock = context.clock
        self._reports: dict[str, Report] = {}  # the latest, by incarnation
        self._calls: dict[str, asyncio.Task[None]] = {}  # under way
        self._unanswered_since: dict[str, float] = {}
        self._stranded_since: dict[str, float] = {}  # by incarnation, this master's too
        # If storage fails for everyone, all have noticed within this time.
        self._grace_seconds = context.settings.session_timeout / PROBES_PER_TIMEOUT + SLOW_SECONDS + 3 * ROUND_SECONDS

    @property
    def reports(self) -> dict[str, Report]:
        return {id: self._reports[id] for id in self._context.view.servers.live if id in self._reports}

    def silent(self) -> list[str]:
        """Return the names of the servers that have left a heartbeat unanswered for long."""
        live, now = self._context.view.servers.live, self._clock.monotonic()
        return [
            live[id].name for id, since in self._unanswered_since.items() if id in live and now - since >= SLOW_SECONDS
        ]

    def all_have(self, time: ClusterTime) -> bool:
        eras = {id: report.vitals.time.era for id, report in self._reports.items() if report.vitals.time}
        return all(eras.get(id) == time.era for id in self._context.view.servers.live)

    async def exchange(self, seconds: float) -> None:
        """Send a heartbeat to each server that has none in flight, and wait at most `seconds` for the answers."""
        self._reports = self.reports
        live, now = self._context.view.servers.live, self._clock.monotonic()
        self._unanswered_since = {id: self._unanswered_since.get(id, now) for id in live}
        for id, server in live.items():
            if id not in self._calls:
                self._calls[id] = self._context.tasks.start(self._call(id, server))
        if self._calls:
            await asyncio.wait(self._calls.values(), timeout=seconds)

    def follow_storage(self, has_standby: bool) -> None:
        context, now = self._context, self._clock.monotonic()
        faults = {id: report.vitals.storage for id, report in self.reports.items()}
        context.without_storage = {id for id, fault in faults.items() if _is_out_of_reach(fault)}
        works_elsewhere = any(
            id not in self._unanswered_since and not vitals.storage and vitals.seconds_since_write < SLOW_SECONDS
            for id, (_, vitals, _, _) in self.reports.items()
        )
        stranded = set(context.without_storage) if works_elsewhere else set()
        if has_standby and _is_out_of_reach(context.storage_health.fault) and (works_elsewhere or not faults):
            stranded.add(context.incarnation.id)
        self._stranded_since = {id: self._stranded_since.get(id, now) for id in stranded}
        for id in [id for id, since in self._stranded_since.items() if now - since >= self._grace_seconds]:
            del self._stranded_since[id]
            if id == context.incarnation.id:
                context.incarnation.end("it cannot reach the storage, and another master may")
            else:
                logger.warning("%s cannot reach the storage, so it is to give up its ranges", id)
                context.tasks.spawn(_step_down(context.view.servers.live[id]))

    async def _call(self, id: str, server: Member) -> None:
        context, asked_at = self._context, self._clock.boot_ns()
        wants_write = bool(context.without_storage) or _is_out_of_reach(context.storage_health.fault)
        try:
            with contextlib.suppress(HypercellError):
                vitals = await server.channel.call(Heartbeat(context.time, wants_write), CALL_SECONDS)
                self._reports[id] = Report(server.name, vitals, asked_at, self._clock.boot_ns())
                self._unanswered_since.pop(id, None)
        finally:
            del self._calls[id]


def _is_out_of_reach(fault: StorageFault | None) -> bool:
    """A full disk is full for every server, and still serves reads."""
    return fault is not None and not fault.is_full


async def _step_down(server: Member) -> None:
    with contextlib.suppress(HypercellError):
        await server.channel.call(StepDown(), CALL_SECONDS)
