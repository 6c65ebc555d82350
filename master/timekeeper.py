"""Decides the cluster's time, on which revisions and expiry rest. A time that is too late destroys cells.

The time runs on the boot clock, which never jumps, and wall clocks only vote on it. Each machine has one vote.

- A new master takes the time from the range servers. If none has it, the cluster is starting: the time goes on from
  the last that was recorded, and is *unconfirmed*, since no one knows for how long the cluster was stopped.
- An unconfirmed time moves forward to the wall clocks, if they are within `MAX_GAP` or if several machines agree.
- A confirmed time moves only if several machines have agreed on a later one for `PERSISTENCE`.
- Only an operator can set it back, or move it in any other case.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from statistics import median_low
from typing import NamedTuple

from hypercell.catalog import records
from hypercell.catalog.records import PulseRecord
from hypercell.clock import SECOND, TOLERANCE, describe_lead
from idl.master import ClockReport
from idl.rangeserver import ClusterTime
from master.context import Context
from master.heartbeats import Heartbeats

MAX_GAP = 28 * 86400 * SECOND  # longer than a holiday, and shorter than a clock that has the wrong month
PERSISTENCE = 600 * SECOND
DRIFT_INTERVAL = 60 * SECOND  # the time follows this master's wall clock by up to TOLERANCE in each

logger = logging.getLogger(__name__)


class WallClock(NamedTuple):
    process: str
    machine: str
    lead: int  # over the cluster's time


class Timekeeper:
    def __init__(self, context: Context, heartbeats: Heartbeats) -> None:
        self.machines = 1  # how many have had a vote lately
        self._context = context
        self._heartbeats = heartbeats
        self._clock = context.clock
        self._time = context.trusted_clock
        self._began: float | None = None  # looking for the time
        self._set_at = 0
        self._outvoted_since: int | None = None

    async def step(self) -> None:
        is_known = self._context.time is not None
        if is_known or await self._find_time():
            self._weigh_votes()
        if not is_known and self._context.time:
            self._context.changed.set()

    def accept(self) -> None:
        """An operator says that this master's wall clock is right."""
        era = self._context.require_time().era + 1
        logger.warning("an operator has set the cluster's time, by %+.0f s", self._own_lead() / SECOND)
        self._set(ClusterTime(self._clock.wall_ns(), True, era))

    def report(self) -> ClockReport:
        leads = {clock.process: clock.lead for clock in self._wall_clocks()}
        return ClockReport(self._context.require_time().ns, leads)

    def complaints(self) -> list[str]:
        if self._context.time is None:
            return []
        clocks = self._wall_clocks()
        wrong = [clock for clock in clocks if abs(clock.lead) > TOLERANCE]
        own_lead = clocks[0].lead
        if len(wrong) == len(clocks) and all(abs(clock.lead - own_lead) <= TOLERANCE for clock in wrong):
            return [
                f"the clock is {describe_lead(own_lead)} the cluster's time, and is not followed;"
                " set it right or, if it is right, run `hypercell clock --accept`"
            ]
        return [
            f"the clock of {clock.process} is {describe_lead(clock.lead)} the cluster's time, and is not followed"
            for clock in wrong
        ]

    async def _find_time(self) -> bool:
        """Return False to wait for more range servers to answer."""
        context, view = self._context, self._context.view
        stored = await context.catalog.get(records.PULSE, PulseRecord)
        pulse, reports = stored.record if stored else PulseRecord(), self._heartbeats.reports
        now, wall = self._clock.boot_ns(), self._clock.wall_ns()
        known = [
            ClusterTime(time.ns + now - report.answered_at, time.is_confirmed, time.era)
            for report in reports.values()
            if (time := report.vitals.time)
        ]
        has_heard_all = len(reports) == len(view.servers.live)
        self._began = self._began or self._clock.monotonic()
        has_waited = self._clock.monotonic() - self._began >= context.settings.session_timeout
        if (own := self._time.reading) and (known or has_heard_all or has_waited):
            known.append(own)  # from an earlier term of this process
        ranges = [range.record for range in view.live_ranges()]
        last = max([pulse.time, *(range.highest_revision for range in ranges)])
        machines = {self._clock.machine(), *(report.vitals.machine for report in reports.values())}
        if known:
            self._set(max(known, key=lambda time: (time.era, abs(time.ns - wall) <= TOLERANCE, time.ns)))
        elif not last or not (ranges or view.snapshots.children):
            self._set(ClusterTime(wall, True, 0))  # there is nothing to expire
        elif not has_waited and not (reports and has_heard_all and len(machines) >= min(2, pulse.machines)):
            return False
        elif pulse.machine == self._clock.machine() and any(range.log for range in ranges):
            # The processes crashed but the machine did not, so its boot clock tells how long that took.
            self._set(ClusterTime(max(last, pulse.time + now - pulse.boot_time), pulse.is_confirmed, 0))
        else:
            self._set(ClusterTime(last, False, 0))
        return True

    def _weigh_votes(self) -> None:
        time, now = self._time.reading, self._clock.boot_ns()
        assert time, "it has been found"
        votes = _votes(self._wall_clocks())
        self.machines = len(votes)
        lead = median_low([vote for vote in votes if time.is_confirmed or vote >= -TOLERANCE] or votes)
        supporters = sum(abs(vote - lead) <= TOLERANCE for vote in votes)
        is_outvoted = lead > TOLERANCE and supporters >= 2 and 2 * supporters > len(votes)
        self._outvoted_since = (self._outvoted_since or now) if is_outvoted else None
        if time.is_confirmed:
            moves = now - (self._outvoted_since or now) >= PERSISTENCE
        else:
            moves = -TOLERANCE <= lead <= MAX_GAP or is_outvoted
        if moves:
            self._set(ClusterTime(time.ns + lead, True, time.era))
        elif now - self._set_at >= DRIFT_INTERVAL:
            self._set(time)
        self._context.has_time = True

    def _wall_clocks(self) -> list[WallClock]:
        """This master's comes first. An answer that was slow counts only for the part of its lead that is certain."""
        offset = self._time.now() - self._clock.boot_ns()
        clocks = [WallClock(records.name_of(self._context.incarnation.id), self._clock.machine(), self._own_lead())]
        for name, vitals, asked_at, answered_at in self._heartbeats.reports.values():
            nearest = min(max(vitals.wall_ns, asked_at + offset), answered_at + offset)
            clocks.append(WallClock(name, vitals.machine, vitals.wall_ns - nearest))
        return clocks

    def _own_lead(self) -> int:
        return self._clock.wall_ns() - self._time.now()

    def _set(self, time: ClusterTime) -> None:
        self._time.set(time)
        self._set_at = self._clock.boot_ns()


def _votes(clocks: Iterable[WallClock]) -> list[int]:
    """Where a machine's processes disagree, the one that is nearest to the cluster's time counts."""
    by_machine: dict[str, int] = {}
    for clock in clocks:
        by_machine[clock.machine] = min(clock.lead, by_machine.get(clock.machine, clock.lead), key=abs)
    return [*by_machine.values()]
