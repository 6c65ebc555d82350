"""Frames on an asyncio transport, in both directions."""

from __future__ import annotations

import asyncio
import logging
from typing import cast

from hypercell.rpc.frame_reader import FrameReader
from hypercell.rpc.outbox import Outbox, Piece
from hypercell.rpc.polling import POLLER
from hypercell.runtime import budget
from hypercell.runtime.budget import FREE_BYTES, Budget, Claim

logger = logging.getLogger(__name__)


class FrameProtocol(FrameReader, asyncio.BufferedProtocol):
    """Disconnects a peer that stalls in sending a frame or reading a reply while others wait for that memory."""

    transport: asyncio.Transport
    outbox: Outbox

    def __init__(self, max_frame_bytes: int, requests: Budget | None = None) -> None:
        super().__init__(max_frame_bytes, requests)
        self.is_reading = True
        self._ticker: asyncio.TimerHandle | None = None

    def wants_input(self) -> bool:
        """Override this to stop reading for a while. Call `regulate_input` when the answer changes."""
        return True

    def output_drained(self) -> None:
        """Called when the outbox has stopped being busy."""

    def regulate_input(self) -> None:
        super().regulate_input()
        wanted = not self._lacks_room and self.wants_input()
        if wanted != self.is_reading and not self.transport.is_closing():
            self.is_reading = wanted
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def send_claimed(self, pieces: tuple[Piece, ...], claim: Claim) -> None:
        """Send a message, and release its claim once it is written."""
        self.outbox.send(pieces, claim)
        if self.outbox.is_busy:
            self._watch_pace()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.outbox = Outbox(self.transport, self._pace)
        if transport.get_extra_info("ssl_object"):
            self._use_whole_receive_buffer()
            self.transport.set_write_buffer_limits(FREE_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ticker:
            self._ticker.cancel()
        self._drop_unfinished()
        self.outbox.close()

    def pause_writing(self) -> None:
        self.outbox.pause()

    def resume_writing(self) -> None:
        self.outbox.resume()
        asyncio.get_running_loop().call_soon(self._drain)  # not from within the transport's own write

    def buffer_updated(self, nbytes: int) -> None:
        POLLER.on_received()
        FrameReader.buffer_updated(self, nbytes)

    def _refuse(self) -> None:
        self.transport.abort()

    def _bulk_received(self) -> None:
        POLLER.on_bulk_received()

    def _room_granted(self) -> None:
        self._pace.reset()
        self._watch_pace()
        self.regulate_input()

    def _drain(self) -> None:
        self.outbox.drain()
        if not self.outbox.is_busy:
            self.output_drained()
        self.regulate_input()

    def _watch_pace(self) -> None:
        if self._ticker is None:
            self._pace.reset()
            self._ticker = asyncio.get_running_loop().call_later(budget.TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        claims, self._ticker = self.outbox.claims, None
        if claims and not self.transport.is_closing():
            self.outbox.note_progress()
        if self._claim and self._claim.size and not self._claim.is_waiting:
            claims.append(self._claim)
        if claims and self._pace.tick(claims):
            peer = self.transport.get_extra_info("peername")
            logger.warning("closing the connection of %s, which has stalled while others wait for its memory", peer)
            self.transport.abort()
        elif claims:
            self._ticker = asyncio.get_running_loop().call_later(budget.TICK_SECONDS, self._tick)
