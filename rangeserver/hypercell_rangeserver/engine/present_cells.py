"""Reads all that a tree's files hold at one moment, as the writes that would bring an empty table to the same state.

The cells come in row order, and are the same each time, so a reader can go on from a count of them.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import cast

from hypercell.bulk.kernels.version_order import VersionReverser
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MAX_FRAME_BYTES, MIB
from hypercell.model.positions import after_row
from hypercell.model.regexps import compile_regex
from hypercell_idl.rangeserver import Progress, ScanFilter
from hypercell_rangeserver.engine.kernels.as_writes import as_writes
from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.blockreader import block_sizes, decode_blocks
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_rewrite import RowRewrite
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.kernels.terms import Terms
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.store import arrow
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import RUN_BYTES, blocks_from
from hypercell_rangeserver.engine.store_writer import cursors_of_stores
from hypercell_rangeserver.engine.tree import LsmTree

BLOCK_BYTES = 64 * KIB


def present_cells(tree: LsmTree, after: bytes, now: int) -> AsyncIterator[bytes]:
    """Yield the packed cells of the rows after this one, a page at a time. A page may be empty."""
    return _typed_rows(tree, after, now) if tree.layout.rows else _cells(tree, after, now)


async def _cells(tree: LsmTree, after: bytes, now: int) -> AsyncIterator[bytes]:
    """A column's versions come oldest first, so that the last one written is the one that a read returns."""
    view, versions = ReadView(tree, now), VersionReverser()
    selection = Selection(ScanFilter({family.id: [] for family in tree.layout.schema.families}), compile_regex)
    resume, progress = after_row(after), Progress()
    while True:
        page = await view.page(selection, [(resume, after_row(tree.end))], progress)
        if page.resume is None:
            yield versions.add(page.cells) + versions.finish()
            return
        yield versions.add(page.cells)
        if versions.held_bytes > MAX_FRAME_BYTES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"one column has over {MAX_FRAME_BYTES // MIB} MiB of versions")
        resume, progress = page.resume, page.progress


async def _typed_rows(tree: LsmTree, after: bytes, now: int) -> AsyncIterator[bytes]:
    """This is what a major compaction keeps. It includes the tombstones that can still hide a late write."""
    layout, stores = tree.layout.rows, tree.stores[tree.layout.groups[0].name]
    assert layout, "the table is typed"
    await asyncio.gather(*(store.load() for store in stores))
    out, feeder = BlockBuilder(arrow.model_block(None), BLOCK_BYTES, 0, 0, False, Terms(())), Feeder(RUN_BYTES, True)
    sources = cast("list[RowSource]", cursors_of_stores(tree, stores))
    merge = RowRewrite(layout, tree.lifetimes, sources, now, True, after, tree.end, out)
    while not merge.finished:
        if hungry := merge.run(tree.engine.settings.scan_page_size):
            hungry.feed(*await blocks_from(feeder, hungry.store, hungry.needs))
        blocks = out.take()[0]
        yield await asyncio.to_thread(as_writes, decode_blocks(blocks, block_sizes(blocks)), layout) if blocks else b""
