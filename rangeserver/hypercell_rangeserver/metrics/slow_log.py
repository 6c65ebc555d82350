"""The slowest requests of each recent minute."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable

from msgspec.structs import replace

from hypercell.model.units import SECOND
from hypercell_idl.metrics import SLOW_MINUTES, SLOW_PER_MINUTE, NoteSlowStatement, SlowRequest

OPEN_SCANS = 4096  # whose times are added up; the one that was read longest ago is forgotten

_Slowest = dict[object, SlowRequest]  # by identity, so that a scan or a statement has one entry


class SlowLog:
    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self._minutes = deque[tuple[float, defaultdict[tuple[bool, bool], _Slowest]]](maxlen=SLOW_MINUTES)
        self._scans = OrderedDict[int, int]()  # the nanoseconds of each so far

    def add_page(self, scan: int, nanoseconds: int) -> int:
        """Return the time of all that scan's pages here."""
        total = self._scans[scan] = self._scans.pop(scan, 0) + nanoseconds
        if len(self._scans) > OPEN_SCANS:
            self._scans.popitem(last=False)
        return total

    def note(
        self, table: str, nanoseconds: int, describe: Callable[[], str], is_write: bool = False, scan: int = 0
    ) -> None:
        request = SlowRequest(self._now() / SECOND, nanoseconds / SECOND, table, is_write, "", scan)
        self._keep((table, scan) if scan else object(), request, describe)

    def note_statement(self, table: str, call: NoteSlowStatement) -> None:
        now, seconds = self._now() / SECOND, call.nanoseconds / SECOND
        request = SlowRequest(now, seconds, table, call.is_write, "", 0, True, call.other_tables)
        self._keep((table, call.text, call.other_tables), request, lambda: call.text)

    def slowest(self) -> list[SlowRequest]:
        since = self._now() / SECOND - 60 * SLOW_MINUTES
        kept = (each for _, kinds in self._minutes for slowest in kinds.values() for each in slowest.items())
        longest = dict(sorted((each for each in kept if each[1].time > since), key=lambda each: each[1].seconds))
        return list(longest.values())

    def _keep(self, key: object, request: SlowRequest, describe: Callable[[], str]) -> None:
        if not self._minutes or self._minutes[-1][0] != request.time // 60:
            self._minutes.append((request.time // 60, defaultdict(dict)))
        slowest = self._minutes[-1][1][request.is_write, request.is_statement]
        if known := slowest.get(key):
            if request.seconds > known.seconds:
                slowest[key] = replace(request, text=known.text)
            return
        if len(slowest) == SLOW_PER_MINUTE:
            fastest = min(slowest, key=lambda each: slowest[each].seconds)
            if request.seconds <= slowest[fastest].seconds:
                return
            del slowest[fastest]
        slowest[key] = replace(request, text=describe())
