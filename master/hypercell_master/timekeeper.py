"""Decides the cluster's time, which revisions and expiry use. A time that is too far ahead destroys cells.

The time runs on the boot clock, which never jumps, and wall clocks only vote on it. Each machine has one vote.

- A new master takes the time from the range servers. If none has it, the cluster is starting: the time goes on from
  the last that was recorded, and is *unconfirmed*, since no one knows for how long the cluster was stopped.
- An unconfirmed time moves forward to the median vote, if that is within `MAX_GAP` or if several machines agree.
- A confirmed time moves only if several machines have agreed on a later one for `PERSISTENCE`.
- Only an operator can set it back, or move it in any other case.

Cells that were written while the time was behind would expire early once it moves. A *credit* makes up for that.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.records import PulseRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.units import SECOND
from hypercell.runtime.clock import FAR_AHEAD, TOLERANCE, describe_lead
from hypercell_idl.master import ClockReport
from hypercell_idl.rangeserver import ClusterTime
from hypercell_master.context import Context
from hypercell_master.heartbeats import Heartbeats

MAX_GAP = 28 * 86400 * SECOND  # longer than a holiday, and shorter than a clock that has the wrong month
PERSISTENCE = 600 * SECOND
MAX_CREDITS = 8  # the oldest are dropped
NOTICE = 2 * SECOND  # a jump is noticed within this long
DRIFT_INTERVAL = 60 * SECOND  # once per interval, the time moves towards this master's wall clock by up to TOLERANCE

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
        self._began: float | None = None  # when it began to determine the time
        self._set_at = 0
        self._counted_at = 0  # when as many machines last had a vote
        self._outvoted_since: int | None = None

    async def step(self) -> None:
        is_known = self._context.time is not None
        if is_known or await self._find_time():
            self._weigh_votes()
        if not is_known and self._context.time:
            self._context.changed.set()

    def accept(self, seen: int) -> None:
        """Set the cluster's time to this master's wall clock, which an operator has confirmed."""
        time, lead, votes = self._context.require_time(), self._own_lead(), _votes(self._wall_clocks())
        if abs(self._clock.wall_ns() - seen) > FAR_AHEAD:
            cause = "the active master's clock no longer shows the time that you saw; look again"
            raise HypercellError(Code.RANGESERVER_CLOCK_SKEW, cause)
        if len(votes) > 1 and 2 * _supporters(votes, lead) < len(votes):
            cause = "most machines disagree with the active master's clock; `hypercell clock` shows them"
            raise HypercellError(Code.RANGESERVER_CLOCK_SKEW, cause)
        logger.warning("an operator has set the cluster's time, by %+.0f s", lead / SECOND)
        self._move(replace(time, era=time.era + 1), lead)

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
        now = self._time.now()
        leads = {report.name: report.vitals.revision_ns - now for report in self._heartbeats.reports.values()}
        return [
            f"the clock of {clock.process} is {describe_lead(clock.lead)} the cluster's time, and is not followed"
            for clock in wrong
        ] + [
            f"{name} has ranges that were written {describe_lead(lead)} the cluster's time;"
            " if the clock is right, run `hypercell clock --accept`"
            for name, lead in leads.items()
            if lead > FAR_AHEAD
        ]

    async def _find_time(self) -> bool:
        """Return False to wait for more range servers to answer."""
        context, view = self._context, self._context.view
        stored = await context.catalog.get(records.PULSE, PulseRecord)
        pulse, reports = stored.record if stored else PulseRecord(), self._heartbeats.reports
        now, wall = self._clock.boot_ns(), self._clock.wall_ns()
        self.machines, self._counted_at = pulse.machines, now
        self._began = self._began or self._clock.monotonic()
        has_waited = self._clock.monotonic() - self._began >= context.settings.session_timeout
        has_heard_all = len(reports) == len(view.servers.live)
        known = [
            replace(time, ns=time.ns + now - report.answered_at)
            for report in reports.values()
            if (time := report.vitals.time)
        ]
        if (own := self._time.reading) and (known or has_heard_all or has_waited):
            known.append(own)  # from an earlier term of this process
        machines = {self._clock.machine(), *(report.vitals.machine for report in reports.values())}
        if known:
            self._set(max(known, key=lambda time: (time.era, abs(time.ns - wall) <= TOLERANCE, time.ns)))
        elif not (view.tables.children or view.snapshots.children):
            self._set(ClusterTime(wall, era=pulse.time.era if pulse.time else 0))  # there is nothing to expire
        elif has_waited or (reports and has_heard_all and len(machines) >= min(2, pulse.machines)):
            self._set(self._resume(pulse))
        else:
            return False
        return True

    def _resume(self, pulse: PulseRecord) -> ClusterTime:
        """Return the time with which a cluster starts, before any vote."""
        ranges = [range.record for range in self._context.view.live_ranges()]
        time = pulse.time or ClusterTime(0)
        # Once an operator has set the time, a revision beyond it may be from before that.
        last = max([time.ns, *(range.highest_revision for range in ranges if not time.era)]) or self._clock.wall_ns()
        # After a crash, or in the middle of a jump, a machine that has stayed up knows how much time has passed.
        if pulse.boot and pulse.boot == self._clock.boot() and (time.doubted_since or any(r.log for r in ranges)):
            return replace(time, ns=max(last, time.ns + self._clock.boot_ns() - pulse.boot_time))
        return replace(time, ns=last, is_confirmed=False)

    def _weigh_votes(self) -> None:
        time, now = self._time.reading, self._clock.boot_ns()
        assert time, "it has been found"
        votes = _votes(self._wall_clocks())
        if len(votes) >= self.machines or now - self._counted_at >= PERSISTENCE:
            self.machines, self._counted_at = len(votes), now
        lead = median_low(votes)
        is_outvoted = lead > TOLERANCE and 2 * _supporters(votes, lead) > max(len(votes), 2)
        self._outvoted_since = (self._outvoted_since or now) if is_outvoted else None
        if time.is_confirmed:
            moves = now - (self._outvoted_since or now) >= PERSISTENCE
        else:
            moves = -TOLERANCE <= lead <= MAX_GAP or is_outvoted
        if moves:
            self._move(time, lead)
        elif (abs(lead) > TOLERANCE) != bool(time.doubted_since):
            self._set(replace(time, doubted_since=0 if time.doubted_since else time.ns - time.is_confirmed * NOTICE))
        elif now - self._set_at >= DRIFT_INTERVAL:
            self._set(time)
        self._context.has_time = True

    def _move(self, time: ClusterTime, lead: int) -> None:
        credits = time.credits
        if lead < -TOLERANCE:
            credits = tuple(credit for credit in credits if credit[1] + credit[2] <= time.ns + lead)
        elif lead > TOLERANCE and time.doubted_since:
            credits = (*credits, (time.doubted_since, time.ns + NOTICE, lead))[-MAX_CREDITS:]
        self._set(ClusterTime(time.ns + lead, True, time.era, 0, credits))

    def _wall_clocks(self) -> list[WallClock]:
        """Return each process's lead, this master's first. The round trip's uncertainty is subtracted from each."""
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


def _supporters(votes: list[int], lead: int) -> int:
    return sum(abs(vote - lead) <= TOLERANCE for vote in votes)


def _votes(clocks: Iterable[WallClock]) -> list[int]:
    """Where a machine's processes disagree, the one that is nearest to the cluster's time counts."""
    by_machine: dict[str, int] = {}
    for clock in clocks:
        by_machine[clock.machine] = min(clock.lead, by_machine.get(clock.machine, clock.lead), key=abs)
    return [*by_machine.values()]
