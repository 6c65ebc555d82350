"""A lock that keeps a prune from running beside a backup or another prune. It uses empty files and no wall clock.

    locks/<kind>.0.<holder>    the lock, created once
    locks/<kind>.<n>.<holder>  its holder's latest heartbeat

Each command creates its lock before it lists the others, so of two competing commands at least one sees the other.
It then watches the locks that it found: a new heartbeat means that the holder is alive, and after a long silence it
deletes them. That holder may only have been suspended, so a holder confirms its lock around each step that needs it.
"""

from __future__ import annotations

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from hypercell.backup.concurrency import RENEWALS_PER_LEASE, renewing
from hypercell.backup.folder import Folder
from hypercell.model.errors import Code, HypercellError

Kind = Literal["backup", "prune"]

HEARTBEAT_SECONDS = 3.0
SILENCE_SECONDS = 30.0  # a holder with no heartbeat for this long counts as dead
LOOKS = 30  # how many times the locks are listed during SILENCE_SECONDS

LOCK_FILE = re.compile(r"locks/(backup|prune)\.\d+\.([0-9a-f]+)")

logger = logging.getLogger(__name__)


class Lock:
    def __init__(self, folder: Folder, kind: Kind) -> None:
        self._folder = folder
        self._kind = kind
        self._holder = secrets.token_hex(8)
        self._beats = itertools.count()
        self._files: list[str] = []  # the lock, and then heartbeats

    @asynccontextmanager
    async def held(self) -> AsyncIterator[Lock]:
        try:
            async with renewing(self._beat):
                await self._wait_for_conflicts()
                yield self
        finally:
            for name in self._files:
                with suppress(HypercellError):  # the next command will delete it
                    await self._folder.remove(name)

    async def confirm(self) -> None:
        """Raise if the lock was lost. Otherwise, no conflicting command had started work when this was called."""
        if not await self._folder.exists(self._files[0]):
            cause = f"this {self._kind} has lost its lock on {self._folder.url}, as after a long pause; run it again"
            raise HypercellError(Code.INVALID_OPERATION, cause)

    async def _beat(self) -> float:
        self._files.append(f"locks/{self._kind}.{next(self._beats)}.{self._holder}")
        await self._folder.touch(self._files[-1])
        await self.confirm()
        if len(self._files) > 3:  # keep two heartbeats: a concurrent listing may miss the newest
            await self._folder.remove(self._files[1])
            del self._files[1]
        return HEARTBEAT_SECONDS * RENEWALS_PER_LEASE

    async def _wait_for_conflicts(self) -> None:
        if not (first := await self._conflicts()):
            return
        logger.warning(
            "waiting up to %d s to see whether %s/%s is in use", SILENCE_SECONDS, self._folder.url, min(first)
        )
        for _ in range(LOOKS):
            await asyncio.sleep(SILENCE_SECONDS / LOOKS)
            if not await self._conflicts(known=first):
                return
        for name in first:
            await self._folder.remove(name)
        await self._conflicts(known=set())

    async def _conflicts(self, known: set[str] | None = None) -> set[str]:
        """Return the lock files of conflicting commands. If `known` is given, raise on any file that is not in it."""
        conflicts = set()
        for name in await self._folder.sizes("locks"):
            if (found := LOCK_FILE.fullmatch(name)) and found[2] != self._holder and "prune" in (found[1], self._kind):
                if known is not None and name not in known:
                    raise HypercellError(Code.INVALID_OPERATION, f"a {found[1]} is under way in {self._folder.url}")
                conflicts.add(name)
        return conflicts
