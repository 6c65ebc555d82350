"""Whether a process's storage works, as its own writes and regular probes show."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from hypercell.model.errors import Code, Fenced, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.runtime.clock import Clock
from hypercell.storage.interface import PROBES, Storage
from hypercell_idl.rangeserver import StorageFault

SLOW_SECONDS = 3  # a call that has had no answer for this long counts as failing
PROBE_BYTES = (64 * KIB, 4 * MIB)  # (min, max); within these, a probe is as large as the write that failed
PROBES_PER_TIMEOUT = 4
RECHECK_SECONDS = 0.5  # between tries while storage fails


class Operation(Enum):
    """One may fail while the others work, as when a folder has the wrong owner."""

    LOG_APPEND = auto()
    PUBLICATION = auto()
    PROBE = auto()


class _Failure(NamedTuple):
    error: HypercellError
    since: float


class StorageHealth:
    """A failure is reported until the same operation succeeds, so the code that hit it must retry.

    A probe as large as the failed write must also succeed, because a small write can fit on a full disk.
    """

    def __init__(self, storage: Storage, clock: Clock) -> None:
        self._storage = storage
        self._now = clock.monotonic
        self._under_way: list[float] = []  # the start time of each call in flight
        self._failures: dict[Operation, _Failure] = {}
        self._wrote_at = -math.inf  # when the last write that succeeded began
        self._probe_bytes = 0  # the size of the next write probe; 0 if none is due
        self._probe_is_due = asyncio.Event()

    @property
    def fault(self) -> StorageFault | None:
        """The current fault. A full disk causes no failover, so any other fault takes precedence."""
        now = self._now()
        faults = [
            StorageFault(error.cause, now - since, error.code is Code.STORAGE_FULL)
            for error, since in self._failures.values()
        ]
        if (waited := now - min(self._under_way, default=now)) >= SLOW_SECONDS:
            faults.append(StorageFault("it does not answer", waited, False))
        return min(faults, key=lambda fault: fault.is_full, default=None)

    @property
    def seconds_since_write(self) -> float:
        return self._now() - self._wrote_at

    def is_failing(self, operation: Operation) -> bool:
        return operation in self._failures

    def clear_failure(self, operation: Operation) -> None:
        """Clear an operation's failure, because another process has done the work."""
        self._failures.pop(operation, None)

    def begin(self) -> float:
        """Note that a call starts. Pass the result to `end`."""
        self._under_way.append(began := self._now())
        return began

    def end(self, operation: Operation, began: float, written: int, error: HypercellError | None) -> None:
        self._under_way.remove(began)
        if error is None:
            self._failures.pop(operation, None)
            if written:
                self._wrote_at = began
        elif not isinstance(error, Fenced):
            for each in (operation, Operation.PROBE):
                self._failures[each] = _Failure(error, self._failures[each].since if each in self._failures else began)
            self.probe_with_write(written)

    @contextlib.contextmanager
    def tracking(self, operation: Operation, written: int) -> Iterator[None]:
        """Track a call that writes `written` bytes."""
        began = self.begin()
        try:
            yield
        except HypercellError as error:
            self.end(operation, began, written, error)
            raise
        except BaseException:
            self._under_way.remove(began)
            raise
        self.end(operation, began, written, None)

    def probe_with_write(self, size: int = 0) -> None:
        least, most = PROBE_BYTES
        self._probe_bytes = min(max(self._probe_bytes, size, least), most)
        self._probe_is_due.set()

    async def watch(self, name: str, session_timeout: float) -> None:
        """Probe forever: with a read while storage is healthy, and with a write after a failure."""
        while True:
            self._probe_is_due.clear()
            size, self._probe_bytes = self._probe_bytes, 0
            with contextlib.suppress(HypercellError):
                await (self._write_probe(f"{PROBES}/{name}", size) if size else self._read_probe())
            if self._probe_bytes:
                await asyncio.sleep(RECHECK_SECONDS)
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(session_timeout / PROBES_PER_TIMEOUT):
                    await self._probe_is_due.wait()

    async def _read_probe(self) -> None:
        with self.tracking(Operation.PROBE, 0):
            await self._storage.list_files(PROBES)

    async def _write_probe(self, path: str, size: int) -> None:
        with self.tracking(Operation.PROBE, size):
            await self._storage.delete([path])
            await self._storage.put(path, bytes(size))
            await self._storage.delete([path])
