"""Bounds the memory of scan pages being built, and withholds a page that is larger than its caller can take."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from hypercell.model.positions import after_row
from hypercell.runtime.budget import Claim
from hypercell_idl.rangeserver import Page, ScanPage
from hypercell_rangeserver.lifecycle.host import Host

Outcome = Page | Coroutine[Any, Any, Page]


def admitted_page(host: Host, call: ScanPage, read: Callable[[ScanPage], Outcome]) -> Outcome:
    """A read of one row never waits for memory here. A page built without I/O releases its claim at once."""
    claim, size = Claim(host.engine.memory.pages), host.settings.scan_page_size
    is_one_row = not call.intervals or call.intervals[-1][1] <= after_row(call.intervals[0][0][0])
    if not (is_one_row or claim.try_hold(size)):
        return _in_turn(claim, size, call, read)
    try:
        page = read(call)
    except BaseException:
        claim.release()
        raise
    if not isinstance(page, Page):
        return _once_made(claim, call, page)
    claim.release()
    return _fitted(call, page)


async def _in_turn(claim: Claim, size: int, call: ScanPage, read: Callable[[ScanPage], Outcome]) -> Page:
    with claim:
        await claim.hold(size)
        page = read(call)
        return _fitted(call, page if isinstance(page, Page) else await page)


async def _once_made(claim: Claim, call: ScanPage, page: Coroutine[Any, Any, Page]) -> Page:
    with claim:
        return _fitted(call, await page)


def _fitted(call: ScanPage, page: Page) -> Page:
    if call.counts_only:
        return Page(b"", page.progress, page.resume, page.limit_reached)
    if 0 < call.most_bytes < len(page.cells):
        return Page(b"", call.progress, None, False, withheld_bytes=len(page.cells))
    return page
