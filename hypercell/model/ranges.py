"""A range, as the catalog stores it: its rows, its owner and its files."""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec import Struct

from hypercell_idl.metrics import Contents

END_ROW = b"\xff\xff"  # after every row
STORES = "tables"  # the folder of storage that holds the cell stores and the change files
CELL_STORE, CHANGE_FILE = ".arrow", ".changes"  # how their names end


class Record(Struct, frozen=True, kw_only=True):
    """The base of what the catalog stores. `format` is the version of that kind of record."""

    format: int = 1


class Format2(Record, frozen=True, kw_only=True):
    """The base of the records whose format is at version 2."""

    format: int = 2


class StoreFile(Struct, frozen=True, omit_defaults=True):
    path: str
    size: int
    index_offset: int
    cell_bytes: int  # of this range's cells in it, uncompressed; an estimate if `shared`
    first_revision: int  # the file covers the range's revisions from this to `last_revision`
    last_revision: int
    least_timestamp: int
    greatest_timestamp: int
    shared: bool = False  # it was written before a split, and holds rows of other ranges too
    indexes: tuple[tuple[int, int], ...] = ()  # the family (or typed column) and the kind of each secondary index in it
    contents: Contents | None = None  # of the whole file, even if `shared`
    deletes: int = 0  # how many of its entries are tombstones
    half_expired_at: int = 0  # the estimated time when half of its cells will have expired; 0 for never
    range_tombstone_bytes: int = 0  # a file may have range tombstones and no cells
    hidden_bytes: int = 0  # an estimate of the older files' cells that those hide
    stale_at: int = 0  # before this time, none of its cells is dead or makes an older one dead; 0 if unknown


class ChangeFile(Struct, frozen=True, array_like=True):
    """The changes after those of the file before. One that was written before a split has other ranges' rows too."""

    path: str
    size: int
    index_offset: int
    last_revision: int
    level: int = 0  # how many merges its changes have been through


class Feed(Struct, frozen=True):
    """A range's record of its changes. The files have all of them from after `since` to the range's last flush."""

    since: int
    files: tuple[ChangeFile, ...] = ()  # oldest first


class Origin(Struct, frozen=True, array_like=True):
    """The rows in (start, end], and the `Feed.since` of the range that had them before a merge."""

    start: bytes
    end: bytes
    since: int


class Merged(Struct, frozen=True):
    """The merge that made a range with a change feed. No origin had a change after its `since`, up to `revision`."""

    at: int
    revision: int
    origins: tuple[Origin, ...]


class RowSpan(Struct, frozen=True, array_like=True):
    """The rows of a typed table from a bound within the partition `first`, up to the partition `stop`."""

    first: bytes = b""
    bound: bytes = b""
    stop: bytes = END_ROW


class ViewProgress(Struct, frozen=True):
    """How far the materialized views of a range's table have come with its rows."""

    applied: int  # they have the updates up to this revision; the range's `feed` has the later ones
    builds: dict[str, RowSpan | None]  # by `StoredView.build`: the rows that are still to be sent, if any
    swept: RowSpan | None = None  # the views may lack these rows, for the sake of a deletion that was not logged


Rule = tuple[int, int, int]  # (first revision that it applies to, MAX_VERSIONS, TTL or gc_grace_seconds)


class Retries(Struct, frozen=True):
    """A range's record of its writers, by which it detects retries and applies each batch once."""

    latest: dict[int, tuple[int, int]] = {}  # by writer: the number of its last batch, and when that was first sent
    forgotten_until: int = 0  # the latest first-send time among the writers that were dropped
    answers: dict[int, int] = {}  # by writer: what its last check-and-put or increment returned


class RangeRecord(Format2, frozen=True):
    """The rows in (start, end]. Only its owner writes this record, or the master if it has no live owner.

    Version 1 ends with `pins`.
    """

    start: bytes
    end: bytes
    owner: str = ""  # the incarnation that it is assigned to
    log: str = ""  # the incarnation whose log has its unflushed writes; the owner, once that has opened it
    flushed_revision: int = 0  # writes up to this one are in the files
    highest_revision: int = 0  # the next owner's clock must start past this
    generation: int = 0  # of the schema that it follows
    rules: dict[int, tuple[Rule, ...]] = {}  # by live family, oldest first
    files: dict[str, tuple[StoreFile, ...]] = {}  # by access group, oldest first
    retries: Retries = Retries()
    pins: dict[str, int] = {}  # by snapshot: the last revision that the snapshot includes, not yet flushed
    feed: Feed | None = None  # if its table records changes; never in a snapshot
    restamps: int = 0  # how often its revisions were brought back from the future, which voids those given out before
    views: ViewProgress | None = None  # if its table has any; never in a snapshot
    spoiled_views: tuple[str, ...] = ()  # the ids of those that a repair or a restamp has parted from their table
    ends_at_split: bool = False  # otherwise its end was chosen when its table was made, or is from version 1
    merged: Merged | None = None  # never in a snapshot

    @property
    def change_files(self) -> tuple[ChangeFile, ...]:
        return self.feed.files if self.feed else ()

    @property
    def paths(self) -> set[str]:
        return {file.path for files in self.files.values() for file in files} | {f.path for f in self.change_files}

    @property
    def cell_bytes(self) -> int:
        return sum(file.cell_bytes for files in self.files.values() for file in files)

    @property
    def has_files(self) -> bool:
        return any(self.files.values())

    @property
    def was_written(self) -> bool:
        """Whether it, or a range that it came from, has ever flushed a write."""
        return bool(self.retries.latest or self.retries.forgotten_until)

    def origins(self, start: bytes, end: bytes) -> list[Origin]:
        """Return those of the rows in (start, end], cut to fit; none once a change after the merge has expired."""
        if not (self.merged and self.feed and self.feed.since == self.merged.revision):
            return []
        cut = (Origin(max(each.start, start), min(each.end, end), each.since) for each in self.merged.origins)
        return [each for each in cut if each.start < each.end]


def covers_table(ranges: list[RangeRecord]) -> bool:
    """Whether the ranges cover the table exactly. They may not if a split or a merge happened while they were read."""
    return sorted([b"", *(range.end for range in ranges)]) == sorted([*(range.start for range in ranges), END_ROW])


class StoreOrigin(NamedTuple):
    table: str
    incarnation: str


def store_path(table: str, incarnation: str, number: int, suffix: str = CELL_STORE) -> str:
    """Return the path of a cell store or a change file. The name includes the incarnation that wrote it."""
    return f"{STORES}/{table}/{incarnation}.{number}{suffix}"


def origin_of(path: str) -> StoreOrigin | None:
    """Return None for a file that is not one of ours."""
    found = re.fullmatch(rf"{STORES}/([0-9a-f]{{16}})/([^/]+-\d{{10}})\.\d+\.(?:arrow|changes)", path)
    return StoreOrigin(*found.groups()) if found else None
