"""Finds the term pages of a typed table's cell store that an interval of terms needs, and counts their postings."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

from hypercell_rangeserver.engine.store.format import TermPage

_FIRST, _LAST = attrgetter("first"), attrgetter("last")


class TermDirectory:
    """An interval includes `low`, and not `high`."""

    def __init__(self, pages: Sequence[TermPage], counts: Sequence[int]) -> None:
        self._pages, self._totals = pages, [0, *accumulate(counts)]
        starts = [at for at in range(len(pages)) if not at or pages[at].first <= pages[at - 1].last]
        self._runs = list(pairwise([*starts, len(pages)]))

    def least_postings(self, low: bytes, high: bytes) -> int:
        """Return those of the pages that lie wholly within it."""
        spans = (
            (bisect_left(self._pages, low, *run, key=_FIRST), bisect_left(self._pages, high, *run, key=_LAST))
            for run in self._runs
        )
        return sum(self._totals[stop] - self._totals[start] for start, stop in spans if start < stop)

    def pages(self, low: bytes, high: bytes) -> Iterator[Sequence[TermPage]]:
        """Yield those of each run, which are neighbours in the file."""
        for run in self._runs:
            start = bisect_left(self._pages, low, *run, key=_LAST)
            if pages := self._pages[start : bisect_left(self._pages, high, *run, key=_FIRST)]:
                yield pages
