"""The one file of hyperspace: a snapshot, then one record for each group commit. Integers are big-endian.

    file      "HYPERSPC", u32 format version, record...
    record    "HREC", u32 length, u32 CRC-32 of the body, u32 header CRC, body
    body      MessagePack: a Snapshot in the first record, and a list of Transactions in each other

The header CRC covers the record's offset (as a u64) and the 12 bytes before it, so a node's data
cannot pass for a record. A record is synced before the next is written: only the last can be torn.
A new snapshot starts a new file, which is synced before it is renamed over the old one.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import logging
import os
import re
import struct
import zlib
from pathlib import Path

from msgspec import msgpack

from hypercell.model.errors import Code, Corrupt, HypercellError, require_version
from hypercell.model.limits import MIB
from hypercell.runtime.directories import lock_directory
from hypercell_hyperspace.tree import EMPTY, Snapshot, Transaction, Tree

VERSION = 1
MIN_LOG_BYTES = 4 * MIB  # a snapshot is due once the log passes both this and the size of the last snapshot

FALLOC_FL_KEEP_SIZE = 1  # from linux/falloc.h

_fallocate = getattr(ctypes.CDLL(None), "fallocate64", None)
_MAGIC, _MARK = b"HYPERSPC", b"HREC"
_FILE = struct.Struct(">8sI")
_RECORD = struct.Struct(">4sIII")

logger = logging.getLogger(__name__)


class Journal:
    """Owns its directory from construction to `close`. Methods block, and run one at a time."""

    def __init__(self, directory: Path, reserve_bytes: int = 0) -> None:
        self.path = directory / "journal"
        self._file: int | None = None  # None unless the file's name is durable
        self._size = 0  # bytes that are synced
        self._snapshot_at = 0  # the size at which a snapshot is due
        self._reserve_bytes = reserve_bytes
        self._reserved_until = 0
        if (locked := lock_directory(directory)) is None:
            raise HypercellError(Code.BAD_CONFIGURATION, f"another process is using {directory}")
        self._directory = locked

    def recover(self) -> Tree:
        if not self.path.exists():
            self.write_snapshot(EMPTY)
            return Tree(EMPTY)
        content = self.path.read_bytes()
        try:
            (snapshot, *batches), self._size = _read(content, str(self.path))
            tree = _replay(snapshot, batches, str(self.path))
        except Corrupt as error:
            advice = "To rebuild the catalog from the storage, move that file aside and start with --recover-catalog"
            raise Corrupt(f"{error.cause}. {advice}") from error
        if self._size < len(content):
            logger.warning("dropping a torn write of %d bytes from the end of %s", len(content) - self._size, self.path)
        self._snapshot_at = len(snapshot) + max(len(snapshot), MIN_LOG_BYTES)
        self._file = os.open(self.path, os.O_WRONLY)
        # What a killed process wrote may be only in the page cache, and is about to become visible.
        self.roll_back()
        os.fsync(self._directory)
        return tree

    def append(self, transactions: list[Transaction]) -> None:
        """Make transactions durable. After an error, `roll_back` must succeed before anything else is done."""
        if self._file is None:
            raise OSError(errno.EIO, "the name of the last snapshot could not be synced", str(self.path))
        record = _record(self._size, msgpack.encode(transactions))
        _write(self._file, record, self._size)
        self._size += len(record)
        if self._reserved_until - self._size < self._reserve_bytes // 2:
            self._reserve()

    def roll_back(self) -> None:
        """Make sure that no part of a failed append can come back after a restart."""
        if self._file is not None:
            os.ftruncate(self._file, self._size)
            os.fsync(self._file)
            self._reserve()

    @property
    def wants_snapshot(self) -> bool:
        return self._file is None or self._size >= self._snapshot_at

    def write_snapshot(self, snapshot: Snapshot) -> None:
        """Replace the file by a snapshot of all that it holds. An error loses nothing."""
        self._snapshot_at = self._size + MIN_LOG_BYTES  # the next try, should this one fail
        content = _FILE.pack(_MAGIC, VERSION) + _record(_FILE.size, msgpack.encode(snapshot))
        fresh = self.path.with_suffix(".new")
        with contextlib.ExitStack() as undo:
            file = os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            undo.callback(os.close, file)
            undo.callback(fresh.unlink, missing_ok=True)
            _write(file, content, 0)
            self._close_file()
            fresh.replace(self.path)
            os.fsync(self._directory)
            undo.pop_all()
        self._file, self._size = file, len(content)
        self._snapshot_at = self._size + max(self._size, MIN_LOG_BYTES)
        self._reserve()

    def close(self) -> None:
        self._close_file()
        os.close(self._directory)

    def _reserve(self) -> None:
        """Preallocate space past the end of the file, if possible, so that a DROP can be recorded on a full disk."""
        self._reserved_until = 0
        span = ctypes.c_int64(self._size), ctypes.c_int64(self._reserve_bytes)
        if self._reserve_bytes and _fallocate and _fallocate(self._file, FALLOC_FL_KEEP_SIZE, *span) == 0:
            self._reserved_until = self._size + self._reserve_bytes

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            os.close(file)


def _write(file: int, content: bytes, offset: int) -> None:
    done = 0
    while done < len(content):
        done += os.pwrite(file, memoryview(content)[done:], offset + done)
    os.fsync(file)


def _header(offset: int, length: int, body_crc: int) -> bytes:
    return _RECORD.pack(_MARK, length, body_crc, zlib.crc32(struct.pack(">Q4sII", offset, _MARK, length, body_crc)))


def _record(offset: int, body: bytes) -> bytes:
    return _header(offset, len(body), zlib.crc32(body)) + body


def _header_at(content: bytes, offset: int) -> tuple[int, int] | None:
    """Return the end and the body CRC of the record at `offset`, if a sound header is there."""
    header = content[offset : offset + _RECORD.size]
    if len(header) < _RECORD.size:
        return None
    _, length, body_crc, _ = _RECORD.unpack(header)
    return (offset + _RECORD.size + length, body_crc) if header == _header(offset, length, body_crc) else None


def _read(content: bytes, name: str) -> tuple[list[bytes], int]:
    """Return the bodies of the whole records, and the offset at which they end."""
    if len(content) < _FILE.size or not content.startswith(_MAGIC):
        raise Corrupt(f"{name} is damaged: it does not start as a hyperspace journal does")
    require_version(name, _FILE.unpack_from(content)[1], VERSION)
    bodies, offset = [], _FILE.size
    while header := _header_at(content, offset):
        end, body_crc = header
        body = content[offset + _RECORD.size : end]
        if end > len(content) or zlib.crc32(body) != body_crc:
            break
        bodies.append(body)
        offset = end
    if not bodies or not _is_last(content, offset):
        raise Corrupt(f"{name} is damaged: the record at byte {offset} fails its checksum")
    return bodies, offset


def _replay(snapshot: bytes, batches: list[bytes], name: str) -> Tree:
    try:
        tree = Tree(msgpack.decode(snapshot, type=Snapshot))
        for batch in batches:
            for transaction in msgpack.decode(batch, type=list[Transaction]):
                tree.apply(transaction)
    except (ValueError, KeyError, RecursionError) as error:
        raise Corrupt(f"{name} is damaged: a record passes its checksum, but cannot be replayed: {error!r}") from error
    return tree


def _is_last(content: bytes, offset: int) -> bool:
    """Tell whether no write began after the broken record at `offset`, so that it may never have been synced."""
    if header := _header_at(content, offset):
        return header[0] >= len(content)
    return not any(_header_at(content, mark.start()) for mark in re.compile(_MARK).finditer(content, offset))
