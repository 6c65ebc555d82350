"""Whether a process's storage works, as its own writes and regular probes show."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator

from hypercell.clock import Clock
from hypercell.errors import Code, Fenced, HypercellError
from hypercell.limits import KIB, MIB
from hypercell.storage import PROBES, Storage
from idl.rangeserver import StorageFault

SLOW_SECONDS = 3  # a call that has had no answer for this long counts as failing
PROBE_BYTES = (64 * KIB, 4 * MIB)  # the least and the most; in between, the size of the write that failed
PROBES_PER_TIMEOUT = 4
RECHECK_SECONDS = 0.5  # between probes while storage fails


class StorageHealth:
    """After a failure, only a write that succeeds shows that storage works again."""

    def __init__(self, storage: Storage, clock: Clock) -> None:
        self._storage = storage
        self._now = clock.monotonic
        self._under_way: list[float] = []  # when each call began
        self._failure: HypercellError | None = None
        self._failed_since = 0.0
        self._failed_bytes = 0
        self._failed = asyncio.Event()

    @property
    def fault(self) -> StorageFault | None:
        now = self._now()
        if failure := self._failure:
            return StorageFault(failure.cause, now - self._failed_since, failure.code is Code.STORAGE_FULL)
        waited = now - min(self._under_way, default=now)
        return StorageFault("it does not answer", waited, False) if waited >= SLOW_SECONDS else None

    def begin(self) -> float:
        """Note that a call starts. Pass the result to `end`."""
        self._under_way.append(began := self._now())
        return began

    def end(self, began: float, written: int, error: HypercellError | None) -> None:
        self._under_way.remove(began)
        if error is None:
            if self._failure and written >= self._failed_bytes:
                self._failure = None
        elif not isinstance(error, Fenced):
            if self._failure is None:
                self._failed_since = began
            least, most = PROBE_BYTES
            self._failure, self._failed_bytes = error, min(max(written, least), most)
            self._failed.set()

    @contextlib.contextmanager
    def tracking(self, written: int) -> Iterator[None]:
        """Wrap a call that writes so many bytes."""
        began = self.begin()
        try:
            yield
        except HypercellError as error:
            self.end(began, written, error)
            raise
        except BaseException:
            self._under_way.remove(began)
            raise
        self.end(began, written, None)

    async def watch(self, name: str, session_timeout: float) -> None:
        """Probe for ever: with a read while all is well, and with a write once something has failed."""
        while True:
            with contextlib.suppress(HypercellError):
                await (self._write_probe(f"{PROBES}/{name}") if self._failure else self._read_probe())
            if self._failure:
                await asyncio.sleep(RECHECK_SECONDS)
            else:
                self._failed.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(session_timeout / PROBES_PER_TIMEOUT):
                        await self._failed.wait()

    async def _read_probe(self) -> None:
        with self.tracking(0):
            await self._storage.list_files(PROBES)

    async def _write_probe(self, path: str) -> None:
        with self.tracking(size := self._failed_bytes):
            await self._storage.delete([path])
            await self._storage.put(path, bytes(size))
            await self._storage.delete([path])
