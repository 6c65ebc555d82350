"""The client of the DFS broker.

The broker handles one call at a time per connection, so separate connections keep calls from blocking each other. Log
appends have their own, which also keeps them in order. Each file being written has its own. Other calls are idempotent:
they use a pool of connections, and are retried.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import TypeVar

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc.channel import Channel
from hypercell.rpc.credentials import Credentials
from hypercell.runtime.backoff import Backoff
from hypercell.storage.direct_appends import DirectAppends
from hypercell.storage.direct_reads import DirectFile, OpenFiles
from hypercell.storage.direct_writes import DirectWriter
from hypercell.storage.interface import FileReader, FileWriter
from hypercell_idl import dfsbroker as idl
from hypercell_idl.call import Call

R = TypeVar("R")

MAX_POOLED_CALLS = 8  # further ones wait
FILES_PER_DELETION = 50
CALL_SECONDS = 120.0  # long enough for a sync on a busy disk
RETRY_SECONDS = 30.0  # long enough for the broker to restart


class DfsClient:
    """Implements `Storage`, on one event loop."""

    is_remote: bool
    identity: str

    def __init__(self, address: str, retry_seconds: float, credentials: Credentials | None = None) -> None:
        self._address = address
        self._credentials = credentials
        self._retry_seconds = retry_seconds
        self._closed = False
        self._channels: set[Channel] = set()
        self._log_channel = self._new_channel()
        self._pool = [self._new_channel() for _ in range(MAX_POOLED_CALLS)]  # the idle ones; each connects when used
        self._pool_slots = asyncio.Semaphore(MAX_POOLED_CALLS)
        self._deleting_many = asyncio.Lock()
        self._open_files = OpenFiles()
        self._appends = DirectAppends(partial(self._send, self._log_channel))

    @classmethod
    async def connect(
        cls, address: str, wait: float, *, retry_seconds: float = RETRY_SECONDS, credentials: Credentials | None = None
    ) -> DfsClient:
        """Wait up to `wait` seconds for the broker to answer."""
        if credentials and credentials.user is not None:  # the broker would just hang up
            raise HypercellError(Code.ACCESS_DENIED, f"storage is for services only, and {credentials.user} is a user")
        client = cls(address, retry_seconds, credentials)
        try:
            info = await client._retry(partial(client._send, client._log_channel, idl.Describe(), max(wait, 1)), wait)
        except BaseException:
            client.close()
            raise
        client.is_remote, client.identity = info.is_remote, info.identity
        return client

    def close(self) -> None:
        """Fail the calls in flight, and all later ones, with `Unavailable`."""
        self._closed = True
        for channel in self._channels:
            channel.close()
        self._open_files.close()
        self._appends.close()

    async def create(self, path: str) -> FileWriter:
        writer = _Writer(self, path)
        await writer.create()
        return writer

    async def put(self, path: str, data: bytes) -> bool:
        return await self._call(idl.PutFile(path, memoryview(data)))

    async def open(self, path: str) -> FileReader:
        return _Reader(self, path, DirectFile(self._open_files, await self._call(idl.OpenFile(path))))

    async def list_files(self, folder: str) -> list[str]:
        return await self._call(idl.ListFiles(folder))

    async def delete(self, paths: list[str]) -> None:
        """Many files go in short calls, one at a time, so that they crowd out neither other calls nor the store."""
        for start in range(0, len(paths), FILES_PER_DELETION):
            async with self._deleting_many if len(paths) > 1 else nullcontext():
                await self._call(idl.DeleteFiles(paths[start : start + FILES_PER_DELETION]))

    def append_log(self, log: str, segment: int, offset: int, data: bytes, sync: bool) -> asyncio.Future[None]:
        return self._appends.append(log, segment, offset, data, sync)

    async def fence_log(self, log: str) -> dict[int, int]:
        return await self._call(idl.FenceLog(log))

    async def read_log(self, log: str, segment: int, offset: int, size: int) -> bytes:
        if size > idl.MAX_READ_BYTES:
            return await _read_in_pieces(partial(self.read_log, log, segment), offset, size)
        return await self._call(idl.ReadLog(log, segment, offset, size))

    async def trim_log(self, log: str, before: int | None) -> None:
        self._appends.note_trim(log, before)
        await self._call(idl.TrimLog(log, before))

    async def list_logs(self) -> list[str]:
        return await self._call(idl.ListLogs())

    async def _call(self, call: Call[R]) -> R:
        return await self._retry(partial(self._call_once, call), self._retry_seconds)

    async def _retry(self, attempt: Callable[[], Awaitable[R]], seconds: float) -> R:
        backoff = Backoff(seconds)
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if self._closed or not backoff.remaining:
                    raise Unavailable(error.code, f"gave up on the DFS broker: {error.cause}") from error
            await asyncio.sleep(backoff.next_pause())

    async def _call_once(self, call: Call[R]) -> R:
        async with self._pool_slots:
            channel = self._pool.pop()
            try:
                return await self._send(channel, call)
            except (Unavailable, asyncio.CancelledError):
                channel.close()  # the broker may still be running this call, which would block the next
                raise
            finally:
                self._pool.append(channel)

    def _send(self, channel: Channel, call: Call[R], timeout: float = CALL_SECONDS) -> asyncio.Future[R]:
        if not self._closed:
            return channel.call(call, timeout)
        refusal: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        refusal.set_exception(Unavailable(Code.COMM_NOT_CONNECTED, "the client of the DFS broker is closed"))
        return refusal

    def _new_channel(self) -> Channel:
        channel = Channel(self._address, self._credentials, to_storage=True)
        self._channels.add(channel)
        return channel


class _Writer:
    def __init__(self, client: DfsClient, path: str) -> None:
        self._client = client
        self._path = path
        self._channel: Channel | None = client._new_channel()
        self._direct: DirectWriter | None = None

    async def create(self) -> None:
        if offer := await self._send(idl.CreateFile(self._path)):
            self._direct = DirectWriter.open(self._path, offer)

    async def append(self, data: bytes | memoryview) -> None:
        if self._direct and not self._client._closed:
            await self._or_give_up(self._direct.append(data, CALL_SECONDS))
        else:
            await self._send(idl.AppendFile(memoryview(data)))

    async def finish(self) -> None:
        await self._send(idl.FinishFile())
        self._hang_up()

    async def abort(self) -> None:
        self._hang_up()
        with suppress(HypercellError):
            await self._client._call_once(idl.DeleteFiles([self._path]))

    async def _send(self, call: Call[R]) -> R:
        if self._channel is None:
            raise HypercellError(Code.STORAGE_FAILED, f"{self._path} is no longer open for writing")
        return await self._or_give_up(self._client._send(self._channel, call))

    async def _or_give_up(self, step: Awaitable[R]) -> R:
        try:
            return await step
        except BaseException:
            self._hang_up()  # what the file holds is now unknown, so it must never be finished
            raise

    def _hang_up(self) -> None:
        if self._direct:
            self._direct.close()
            self._direct = None
        if self._channel:
            self._client._channels.discard(self._channel)
            self._channel.close()
            self._channel = None


class _Reader:
    def __init__(self, client: DfsClient, path: str, direct: DirectFile) -> None:
        self._client = client
        self._path = path
        self._direct = direct

    async def read(self, offset: int, size: int) -> bytes:
        if size > idl.MAX_READ_BYTES:
            return await _read_in_pieces(self.read, offset, size)
        data = await self._direct.read(offset, size)
        return await self._client._call(idl.ReadFile(self._path, offset, size)) if data is None else data

    def close(self) -> None:
        self._direct.close()


async def _read_in_pieces(read: Callable[[int, int], Awaitable[bytes]], offset: int, size: int) -> bytes:
    pieces = []
    for start in range(offset, offset + size, idl.MAX_READ_BYTES):
        pieces.append(await read(start, min(idl.MAX_READ_BYTES, offset + size - start)))
        if len(pieces[-1]) < idl.MAX_READ_BYTES:
            break
    return b"".join(pieces)
