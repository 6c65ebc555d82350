"""The calls behind `hypercell backup`, `restore`, `check` and `repair`. They are for the whole cluster's admin.

A *hold* is a snapshot with no name. It belongs to a *holder*, one run of a command, and lapses unless that renews it.
Records and schemas travel as the catalog encodes them.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from hypercell_idl.call import AdminCall

BATCH_PAUSE_SECONDS = 15

# To the master


class Names(Struct):
    namespaces: list[str]  # parents first
    tables: dict[str, str]  # each one's key in the catalog, by path


class ListNames(AdminCall[Names]):
    """Every namespace and table that users have made, read at one moment."""

    repeatable = True


class GetIdentity(AdminCall[str]):
    """The id under which the cluster is backed up."""


class CheckEditLog(AdminCall[list[str]]):
    """Verify the catalog's copy in storage. Repair any damage, and return descriptions of it."""


class HoldTable(AdminCall[str | None]):
    """Return the id of a new hold on this table or, if it is gone, on the one at its path now; None if neither is."""

    holder: str
    table: str
    path: str


class Contents(Struct):
    schema: bytes
    ranges: list[bytes]


class HoldImport(AdminCall[str]):
    """Return the id of a new hold on files that are yet to be written, under names that were never used."""

    holder: str
    contents: Contents


class ReadHold(AdminCall[Contents]):
    repeatable = True

    hold: str


class CloneHold(AdminCall[None]):
    token: str
    hold: str
    table_path: str


class PauseBatches(AdminCall[bool]):
    """From "begin" until "end", each logged batch of CQL is either whole or not begun.

    Returns whether the pause was in force all along. It lapses `BATCH_PAUSE_SECONDS` after the last call. There is none
    in a read-only cluster, where no batch can go on.
    """

    id: str
    step: Literal["begin", "renew", "end"]


class RenewHolds(AdminCall[float]):
    """Return the seconds after which they lapse."""

    holder: str


class ReleaseHolds(AdminCall[None]):
    holder: str


class ListStores(AdminCall[list[str]]):
    repeatable = True


class ReadStore(AdminCall[bytes]):
    repeatable = True

    path: str
    offset: int
    size: int


class WriteStore(AdminCall[bool]):
    """Append to a cell store; offset 0 replaces it. False means that `offset` is not its end: start again."""

    path: str
    offset: int
    data: bytes
    is_last: bool


class LogFlaw(Struct, frozen=True):
    segment: int
    sound_bytes: int  # of the segment, before the flaw
    cause: str


class ShortenLog(AdminCall[None]):
    """Discard everything in a fenced log from a flaw on."""

    log: str
    flaw: LogFlaw


# To a range server


class VerifyStore(AdminCall[str]):
    """Test the size and each checksum of a cell store or a change file. Return the XXH3-128 of its bytes, in hex."""

    path: str
    size: int
    index_offset: int


class VerifyLog(AdminCall[list[LogFlaw]]):
    """Read a log that is fenced, or is this server's own, as a recovery would."""

    log: str


class ReopenStore(AdminCall[None]):
    """Reopen a cell store that was restored after damage."""

    path: str


class DiscardStore(AdminCall[None]):
    """Take a file out of this server's ranges, and so lose its cells. A change file takes the earlier ones with it."""

    path: str
