"""Short-circuit writes: a process on the DFS broker's machine fills a new file itself, which saves copying it twice.

The broker creates the file and finishes it. It has the file open all along, so its sync reports a failed write-back.
"""

from __future__ import annotations

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from hypercell.model.errors import Code, Unavailable
from hypercell.runtime.backoff import NO_REPLY
from hypercell.runtime.tasks import shielded
from hypercell.storage.direct_reads import open_identified
from hypercell.storage.interface import storage_error
from hypercell.storage.page_cache import write_behind
from hypercell_idl.dfsbroker import LocalNewFile


class DirectWriter:
    def __init__(self, path: str, descriptor: int, is_read_soon: bool) -> None:
        self._path = path
        self._file = open(descriptor, "wb", buffering=0)  # noqa: SIM115 - until `close`
        self._is_read_soon = is_read_soon
        self._size = 0
        self._thread = ThreadPoolExecutor(1, "write")  # one, so that the file is closed after its last write

    @classmethod
    def open(cls, path: str, offer: LocalNewFile) -> DirectWriter | None:
        """Return None if the bytes have to go through the broker."""
        try:
            descriptor = open_identified(offer.file, os.O_WRONLY)
        except OSError:
            return None
        return None if descriptor is None else cls(path, descriptor, offer.is_read_soon)

    async def append(self, data: bytes | memoryview, timeout: float) -> None:
        writing = self._thread.submit(write_behind, self._file.fileno(), data, self._size, self._is_read_soon)
        self._size += len(data)
        try:
            async with asyncio.timeout(timeout) as limit:
                await shielded(asyncio.wrap_future(writing))
        except OSError as error:  # which a TimeoutError is too
            if limit.expired():
                raise Unavailable(Code.COMM_NOT_CONNECTED, f"{self._path}: {NO_REPLY}") from None
            raise storage_error(error, self._path) from error

    def close(self) -> None:
        self._thread.submit(self._file.close)
        self._thread.shutdown(wait=False)
