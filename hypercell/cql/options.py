"""What a caller sends beside a statement."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from enum import IntEnum

from msgspec import Struct

from hypercell.cql.values import Value
from hypercell.model.replicas import Staleness


class Consistency(IntEnum):
    """With the protocol's numbers. A level is only checked. What lets a read be stale is `Options.staleness`."""

    ANY = 0
    ONE = 1
    TWO = 2
    THREE = 3
    QUORUM = 4
    ALL = 5
    LOCAL_QUORUM = 6
    EACH_QUORUM = 7
    SERIAL = 8
    LOCAL_SERIAL = 9
    LOCAL_ONE = 10


SERIAL_LEVELS = (Consistency.SERIAL, Consistency.LOCAL_SERIAL)
# The gateway lets read replicas answer at these levels: for longer than a failover takes, but not one that was lagging.
STALE_LEVELS = frozenset({Consistency.ONE, Consistency.LOCAL_ONE})
STALENESS_AT_ONE = Staleness(seconds=60, before_silence=2)


class Options(Struct, frozen=True):
    values: Sequence[Value] = ()  # one for each bind marker
    page_size: int = 0  # in rows; with 0 or less, all of them come in one result
    paging_state: bytes | None = None  # from the page before
    timestamp: int | None = None  # microseconds from 1970, for a write that gives none of its own
    now: int | None = None  # seconds from 1970, to judge and to set expiry by, in place of the clock
    consistency: Consistency = Consistency.ONE
    serial_consistency: Consistency = Consistency.SERIAL
    hold: Callable[[int], Awaitable[None]] | None = None  # awaited with the bytes that a result or a write needs
    request_bytes: int = 0  # that the caller has counted already; a write of about that size needs no `hold`
    staleness: Staleness | None = None  # that a SELECT accepts from a read replica, while an owner is silent
