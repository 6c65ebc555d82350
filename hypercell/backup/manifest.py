"""A backup's manifest: all that a restore needs besides the cell stores.

    "hypercell-backup" | " " | version | " " | checksum | newline | `Manifest`, in JSON

The version is decimal. The checksum is the XXH3-128, in hex, of the version's digits and then the JSON. Every later
version must keep this first line and its checksum, which is how a newer manifest is told from a damaged one. In
version 1 the checksum is of the JSON alone, and there is no `began`. Before version 3 there are no keyspaces, typed
tables, roles or revoked certificates.

Schemas and ranges are as the catalog has them (hypercell/catalog/records.py), with the paths that their files had in
the cluster. A grant is [USER, 1 for read, 2 for write or 3 for admin, NAMESPACE]. Roles and revocations are as
in hypercell/access/grants.py.
"""

from __future__ import annotations

import re

from msgspec import DecodeError, Struct, field, json
from xxhash import xxh3_128_hexdigest

from hypercell.access.policy import Grant
from hypercell.catalog import records
from hypercell.model.errors import Corrupt, require_version
from hypercell.model.ranges import STORES, RangeRecord, StoreFile, covers_table
from hypercell.model.schema import Schema
from hypercell.model.typed_schema import Keyspace
from hypercell_idl.roles import Revoked, Role

VERSION = 3


class Copy(Struct, frozen=True):
    """A cell store in a backup."""

    key: str  # see `key_of`
    size: int
    digest: str  # the XXH3-128 of its bytes, in hex


class TableCopy(Struct, frozen=True):
    schema: Schema
    ranges: list[RangeRecord]

    @property
    def files(self) -> dict[str, StoreFile]:
        return {file.path: file for range in self.ranges for files in range.files.values() for file in files}


class Manifest(Struct, frozen=True):
    cluster: str  # the id of the source cluster
    namespaces: list[str]  # parents first
    tables: dict[str, TableCopy]  # by path
    stores: dict[str, Copy]  # by the path in the cluster's storage
    grants: tuple[Grant, ...] = ()
    began: str = ""  # the start time by the local clock, formatted like a backup id
    keyspaces: tuple[Keyspace, ...] = ()
    roles: dict[str, Role] = field(default_factory=dict)
    revoked: dict[str, Revoked] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(copy.size for copy in self.stores.values())


def key_of(file: StoreFile) -> str:
    """Return a key for a cell store's contents. The path is not unique: two copies of a cluster reuse paths."""
    return f"{file.path.removeprefix(STORES + '/').removesuffix('.arrow')}.{file.last_revision}"


def encode(manifest: Manifest) -> bytes:
    body = json.encode(manifest)
    return f"hypercell-backup {VERSION} {_checksum(b'%d' % VERSION, body)}\n".encode() + body


def decode(name: str, data: bytes) -> Manifest:
    if not (header := re.match(rb"hypercell-backup (\d{1,9}) (.*)\n", data)):
        raise Corrupt(f"the manifest {name} is damaged: its first line is bad")
    body = data[header.end() :]
    if _checksum(header[1], body).encode() != header[2]:
        raise Corrupt(f"the manifest {name} is damaged: it fails its checksum")
    require_version(f"the manifest {name}", int(header[1]), VERSION)
    try:
        manifest = json.decode(body, type=Manifest)
    except DecodeError as error:
        raise Corrupt(f"the manifest {name} is damaged: {error}") from error
    for path, table in manifest.tables.items():
        if not covers_table(table.ranges) or table.files.keys() - manifest.stores.keys():
            raise Corrupt(f"the manifest {name} is damaged: it lacks a part of {path}")
        require_version(
            f"a range in the manifest {name}",
            max(range.format for range in table.ranges),
            records.current_format(RangeRecord),
        )
    return manifest


def _checksum(version: bytes, body: bytes) -> str:
    return xxh3_128_hexdigest(body if version == b"1" else version + body)
