"""The catalog's format. Each node holds one JSON record, with the version of that kind of record's format.

    /cluster                     ClusterRecord
    /cluster/<marker>            Record: names the file in storage that the first start made
    /requests                    RequestsRecord
    /names/<name>/<name>...      NameRecord: the tree of namespaces and tables, with names percent-encoded
    /tables/<table>              TableRecord
    /tables/<table>/<range>      RangeRecord
    /snapshots/<snapshot>        SnapshotRecord; the first snapshot makes /snapshots
    /snapshots/<snapshot>/<id>   RangeRecord: a *part*, which is one range as the snapshot has it
    /keyspaces                   SchemaLogRecord; the first keyspace makes it
    /keyspaces/<name>            KeyspaceRecord: makes the namespace /<name> a keyspace
    /gateways/<id>-<number>      MemberRecord, ephemeral; the first CQL gateway makes /gateways
    /processes/<id>-<number>     ProcessRecord, ephemeral: a Thrift broker, a CQL gateway or a monitor (census.py)
    /masters/<incarnation>       MemberRecord, ephemeral; the oldest is the active master
    /servers/<incarnation>       MemberRecord, ephemeral
    /logs/<incarnation>          LogRecord
    /synced/<incarnation>        SyncedRecord
    /pulse                       PulseRecord
    /edits                       EditLogRecord
    /edits/edit-<number>         an edit that is not in storage yet (edit_format.py)
    /recovery/lock-<number>      Record, ephemeral; the oldest may rebuild the catalog
    /draining/<incarnation>      Record: this server is to give up its ranges
    /garbage/<id>                GarbageRecord
    /parted                      CleanShutdownsRecord (clean_shutdowns.py)
    /rights                      RightsRecord (hypercell/access/grants.py)
    /roles                       RolesRecord (the same), while there is a role
    /revoked                     RevokedRecord; the first revocation of a certificate makes it

`<table>`, `<range>` and `<snapshot>` are random ids that are never used again. An incarnation is one registration
of a process: its name and a sequence number, as in `rs1-0000000007`. Numbers start again when the catalog is recovered,
so from then on the name also has the epoch, as in `rs1.e1-0000000007`.

A record of a range, a table, a snapshot or a keyspace that has over 32 KiB is stored as a zlib stream. So a range with
255 access groups, or a table with 10,000 columns, still fits a node.
"""

from __future__ import annotations

import functools
import re
import secrets
import zlib
from typing import Literal, TypeVar
from urllib.parse import quote

from msgspec import DecodeError, Struct, field, json
from msgspec.structs import fields, replace

from hypercell.model.errors import Corrupt, require_version
from hypercell.model.paths import parts_of
from hypercell.model.ranges import Format2, RangeRecord, Record
from hypercell.model.release import FIRST_RELEASE
from hypercell.model.schema import Schema
from hypercell.model.typed_schema import Keyspace
from hypercell_idl.processes import ProcessInfo
from hypercell_idl.rangeserver import ClusterTime
from hypercell_idl.roles import Revoked

MAX_PLAIN_BYTES = 32 * 1024
MAX_RECORD_BYTES = 64 * 1024 * 1024  # far more than a node can hold, even compressed
ZLIB_MAGIC = b"\x78"

CLUSTER = "/cluster"
REQUESTS = "/requests"
NAMES = "/names"
TABLES = "/tables"
SNAPSHOTS = "/snapshots"
KEYSPACES = "/keyspaces"
GATEWAYS = "/gateways"
PROCESSES = "/processes"
MASTERS = "/masters"
SERVERS = "/servers"
LOGS = "/logs"
DRAINING = "/draining"
GARBAGE = "/garbage"
PARTED = "/parted"
RIGHTS = "/rights"
ROLES = "/roles"
REVOKED = "/revoked"
SYNCED = "/synced"
PULSE = "/pulse"
EDITS = "/edits"
RECOVERY = "/recovery"
ABOUT_HYPERSPACE = "/zookeeper/hyperspace"  # outside any chroot: hyperspace makes up its own ProcessRecord
# The nodes that the edit log covers: all except /edits, /recovery, and /gateways and /processes, which refill.
TOP_NODES: tuple[str, ...]
TOP_NODES = (CLUSTER, REQUESTS, NAMES, TABLES, SNAPSHOTS, MASTERS, SERVERS, LOGS, DRAINING, GARBAGE, PARTED, RIGHTS)
TOP_NODES += (ROLES, REVOKED, SYNCED, PULSE, KEYSPACES)

INCARNATION = re.compile(r"(?P<name>[^/]+?)(\.e(?P<epoch>\d+))?-\d{10}")


class ClusterRecord(Record, frozen=True):
    id: str
    owns_storage: bool = False  # whether the storage root has been marked with this id
    read_only: bool = False  # SET READONLY


class RequestsRecord(Record, frozen=True):
    tokens: tuple[str, ...] = ()  # the ids of the latest schema changes, to detect retries


class NameRecord(Record, frozen=True):
    number: str  # Hypertable's id: the numbers along its path, as in `2/7`
    table: str = ""  # empty for a namespace
    children_made: int = 0


METADATA_PATH = "/sys/METADATA"
METADATA_NAME = NameRecord("0/0", "metadata")  # computed by clients; it has no node below /tables
BATCH_LOG_PATH = "/^batch_log"  # the typed table of CQL's logged batches; no user's table has such a name


class TableRecord(Format2, frozen=True):
    """Version 1 is never of a typed table, and neither is that of a SnapshotRecord."""

    schema: Schema
    dropped: bool = False  # it has no name any more, and its ranges and files are being deleted
    borrows: tuple[str, ...] = ()  # the other tables in whose folders it may have files; never changes


class SnapshotRecord(Format2, frozen=True):
    """Once it is taken, each row is in one of its parts, or in a range that has a pin for it."""

    schema: Schema
    state: Literal["taking", "taken", "dropped"]
    borrows: tuple[str, ...]  # the tables in whose folders it may have files; never changes
    table: str = ""  # the table that it was taken from
    table_path: str = ""
    taken_at: int = 0
    path: str = ""  # its namespace and name; empty for a hold
    holder: str = ""  # set only for a hold (see hypercell_idl/backup.py)
    automatic: bool = False  # it was taken before a DROP or a TRUNCATE, and expires


class KeyspaceRecord(Record, frozen=True):
    """Its tables are those of its namespace that are typed."""

    keyspace: Keyspace
    dropped: bool = False  # it is gone for users, and its tables are on their way out


class SchemaEdit(Struct, frozen=True, array_like=True):
    id: str  # random
    keyspace: str
    tables: tuple[str, ...] | None  # those that it made, changed or dropped; None if it may be any of them


class SchemaLogRecord(Record, frozen=True):
    """Each transaction that changes a keyspace or its tables adds itself here, so that others need read only those."""

    edits: tuple[SchemaEdit, ...] = ()  # the latest, oldest first


class MemberRecord(Record, frozen=True):
    name: str
    address: str
    origin: str = ""  # who started it (see MemberOptions)
    release: str = FIRST_RELEASE  # the format stays 1, so that 0.1.0's clients get as far as being refused by name


class ProcessRecord(Record, frozen=True):
    process: ProcessInfo


class RevokedRecord(Record, frozen=True):
    revoked: dict[str, Revoked]  # by the name in the certificates


LogPosition = tuple[int, int]  # (segment, offset in bytes)


class LogRecord(Format2, frozen=True):
    """Version 1 lacks `synced`."""

    first_segment: int = 1  # earlier ones hold nothing unflushed, and may be gone
    ends: dict[int, int] | None = None  # set by fencing: the length of each segment, where replay stops
    synced: LogPosition = (0, 0)  # set by fencing: a replay that ends before this has lost acknowledged writes

    @property
    def is_complete(self) -> bool:
        """Whether the log is fenced, and storage then held everything that had been synced."""
        segment, length = self.synced
        return self.ends is not None and (segment < self.first_segment or self.ends.get(segment, 0) >= length)


class SyncedRecord(Record, frozen=True):
    """A recent durable position of a running server's log. It changes often, and bypasses the edit log."""

    end: LogPosition = (0, 0)


class PulseRecord(Record, frozen=True):
    """The heartbeat record that the active master writes every few seconds."""

    time: ClusterTime | None = None
    boot: str = ""  # the boot id of the master's machine, if any; `boot_time` is its boot clock at `time`
    boot_time: int = 0
    machines: int = 1  # how many machines have recently run a master or a range server
    synced: dict[str, LogPosition] = field(default_factory=dict)  # by log; copied here to reach the edit log


class EditLogRecord(Record, frozen=True):
    """The last version of the edit log that is known to be in storage."""

    cluster: str
    epoch: int = 0
    version: int = 0
    checksum: str = ""  # of that version's file


class GarbageRecord(Record, frozen=True):
    """Files that a range of `table` no longer uses. Another range or a snapshot may still reference them."""

    table: str
    paths: tuple[str, ...]


R = TypeVar("R", bound=Record)


def encode(record: Record) -> bytes:
    text = as_json(record)
    return compressed(text) if isinstance(record, RangeRecord | TableRecord | SnapshotRecord | KeyspaceRecord) else text


def as_json(record: Record) -> bytes:
    """A record that was read in an older format is written in the current one."""
    current = current_format(type(record))
    return json.encode(record if record.format == current else replace(record, format=current))


def compressed(text: bytes) -> bytes:
    """Compress a large record. Readers accept this form for any kind of record."""
    return zlib.compress(text) if len(text) > MAX_PLAIN_BYTES else text


def json_of(node: str, data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, MAX_RECORD_BYTES) if data.startswith(ZLIB_MAGIC) else data
    except zlib.error as error:
        raise _damaged(node, error) from error


def decode(node: str, data: bytes, kind: type[R]) -> R:
    text = json_of(node, data)
    try:
        require_version(f"the catalog node {node}", json.decode(text, type=Record).format, current_format(kind))
        return json.decode(text, type=kind)
    except DecodeError as error:
        raise _damaged(node, error) from error


@functools.cache
def current_format(kind: type[Record]) -> int:
    version: int = next(each.default for each in fields(kind) if each.name == "format")
    return version


def _damaged(node: str, error: Exception) -> Corrupt:
    return Corrupt(f"the catalog node {node} is damaged: {error}")


def new_id() -> str:
    return secrets.token_hex(8)


def name_node(path: str) -> str:
    return "/".join([NAMES, *(quote(part, safe="").replace(".", "%2E") for part in parts_of(path))])


def table_node(table: str) -> str:
    return f"{TABLES}/{table}"


def keyspace_node(name: str) -> str:
    return f"{KEYSPACES}/{name}"


def range_node(table: str, range_id: str) -> str:
    return f"{TABLES}/{table}/{range_id}"


def snapshot_node(snapshot: str) -> str:
    return f"{SNAPSHOTS}/{snapshot}"


def log_node(incarnation: str) -> str:
    return f"{LOGS}/{incarnation}"


def synced_node(incarnation: str) -> str:
    return f"{SYNCED}/{incarnation}"


def name_of(incarnation: str) -> str:
    """Return the name of its process."""
    found = INCARNATION.fullmatch(incarnation)
    return found["name"] if found else ""


def epoch_of(incarnation: str) -> int:
    found = INCARNATION.fullmatch(incarnation)
    return int(found["epoch"] or 0) if found else 0
