"""How a range applies each batch exactly once: it remembers the last one from each writer, and its answer."""

from __future__ import annotations

from hypercell.catalog.records import Retries
from hypercell.errors import Code, HypercellError

MAX_WRITERS = 4096  # the table has to fit in the range's catalog node; the longest silent go first


class RetryTable:
    """A writer that may have been forgotten is refused, so that no clock and no limit can cause a repeat."""

    def __init__(self, stored: Retries) -> None:
        self._latest = dict(stored.latest)
        self._answers = dict(stored.answers)
        self._forgotten_until = stored.forgotten_until

    def has_applied(self, writer: int, number: int, first_sent: int) -> bool:
        if latest := self._latest.get(writer):
            return number <= latest[0]
        if first_sent <= self._forgotten_until:
            cause = "a write came too late to tell whether it is a repeat, or its client's clock is far behind"
            raise HypercellError(Code.WRITE_IN_DOUBT, cause)
        return False

    def answer(self, writer: int) -> int:
        """Return the answer to a writer's last change. It no longer waits for that of any earlier one."""
        return self._answers.get(writer, 0)

    def note(self, writer: int, number: int, first_sent: int, answer: int | None = None) -> None:
        if (number, first_sent) > self._latest.get(writer, (0, 0)):
            self._latest[writer] = number, first_sent
            if answer is not None:
                self._answers[writer] = answer

    def snapshot(self, now: int, keep_ns: int) -> Retries:
        """Forget the writers that have been silent for long, and return the rest."""
        by_age = sorted(self._latest.items(), key=lambda item: item[1][1], reverse=True)
        # Age is also measured on the writers' own clocks, so that a leap of ours does not shut them out.
        horizon = min(now, by_age[0][1][1] if by_age else now) - keep_ns
        for place, (writer, (_, first_sent)) in enumerate(by_age):
            if place >= MAX_WRITERS or first_sent < horizon:
                del self._latest[writer]
                self._answers.pop(writer, None)
                self._forgotten_until = max(self._forgotten_until, first_sent)
        return Retries(dict(self._latest), self._forgotten_until, dict(self._answers))
