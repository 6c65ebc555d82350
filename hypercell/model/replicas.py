"""Where a range's read replicas are, and how old an answer a read accepts from one.

The places follow from the names of the live servers, by rendezvous hashing. So the catalog does not store them, the
master and the clients agree on them, and a server that comes or goes moves only its own share.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

MAX_READ_REPLICAS = 3


def ranked_servers(range: str, names: Iterable[str]) -> list[str]:
    """A range's replicas are on the first of these, leaving out its owner."""
    return sorted(names, key=lambda name: blake2b(f"{range}/{name}".encode(), digest_size=8).digest())


@dataclass(frozen=True, slots=True)
class Staleness:
    """A replica's answer must have every write that was acknowledged up to each of two moments."""

    seconds: float  # before the read
    before_silence: float = math.inf  # seconds before the owner last answered this client


@dataclass(slots=True)
class StaleRead:
    """One read that replicas may answer."""

    allowed: Staleness
    age: float | None = None  # of the oldest answer that a replica gave, if any did
