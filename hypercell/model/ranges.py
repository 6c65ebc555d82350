"""A range, as the catalog stores it: its rows, its owner and its files."""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec import Struct

from hypercell_idl.metrics import Contents

END_ROW = b"\xff\xff"  # after every row
STORES = "tables"  # the folder of storage that holds the cell stores


class Record(Struct, frozen=True, kw_only=True):
    """The base of what the catalog stores. `format` is the version of that kind of record."""

    format: int = 1


class StoreFile(Struct, frozen=True, omit_defaults=True):
    path: str
    size: int
    index_offset: int
    cell_bytes: int  # of this range's cells in it, uncompressed; an estimate if `shared`
    first_revision: int  # the stretch of the range's history that it stands for
    last_revision: int
    least_timestamp: int
    greatest_timestamp: int
    shared: bool = False  # it was written before a split, and holds rows of other ranges too
    indexes: tuple[tuple[int, int], ...] = ()  # the family and the kind of each secondary index in it
    contents: Contents | None = None  # of the whole file, even if `shared`
    deletes: int = 0  # among its operations
    half_expired_at: int = 0  # an estimate; 0 for never


Rule = tuple[int, int, int]  # from this revision on: MAX_VERSIONS, and TTL (or gc_grace_seconds) in seconds


class Retries(Struct, frozen=True):
    """What a range knows of its writers, so that it applies a batch once."""

    latest: dict[int, tuple[int, int]] = {}  # by writer: the number of its last batch, and when that was first sent
    forgotten_until: int = 0  # the latest first-send time among the writers that were dropped
    answers: dict[int, int] = {}  # by writer: what its last check-and-put or increment returned


class RangeRecord(Record, frozen=True):
    """The rows in (start, end]. Its owner is its only writer; the master writes it when it has none alive."""

    start: bytes
    end: bytes
    owner: str = ""  # the incarnation that is to serve it
    log: str = ""  # the incarnation whose log has its unflushed writes; the owner, once that serves it
    flushed_revision: int = 0  # writes up to this one are in the files
    highest_revision: int = 0  # the next owner's clock must start past this
    generation: int = 0  # of the schema that it follows
    rules: dict[int, tuple[Rule, ...]] = {}  # by live family, oldest first
    files: dict[str, tuple[StoreFile, ...]] = {}  # by access group, oldest first
    retries: Retries = Retries()
    pins: dict[str, int] = {}  # by snapshot: the last revision that it shows, which is not flushed yet

    @property
    def paths(self) -> set[str]:
        return {file.path for files in self.files.values() for file in files}

    @property
    def cell_bytes(self) -> int:
        return sum(file.cell_bytes for files in self.files.values() for file in files)


def covers_table(ranges: list[RangeRecord]) -> bool:
    """Whether these are all of a table's ranges, with none missed through a split in the middle of the reading."""
    return sorted([b"", *(range.end for range in ranges)]) == sorted([*(range.start for range in ranges), END_ROW])


class StoreOrigin(NamedTuple):
    table: str
    incarnation: str


def store_path(table: str, incarnation: str, number: int) -> str:
    """Where a cell store lies in storage. Its name tells who made it."""
    return f"{STORES}/{table}/{incarnation}.{number}.arrow"


def origin_of(path: str) -> StoreOrigin | None:
    """Return None for a file that is not one of ours."""
    found = re.fullmatch(rf"{STORES}/([0-9a-f]{{16}})/([^/]+-\d{{10}})\.\d+\.arrow", path)
    return StoreOrigin(*found.groups()) if found else None
