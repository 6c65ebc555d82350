"""Finds a row near the middle of an interval, so that a client can read the halves in parallel."""

from __future__ import annotations

from hypercell_idl.rangeserver import MiddleRow
from hypercell_rangeserver.engine.read_view import ReadView


async def middle_row(view: ReadView, call: MiddleRow) -> bytes | None:
    """It is only a hint, so it comes from the index of the one store that has the most blocks there."""
    stores = await view.load(call.families)
    spans = [(store, store.blocks_of(call.start, call.end)) for store in stores]
    if not any(blocks for _, blocks in spans):
        return None
    store, blocks = max(spans, key=lambda span: len(span[1]))
    middle = blocks[len(blocks) // 2]
    if len(blocks) * store.extent(middle).cell_bytes < 2 * view.tree.engine.settings.scan_page_size:
        return None
    row = store.index.last_row(middle)
    return row if max(call.start, view.tree.start) < row < min(call.end, view.tree.end) else None
