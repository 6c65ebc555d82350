"""Blocks of stored files, kept on a local disk.

Blocks are stored in the slots of one unnamed temporary file, so nothing stale outlives the broker, and brokers can
share a folder. Each slot's key and checksum are kept only in memory. A slot that was damaged, or reused during the
read, fails its checksum and counts as a miss.
"""

from __future__ import annotations

import os
import tempfile
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_128_intdigest as checksum

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB

BLOCK_BYTES = 128 * KIB


class _Block(NamedTuple):
    slot: int
    size: int
    checksum: int


class DiskCache:
    """An LRU cache. A failing disk only causes misses.

    `file` must identify the contents: it is never reused for other bytes.
    """

    def __init__(self, folder: str, size: int) -> None:
        try:
            if folder:
                os.makedirs(folder, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder or None, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"cannot keep a cache in 'dfs.cache_dir': {error}") from error
        self._lock = threading.Lock()  # guards the next three, and is never held across I/O
        self._blocks: OrderedDict[tuple[str, int], _Block] = OrderedDict()  # oldest use first
        self._free: list[int] = []
        self._untouched = iter(range(size // BLOCK_BYTES))

    def close(self) -> None:
        self._file.close()

    def get(self, file: str, number: int) -> bytes | None:
        with self._lock:
            if (block := self._blocks.get((file, number))) is None:
                return None
            self._blocks.move_to_end((file, number))
        with suppress(OSError):
            data = os.pread(self._file.fileno(), block.size, block.slot * BLOCK_BYTES)
            if checksum(data) == block.checksum:
                return data
        return None

    def put(self, file: str, first: int, data: bytes) -> None:
        """Keep the blocks from number `first` on. Only a file's last block may be short."""
        for number, at in enumerate(range(0, len(data), BLOCK_BYTES), first):
            if (slot := self._take_slot()) is None:
                return
            view = memoryview(data)[at : at + BLOCK_BYTES]
            block = _Block(slot, len(view), checksum(view))
            try:
                written = os.pwrite(self._file.fileno(), view, slot * BLOCK_BYTES)
            except OSError:
                written = 0
            with self._lock:
                self._release(file, number)
                if written == block.size:
                    self._blocks[file, number] = block
                else:
                    self._free.append(slot)

    def forget(self, file: str, size: int) -> None:
        with self._lock:
            for number in range(-(-size // BLOCK_BYTES)):
                self._release(file, number)

    def _release(self, file: str, number: int) -> None:
        if block := self._blocks.pop((file, number), None):
            self._free.append(block.slot)

    def _take_slot(self) -> int | None:
        with self._lock:
            slot = self._free.pop() if self._free else next(self._untouched, None)
            return self._blocks.popitem(last=False)[1].slot if slot is None and self._blocks else slot
