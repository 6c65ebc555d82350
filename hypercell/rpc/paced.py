"""The half of a connection that does not depend on its framing: what it sends, and when it reads."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import cast

from hypercell.rpc.outbox import Outbox, Piece
from hypercell.runtime import budget
from hypercell.runtime.budget import FREE_BYTES, Claim, Pace

LOGIN_SECONDS = 60.0  # longer than a full queue of passwords takes to check

logger = logging.getLogger(__name__)


class PacedProtocol(asyncio.BufferedProtocol):
    """A peer that stalls over bytes that hold a claim, while others wait for that room, loses its connection."""

    transport: asyncio.Transport
    outbox: Outbox

    def __init__(self, pace: Pace) -> None:
        self.is_reading = True
        self.pace = pace
        self._ticker: asyncio.TimerHandle | None = None
        self._login_timer: asyncio.TimerHandle | None = None

    def output_drained(self) -> None:
        """Called when the outbox has stopped being busy."""

    def regulate_input(self) -> None:
        """Call `set_reading`."""
        raise NotImplementedError

    def input_claims(self) -> list[Claim]:
        """Return the claims for input that cannot be released until the peer sends or reads more."""
        raise NotImplementedError

    def set_reading(self, wanted: bool) -> None:
        if wanted != self.is_reading and not self.transport.is_closing():
            self.is_reading = wanted
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def send_claimed(self, pieces: Sequence[Piece], claim: Claim) -> None:
        """Send a message, and release its claim once it has left."""
        self.outbox.send(pieces, claim)
        if self.outbox.is_busy:
            self.watch_pace()

    def watch_pace(self) -> None:
        """Go on until no claim depends on the peer."""
        if self._ticker is None:
            self.pace.reset()
            self._ticker = asyncio.get_running_loop().call_later(budget.TICK_SECONDS, self._tick)

    def expect_login(self, has_logged_in: Callable[[], bool]) -> None:
        """For a peer without a certificate, so that strangers cannot keep connections open."""

        def check() -> None:
            if not has_logged_in():
                self.transport.abort()

        self._login_timer = asyncio.get_running_loop().call_later(LOGIN_SECONDS, check)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.outbox = Outbox(self.transport, self.pace)
        if transport.get_extra_info("ssl_object"):
            self.transport.set_write_buffer_limits(FREE_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._ticker, self._login_timer)):
            timer.cancel()
        self.outbox.close()

    def pause_writing(self) -> None:
        self.outbox.pause()

    def resume_writing(self) -> None:
        self.outbox.resume()
        asyncio.get_running_loop().call_soon(self._drain)  # not from within the transport's own write

    def _drain(self) -> None:
        self.outbox.drain()
        if not self.outbox.is_busy:
            self.output_drained()
        self.regulate_input()

    def _tick(self) -> None:
        claims, self._ticker = self.outbox.claims, None
        if claims and not self.transport.is_closing():
            self.outbox.note_progress()
        claims += self.input_claims()
        if claims and self.pace.tick(claims):
            peer = self.transport.get_extra_info("peername")
            logger.warning("closing the connection of %s, which has stalled while others wait for its memory", peer)
            self.transport.abort()
        elif claims:
            self._ticker = asyncio.get_running_loop().call_later(budget.TICK_SECONDS, self._tick)
