"""Calls to and from read replicas. One that cannot answer a read, or is too old, raises NOT_SERVING."""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.access import Right, on_range
from hypercell_idl.call import Call, ServiceCall
from hypercell_idl.rangeserver import Page, ScanPage
from hypercell_idl.typed_rows import Pages, ReadRows

HEARTBEAT_SECONDS = 0.5  # so the replica of an idle range is up to this old

TableVersion = tuple[str, int]  # a table's id, and a generation of its schema


class HoldReplicas(ServiceCall[None]):
    """From the master: keep replicas of just these ranges. By the reply, no other one answers reads."""

    incarnation: str  # of the range server
    order: tuple[int, int]  # the master's sequence number and its count of calls, so that a late call is ignored
    ranges: dict[str, TableVersion]


class NewChanges(Struct, array_like=True):
    """The changes in (`after`, `through`]. A replica that lacks earlier ones first gets those with `ReadBacklog`."""

    after: int
    cells: bytes  # few; if there are many, none are sent and `after` is `through`
    through: int  # the revision of the last change that was synced
    now: int  # the revision at which the range was read then, by which it judged expiry
    waited: float  # seconds from the call's arrival until then


class AwaitChanges(ServiceCall[NewChanges]):
    """From a replica to the owner. The calls of one subscription are answered in order, and no change comes twice.

    The first is answered at once, and each of the others at a change or a heartbeat.
    """

    range: str
    generation: int
    subscription: str  # an id that the replica chooses
    after: int  # it has the changes up to this revision


class ScanReplica(Call[tuple[float, Page]]):
    """The reply starts with the replica's age: it has every write that was acknowledged that many seconds ago."""

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    max_age: float
    read: ScanPage


class ReadReplicaRows(Call[tuple[float, Pages]]):
    """The same for a typed table."""

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    max_age: float
    read: ReadRows
