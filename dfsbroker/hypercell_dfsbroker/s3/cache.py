"""Blocks of stored files, kept on a local disk.

Blocks are stored in the slots of one unnamed temporary file, so nothing stale outlives the broker, and brokers can
share a folder. Each slot's key and checksum are kept only in memory. A slot that was damaged, or reused during the
read, fails its checksum and counts as a miss.

A file may be deleted through another broker. So that its bytes do not stay here, every slot is erased at a certain age.
"""

from __future__ import annotations

import os
import tempfile
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_128_intdigest as checksum

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB

BLOCK_BYTES = 128 * KIB
SWEEPS_PER_LIFE = 4


class _Block(NamedTuple):
    slot: int
    size: int
    checksum: int


class DiskCache:
    """An LRU cache. A failing disk only causes misses.

    `file` must identify the contents: it is never reused for other bytes.
    """

    def __init__(self, folder: str, size: int, life_seconds: float) -> None:
        """No bytes stay on the disk for longer than `life_seconds`."""
        try:
            if folder:
                os.makedirs(folder, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder or None, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"cannot keep a cache in 'dfs.cache_dir': {error}") from error
        self._lock = threading.Lock()  # guards the next four, and is never held across I/O
        self._blocks: OrderedDict[tuple[str, int], _Block] = OrderedDict()  # oldest use first
        self._free: list[int] = []
        self._untouched = iter(range(size // BLOCK_BYTES))
        self._taken_at: dict[int, float] = {}  # by slot, unless it is erased
        self._closing = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, args=(life_seconds,), name="cache sweeper", daemon=True)
        self._sweeper.start()

    def close(self) -> None:
        self._closing.set()
        self._sweeper.join()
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
            is_written = self._fill(slot, view)
            with self._lock:
                self._release(file, number)
                if is_written:
                    self._blocks[file, number] = block
                else:
                    self._free.append(slot)

    def forget(self, file: str, size: int) -> None:
        with self._lock:
            for number in range(-(-size // BLOCK_BYTES)):
                self._release(file, number)

    def erase(self, taken_before: float) -> None:
        with self._lock:
            old = {slot for slot, at in self._taken_at.items() if at < taken_before}
            blocks = {key: block.slot for key, block in self._blocks.items() if block.slot in old}
            slots = [*blocks.values(), *old.intersection(self._free)]  # any other is being written
            self._free = [slot for slot in self._free if slot not in old]
            for key in blocks:
                del self._blocks[key]
        for slot in slots:
            is_erased = not self._closing.is_set() and self._fill(slot, memoryview(b""))
            with self._lock:
                self._free.append(slot)
                if is_erased:
                    del self._taken_at[slot]

    def _sweep(self, life_seconds: float) -> None:
        pause = min(life_seconds / SWEEPS_PER_LIFE, threading.TIMEOUT_MAX)
        while not self._closing.wait(pause):
            self.erase(time.monotonic() - life_seconds + pause)

    def _fill(self, slot: int, data: memoryview) -> bool:
        """Write all of the slot, so that nothing is left of the block before."""
        whole = data if len(data) == BLOCK_BYTES else bytes(data).ljust(BLOCK_BYTES, b"\0")
        try:
            return os.pwrite(self._file.fileno(), whole, slot * BLOCK_BYTES) == BLOCK_BYTES
        except OSError:
            return False

    def _release(self, file: str, number: int) -> None:
        if block := self._blocks.pop((file, number), None):
            self._free.append(block.slot)

    def _take_slot(self) -> int | None:
        with self._lock:
            slot = self._free.pop() if self._free else next(self._untouched, None)
            if slot is None and self._blocks:
                slot = self._blocks.popitem(last=False)[1].slot
            if slot is not None:
                self._taken_at[slot] = time.monotonic()
            return slot
