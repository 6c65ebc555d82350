"""Finds a row near the middle of an interval, so that a client can read the halves side by side."""

from __future__ import annotations

from idl.rangeserver import MiddleRow
from rangeserver.reading import Snapshot


async def middle_row(snapshot: Snapshot, call: MiddleRow) -> bytes | None:
    """It is only a hint, so it comes from the index of the one store that has the most blocks there."""
    stores = await snapshot.load(call.families)
    spans = [(store, store.blocks_of(call.start, call.end)) for store in stores]
    if not any(blocks for _, blocks in spans):
        return None
    store, blocks = max(spans, key=lambda span: len(span[1]))
    middle = blocks[len(blocks) // 2]
    if len(blocks) * store.extent(middle).cell_bytes < 2 * snapshot.range.host.settings.scan_page_size:
        return None
    row = store.index.last_row(middle)
    return row if max(call.start, snapshot.range.start) < row < min(call.end, snapshot.range.end) else None
