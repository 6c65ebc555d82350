"""What a caller sends beside a statement."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from enum import IntEnum

from msgspec import Struct

from hypercell.cql.values import Value


class Consistency(IntEnum):
    """With the protocol's numbers. A level is only checked: at each, a read takes in every acknowledged write."""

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


class Options(Struct, frozen=True):
    values: Sequence[Value] = ()  # one for each bind marker
    page_size: int = 0  # in rows; with 0 or less, all of them come in one result
    paging_state: bytes | None = None  # from the page before
    timestamp: int | None = None  # microseconds from 1970, for a write that gives none of its own
    now: int | None = None  # seconds from 1970, to judge and to set expiry by, in place of the clock
    consistency: Consistency = Consistency.ONE
    serial_consistency: Consistency = Consistency.SERIAL
    hold: Callable[[int], Awaitable[None]] | None = None  # awaited with the bytes that a result has grown to
