"""The calls behind `hypercell backup`, `restore`, `check` and `repair`. They are for the whole cluster's admin.

A *hold* is a snapshot with no name. It belongs to a *holder*, one run of a command, and lapses unless that renews it.
Records and schemas travel as the catalog encodes them.
"""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.access import CLUSTER_ADMIN
from hypercell_idl.call import Call

# To the master


class Names(Struct):
    namespaces: list[str]  # parents first
    tables: dict[str, str]  # each one's key in the catalog, by path


class ListNames(Call[Names]):
    """All that users have made, at one moment."""

    needs = CLUSTER_ADMIN
    repeatable = True


class GetIdentity(Call[str]):
    """The id under which the cluster is backed up."""

    needs = CLUSTER_ADMIN


class CheckEditLog(Call[list[str]]):
    """Read the catalog's copy in storage, and return its flaws. They are mended too."""

    needs = CLUSTER_ADMIN


class HoldTable(Call[str | None]):
    """Return the id of a new hold on this table or, if it is gone, on the one at its path now; None if neither is."""

    needs = CLUSTER_ADMIN

    holder: str
    table: str
    path: str


class Contents(Struct):
    schema: bytes
    ranges: list[bytes]


class HoldImport(Call[str]):
    """Return the id of a new hold on files that are yet to be written, under names that were never used."""

    needs = CLUSTER_ADMIN

    holder: str
    contents: Contents


class ReadHold(Call[Contents]):
    needs = CLUSTER_ADMIN
    repeatable = True

    hold: str


class CloneHold(Call[None]):
    needs = CLUSTER_ADMIN

    token: str
    hold: str
    table_path: str


class RenewHolds(Call[float]):
    """Return the seconds after which they lapse."""

    needs = CLUSTER_ADMIN

    holder: str


class ReleaseHolds(Call[None]):
    needs = CLUSTER_ADMIN

    holder: str


class ListStores(Call[list[str]]):
    needs = CLUSTER_ADMIN
    repeatable = True


class ReadStore(Call[bytes]):
    needs = CLUSTER_ADMIN
    repeatable = True

    path: str
    offset: int
    size: int


class WriteStore(Call[bool]):
    """Add to a cell store; offset 0 replaces it. False means that this is not where it ends: start again."""

    needs = CLUSTER_ADMIN

    path: str
    offset: int
    data: bytes
    is_last: bool


class LogFlaw(Struct, frozen=True):
    segment: int
    sound_bytes: int  # of the segment, before the flaw
    cause: str


class ShortenLog(Call[None]):
    """Give up all that a fenced log holds from a flaw on."""

    needs = CLUSTER_ADMIN

    log: str
    flaw: LogFlaw


# To a range server


class VerifyStore(Call[str]):
    """Read a whole cell store and test its size and each checksum. Return the XXH3-128 of its bytes, in hex."""

    needs = CLUSTER_ADMIN

    path: str
    size: int
    index_offset: int


class VerifyLog(Call[list[LogFlaw]]):
    """Read a log that is fenced, or is this server's own, as a recovery would."""

    needs = CLUSTER_ADMIN

    log: str


class ReopenStore(Call[None]):
    """A cell store was written anew, as it was before it was damaged."""

    needs = CLUSTER_ADMIN

    path: str


class DiscardStore(Call[None]):
    """Take a cell store out of this server's ranges, and so lose its cells."""

    needs = CLUSTER_ADMIN

    path: str
