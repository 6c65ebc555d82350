"""The catalog's format. Each node holds one JSON record, with the version of its format.

    /cluster                     ClusterRecord
    /cluster/<marker>            Record: names the file in storage that the first start made
    /requests                    RequestsRecord
    /names/<name>/<name>...      NameRecord: the tree of namespaces and tables, with names percent-encoded
    /tables/<table>              TableRecord
    /tables/<table>/<range>      RangeRecord
    /snapshots/<snapshot>        SnapshotRecord; the first snapshot makes /snapshots
    /snapshots/<snapshot>/<id>   RangeRecord: a *part*, which is one range as the snapshot has it
    /masters/<incarnation>       MemberRecord, ephemeral; the oldest is the active master
    /servers/<incarnation>       MemberRecord, ephemeral
    /logs/<incarnation>          LogRecord
    /draining/<incarnation>      Record: this server is to give up its ranges
    /garbage/<id>                GarbageRecord
    /parted                      PartedRecord (partings.py)
    /rights                      RightsRecord (hypercell/security/grants.py)

`<table>`, `<range>` and `<snapshot>` are random ids that are never used again. An incarnation is one life of a
process: its name and a sequence number, as in `rs1-0000000007`.

A RangeRecord of over 32 KiB is stored as a zlib stream, so that one with 255 access groups still fits a node.
"""

from __future__ import annotations

import re
import secrets
import zlib
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import quote

from msgspec import DecodeError, Struct, json

from hypercell.catalog.paths import parts_of
from hypercell.errors import Corrupt, require_version
from hypercell.schema import Schema
from idl.figures import Contents

FORMAT = 1
PLAIN_RANGE_BYTES = 32 * 1024
MAX_RANGE_BYTES = 64 * 1024 * 1024  # far more than a node can hold, even compressed
ZLIB_MAGIC = b"\x78"
END_ROW = b"\xff\xff"  # after every row
STORES = "tables"  # the folder of storage that holds the cell stores

CLUSTER = "/cluster"
REQUESTS = "/requests"
NAMES = "/names"
TABLES = "/tables"
SNAPSHOTS = "/snapshots"
MASTERS = "/masters"
SERVERS = "/servers"
LOGS = "/logs"
DRAINING = "/draining"
GARBAGE = "/garbage"


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT


class ClusterRecord(Record, frozen=True):
    id: str
    owns_storage: bool = False  # whether the storage root has been marked with this id
    read_only: bool = False  # SET READONLY


class RequestsRecord(Record, frozen=True):
    tokens: tuple[str, ...] = ()  # of the latest schema changes, so that a retry of one is recognised


class NameRecord(Record, frozen=True):
    number: str  # Hypertable's id: the numbers along its path, as in `2/7`
    table: str = ""  # empty for a namespace
    children_made: int = 0


METADATA_PATH = "/sys/METADATA"
METADATA_NAME = NameRecord("0/0", "metadata")  # a view that clients work out; it has no node below /tables


class TableRecord(Record, frozen=True):
    schema: Schema
    dropped: bool = False  # it has lost its name, and its ranges and files are on their way out
    borrows: tuple[str, ...] = ()  # the other tables in whose folders it may have files; never changes


class SnapshotRecord(Record, frozen=True):
    """Once it is taken, each row is in one of its parts, or in a range that has a pin for it."""

    schema: Schema
    state: Literal["taking", "taken", "dropped"]
    borrows: tuple[str, ...]  # the tables in whose folders it may have files; never changes
    table: str = ""  # whose ranges make its parts
    table_path: str = ""
    taken_at: int = 0
    path: str = ""  # its namespace and name; empty for a hold
    holder: str = ""  # of a hold (see idl/backup.py)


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


Rule = tuple[int, int, int]  # from this revision on: MAX_VERSIONS, and TTL in seconds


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


class MemberRecord(Record, frozen=True):
    name: str
    address: str
    origin: str = ""  # who started it (see ServiceOptions)


class LogRecord(Record, frozen=True):
    first_segment: int = 1  # earlier ones hold nothing unflushed, and may be gone
    ends: dict[int, int] | None = None  # once it is fenced: where every replay stops, in each segment


class GarbageRecord(Record, frozen=True):
    """Files that one range of `table` has let go of. Another, or a snapshot, may still refer to them."""

    table: str
    paths: tuple[str, ...]


R = TypeVar("R", bound=Record)


def encode(record: Record) -> bytes:
    data = json.encode(record)
    return zlib.compress(data) if isinstance(record, RangeRecord) and len(data) > PLAIN_RANGE_BYTES else data


def decode(node: str, data: bytes, kind: type[R]) -> R:
    try:
        if data.startswith(ZLIB_MAGIC):
            data = zlib.decompressobj().decompress(data, MAX_RANGE_BYTES)
        require_version(f"the catalog node {node}", json.decode(data, type=Record).format, FORMAT)
        return json.decode(data, type=kind)
    except (DecodeError, zlib.error) as error:
        raise Corrupt(f"the catalog node {node} is damaged: {error}") from error


def new_id() -> str:
    return secrets.token_hex(8)


def name_node(path: str) -> str:
    return "/".join([NAMES, *(quote(part, safe="").replace(".", "%2E") for part in parts_of(path))])


def table_node(table: str) -> str:
    return f"{TABLES}/{table}"


def range_node(table: str, range_id: str) -> str:
    return f"{TABLES}/{table}/{range_id}"


def snapshot_node(snapshot: str) -> str:
    return f"{SNAPSHOTS}/{snapshot}"


def log_node(incarnation: str) -> str:
    return f"{LOGS}/{incarnation}"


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
