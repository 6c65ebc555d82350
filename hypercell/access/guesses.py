"""Limits on wrong passwords, which each process keeps for itself.

Each limit is a token bucket that refills by itself, so none outlasts the guessing by more than its interval. A name
that has logged in from an address is exempt there from the two wider limits, so strangers elsewhere cannot shut it out.
"""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Hashable
from ipaddress import IPv6Network
from typing import NamedTuple, TypeVar

from hypercell.access.rights import Denied
from hypercell.rpc.address import ip_of
from hypercell.runtime.clock import Clock

K = TypeVar("K")
V = TypeVar("V")

MAX_REMEMBERED = 20_000  # entries of each table; the least recently used is forgotten
MAX_NAME_CHARACTERS = 65  # no role has so many


class Rate(NamedTuple):
    burst: int
    interval: float  # seconds for each further guess


PER_NAME_AND_ADDRESS = Rate(10, 5)
PER_ADDRESS = Rate(30, 2)
PER_NAME = Rate(100, 1)


class TooManyGuesses(Denied):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        super().__init__(f"there were too many wrong passwords; try again in {self.seconds} s")


class Guesser(NamedTuple):
    name: str
    network: str

    @classmethod
    def of(cls, name: str, host: str) -> Guesser:
        """One machine often has a whole /64 of IPv6 addresses."""
        ip = ip_of(host)
        return cls(name[:MAX_NAME_CHARACTERS], str(IPv6Network((int(ip), 64), False) if ip.version == 6 else ip))


class Guesses:
    def __init__(self, clock: Clock) -> None:
        self._now = clock.monotonic
        self._of_pair, self._of_address, self._of_name = map(_Buckets, (PER_NAME_AND_ADDRESS, PER_ADDRESS, PER_NAME))
        self._known: OrderedDict[Guesser, None] = OrderedDict()

    def require_turn(self, guesser: Guesser) -> None:
        limits = self._limits(guesser)[: 1 if guesser in self._known else None]
        if (seconds := max(buckets.wait(key, self._now()) for buckets, key in limits)) > 0:
            raise TooManyGuesses(seconds)

    def count(self, guesser: Guesser, guesses: int) -> None:
        """Count a guess before it is checked, so that many at once get no more turns. Give -1 if it was right."""
        for buckets, key in self._limits(guesser):
            buckets.take(key, self._now(), guesses)

    def note_login(self, guesser: Guesser) -> None:
        remember(self._known, guesser, None)

    def _limits(self, guesser: Guesser) -> list[tuple[_Buckets, Hashable]]:
        return [(self._of_pair, guesser), (self._of_address, guesser.network), (self._of_name, guesser.name)]


class _Buckets:
    def __init__(self, rate: Rate) -> None:
        self._rate = rate
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()

    def wait(self, key: Hashable, now: float) -> float:
        return self._full_at.get(key, now) - now - (self._rate.burst - 1) * self._rate.interval

    def take(self, key: Hashable, now: float, tokens: int) -> None:
        """Guessers that are exempt take tokens too, but leave no debt."""
        burst, interval = self._rate
        full_at = max(self._full_at.get(key, now), now) + tokens * interval
        remember(self._full_at, key, min(full_at, now + burst * interval))


def remember(table: OrderedDict[K, V], key: K, value: V) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > MAX_REMEMBERED:
        table.popitem(last=False)
