"""The edit log's files. Integers are little-endian.

    catalog/edits/<version>         the edits that lead from the version before to this one
    catalog/checkpoints/<version>   edits that lead from an empty catalog to this version, or a little past it
    catalog/reserve/<number>        zeros, which are deleted to make room for a version on a full disk

A version has 20 digits, so that names sort as numbers do. Both kinds of file are:

    u64 checksum | "HCED" | u32 format | body

The checksum is the XXH3-64 of all that follows it, in every format. The body is an `EditFile` in MessagePack.

An edit, in a file or in the catalog's outbox, is a Zstandard frame around an `Edit` in MessagePack. It has each node's
whole new record, so applying an edit again does no harm.
"""

from __future__ import annotations

import re
import secrets
import struct
from collections.abc import Iterable

import zstandard
from msgspec import DecodeError, Struct, msgpack
from xxhash import xxh3_64_intdigest as checksum

from hypercell.model.errors import Corrupt, require_version

FORMAT = 1
MAGIC = b"HCED"
FOLDER = "catalog"
VERSIONS = f"{FOLDER}/edits"
CHECKPOINTS = f"{FOLDER}/checkpoints"
RESERVE = f"{FOLDER}/reserve"

_CHECKSUM = struct.Struct("<Q")
_HEADER = struct.Struct("<4sI")

Nodes = dict[str, bytes]  # the JSON of each record, by node


class Edit(Struct, array_like=True):
    token: bytes  # random, so that no two edits are equal
    changes: list[tuple[str, bytes | None]]  # each node with its record's JSON, or None if it was deleted


class EditFile(Struct):
    cluster: str
    epoch: int  # how many times the catalog has been recovered
    version: int
    edits: list[bytes]
    complete_at: int = 0  # of a checkpoint: the last version whose changes it may include


def encode_edit(changes: Iterable[tuple[str, bytes | None]]) -> bytes:
    return zstandard.compress(msgpack.encode(Edit(secrets.token_bytes(8), list(changes))))


def apply_edits(file: EditFile, nodes: Nodes) -> None:
    for edit in file.edits:
        for node, record in msgpack.decode(zstandard.decompress(edit), type=Edit).changes:
            if record is None:
                nodes.pop(node, None)
            else:
                nodes[node] = record


def encode_file(file: EditFile) -> bytes:
    checked = _HEADER.pack(MAGIC, FORMAT) + msgpack.encode(file)
    return _CHECKSUM.pack(checksum(checked)) + checked


def decode_file(path: str, data: bytes) -> EditFile:
    checked = data[_CHECKSUM.size :]
    if not checked.startswith(MAGIC) or not data.startswith(_CHECKSUM.pack(checksum(checked))):
        raise Corrupt(f"the catalog's edit log {path} is damaged: it fails its checksum")
    try:
        require_version(path, _HEADER.unpack_from(checked)[1], FORMAT)
        file = msgpack.decode(checked[_HEADER.size :], type=EditFile)
    except (DecodeError, struct.error) as error:
        raise Corrupt(f"the catalog's edit log {path} is damaged: {error}") from error
    if file.version != version_of(path):
        raise Corrupt(f"the catalog's edit log {path} is damaged: it holds version {file.version}")
    return file


def checksum_of(data: bytes) -> str:
    return data[: _CHECKSUM.size].hex()


def version_path(version: int) -> str:
    return f"{VERSIONS}/{version:020d}"


def checkpoint_path(version: int) -> str:
    return f"{CHECKPOINTS}/{version:020d}"


def version_of(path: str) -> int | None:
    """Return None for any other file, such as one that a crash left half written."""
    found = re.fullmatch(r".*/([0-9]{20})", path)
    return int(found[1]) if found else None
