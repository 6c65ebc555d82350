"""Exactly-once writes: a range remembers the last batch of each writer, and its answer.

It cannot remember every writer for ever. So all retries of a batch carry the same stamp, `first_sent`, and a batch from
an unknown writer is refused unless its stamp is later than that of every forgotten writer. This is safe for any stamps.
Writers take them from the range's *retry clock*, which is always later than the forgotten stamps and counts only
elapsed time. So a wrong wall clock, now or in the past, cannot cause a new batch to be refused.

A merge forgets the writers of both ranges, since a batch may have reached only one of them. The parts of a batch that
are sent again together carry the earliest of their stamps, so they are refused if any of them was applied.
"""

from __future__ import annotations

from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import Retries
from hypercell.model.units import SECOND
from hypercell.runtime.clock import Clock

MAX_WRITERS = 4096  # the table must fit in the range's catalog node; the least recently active are evicted

_MACHINE = Clock()


class RetryTable:
    def __init__(self, stored: Retries, start: int, clock: Clock = _MACHINE) -> None:
        """The retry clock begins at `start`. With the cluster's time there, the clocks of successive owners agree."""
        self._latest = dict(stored.latest)
        self._answers = dict(stored.answers)
        self._forgotten_until = stored.forgotten_until
        self._monotonic = clock.monotonic
        self._offset = start - int(self._monotonic() * SECOND)

    def now(self) -> int:
        """Read the retry clock."""
        elapsed = int(self._monotonic() * SECOND)
        self._offset = max(self._offset, self._forgotten_until + 1 - elapsed)
        return self._offset + elapsed

    @property
    def last_stamp(self) -> int:
        """No batch that it has applied has a later stamp. This is 0 only if it has applied none."""
        return max([self._forgotten_until, *(max(first_sent, 1) for _, first_sent in self._latest.values())])

    def has_applied(self, writer: int, number: int, first_sent: int) -> bool:
        if latest := self._latest.get(writer):
            return number <= latest[0]
        if first_sent <= self._forgotten_until:
            raise HypercellError(Code.WRITE_TOO_LATE, "the range can no longer tell whether this write is a repeat")
        return False

    def answer(self, writer: int) -> int:
        """Return the answer to a writer's last conditional write. It is not waiting for any earlier one."""
        return self._answers.get(writer, 0)

    def note(self, writer: int, number: int, first_sent: int, answer: int | None = None) -> None:
        """Keep a writer's greatest stamp, as stamps may decrease: once it is forgotten, all its retries are refused."""
        last_number, greatest = self._latest.get(writer, (0, 0))
        self._latest[writer] = max(number, last_number), max(first_sent, greatest)
        if answer is not None and number > last_number:
            self._answers[writer] = answer

    def snapshot(self, keep_ns: int) -> Retries:
        """Forget the writers that have been silent for `keep_ns`, and return the rest."""
        by_age = sorted(self._latest.items(), key=lambda item: item[1][1], reverse=True)
        horizon = min(self.now(), by_age[0][1][1] if by_age else 0) - keep_ns
        for place, (writer, (_, first_sent)) in enumerate(by_age):
            if place >= MAX_WRITERS or first_sent < horizon:
                del self._latest[writer]
                self._answers.pop(writer, None)
                self._forgotten_until = max(self._forgotten_until, first_sent)
        return Retries(dict(self._latest), self._forgotten_until, dict(self._answers))
