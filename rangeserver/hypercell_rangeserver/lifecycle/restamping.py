"""Repairs a range that was written while a clock ran ahead.

Revisions never decrease, and expiry is judged by them, so such a range would stay in the future. Once an operator has
confirmed the time, the range is rewritten as it opens: its live cells get new revisions, and one transaction swaps its
files. Cells that had expired only by the wrong clock come back, unless a compaction dropped them.
"""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator

from msgspec.structs import replace

from hypercell.model.kernels.batch import stamp
from hypercell.model.limits import MIB
from hypercell.model.positions import after_row
from hypercell.model.ranges import Feed, RangeRecord, Rule, StoreFile
from hypercell.model.regexps import compile_regex
from hypercell.model.units import SECOND
from hypercell.runtime.clock import FAR_AHEAD
from hypercell_idl.rangeserver import Progress, ScanFilter
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.kernels.restamp import Restamper
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.layout import Group
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.store_writer import Sources, cursors_of_stores, new_files, rewrite
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.view_progress import spoiling_views, with_progress

FILE_BYTES = 16 * MIB  # of cells, which are in memory at once

logger = logging.getLogger(__name__)


def is_from_the_future(host: Host, revision: int) -> bool:
    """True only once an operator has confirmed the cluster's time. Until then, that time may be the wrong one."""
    time = host.engine.time.reading
    return time is not None and time.era > 0 and time.is_confirmed and revision > time.ns + FAR_AHEAD


async def restamp(range: Range) -> None:
    """The range must be flushed, and not yet served."""
    if range.record_writer.pins:
        await range.record_writer.commit(lambda record: record)  # makes the snapshots' parts from the files as they are
    clock, files = range.host.clock, dict[str, tuple[StoreFile, ...]]()
    logger.warning("restamping the range %s, which was written under a clock that ran ahead", range.id)

    def with_files(record: RangeRecord) -> RangeRecord:
        rules = {family: ((0, *history[-1][1:]),) for family, history in record.rules.items()}
        now = clock.now()  # the old log's revisions are later than this, so it must never be replayed again
        record = replace(record, feed=record.feed and Feed(now), restamps=record.restamps + 1)
        record = with_progress(spoiling_views(range.tree, record), applied=now)
        return replace(record, files=files, rules=rules, log="", flushed_revision=now, highest_revision=now)

    async with new_files(range.tree) as note_written:
        for group in range.tree.layout.groups:
            async for sources in _typed_rows(range, group) if range.tree.layout.rows else _cells(range, group):
                if sources.cursors and (file := await rewrite(range.tree, group, sources)):
                    await note_written(group, file)
                    files[group.name] = (*files.get(group.name, ()), file)
        range.host.reach("restamp.written")
        await range.record_writer.commit(with_files)
    range.host.reach("restamp.committed")


async def _typed_rows(range: Range, group: Group) -> AsyncIterator[Sources]:
    stores, now = range.tree.stores[group.name], range.host.clock.now()
    for store in stores:
        await store.load()
    yield Sources(cursors_of_stores(range.tree, stores), now, now, now, restamps=True)


async def _cells(range: Range, group: Group) -> AsyncIterator[Sources]:
    async for cache in _restamped(range, group):
        yield Sources([cursor] if (cursor := cache.cursor(0)) else [], cache.first_revision, cache.last_revision, None)


async def _restamped(range: Range, group: Group) -> AsyncIterator[CellCache]:
    tree, clock = range.tree, range.host.clock
    view, now = ReadView(tree, tree.record.highest_revision), clock.now()
    view.retention = Retention({id: _with_longer_ttls(rules, now, view.now) for id, rules in tree.record.rules.items()})
    selection = Selection(ScanFilter({family: [] for family in group.ids}), compile_regex)
    restamper, cache = Restamper(tree.layout.families, now), CellCache([[*group.ids]])
    resume, progress = after_row(tree.start), Progress()
    while True:
        page = await view.page(selection, [(resume, after_row(tree.end))], progress)
        cells, last = stamp(restamper.restamp(page.cells), tree.layout.families, tree.start, tree.end, clock.now())
        clock.observe(last)
        cache.insert(cells)
        if page.resume is None or cache.size >= FILE_BYTES:
            yield cache
            cache = CellCache([[*group.ids]])
        if page.resume is None:
            return
        resume, progress = page.resume, page.progress


def _with_longer_ttls(history: tuple[Rule, ...], now: int, wrong_now: int) -> tuple[Rule, ...]:
    """Lengthen TTLs, so that a read at `wrong_now` treats as expired only what has really expired by `now`."""
    past = [rule for rule in history if rule[0] <= now]
    future = [*((now, *rule[1:]) for rule in past[-1:]), *history[len(past) :]]
    lead = -((now - wrong_now) // SECOND)
    return (*past, *((since, versions, ttl and ttl + lead) for since, versions, ttl in future))
