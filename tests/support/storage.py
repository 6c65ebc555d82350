"""`Storage` straight over a backend, with no sockets or threads, so that a seeded test repeats exactly."""

import asyncio
import resource
from contextlib import contextmanager, suppress

import pytest

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell_dfsbroker.local.backend import LocalBackend


class DirectStorage:
    """A call takes effect on the loop's next turn, even if its caller is cancelled, and is answered on the one after.

    A reader holds nothing open, so a read of a deleted file fails, as it may through a broker.
    """

    def __init__(self, backend, is_remote=False):
        self.backend = backend
        self.is_remote, self.identity = is_remote, backend.identity
        self._connected = True
        self._lose_reply = False
        self._held = None

    @classmethod
    def over(cls, crashfs, is_remote=False):
        """Return storage with a backend of its own, like one more broker on that disk. A crash ends it."""
        return cls(LocalBackend(crashfs.mount()), is_remote)

    def disconnect(self):
        """Be a dead process: from now on nothing takes effect, and every answer is `Unavailable`."""
        self._connected = False

    def freeze(self):
        """Be a broker that has stopped: calls wait until `thaw`."""
        self._held = []

    def thaw(self):
        held, self._held = self._held, None
        for call in held:
            call()

    def lose_next_append_reply(self):
        """Let the next `append_log` take effect, but fail with `Unavailable`."""
        self._lose_reply = True

    async def create(self, path):
        return _Writer(self, path, await self.call(self.backend.create, path))

    async def put(self, path, data):
        return await self.call(self.backend.put, path, memoryview(data))

    async def open(self, path):
        await self.call(self.backend.open, path)
        return _Reader(self, path)

    async def list_files(self, folder):
        return await self.call(self.backend.list_files, folder)

    async def delete(self, paths):
        await self.call(self.backend.delete, list(paths))

    def append_log(self, log, segment, offset, data, sync):
        lost, self._lose_reply = self._lose_reply, False
        return self.call(self.backend.logs.append, log, segment, offset, memoryview(bytes(data)), sync, lose_reply=lost)

    async def fence_log(self, log):
        return await self.call(self.backend.logs.fence, log)

    async def read_log(self, log, segment, offset, size):
        return await self.call(self.backend.logs.read, log, segment, offset, size)

    async def trim_log(self, log, before):
        await self.call(self.backend.logs.trim, log, before)

    async def list_logs(self):
        return await self.call(self.backend.logs.names)

    def call(self, function, *arguments, lose_reply=False):
        loop = asyncio.get_running_loop()
        reply = loop.create_future()

        def carry_out():
            try:
                loop.call_soon(answer, reply.set_result, function(*arguments) if self._connected else None)
            except Exception as error:
                loop.call_soon(answer, reply.set_exception, error)

        def answer(settle, outcome):
            if reply.cancelled():
                return
            if self._connected and not lose_reply:
                settle(outcome)
            else:
                reply.set_exception(Unavailable(Code.COMM_BROKEN_CONNECTION, "the connection to storage was lost"))

        if self._held is None:
            loop.call_soon(carry_out)
        else:
            self._held.append(carry_out)
        return reply


class _Writer:
    def __init__(self, storage, path, file):
        self._storage, self._path, self._file = storage, path, file

    async def append(self, data):
        await self._storage.call(self._file.append, memoryview(bytes(data)))

    async def finish(self):
        await self._storage.call(self._file.finish)

    async def abort(self):
        self._file.close()
        with suppress(HypercellError):
            await self._storage.delete([self._path])


class _Reader:
    def __init__(self, storage, path):
        self._storage, self._path = storage, path

    async def read(self, offset, size):
        return await self._storage.call(self._storage.backend.read, self._path, offset, size)

    def close(self):
        pass


async def write_file(storage, path, data):
    writer = await storage.create(path)
    await writer.append(data)
    await writer.finish()


@contextmanager
def fails_with(code, cause=""):
    with pytest.raises(HypercellError) as caught:
        yield
    assert caught.value.code is code, caught.value
    assert cause in caught.value.cause


@contextmanager
def limited(kind, most):
    """Lower one of this process's resource limits for a while."""
    limits = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, limits)
