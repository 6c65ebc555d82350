"""Moves committed edits from the catalog's outbox into storage. Any number of members may do so at once."""

from __future__ import annotations

import asyncio
import contextlib

from msgspec.structs import replace

from hypercell.catalog import edit_format, records
from hypercell.catalog.connection import Conflict, Delete, Replace, Stored
from hypercell.catalog.edit_format import EditFile
from hypercell.catalog.editlog import staleness
from hypercell.catalog.editlog.files import read_version
from hypercell.catalog.editlog.staleness import Superseded
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import EditLogRecord
from hypercell.model.errors import Fenced, HypercellError
from hypercell.runtime.tasks import SharedRun, Tasks
from hypercell.storage.health import Operation, StorageHealth
from hypercell.storage.interface import Storage

MAX_EDITS_PER_VERSION = 64  # each may take up to a megabyte
GATHER_SECONDS = 0.1  # delay before publishing edits that no one waits for, to batch them in one file
RETRY_SECONDS = 1
CHECKS_PER_TIMEOUT = 4


class Publisher:
    """If another catalog has taken over the storage, this ends the incarnation and raises `Fenced`."""

    def __init__(self, incarnation: Incarnation, storage: Storage, health: StorageHealth, tasks: Tasks) -> None:
        self.published = 0  # how many of the incarnation's edits are known to be in storage
        self.publish = SharedRun(self._publish_all, tasks)  # publishes all that any member committed before the call
        self._incarnation = incarnation
        self._catalog = incarnation.catalog
        self._storage = storage
        self._health = health

    @property
    def is_behind(self) -> bool:
        return self.published < self._incarnation.edits

    async def run(self) -> None:
        while await self._incarnation.edited.wait():
            await asyncio.sleep(GATHER_SECONDS)
            self._incarnation.edited.clear()
            try:
                if self.is_behind or self._health.is_failing(Operation.PUBLICATION):
                    await self.publish()
            except HypercellError:
                await asyncio.sleep(RETRY_SECONDS)

    async def watch_for_rivals(self) -> None:
        """Poll for a takeover. Otherwise an idle member would keep serving stale data after a recovery elsewhere."""
        while True:
            await asyncio.sleep(self._catalog.session_timeout / CHECKS_PER_TIMEOUT)
            with contextlib.suppress(HypercellError):
                await self.require_current()

    async def require_current(self) -> None:
        """Check, without writing, that no other catalog has taken the storage over."""
        try:
            await staleness.require_current(self._catalog, self._storage)
        except Superseded as error:
            raise self._resign(error) from error

    async def _publish_all(self) -> None:
        edits, last = self._incarnation.edits, ""  # the newest node that was in the outbox at the start
        try:
            while True:
                head, waiting = await staleness.read_head(self._catalog), await staleness.list_outbox(self._catalog)
                if not waiting or waiting[0] > (last := last or waiting[-1]):
                    break
                if last in await self._advance(head, waiting[:MAX_EDITS_PER_VERSION]):
                    break
        except Superseded as error:
            raise self._resign(error) from error
        except HypercellError:
            self._incarnation.edited.set()  # so that `run` tries again
            raise
        self.published = edits
        self._health.clear_failure(Operation.PUBLICATION)

    async def _advance(self, head: Stored[EditLogRecord], nodes: list[str]) -> list[str]:
        """Write the next version, or accept the one that another member wrote. Return the outbox nodes that it covers.

        If the head has advanced since it was read, that version already exists, and this returns no nodes.
        """
        catalog, record, version = self._catalog, head.record, head.record.version + 1
        edits = await staleness.read_edits(catalog, nodes)
        data = edit_format.encode_file(EditFile(record.cluster, record.epoch, version, edits))
        checksum, why = edit_format.checksum_of(data), ""
        with self._health.tracking(Operation.PUBLICATION, len(data)):
            is_ours = await self._storage.put(edit_format.version_path(version), data)
        if not is_ours:
            if (theirs := await read_version(self._storage, version)) is None:
                return []
            why = await staleness.divergence(catalog, record, theirs.file)
            nodes, checksum = (await staleness.list_outbox(catalog))[: len(theirs.file.edits)], theirs.checksum
        if why := why or await staleness.later_checkpoint(self._storage, record):
            await staleness.raise_unless_moved(catalog, head, Superseded(catalog, why))
            return []
        advanced = Replace(records.EDITS, replace(record, version=version, checksum=checksum), head.version)
        try:
            await catalog.commit([advanced, *map(Delete, nodes)])
        except Conflict:
            return []
        return nodes

    def _resign(self, error: Superseded) -> Fenced:
        self._incarnation.end(error.cause)
        return Fenced(error.cause)
