"""Which server should have which range. Pure functions of the ranges' sizes and loads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

TOLERANCE = 0.1  # a move must correct an imbalance of this fraction of the mean, so that noise moves nothing
LOAD_WEIGHT = 2.0  # a range's weight = 1 + size / mean size + LOAD_WEIGHT * load / mean load
LEAST_LOAD = 50.0  # requests a second in the whole cluster; below it, load is ignored


class Candidate(NamedTuple):
    id: str
    table: str
    owner: str  # if it is not one of the servers, the range has to go elsewhere
    size: int
    load: float
    movable: bool = True
    ranges: int = 1  # more than 1 if it sums up many ranges that do not move


class Placement:
    """Balances the weight on each server, both in total and for each table.

    It minimises the sum of (weight on a server / mean weight)² over all servers and scopes. Dividing by the mean
    spreads a small, new table even in a large cluster. Every move lowers the sum, so ranges never move in circles.
    """

    def __init__(self, ranges: Sequence[Candidate], servers: Sequence[str]) -> None:
        self._servers = servers
        size, load = sum(range.size for range in ranges), sum(range.load for range in ranges)
        count = sum(range.ranges for range in ranges)
        per_byte = count / size if size else 0
        per_load = LOAD_WEIGHT * count / load if load >= LEAST_LOAD else 0
        self._weights = {range.id: range.ranges + range.size * per_byte + range.load * per_load for range in ranges}
        # A scope is a table, or None for all tables together.
        self._carried = defaultdict[str | None, dict[str, float]](lambda: defaultdict(float))
        self._means = defaultdict[str | None, float](float)
        self._held = defaultdict[tuple[str | None, str], dict[str, Candidate]](dict)
        for range in ranges:
            self._put(range, range.owner, 1)
            for scope in (None, range.table):
                self._means[scope] += self._weights[range.id] / len(servers)

    def place(self, ranges: Sequence[Candidate]) -> Iterator[tuple[Candidate, str]]:
        """Find a server for each of these, the heaviest first."""
        for range in sorted(ranges, key=lambda range: -self._weights[range.id]):
            yield self._move(range, min(self._servers, key=lambda server: self._cost(range, server)))

    def improve(self) -> Iterator[tuple[Candidate, str]]:
        """Yield moves, until none is worth making."""
        for scope, carried in list(self._carried.items()):
            while best := self._best_move(scope, carried):
                yield self._move(*best)

    def _best_move(self, scope: str | None, carried: dict[str, float]) -> tuple[Candidate, str] | None:
        by_weight = sorted(self._servers, key=lambda server: (carried[server], self._carried[None][server]))
        target, best, best_gain = by_weight[0], None, 0.0
        for source in reversed(by_weight[1:]):
            slack = carried[source] - carried[target] - TOLERANCE * self._means[scope]
            for range in self._held[scope, source].values() if slack > 0 else ():
                weight = self._weights[range.id]
                if range.movable and weight < slack:
                    gain = weight * (self._cost(range, source, without=weight) - self._cost(range, target))
                    if gain > best_gain:
                        best, best_gain = (range, target), gain
            if best:
                break
        return best

    def _cost(self, range: Candidate, server: str, without: float = 0) -> float:
        return sum((self._carried[scope][server] - without) / self._means[scope] ** 2 for scope in (None, range.table))

    def _move(self, range: Candidate, target: str) -> tuple[Candidate, str]:
        self._put(range, range.owner, -1)
        self._put(range._replace(owner=target, movable=False), target, 1)
        return range, target

    def _put(self, range: Candidate, server: str, sign: int) -> None:
        for scope in (None, range.table):
            self._carried[scope][server] += sign * self._weights[range.id]
            if sign > 0:
                self._held[scope, server][range.id] = range
            else:
                del self._held[scope, server][range.id]
