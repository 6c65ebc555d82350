"""Verifies and repairs files for `hypercell check`, backups and restores. Only a range server knows the formats."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.records import LogPosition, LogRecord
from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import CHANGE_FILE, ChangeFile, RangeRecord
from hypercell.storage.interface import Storage
from hypercell_idl import backup as calls
from hypercell_idl.backup import LogFlaw
from hypercell_rangeserver.engine.store.verify import verify_store
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.lifecycle.change_files import without_files_through
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range_registry import RangeRegistry
from hypercell_rangeserver.lifecycle.view_progress import spoiling_views
from hypercell_rangeserver.log.reader import LogDamage, LogReader


class Verifier:
    def __init__(self, host: Host, registry: RangeRegistry) -> None:
        self._host = host
        self._registry = registry

    async def verify_file(self, call: calls.VerifyStore) -> str:
        if call.path.endswith(CHANGE_FILE):
            return await self._host.change_files.verify(ChangeFile(call.path, call.size, call.index_offset, 0))
        return await verify_store(self._host.engine.storage, call)

    async def verify_log(self, call: calls.VerifyLog) -> list[LogFlaw]:
        host = self._host
        if call.log == host.incarnation.id:
            return await self._verify_own_log()
        await host.incarnation.catalog.sync()
        stored = await host.incarnation.catalog.get(records.log_node(call.log), LogRecord)
        if stored is None:
            return []
        if (record := stored.record).ends is None:
            raise Unavailable(Code.BUSY, f"the log of {call.log} is not fenced yet")
        return await _flaws(host.engine.storage, call.log, record.first_segment, record.ends, record.synced)

    async def reopen_store(self, call: calls.ReopenStore) -> None:
        self._host.engine.stores.reopen(call.path)
        self._host.engine.needs_maintenance.set()

    async def discard_store(self, call: calls.DiscardStore) -> None:
        for range in self._registry.all():
            if call.path in range.tree.record.paths:
                async with range.compactor.suspended():
                    await range.record_writer.commit(partial(_without, call.path, range.tree))
                range.changes.follow_views()

    async def _verify_own_log(self) -> list[LogFlaw]:
        storage, log, segments = self._host.engine.storage, self._host.incarnation.id, self._host.log.segments
        async with self._host.log.between_commits:
            ends = segments.lengths
        if not ends:
            return []
        flaws = await _flaws(storage, log, min(ends), ends)
        return [flaw for flaw in flaws if flaw.segment in segments.lengths]  # the others were trimmed meanwhile


async def _flaws(
    storage: Storage, log: str, first_segment: int, ends: dict[int, int], synced: LogPosition = (0, 0)
) -> list[LogFlaw]:
    """A reader stops at the first flaw, so the segments before and after it are read separately."""
    try:
        async for _ in LogReader(storage, log, first_segment, ends, synced).entries():
            pass
    except LogDamage as damage:
        earlier = {segment: end for segment, end in ends.items() if segment < damage.segment}
        return [
            *await _flaws(storage, log, first_segment, earlier),
            LogFlaw(damage.segment, damage.sound_bytes, damage.cause),
            *await _flaws(storage, log, damage.segment + 1, ends, synced),
        ]
    return []


def _without(path: str, tree: LsmTree, record: RangeRecord) -> RangeRecord:
    kept = {group: tuple(file for file in files if file.path != path) for group, files in record.files.items()}
    return spoiling_views(tree, without_files_through(path, replace(record, files=kept)))
