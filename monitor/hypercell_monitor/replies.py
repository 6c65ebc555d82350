"""Sends large responses within a budget (see hypercell/runtime/budget.py), so that slow readers cannot pile them up."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from hypercell.runtime import budget
from hypercell.runtime.budget import FREE_BYTES, Budget, Claim, Pace


def within(replies: Budget) -> Middleware:
    """Routes have no side effects, so a response that finds no memory is dropped, and built again once there is."""

    @web.middleware
    async def send(request: web.Request, handler: Handler) -> web.StreamResponse:
        with Claim(replies) as claim:
            response = await handler(request)
            while not claim.try_hold(size := len(_body_of(response))):
                del response
                await claim.hold(size)
                response = await handler(request)
            if size <= FREE_BYTES or request.method == "HEAD":
                return response
            return await _send_in_pieces(request, response, claim)

    return send


def _body_of(response: web.StreamResponse) -> bytes:
    return response.body if isinstance(response, web.Response) and isinstance(response.body, bytes) else b""


async def _send_in_pieces(request: web.Request, whole: web.StreamResponse, claim: Claim) -> web.StreamResponse:
    body, pace, response = _body_of(whole), Pace(), web.StreamResponse(status=whole.status, headers=whole.headers)
    response.content_length = len(body)

    async def watch() -> None:
        while not pace.tick([claim]):
            await asyncio.sleep(budget.TICK_SECONDS)
        if request.transport:
            request.transport.abort()

    watching = asyncio.create_task(watch())
    try:
        with suppress(ConnectionError):
            await response.prepare(request)
            for at in range(0, len(body), FREE_BYTES):
                await response.write(body[at : at + FREE_BYTES])
                pace.moved += FREE_BYTES
    finally:
        watching.cancel()
    return response
